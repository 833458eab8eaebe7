"""The wrapper that stays as a rank's parent. A copy of the shell stands in for Slurm's daemon."""
import os
import random
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from harness import JOBMETER, Report, finish, need_root, run, start
from slurm import in_cgroup_of

WRAPPER = f"{JOBMETER} exec -o out --"
WAITING = f"{shlex.join(in_cgroup_of('step_0'))} {WRAPPER}"


def step(script, tasks):
    need_root()
    shutil.copy("/bin/sh", "slurmstepd")
    return start(["./slurmstepd", "-c", script],
                 env={"SLURM_JOB_ID": str(random.getrandbits(30)), "SLURM_STEP_ID": "0", "SLURM_PROCID": "0",
                      "SLURM_STEP_NUM_TASKS": str(tasks), "SLURM_GTIDS": ",".join(map(str, range(tasks)))})


@pytest.mark.parametrize("task, parent", [(f"{WAITING} ./tell", "jobmeter"), ("sh task", "sh"),
                                          (f"{shlex.join(in_cgroup_of('step_batch'))} {WRAPPER} ./tell", "slurmstepd"),
                                          (f"{WRAPPER} ./tell", "slurmstepd")],
                         ids=["task", "below a shell", "batch script", "no cgroup"])
def test_only_a_task_that_slurm_would_clean_up_after_gets_a_parent(task, parent):
    Path("task").write_text(f"{WAITING} ./tell; :")
    Path("tell").write_text("#!/bin/sh\ncat /proc/$PPID/comm\n")
    Path("tell").chmod(0o755)
    assert finish(step(f"{task}; :", tasks=1)).stdout == f"{parent}\n"


@pytest.mark.parametrize("status", [0, 3])
def test_only_the_last_task_waits_for_the_leader(status):
    for name in ("first", "second", "collected"):
        os.mkfifo(name)
    finish(step(f"""{WAITING} sh -c 'echo > first; read _ < second; exit {status}' & early=$!
        read _ < first
        SLURM_PROCID=1 {WAITING} sh -c 'echo > second; read _ < collected' &
        wait $early; echo $? > status; echo > collected; wait""", tasks=2))
    assert Path("status").read_text() == f"{status}\n" and Report().job["complete"]


@pytest.mark.parametrize("other", [":", "exec sleep 60"], ids=["has ended", "runs on"])
def test_a_step_with_a_task_that_has_no_wrapper_gets_its_report(other):
    finish(step(f"({other}) & {WAITING} true; [ -e out/report.json ] && {{ kill $!; :; }}", tasks=2))
    assert "missing_ranks" in Report().warnings


@pytest.mark.parametrize("name", ["SEGV", "FPE", "TERM"])
def test_a_signal_to_the_task_reaches_the_ranks_handler(name):
    script = f"trap 'echo handled; exit 7' {name}; kill -{name} $PPID; while :; do sleep 0.01; done"
    assert finish(step(f"{WAITING} sh -c {shlex.quote(script)}; exit $?", tasks=1), status=7).stdout == "handled\n"


def test_a_rank_that_has_left_the_steps_group_is_spared_its_signals():
    Path("rank").write_text("""import os, signal, time
group = os.getpgrp()
os.setpgid(0, 0)
os.killpg(group, signal.SIGUSR1)
time.sleep(0.2)""")
    finish(step(f"trap : USR1; {WAITING} {sys.executable} rank; exit $?", tasks=1))


@pytest.mark.parametrize("processes", [1, 2], ids=["no witness", "only a witness"])
def test_a_wrapper_that_cannot_fork_leaves_the_program_its_signals_and_no_child(processes):
    need_root()
    user = random.randrange(1 << 24, 1 << 30)  # who has no other process
    limited = ["unshare", "--pid", "--fork", "--mount-proc", "setpriv", f"--reuid={user}",
               "prlimit", f"--nproc={processes}", "env", "--ignore-signal=CHLD", "--block-signal=USR1"]
    probe = ["grep", "-hE", "^Sig(Blk|Ign)|^[0-9]", "/proc/self/status", "/proc/thread-self/children"]
    result = run([*limited, JOBMETER, "exec", "-o", "out", "--", *probe])
    assert result.stdout == run(limited + probe).stdout and "ulimit -u" in result.stderr
