"""--no-shared-fs among strangers, and with a collector that stalls."""
import contextlib
import os
import re
import signal
import socket
import time

import pytest

from harness import JOBMETER, MARKING, Report, finish, need, run, start, wait_until

# The job waits for a line, so the test decides when it marks and ends.
JOB = [JOBMETER, "run", "--no-shared-fs", "-o", "out", "--", "sh", "-c", f"read line; exec {MARKING} +a 10 -a"]


def port_of(process):
    need("ss")
    listening = rf":(\d+) .*pid={process.pid},"
    return int(wait_until(lambda: re.search(listening, run(["ss", "-ltnpH"]).stdout))[1])


@pytest.mark.parametrize("descriptors", [64, 1024])
def test_idle_and_slow_connections_cost_no_record_and_no_time(descriptors):
    job = start(["prlimit", f"--nofile={descriptors}", *JOB])
    address = "127.0.0.1", port_of(job)
    with contextlib.ExitStack() as connections:
        for number in range(600):
            connections.enter_context(socket.create_connection(address)).send(b"half a li" * (number % 2))
        began = time.monotonic()
        finish(job, "\n")
        assert time.monotonic() - began < 4
    assert Report().job["complete"] and Report().calls() == {"a": 1}


def test_a_node_waits_for_a_collector_that_stalls(folder):
    job = start(JOB)
    wait_until(lambda: list(folder.glob("out/records/*.a.json")))
    os.kill(job.pid, signal.SIGSTOP)
    job.stdin.write("\n")
    job.stdin.flush()
    time.sleep(10)
    kept_by_the_node = [path for path in folder.glob("out/records/*.socket*") if path.suffixes[-2] not in (".a", ".b")]
    os.kill(job.pid, signal.SIGCONT)
    finish(job)
    assert not kept_by_the_node and Report().job["complete"] and Report().calls() == {"a": 1}
