"""The wrapper that stays as a rank's parent. A copy of the shell stands in for Slurm's daemon."""
import os
import random
import shutil
import signal
from pathlib import Path

import pytest

from harness import JOBMETER, finish, need_root, run, start, wait_until

WRAPPER = f"{JOBMETER} exec -o out --"
# The shell that becomes the wrapper is shown a cgroup.
IN_CGROUP = """unshare --mount sh -c 'mount --bind "$0" /proc/$$/cgroup; exec "$@"'"""
WAITING = f"{IN_CGROUP} step_0 {WRAPPER}"


def step(script, tasks):
    need_root()
    shutil.copy("/bin/sh", "slurmstepd")
    for name in ("step_0", "step_batch"):
        Path(name).write_text(f"0::/system.slice/slurmstepd.scope/job_7/{name}/user/task_0\n")
    return start(["./slurmstepd", "-c", script],
                 env={"SLURM_JOB_ID": str(random.getrandbits(30)), "SLURM_STEP_ID": "0", "SLURM_PROCID": "0",
                      "SLURM_STEP_NUM_TASKS": str(tasks), "SLURM_GTIDS": ",".join(map(str, range(tasks)))})


@pytest.mark.parametrize("task, parent", [(f"{WAITING} ./tell", "jobmeter"), ("sh task", "sh"),
                                          (f"{IN_CGROUP} step_batch {WRAPPER} ./tell", "slurmstepd"),
                                          (f"{WRAPPER} ./tell", "slurmstepd")],
                         ids=["task", "below a shell", "batch script", "no cgroup"])
def test_only_a_task_that_slurm_would_clean_up_after_gets_a_parent(task, parent):
    Path("task").write_text(f"{WAITING} ./tell; :")
    Path("tell").write_text("#!/bin/sh\ncat /proc/$PPID/comm\n")
    Path("tell").chmod(0o755)
    assert finish(step(f"{task}; :", tasks=1)).stdout == f"{parent}\n"


@pytest.mark.parametrize("status", [0, 3], ids=["after a signal to end", "after a failure"])
def test_the_parent_does_not_wait_for_a_task_that_waits_for_it(status):
    for name in ("first", "second", "collected"):
        os.mkfifo(name)
    process = step(f"""{WAITING} sh -c 'echo > first; read _ < second; echo $PPID; exit {status}' & holder=$!
        read _ < first
        SLURM_PROCID=1 {WAITING} sh -c 'echo > second; read _ < collected' &
        wait $holder; echo $? > status; echo > collected; wait""", tasks=2)
    holder = int(process.stdout.readline())
    if status == 0:
        # The program and the witness have gone, and the leader is left.
        wait_until(lambda: len(Path(f"/proc/{holder}/task/{holder}/children").read_text().split()) == 1)
        assert not Path("status").exists()
        os.kill(holder, signal.SIGTERM)
    finish(process)
    assert Path("status").read_text() == f"{status}\n"


@pytest.mark.parametrize("processes", [1, 2], ids=["no witness", "only a witness"])
def test_a_wrapper_that_cannot_fork_leaves_the_program_its_signals_and_no_child(processes):
    need_root()
    user = random.randrange(1 << 24, 1 << 30)  # who has no other process
    limited = ["unshare", "--pid", "--fork", "--mount-proc", "setpriv", f"--reuid={user}",
               "prlimit", f"--nproc={processes}", "env", "--ignore-signal=CHLD", "--block-signal=USR1"]
    probe = ["grep", "-hE", "^Sig(Blk|Ign)|^[0-9]", "/proc/self/status", "/proc/thread-self/children"]
    result = run([*limited, JOBMETER, "exec", "-o", "out", "--", *probe])
    assert result.stdout == run(limited + probe).stdout and "ulimit -u" in result.stderr
