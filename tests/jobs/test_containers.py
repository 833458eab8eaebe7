"""Ranks in namespaces of their own, or with a cleaned environment."""
import subprocess
import sys
from pathlib import Path

import pytest

from harness import JOBMETER, MARKING, PREFIX, TWO_RANKS, Job, Report, finish, need, need_root, run, start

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
    assert job.job["complete"] and (job.calls(), job.regions["a"]["ranks"]) == ({"a": 2}, 2)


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
    become_subreaper = ("import ctypes, os, sys; ctypes.CDLL(None).prctl(36, 1, 0, 0, 0); "
                        "os.execv(sys.argv[1], sys.argv[1:])")
    assert Job([sys.executable, "-c", become_subreaper, *EXEC, *WAITS_FOR_ALL_CHILDREN], jobmeter=None).job["complete"]


@pytest.mark.parametrize("status", [0, 7])
def test_the_rank_whose_container_holds_the_leader_can_end_first(status):
    # The second rank goes on only once the first one's container has ended.
    outside = """if [ $OMPI_COMM_WORLD_RANK = 0 ]; then "$@"; echo $? > status; else
        until [ -e first ]; do sleep 0.02; done; exec "$@"; fi"""
    inside = f"""if [ $OMPI_COMM_WORLD_RANK = 0 ]; then touch first; until [ -e second ]; do sleep 0.02; done
        exit {status}; else touch second; until [ -s status ]; do sleep 0.02; done; fi"""
    job = Job([*TWO_RANKS, "sh", "-c", outside, "sh", *OWN_PIDS, *EXEC, "sh", "-c", inside], jobmeter=None)
    assert Path("status").read_text() == f"{status}\n" and job.job["ranks"] == 2 and "cut_short" in job.warnings


def test_jobs_that_nothing_tells_apart_but_their_directories_stay_apart():
    need("mpiexec.hydra")
    for name in "ab":
        Path(name).mkdir()
    # Hydra fails if its input ends just as its job does.
    for job in [start(["mpiexec.hydra", "-n", "2", *OWN_PIDS, *EXEC, MARKING, f"+{name}", "500", f"-{name}"], cwd=name,
                      stdin=subprocess.DEVNULL) for name in "ab"]:
        finish(job)
    assert [Report(f"{name}/out").calls() for name in "ab"] == [{"a": 2}, {"b": 2}]


def test_a_run_inside_a_script_does_not_pass_for_lost_markers():
    assert Job(["sh", "-c", '"$@"; true', "sh", JOBMETER, "run", "-o", "inner", "--", *WORK]).job["complete"]
