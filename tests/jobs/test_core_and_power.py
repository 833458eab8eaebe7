"""--core-frequency and --power-cap by each interface, and msr-safe."""
import json
from pathlib import Path

import pytest

from harness import JOBMETER, SCHEDULE, Report, with_capabilities
from slurm import in_cgroup_of
from test_controls import as_root, on_node, site
from test_privilege import NOBODY, after
from test_uncore import kill_on_this_node, line
from truth import Truth

BOTH = ["--core-frequency", "2GHz", "--power-cap", "120W"]
CPUFREQ = ["--with", "cpufreq"]
WORK = [SCHEDULE, "copy=stream:100"]
ONLY_MSR_SAFE = ["--without", "msr,perf-rapl,powercap", "--with", "msr-safe,hwp"]
ALLOW_LIST = ["0xce 0x0", "0x606 0x0", "0x610 0x7fff", "0x611 0x0", "0x614 0x0", "0x770 0x0", "0x774 0xffff"]


def left_changed():
    audit = Truth(Path("truth.json")).audit
    return audit["msrs_left_changed"] + audit["limits_left_changed"]


def limits_of(socket):
    return socket["core_min_hz"], socket["core_max_hz"], socket["power_limit_w"]


def killed(*jobmeter):
    """Root's script, in which the processes of a job under both controls get SIGKILL."""
    job = line(*jobmeter, "exec", *BOTH, "--", "sh", "-c", "echo > up; read -r _ < down")
    return f"""mkfifo -m 666 up down; {job} & read -r _ < up; {kill_on_this_node("keeper|agent|leader")}
        for pid in $victims; do while grep -qs '^State:.[^Z]' /proc/$pid/status; do sleep 0.01; done; done
        echo > down; wait"""


def allowing(*more):
    return f"printf '%s\\n' {line(*ALLOW_LIST, *more)} > list; cat list > /dev/cpu/msr_allowlist"


@pytest.mark.parametrize("machine, bench, hertz", [
    ("skx", CPUFREQ, 2e9), ("zen4", ["--with", "cpufreq,hsmp", "--cpuset", "0-3,64-67"], 1.5e9)])
def test_both_are_held_and_then_restored_after_each_kind_of_end(machine, bench, hertz):
    # The folder is empty once all is restored.
    result = as_root(f"""set -e
        {line(JOBMETER, "run", "-o", "out", *BOTH, "--", *WORK)}; [ -z "$(ls /run/jobmeter)" ]
        mkfifo started
        {line(JOBMETER, "run", "-o", "ended", *BOTH, "--", "sh", "-c", "echo > started; exec sleep 60")} &
        read -r _ < started; kill -TERM $!; wait $! || [ $? = 143 ]; [ -z "$(ls /run/jobmeter)" ]
        {killed(JOBMETER)}; {JOBMETER} restore""", *bench, machine=machine)
    assert "jobmeter: restored" in result.stderr and not left_changed()
    for report in Report(), Report("ended"):
        assert {limits_of(socket) for socket in report.sockets} == {(hertz, hertz, 120)}
        assert {(socket["requested_core_max_hz"], socket["requested_power_limit_w"])
                for socket in report.sockets} == {(2e9, 120)}
    assert Report().job["metrics"]["core_frequency_hz"] == pytest.approx(hertz, rel=0.01)
    [achieved] = {socket["achieved_core_frequency_hz"] for socket in Report().sockets} - {None}
    assert achieved == pytest.approx(hertz, rel=0.01)
    assert ("core_frequency_differs" in Report().warnings) == (hertz != 2e9) == ("set to 1.50 GHz" in result.stderr)


def test_a_user_with_part_of_a_socket_holds_its_whole_cores_and_no_cap():
    jobmeter = with_capabilities("cap_perfmon,cap_dac_override")
    show = "cd /sys/devices/system/cpu/cpufreq; cat policy[012]/scaling_max_freq policy40/scaling_max_freq"
    script = (f"{line(jobmeter, 'run', '-o', 'out', *BOTH[:2], '--', 'sh', '-c', show)} && "
              + line(jobmeter, "run", "-o", "capped", *BOTH, "--", "touch", "ran"))
    result, writes = on_node([*site("allow core-frequency everyone", "echo allow power-cap everyone >> policy"),
                              "sh", "-c", script], *CPUFREQ, "--cpuset", "0,1,40", machine="skx-smt", status=125)
    assert result.stdout.split() == ["2000000", "3700000", "3700000", "2000000"]
    assert "allow power-cap uid 65534 shared" in result.stderr
    assert not Path("ran").exists() and not writes and not left_changed()


