"""A sweep's input, and a sweep that goes on in a damaged folder."""
import random
import socket
import subprocess
from pathlib import Path

import pytest

from harness import JOBMETER, Report, finish, run, start, virtual
from test_uncore import line


def sweep(job):
    """Of two runs."""
    return line(JOBMETER, "sweep", "-o", "sweep", "--uncore-frequency", "2GHz", "--repeat", "1", "--", "sh", "-c", job)


def on_node(script):
    return virtual("skx") + ["sh", "-ec", script]


def what_the_runs_read():
    return sorted((path.read_bytes() for path in Path().glob("read.*")), key=len)


def test_each_run_gets_the_whole_of_a_late_and_large_pipe():
    data = random.Random(1).randbytes(1_000_003)
    Path("data").write_bytes(data)
    # The first run stops early, so the second reads on beyond what was kept.
    job = "if [ -e read.1 ]; then cat > read.2; else head -c 5000 > read.1; fi"
    run(on_node(f"(sleep 0.3; cat data) | {sweep(job)}"))
    assert what_the_runs_read() == [data[:5000], data]


def test_each_run_gets_the_pipes_that_its_command_names_and_inherited_files_from_their_start():
    script = f"""seq 3 > file; {JOBMETER} sweep -o out --repeat 2 -- sh -c 'cat "$@" - <&5 | wc -l' sh \
        <(seq 5000) <(seq 20) 5< file"""
    assert run(["bash", "-c", script]).stdout.startswith("5023\n5023\n")


def test_each_run_gets_what_comes_through_a_socket():
    ours, theirs = socket.socketpair()
    with ours, theirs:
        process = start(on_node(sweep("cat > read.$$")), stdin=theirs)
        ours.sendall(b"ab" * 5000)
        ours.shutdown(socket.SHUT_WR)
        finish(process, stdin=None)
    assert what_the_runs_read() == [b"ab" * 5000] * 2


def test_input_that_no_run_reads_is_neither_awaited_nor_taken():
    process = start(on_node(f"{sweep('true')} > table; rm -r sweep; echo next | ({sweep('true')} > table; cat)"),
                    stderr=subprocess.DEVNULL)
    assert process.wait(timeout=120) == 0  # with its input still open
    assert finish(process).stdout == "next\n"


def test_input_that_cannot_be_kept_stops_the_sweep_and_its_run_does_not_count():
    small_disk = "mkdir sweep; mount -t tmpfs -o size=2m tmpfs sweep"
    result = run(on_node(f"{small_disk}; head -c 4000000 /dev/zero | {sweep('wc -c')} || ls sweep"))
    assert "input cannot be kept" in result.stderr and "2.0GHz-1.unfinished-1" in result.stdout


@pytest.mark.parametrize("damage, runs", [
    (": > default-1/report.json", 2),
    ("echo {} > default-1/report.json", 2),
    ("sed -i s/time_s/tyme_s/g default-1/report.json", 2),
    ("echo [] > default-1/report.json; rm -r default-1/records", 3),
    (": > sweep.json", 4)])
def test_a_sweep_goes_on_after_damage_and_repeats_only_what_is_lost(damage, runs):
    command = sweep("echo >> runs")
    run(on_node(f"{command}; (cd sweep; rm sweep.csv; {damage}); {command}"))
    assert len(Path("runs").read_text()) == runs
    assert Report("sweep/default-1").job["complete"] and Path("sweep/sweep.csv").stat().st_size
