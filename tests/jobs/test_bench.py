"""The comparison with a virtual node's truth can fail, and excuses a failure only for a stall that was measured."""
import os
import signal
import time

import pytest

from harness import (ENERGY, FOUR_SPREAD, HOST_STALLED, SCHEDULE, Job, finish, processes_in, start, virtual,
                     wait_until)
from truth import Truth


def test_a_socket_that_was_measured_for_too_long_is_off_the_truth():
    job = Job([*FOUR_SPREAD, SCHEDULE, "copy=stream:200"], on="icx")
    socket = job.sockets[0]
    socket["metrics"]["time_s"] += 0.2
    socket["metrics"]["package_energy_j"] = job.truth.of_socket("n1", socket["socket"], "package_energy_j",
                                                                socket["metrics"]["time_s"])
    [launch] = job.truth.launches("n1")
    for stall_start, is_excused in ((launch["t0"] - 1, False), (launch["t0"], True)):
        job.truth.stalls = [{"t0": stall_start, "t1": stall_start + 0.1}]
        with pytest.raises(AssertionError, match="off the truth") as failure:
            job.assert_true_totals(ENERGY[:1])
        assert (HOST_STALLED in str(failure.value)) == is_excused


def test_the_bench_measures_a_stall(folder):
    node = start(virtual("skx", "--truth", "truth.json") + ["sh", "-c", "echo; cat"])
    node.stdout.readline()
    [engine] = wait_until(lambda: [pid for pid, name in processes_in(folder).items() if name == "vnode-engine"])
    os.kill(engine, signal.SIGSTOP)
    time.sleep(0.3)
    middle = time.monotonic()
    time.sleep(0.3)
    os.kill(engine, signal.SIGCONT)
    time.sleep(0.3)  # for its watchers to run again
    finish(node)
    assert any(stall["t0"] < middle < stall["t1"] for stall in Truth(folder / "truth.json").stalls)