def test_restore_leaves_a_running_jobs_cores_and_says_so_in_a_short_line():
    result = as_root(line(JOBMETER, "run", "-o", "out", *BOTH[:2], "--", JOBMETER, "restore"), *CPUFREQ)
    [said] = [text for text in result.stderr.splitlines() if "running jobs" in text]
    assert said.count("policy") == 4 and said.endswith(" and 36 more") and not left_changed()


def test_a_locked_cap_refuses_the_job_before_another_control_is_written():
    command = [JOBMETER, "run", *BOTH, "--uncore-frequency", "1.8GHz", "--", "touch", "ran"]
    result, writes = on_node(["sh", "-c", f"chmod 700 /run/jobmeter; {line(*command)}"], "--fault", "cap-locked",
                             status=125)
    assert result.stderr.count("firmware has locked") == 1 and not writes and not Path("ran").exists()


def test_under_slurm_a_user_without_the_right_is_pointed_to_its_option():
    script = f"{line(JOBMETER, 'doctor', '--json')}; {line(JOBMETER, 'run', *BOTH[:2], '--', 'true')}"
    result, _ = on_node([*after("true"), "env", "SLURM_JOB_ID=7", "sh", "-c", script], *CPUFREQ, status=125)
    assert "srun --cpu-freq=2000000-2000000" in result.stderr and "allow core-frequency uid 65534" in result.stderr
    assert [control["control"] for control in json.loads(result.stdout)["controls"]
            if "--cpu-freq" in control["obstacles"][0]["remedy"]] == ["core-frequency"]


def test_a_slurm_step_lasts_until_its_controls_are_restored():
    """Slurm kills the rest of a step after its last task. The task that has started the leader is the first to end."""
    def task(rank, script):
        return line("env", "SLURM_JOB_ID=7", "SLURM_STEP_ID=0", "SLURM_STEP_NUM_TASKS=2", "SLURM_GTIDS=0,1",
                    f"SLURM_PROCID={rank}", *in_cgroup_of("step_0"), JOBMETER, "exec", "-o", "out", *BOTH, "--", "sh",
                    "-c", script)

    step = f"""set -e; mkfifo up both collected
        {task(0, "echo > up; read -r _ < both")} & first=$!; read -r _ < up
        {task(1, "echo > both; read -r _ < collected")} &
        wait $first; echo > collected; wait $!; [ -z "$(ls /run/jobmeter)" ]"""
    as_root(f"cp /bin/sh slurmstepd; {line('./slurmstepd', '-c', step)}", *CPUFREQ)
    assert Report().job["complete"] and Report().job["ranks"] == 2 and not left_changed()


def test_msr_safe_alone_gives_a_user_energy_and_the_controls():
    result, writes = on_node(["sh", "-ec", f"""{allowing("0x620 0x7f7f")}
        {line(*NOBODY, JOBMETER, "run", "-o", "out", *BOTH, "--uncore-frequency", "1.8GHz", "--", *WORK)}
        {killed(*NOBODY, JOBMETER)}; {line(*NOBODY, JOBMETER, "restore")}"""], *ONLY_MSR_SAFE)
    assert "jobmeter: restored" in result.stderr and not left_changed()
    assert {write["address"] for write in writes} == {"0x610", "0x620", "0x774"}
    for socket in Report().sockets:
        assert socket["routes"]["package_energy"] == "msr-safe" and socket["metrics"]["package_energy_j"] > 0
        assert limits_of(socket) == (2e9, 2e9, 120) and socket["uncore_min_hz"] == 1.8e9


@pytest.mark.parametrize("mask, bench, cause", [("0x7f", [], "0x620 0x7f7f"),
                                                ("0x7f7f", ["--cpuset", "0-3"], "only 4 of the 20 CPUs")])
def test_msr_safe_gives_no_more_than_its_mask_and_no_shared_socket(mask, bench, cause):
    command = [JOBMETER, "run", *BOTH, "--uncore-frequency", "1.8GHz", "--", "touch", "ran"]
    result, _ = on_node([*after(allowing(f"0x620 {mask}")), *command], *ONLY_MSR_SAFE, *bench, status=125)
    assert cause in result.stderr and not Path("ran").exists() and not left_changed()
