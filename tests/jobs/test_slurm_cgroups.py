"""Under proctrack/cgroup, as at most sites, Slurm kills the leader and the agents with their step."""
import signal
import time
from pathlib import Path

import pytest

from harness import JOBMETER, MARKING, Job, Report, finish, processes_in, run, start, wait_until
from slurm import started_slurm

RUN = [JOBMETER, "run", "-o", "out", "--", "srun", "-n2"]


@pytest.fixture(scope="module")
def slurm(installation):
    with started_slurm(with_cgroups=True) as started:
        yield started


def test_this_slurm_kills_what_a_step_leaves_behind(slurm, folder):
    run([*slurm.prefix, "srun", "sh", "-c", "(setsid sleep 100 <&- >&- 2>&- &); sleep 0.1"])
    wait_until(lambda: not processes_in(folder))


@pytest.mark.parametrize("launcher", ["srun", "mpiexec.hydra"])
@pytest.mark.parametrize("ranks", [1, 2])
def test_a_step_that_ends_normally_keeps_all_its_calls(slurm, launcher, ranks):
    # Slurm kills soonest after a task that ends alone.
    unequal = f"exec {MARKING} '<'$((1 + 2 * ${{PMI_RANK:-$SLURM_PROCID}})) +step 50 -step '>'"
    job = Job([*slurm.prefix, "salloc", "-n2", JOBMETER, "run", "-o", "out", "--", launcher, "-n", ranks, "sh", "-c",
               unequal], jobmeter=None)
    assert job.job["complete"] and job.calls() == {"step": ranks ** 2}


def test_the_inner_form_has_its_report_when_srun_ends(slurm):
    run([*slurm.prefix, "srun", "-n2", JOBMETER, "exec", "-o", "out", "--", MARKING, "+a", "-a"])
    assert Report().job["complete"] and Report().calls() == {"a": 2}


def test_a_ranks_parent_passes_on_its_input_signals_and_status(slurm, folder):
    script = """trap 'echo $SLURM_PROCID' USR1; cat; cat /proc/$PPID/comm; touch ready$SLURM_PROCID
        until [ -e done ]; do sleep 0.02; done; exit $((3 + SLURM_PROCID))"""
    Path("input").write_text("given\n")
    with open("input") as given:
        process = start([*slurm.prefix, *RUN, "--unbuffered", "sh", "-c", script], stdin=given)
    wait_until(lambda: len(list(folder.glob("ready?"))) == 2)
    process.send_signal(signal.SIGUSR1)
    lines = [process.stdout.readline().strip() for _ in range(6)]
    Path("done").touch()
    assert finish(process, stdin=None, status=4).stdout == ""
    assert sorted(lines) == ["0", "1", "given", "given", "jobmeter", "jobmeter"]


@pytest.mark.parametrize("first", [0, 1])
def test_a_rank_that_fails_first_costs_no_record(slurm, first):
    script = f"[ $SLURM_PROCID = {first} ] && exit 3; exec {MARKING} +a 200 -a"
    job = Job([*slurm.prefix, "srun", "-n2", JOBMETER, "exec", "-o", "out", "--", "sh", "-c", script], jobmeter=None,
              status=3)
    assert job.job["complete"] and job.calls() == {"a": 1}


def test_srun_sees_the_first_task_end_while_the_other_runs(slurm):
    script = "[ $SLURM_PROCID = 0 ] || exec sleep 60"
    result = run([*slurm.prefix, "srun", "-n2", "--wait=1", JOBMETER, "exec", "-o", "out", "--", "sh", "-c", script],
                 status=None)
    assert "First task exited" in result.stderr


@pytest.mark.parametrize("ranks, group", [(1, "-$$"), (2, "0")])
def test_a_signal_to_the_ranks_group_comes_once_to_each(slurm, ranks, group):
    script = f"""trap 'echo got' USR1; touch ready$SLURM_PROCID; until [ -e ready{ranks - 1} ]; do sleep 0.01; done
        [ $SLURM_PROCID != 0 ] || {{ kill -USR1 {group}; touch sent; }}
        until [ -e sent ]; do sleep 0.01; done; sleep 0.1"""
    assert run([*slurm.prefix, *RUN[:-1], f"-n{ranks}", "sh", "-c", script]).stdout == "got\n" * ranks


def test_a_sweep_loses_no_run(slurm):
    run([*slurm.prefix, JOBMETER, "sweep", "-o", "out", "--", "srun", "-n1", MARKING, "+a", "-a"])
    assert [Report(f"out/default-{number}").calls() for number in (1, 2, 3)] == [{"a": 1}] * 3


def test_a_step_that_is_killed_at_once_keeps_its_last_save_and_says_so(slurm, folder):
    process = start([*slurm.prefix, *RUN, MARKING, "+main", "<600", "+step", "100", "-step", ">"])
    wait_until(lambda: any(path.stat().st_size for path in folder.glob("out/records/*.b.json")))
    process.terminate()
    finish(process, status=137)
    assert Report().calls()["main"] == 2 and Report().job["complete"] == ("cut_short" not in Report().warnings)
    wait_until(lambda: not processes_in(folder))


def test_a_job_that_slurm_suspends_loses_that_time(slurm, folder):
    process = start([*slurm.prefix, *RUN, MARKING, "+main", "<20", "100", ">", "-main"])
    wait_until(lambda: list(processes_in(folder).values()).count("marking") == 2)
    job = run([*slurm.prefix, "squeue", "-h", "-t", "running", "-o", "%i"]).stdout.strip()
    began = time.monotonic()
    run([*slurm.prefix, "scontrol", "suspend", job])
    time.sleep(3.5)  # Slurm warns with SIGTSTP, and freezes the step 2 s later
    run([*slurm.prefix, "scontrol", "resume", job])
    finish(process)
    report = Report()
    suspended = report.job["metrics"]["suspended_s"]
    assert report.job["complete"] and 1.5 < suspended < 4
    assert 1.8 < report.metric("main", "time_s") < time.monotonic() - began - suspended + 0.5
