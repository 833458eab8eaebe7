"""The comparison with a virtual node's truth can fail, and excuses a failure only for a stall that was measured."""
import json
import os
import shutil
import signal
import sys
import time
from pathlib import Path

import pytest

import stalls
from harness import (ENERGY, FOUR_SPREAD, PROGRAMS, SCHEDULE, SOURCE, Job, finish, processes_in, run, start, virtual,
                     wait_until)


def test_a_socket_that_was_measured_for_too_long_is_off_the_truth():
    job = Job([*FOUR_SPREAD, SCHEDULE, "copy=stream:200"], on="icx")
    socket = job.sockets[0]
    socket["metrics"]["time_s"] += 0.2
    socket["metrics"]["package_energy_j"] = job.truth.of_socket("n1", socket["socket"], "package_energy_j",
                                                                socket["metrics"]["time_s"])
    with pytest.raises(AssertionError, match="time_s"):
        job.assert_true_totals(ENERGY[:1])


@pytest.mark.parametrize("options, watts, slowdown", [
    (["--core-frequency", "1.8GHz"], 63.7, 88.5 / 69.8),
    (["--uncore-frequency", "1.2GHz", "--power-cap", "35W"], 57.0 + 61.4 - 78.1, 131.6 / 69.8 * 71.1 / 69.8)])
def test_work_responds_to_the_controls_as_its_measured_table_does(options, watts, slowdown):
    job = Job([PROGRAMS / "paced", "work=dgemm:100"], on="hsw-ep", options=options,
              bench=["--with", "cpufreq", "--respond", "dgemm=uts"])
    node = json.loads(Path("truth.json").read_text())["nodes"][0]
    assert max(part["package_w"] for socket in node["sockets"] for part in socket["segments"]) == pytest.approx(watts)
    assert job.metric("work", "time_s") >= 0.0999 * slowdown
    assert job.metric("work", "core_frequency_hz") == pytest.approx(1.8e9 if watts > 60 else 1.2e9, rel=0.01)


@pytest.mark.parametrize("stall_s, tries", [(0, 1), (0.1, 6)])
def test_a_failure_is_tried_again_only_after_a_stall(folder, stall_s, tries):
    shutil.copy(SOURCE / "tests/jobs/conftest.py", folder)
    (folder / "test_failing.py").write_text(f"""
from pathlib import Path
def test_failing(stall_watch):
    stall_watch.longest_s = lambda folder: {stall_s}
    stall_watch.wait_for_calm = lambda: Path("{folder}/waited").touch()
    with open("{folder}/tries", "a") as file:
        file.write("x")
    assert False""")
    run([sys.executable, "-B", "-m", "pytest"], env={"PYTHONPATH": str(SOURCE / "tests/jobs")}, status=1)
    assert (folder / "tries").read_text() == tries * "x" and (folder / "waited").exists() == (tries > 1)


def test_a_node_starts_with_closed_streams_and_leaves_them_closed():
    probe = "! [ -e /proc/$$/fd/0 -o -e /proc/$$/fd/1 ]"
    run(["sh", "-c", 'exec "$@" <&- >&-', "sh", *virtual("skx"), "sh", "-c", probe])


def test_the_watch_measures_a_stall(folder, stall_watch):
    os.kill(stall_watch.watchers[0].pid, signal.SIGSTOP)
    time.sleep(0.4)
    os.kill(stall_watch.watchers[0].pid, signal.SIGCONT)
    wait_until(lambda: stall_watch.longest_s(folder) > 0.1)


@pytest.mark.parametrize("stolen_s, after_s, counts", [(5, 100, True), (1, 100, False), (0.02, 0.1, False)])
def test_time_that_a_hypervisor_took_counts_if_it_is_much(stolen_s, after_s, counts):
    assert stalls.stolen_time_matters(stolen_s, after_s) == counts


def test_the_watch_counts_the_time_that_a_hypervisor_took(folder, stall_watch, monkeypatch):
    later = stalls.stolen_s() + 100
    monkeypatch.setattr(stalls, "stolen_s", lambda: later)
    assert stall_watch.longest_s(folder) > 99


def test_the_watch_waits_until_the_stalls_are_over(stall_watch, monkeypatch):
    monkeypatch.setattr(stalls, "CALM_S", 0.6)
    watcher = stall_watch.watchers[0].pid
    run_of_stalls = f"for _ in $(seq 6); do kill -STOP {watcher}; sleep 0.1; kill -CONT {watcher}; sleep 0.1; done"
    stopping = start(["sh", "-c", run_of_stalls])
    stall_watch.wait_for_calm()
    assert stopping.poll() == 0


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
    measured = json.loads((folder / "truth.json").read_text())["stalls"]
    assert any(stall["t0"] < middle < stall["t1"] for stall in measured)
