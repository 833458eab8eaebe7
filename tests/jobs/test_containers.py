"""Ranks in namespaces of their own, or with a cleaned environment."""
import sys

import pytest

from harness import JOBMETER, MARKING, MPIRUN, PREFIX, TWO_RANKS, Job, Report, need_root, run

OWN_PIDS = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]
OWN_SHM = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none /dev/shm && exec "$@"', "sh"]
OWN_NETWORK, CLEANED = ["unshare", "--net"], ["env", "-i"]
EXEC = [JOBMETER, "exec", "-o", "out", "--"]
WORK = [MARKING, "+a", "300", "-a"]
WAITS_FOR_ALL_CHILDREN = [sys.executable, "-c", """import contextlib, os
with contextlib.suppress(ChildProcessError):
    while True:
        os.wait()"""]


@pytest.fixture(autouse=True)
def root():
    need_root()


@pytest.mark.parametrize("walls", [CLEANED, OWN_NETWORK, OWN_PIDS, OWN_PIDS + OWN_NETWORK + CLEANED, OWN_SHM + CLEANED,
                                   ["unshare", "--map-root-user"] + OWN_NETWORK],
                         ids=["environment", "network", "pids", "all three", "files and environment", "users"])
def test_markers_behind_the_wrapper_keep_their_regions(walls):
    job = Job([*TWO_RANKS, *walls, *WORK])
    assert job.job["complete"] and [rank["regions"][0]["calls"] for rank in job.ranks] == [1, 1]


def test_python_keeps_its_regions_in_a_cleaned_environment():
    job = Job([*CLEANED, f"PYTHONPATH={PREFIX}/lib/jobmeter/python", sys.executable, "-Bc",
               "import jobmeter; jobmeter.begin('a'); jobmeter.end('a')"])
    assert job.calls() == {"a": 1}


def test_a_program_outside_the_job_is_not_taken_for_its_rank(folder):
    wait = "until [ -e {} ]; do sleep 0.02; done"
    outsider = f"{wait.format('started')}; {MARKING} +outsider -outsider; touch marked"
    measured = [JOBMETER, "run", "-o", "out", "--", "sh", "-c", f"touch started; {wait.format('marked')}"]
    assert Job(["sh", "-c", f'({outsider}) & exec "$@"', "sh", *measured], jobmeter=None).calls() == {}


def test_markers_without_any_way_out_are_reported():
    job = Job([*TWO_RANKS, *OWN_SHM, *OWN_NETWORK, MARKING, "+a", "1000", "-a"])
    assert not job.job["complete"] and "2 processes are lost: their markers" in job.warnings["tables_unreadable"]


@pytest.mark.parametrize("option, name", [("--mpi", "no_mpi_regions"), ("--likwid", "no_likwid_regions")])
def test_an_option_that_yields_nothing_is_reported(option, name):
    warning = Job([*TWO_RANKS, *CLEANED, "true"], options=[option]).warnings[name]
    assert f"{option} gave no regions in 2 of 2 ranks" in warning and "LD_PRELOAD" in warning


@pytest.mark.parametrize("walls", [OWN_PIDS, OWN_PIDS[:3], OWN_NETWORK, OWN_PIDS + OWN_NETWORK,
                                   OWN_PIDS + ["sh", "-c", '"$@"; true', "sh"]],
                         ids=["pids", "pids and the host's /proc", "network", "both", "behind a shell"])
def test_wrappers_in_a_container_each_share_one_leader(walls):
    job = Job([*TWO_RANKS, *walls, *EXEC, *WORK], jobmeter=None)
    assert (job.job["complete"], job.calls(), len({record["id"] for record in job.records})) == (True, {"a": 2}, 1)


@pytest.mark.parametrize("verb", ["exec", "run"])
def test_as_the_first_process_a_program_can_wait_for_all_its_children(verb):
    run([*OWN_PIDS, JOBMETER, verb, "-o", "out", "--", *WAITS_FOR_ALL_CHILDREN])
    assert Report().job["complete"]


def test_a_subreaper_does_not_adopt_the_leader():
    become_subreaper = "import ctypes, os, sys; ctypes.CDLL(None).prctl(36, 1, 0, 0, 0); os.execv(sys.argv[1], sys.argv[1:])"
    assert Job([sys.executable, "-c", become_subreaper, *EXEC, *WAITS_FOR_ALL_CHILDREN], jobmeter=None).job["complete"]


def test_a_rank_that_fails_in_a_container_still_ends_the_job():
    fails_first = 'test "$OMPI_COMM_WORLD_RANK" = 0 && exit 7; sleep 100'
    late = ["sh", "-c", 'sleep "0.$((3 * OMPI_COMM_WORLD_RANK))"; exec "$@"', "sh"]
    run([MPIRUN, "--oversubscribe", "-np", "2", *late, *OWN_PIDS, *EXEC, "sh", "-c", fails_first], status=7)
