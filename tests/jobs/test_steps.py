"""Scripts: their own work, their launches in a row or side by side, and what they leave running."""
import os
import shlex

import pytest

from harness import (ENERGY, JOBMETER, MARKING, MPIRUN, PREFIX, SCHEDULE, SOURCE, TOPDOWN, TRAFFIC, TWO_RANKS, Job,
                     Report, need, need_root, pkg_config, run)
from truth import LATENCY_S

# Whether these are marked depends on when a rank's last reading fell, and on the host's other work.
ON_A_BUSY_HOST = {"cpu_wait_s", "max_rss_bytes", "io_read_bytes", "io_write_bytes"}
# A script that ends together with its last launch may have no step after it.
LAST_STEP = "sleep 0.2"
SPIN_1_S = "/usr/bin/python3 -c 'import time\nwhile time.process_time() < 1: pass'"


def script(*commands):
    lines = [command if isinstance(command, str) else shlex.join(map(str, command)) for command in commands]
    return ["sh", "-c", "\n".join(lines) + "\ntrue"]


def kinds(job):
    return [step["kind"] for step in job.json["steps"]]


def assert_steps_add_up(job, metrics):
    for metric in metrics:
        parts = sum(step["metrics"][metric] for step in job.json["steps"])
        assert parts == pytest.approx(job.job["metrics"][metric], rel=0.01 if metric == "time_s" else 1e-9), metric


def test_a_script_is_measured_from_its_start_to_its_end():
    serial, launch = [MARKING, "=dgemm", "500"], [*TWO_RANKS, SCHEDULE, "copy=stream:300"]
    job = Job(script(serial, launch, serial, launch, LAST_STEP), on="icx")
    steps = job.json["steps"]
    assert kinds(job) == ["script", "launch", "script", "launch", "script"]
    assert [step["ranks"] for step in steps] == [0, 2, 0, 2, 0] and job.job["ranks"] == 4
    assert (steps[1]["command"], steps[1]["exit_status"]) == ([str(SCHEDULE), "copy=stream:300"], 0)
    assert job.job["complete"] and set(job.job["estimated"]) <= ON_A_BUSY_HOST and "other_work" not in job.warnings
    for step, following in zip(steps, steps[1:]):
        assert step["start_s"] + step["metrics"]["time_s"] == pytest.approx(following["start_s"], abs=LATENCY_S)
    for socket in "01":  # the sockets change steps at slightly different times, but each one without a gap
        spans = sorted((one["start_ns"], one["time_ns"]) for one in job.records if one["device"]["id"] == socket)
        assert len(spans) == 5 and [start + time for start, time in spans[:-1]] == [start for start, _ in spans[1:]]
    assert_steps_add_up(job, ENERGY + TRAFFIC + ["time_s", "flops", "cycles", "cpu_time_s"])
    for socket in job.sockets:
        truth = job.truth.of_socket(socket["host"], socket["socket"], ENERGY[0], socket["metrics"]["time_s"])
        assert socket["metrics"][ENERGY[0]] == pytest.approx(truth, rel=0.02), "energy"
    # The script's counters rest while its ranks run, so no work counts twice.
    flops = job.truth.of_all_work("flops")
    assert job.job["metrics"]["flops"] == pytest.approx(flops, rel=0.03), "flops"
    assert steps[2]["metrics"]["flops"] == pytest.approx(steps[0]["metrics"]["flops"], rel=0.3)
    job.assert_true_regions(["copy"], TOPDOWN + TRAFFIC + ["instructions"])
    assert "(script)" in job.result.stderr


def test_a_regions_time_adds_over_launches_in_a_row():
    job = Job(script(*3 * [[*TWO_RANKS, SCHEDULE, "copy=stream:300"]]), on="icx")
    seconds = job.truth.seconds_in("copy") / 2
    assert job.metric("copy", "time_s") == pytest.approx(seconds, rel=0.03), "time_s"
    power = job.truth.of_region("copy", "package_energy_j") / seconds
    assert job.metric("copy", "package_power_w") == pytest.approx(power, rel=0.05), "power"
    assert "package_power_w" not in job.regions["copy"]["estimated"]
    assert job.metric("copy", "time_s") + job.job["exclusive"]["time_s"] == pytest.approx(
        job.job["metrics"]["time_s"], rel=0.03)


