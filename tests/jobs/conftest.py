"""Installs the build that JOBMETER_BUILD names, and gives each test a folder."""
import os

import pytest

import harness


@pytest.fixture(scope="session", autouse=True)
def installation():
    with harness.installed():
        yield


@pytest.fixture(autouse=True)
def folder(installation, monkeypatch):
    """The working directory of the test and of its jobs."""
    path = harness.new_folder()
    monkeypatch.chdir(path)
    yield path
    harness.end_started_processes()


def pytest_configure(config):
    config.option.reruns, config.option.only_rerun = 1, [harness.HOST_STALLED]


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    """CI sets JOBMETER_NO_SKIPS, so that a bench that cannot start does not pass for a green run."""
    report = (yield).get_result()
    if report.skipped and os.environ.get("JOBMETER_NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"may not be skipped here: {report.longrepr[2]}"
