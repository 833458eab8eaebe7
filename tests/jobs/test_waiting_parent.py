"""The wrapper that stays as a rank's parent. A copy of the shell stands in for Slurm's daemon."""
import os
import random
import shutil
import signal
from pathlib import Path

import pytest

from harness import JOBMETER, finish, need_root, run, start, wait_until

WAITING = f"{JOBMETER} exec -o out --wait-for-records --"


def step(script, tasks):
    shutil.copy("/bin/sh", "slurmstepd")
    return start(["./slurmstepd", "-c", script],
                 env={"SLURM_JOB_ID": str(random.getrandbits(30)), "SLURM_STEP_ID": "0", "SLURM_PROCID": "0",
                      "SLURM_STEP_NUM_TASKS": str(tasks), "SLURM_GTIDS": ",".join(map(str, range(tasks)))})


@pytest.mark.parametrize("task, parent", [(f"{WAITING} ./tell", "jobmeter"), (f"sh -c '{WAITING} ./tell; :'", "sh"),
                                          (f"{JOBMETER} exec -o out -- ./tell", "slurmstepd")],
                         ids=["task", "below a shell", "unasked"])
def test_only_a_task_of_slurms_own_gets_a_parent_and_only_when_asked(task, parent):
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