def test_launches_side_by_side_share_their_sockets_and_do_not_add_their_times():
    waits = f"touch $0; until [ -e a -a -e b ]; do sleep 0.01; done; exec {MARKING} +r 600 -r"
    launches = [f"mkdir tmp{name}; TMPDIR=$PWD/tmp{name} {MPIRUN} -np 1 sh -c '{waits}' {name} &" for name in "ab"]
    job = Job(script(*launches, "wait", LAST_STEP), on="skx")
    assert kinds(job) == ["script", "launch", "launch", "script"]
    assert job.metric("r", "time_s") == pytest.approx(job.metric("r", "time_max_s"), rel=0.3)
    assert all("package_energy_j" in step["estimated"] for step in job.json["steps"][1:3])
    assert_steps_add_up(job, ENERGY)


@pytest.mark.parametrize("options", [[], ["--no-shared-fs"]], ids=["folder", "network"])
def test_launches_on_other_nodes_add_up_and_the_report_says_what_it_lacks(options):
    on = [[MPIRUN, "--host", host, "-np", "1", MARKING, "+r", "200", "-r"] for host in ("n1", "n2", "n2")]
    job = Job(script(*on, "sleep 0.3"), on="icx,icx", options=options)
    assert job.job["complete"] and set(job.job["estimated"]) <= ON_A_BUSY_HOST and kinds(job).count("launch") == 3
    assert job.metric("r", "time_s") >= 0.6
    seconds = {socket["host"]: socket["metrics"]["time_s"] for socket in job.sockets}
    assert job.job["unmeasured_node_s"] == pytest.approx(seconds["n1"] - seconds["n2"], abs=0.05)
    assert "node-seconds of n2" in job.warnings["nodes_between_launches"]
    assert_steps_add_up(job, ENERGY)


def test_a_serial_program_between_launches_keeps_its_regions():
    launch = [*TWO_RANKS, MARKING, "+solve", "-solve"]
    job = Job(script([MARKING, "+mesh", "100", "-mesh"], launch, [MARKING, "+plot", "-plot"], launch, LAST_STEP))
    assert job.job["complete"] and job.calls() == {"mesh": 1, "plot": 1, "solve": 4}
    assert [step["ranks"] for step in job.json["steps"]] == [1, 2, 1, 2, 0] and kinds(job).count("launch") == 2


def test_a_marked_program_that_lives_through_a_launch_leaves_the_ranks_regions_alone():
    launch = shlex.join([*TWO_RANKS, str(MARKING), "+r", "100", "-r"])
    job = Job(script(f"{MARKING} +r 20000 -r & sleep 0.7", launch, "kill $!; wait"), on="skx")
    assert job.calls() == {"r": 2} and "script_regions_dropped" in job.warnings
    assert job.metric("r", "package_energy_j") <= job.json["steps"][1]["metrics"]["package_energy_j"]


def test_a_program_that_spawns_without_a_launcher_is_missed():
    job = Job([SCHEDULE, "-s", "1", "step=idle:50"], env={"OMPI_MCA_rmaps_base_oversubscribe": "1"})
    assert not job.job["complete"] and "mpirun -np 1" in job.warnings["spawned_by_no_rank"]


def test_a_launch_that_fails_in_a_script_is_not_blamed_on_jobmeters_sight():
    job = Job(script([MPIRUN, "-np", "9999", "true"]))
    assert "launcher_bypassed" not in job.warnings and "did not fail" in job.warnings["launch_without_ranks"]


@pytest.mark.parametrize("start", ["", "sleep 0.3;"], ids=["at once", "later"])
def test_markers_that_outlive_their_rank_are_missed(start):
    job = Job([*TWO_RANKS, "sh", "-c", f"{MARKING} +a 2000 -a & {start} exit"])
    assert not job.job["complete"] and "marking" in job.warnings["markers_outlived_rank"]


