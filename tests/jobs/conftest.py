"""Installs the build that JOBMETER_BUILD names where any user can run it, and gives each test a folder."""
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

import harness


@pytest.fixture(scope="session", autouse=True)
def installation():
    staging = harness.PREFIX.with_name("staging")
    harness.SCRATCH.mkdir()
    harness.SCRATCH.chmod(0o755)
    subprocess.run(["cmake", "--install", harness.BUILD, "--prefix", staging], check=True, stdout=subprocess.DEVNULL)
    staging.rename(harness.PREFIX)  # an installation can be moved
    for programs in ("tests/programs", "examples"):
        shutil.copytree(harness.BUILD / programs, harness.PREFIX / programs, ignore=shutil.ignore_patterns("CMake*"))
    subprocess.run(["chmod", "-R", "a+rX", harness.PREFIX], check=True)
    yield
    shutil.rmtree(harness.SCRATCH)


@pytest.fixture(autouse=True)
def folder(installation, monkeypatch):
    """The working directory of the test and of its jobs."""
    path = Path(tempfile.mkdtemp(dir=harness.SCRATCH))
    path.chmod(0o777)
    monkeypatch.chdir(path)
    yield path
    harness.end_started_processes()


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    """CI sets JOBMETER_NO_SKIPS, so that a bench that cannot start does not pass for a green run."""
    report = (yield).get_result()
    if report.skipped and os.environ.get("JOBMETER_NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"may not be skipped here: {report.longrepr[2]}"
