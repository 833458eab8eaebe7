"""Installs the build that JOBMETER_BUILD names, gives each test a folder, and repeats one that a stall spoilt."""
import os

import pytest

import harness
from stalls import StallWatch

HOST_STALLED = "the host stalled"


@pytest.fixture(scope="session", autouse=True)
def installation():
    with harness.installed():
        yield


@pytest.fixture(scope="session")
def stall_watch():
    with StallWatch() as watch:
        yield watch


@pytest.fixture(autouse=True)
def folder(installation, stall_watch, monkeypatch):
    """The working directory of the test and of its jobs."""
    path = harness.new_folder()
    monkeypatch.chdir(path)
    stall_watch.forget()
    yield path
    harness.end_started_processes()


def pytest_configure(config):
    config.option.reruns, config.option.only_rerun = 5, [HOST_STALLED]


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    report = (yield).get_result()
    # CI sets this, so that a bench that cannot start does not pass for a green run.
    if report.skipped and os.environ.get("JOBMETER_NO_SKIPS"):
        pytest.exit(f"{item.nodeid} may not be skipped here: {report.longrepr[2]}", returncode=1)
    elif report.failed and report.when == "call":
        if stall_s := item.funcargs["stall_watch"].longest_s(item.funcargs["folder"]):
            report.longrepr.reprcrash.message += f"\n{HOST_STALLED} for {1000 * stall_s:.0f} ms"
            harness.end_started_processes()
            item.funcargs["stall_watch"].wait_for_calm()


def pytest_terminal_summary(terminalreporter):
    """A fault of jobmeter's may be as rare as a stall, so a failure that did not come again is still shown."""
    for report in terminalreporter.stats.get("rerun", []):
        terminalreporter.write_sep("-", f"tried again: {report.nodeid}")
        terminalreporter.write_line(str(report.longrepr.reprcrash))