def test_other_work_that_outlives_its_rank_is_named():
    job = Job([*TWO_RANKS, "sh", "-c", "setsid sleep 2 >/dev/null 2>&1 & sleep 0.1"])
    assert job.job["complete"] and "sleep" in job.warnings["outlived_rank"]


def test_the_markers_of_a_setgid_program_are_missed():
    need_root()
    run(["cc", SOURCE / "examples/minimal.c", "-o", "setgid", *pkg_config("--cflags", "--libs", "jobmeter"),
         f"-Wl,-rpath,{PREFIX}/lib"])
    os.chown("setgid", 0, 1)
    os.chmod("setgid", 0o2755)
    job = Job([*TWO_RANKS, "./setgid"])
    assert not job.job["complete"] and "setgid" in job.warnings["tables_unreadable"]


def test_a_missing_program_ends_as_under_hydra_alone():
    need("mpiexec.hydra")
    line = ["mpiexec.hydra", "-n", "1", "./missing"]
    assert run([JOBMETER, "run", "--", *line], status=None).returncode == run(line, status=None).returncode


def test_a_launcher_that_takes_the_scripts_place_is_judged_like_any_other():
    line = shlex.join([MPIRUN, "--oversubscribe", "-np", "4", str(MARKING), "+r", "50", "-r"])
    for folder in "abc":
        job = Job(["sh", "-c", f"sleep 0.1; exec {line}"], out=folder)
        assert job.job["complete"] and job.calls() == {"r": 4}, job.warnings
    need("mpiexec.hydra")
    assert "unwrapped_launch" in Job(["sh", "-c", f"{line}; exec mpiexec.hydra -n 1 sleep 0.5"]).warnings


def test_an_unwrapped_launch_that_begins_before_the_script_is_resumed_is_missed():
    need("mpiexec.hydra")
    job = Job(script(f"{MPIRUN} -np 1 sh -c 'touch up; until [ -e done ]; do sleep 0.05; done' &",
                     "until [ -e up ]; do sleep 0.05; done", "mpiexec.hydra -n 1 sh -c 'touch done; sleep 1'"))
    assert not job.job["complete"] and "unwrapped_launch" in job.warnings


def test_work_that_a_script_does_during_a_launch_puts_the_cpu_time_in_doubt():
    job = Job(script(f"{MPIRUN} -np 1 sh -c 'touch up; until [ -e done ]; do sleep 0.1; done' &",
                     "until [ -e up ]; do sleep 0.05; done", f"{SPIN_1_S}; touch done; wait"))
    assert "cpu_time_s" in job.job["estimated"] and "script_worked_during_launch" in job.warnings


def test_a_script_that_holds_the_markers_through_a_launch_is_not_said_to_have_lost_them():
    job = Job(script(f"{MARKING} +filter 20000 -filter & sleep 0.2", [*TWO_RANKS, "true"], "sleep 0.3; kill $!; wait"))
    assert job.job["complete"] and "tables_unreadable" not in job.warnings


def test_a_run_inside_a_script_is_named():
    job = Job(script([JOBMETER, "run", "-o", "inner", "--", *TWO_RANKS, MARKING, "+r", "200", "-r"]))
    assert job.job["complete"] and "jobmeter run" in job.warnings["remote_command"]


def test_launches_go_on_while_the_disk_stalls():
    need_root()
    need("mkfs.ext4", "fsfreeze")
    run(["sh", "-ec", "truncate -s 16M image; mkfs.ext4 -qF image; mkdir disk"])
    launch = [*TWO_RANKS, MARKING, "+r", "-r"]
    stalls = script("fsfreeze -f disk", launch, launch, "touch done")
    line = shlex.join([str(JOBMETER), "run", "-o", "disk/out", "--", *stalls])
    run(["unshare", "--mount", "sh", "-ec", f"""mount -o loop image disk
        trap 'fsfreeze -u disk 2>&- || true; umount -l disk' EXIT
        {line} &
        timeout 20 sh -c 'until [ -e done ]; do sleep 0.1; done'; fsfreeze -u disk; wait; cp -r disk/out ."""])
    assert (Report().job["complete"], Report().calls()) == (True, {"r": 4})
