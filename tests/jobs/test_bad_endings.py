"""However a job ends, there is a report or the records for one, and nothing is left behind."""
import json
import os
import signal

import pytest

from harness import (JOBMETER, MARKING, MPIRUN, SCHEDULE, TWO_RANKS, Job, Report, finish, need, need_root, processes_in,
                     run, signal_all, start, virtual, wait_until)


def saved_calls(folder):
    """The most calls in any whole record so far."""
    calls = [0]
    for path in folder.glob("out/records/*.socket*"):
        try:
            calls.append(sum(row[1] for rank in json.loads(path.read_text())["ranks"] for row in rank["regions"]))
        except (OSError, ValueError):
            continue
    return max(calls)


def start_and_see_saved(folder, rounds):
    process = start([JOBMETER, "run", "-o", "out", "--", *TWO_RANKS, SCHEDULE, "-r", rounds, "step=idle:100"])
    wait_until(lambda: saved_calls(folder) >= 4)
    return process


def assert_nothing_is_left(folder):
    wait_until(lambda: not processes_in(folder))
    assert Job(["true"], out="next").job["complete"]


@pytest.mark.parametrize("ending, status", [("segv", 139), ("abort", 7), ("kill", 137)])
def test_a_rank_that_dies_inside_a_region_keeps_what_it_did(folder, ending, status):
    job = Job([*TWO_RANKS, SCHEDULE, "-r", "5", "-x", ending, "step=idle:50"], status=status)
    assert job.calls() == {"step": 10} and job.job["exit_status"] == status
    assert "step" in job.warnings["region_left_open"]
    culprit = job.json["failures"][0]
    assert culprit["order"] != "later" and culprit["message"][:60] in job.result.stderr
    # After MPI_Abort the launcher may end this rank too, and an older kernel may hide how it ended.
    if ending != "abort" and job.ranks[1]["exit_status"] is not None:
        assert culprit["signal"] == f"SIG{ending.upper()}"
        death = next(one for one in culprit["ranks"] if one["rank"] == 1)
        assert death["path"] == ["step"] and death["at_s"] >= job.ranks[1]["metrics"]["time_s"] - 1e-6
    assert_nothing_is_left(folder)


def test_a_program_that_dies_in_a_ranks_script_is_told_with_its_region(folder):
    need("mpiexec.hydra")
    script = f"[ $PMI_RANK = 0 ] && exit; {MARKING} +outer +inner crash; exit $?"
    job = Job(["mpiexec.hydra", "-n", "2", "sh", "-c", script], status=None)
    culprit = job.json["failures"][0]
    assert (1, ["outer", "inner"]) in [(one["rank"], one["path"]) for one in culprit["ranks"]]
    assert "SIGSEGV" in culprit["message"]


@pytest.mark.parametrize("send, number", [(os.kill, signal.SIGTERM), (os.killpg, signal.SIGINT)])
def test_an_interrupted_job_has_its_report(folder, send, number):
    process = start_and_see_saved(folder, 600)
    send(process.pid, number)
    assert finish(process, status=None).returncode != 0
    assert Report().calls()["step"] >= 4 and Report().job["complete"]
    assert_nothing_is_left(folder)


def test_after_sigkill_to_everything_the_records_say_so(folder):
    process = start_and_see_saved(folder, 600)
    victims = processes_in(folder)
    for number in (signal.SIGSTOP, signal.SIGKILL):
        signal_all(victims, number)
    finish(process, status=-signal.SIGKILL)
    wait_until(lambda: not processes_in(folder))
    run([JOBMETER, "merge", "out"])
    assert not Report().job["complete"] and Report().calls()["step"] >= 4 and "cut_short" in Report().warnings
    assert_nothing_is_left(folder)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
@pytest.mark.parametrize("victim", ["jobmeter-agent", "jobmeter-leader"])
def test_the_job_outlives_a_part_of_jobmeter(folder, victim, number):
    process = start_and_see_saved(folder, 25)
    for pid, name in processes_in(folder).items():
        if name == victim:
            os.kill(pid, number)
    finish(process)
    assert not Report().job["complete"] and Report().job["exit_status"] == 0 and Report().calls()["step"] >= 4
    assert_nothing_is_left(folder)


def test_a_lost_node_is_named_and_the_other_keeps_its_figures():
    # n2's rank kills every process of that node. jobmeter's come first, or they might still see the rank's end.
    lose_n2 = f'''{MARKING} +a 1200 -a; [ "$(hostname)" = n2 ] || exit 0
        for process in $(pgrep ^jobmeter- | sed s,^,/proc/,) /proc/[0-9]*; do
            [ "$(readlink $process/ns/uts)" = "$(readlink /proc/$$/ns/uts)" ] && echo ${{process#/proc/}}
        done | xargs kill -KILL'''
    job = Job([MPIRUN, "--host", "n1:1,n2:1", "-np", "2", "sh", "-c", lose_n2], on="icx,icx", status=None)
    assert not job.job["complete"] and "n2" in job.warnings["cut_short"]
    assert all(socket["metrics"]["package_energy_j"] > 0 for socket in job.sockets) and len(job.sockets) == 4


def test_a_full_disk_leaves_the_job_unharmed_and_the_last_whole_record(folder):
    need_root()
    (folder / "disk").mkdir()
    fill = f"{MARKING} +a 1200 -a; cat /dev/zero > disk/filler 2>&-; {MARKING} $(seq -f '+%g' 120) 50; echo done"
    script = '''mount -t tmpfs -o size=256k none disk
        "$@"; echo "status $?"; rm disk/filler; cp -r disk/out .'''
    result = run(virtual("skx") + ["sh", "-c", script, "sh", JOBMETER, "run", "-o", "disk/out", "--", "sh", "-c", fill])
    assert result.stdout == "done\nstatus 0\n" and result.stderr.count("No space left") == 1
    run([JOBMETER, "merge", "out"])
    assert not Report().job["complete"] and Report().calls()["a"] == 1


def test_a_record_that_went_through_an_editor_gives_the_same_report(folder):
    Job([*TWO_RANKS, SCHEDULE, "copy=stream:100"], on="icx")
    before = (folder / "out/report.json").read_bytes()
    for path in folder.glob("out/records/*.json"):
        record = json.loads(path.read_text(), object_pairs_hook=lambda pairs: dict(reversed(pairs)))
        path.write_text("\ufeff" + json.dumps(record, indent="\t"), encoding="utf-8", newline="\r\n")
    (folder / "out/records/notes.txt~").write_text("stray")
    run([JOBMETER, "merge", "out"])
    assert (folder / "out/report.json").read_bytes() == before
