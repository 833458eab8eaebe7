"""What --uncore-frequency needs, what is said where that is lacking, and what is left afterwards."""
import json
from pathlib import Path

import pytest

from harness import AS_NOBODY, JOBMETER, MARKING, Job, run, virtual, with_capabilities
from test_privilege import ALL_ROUTES, after
from test_uncore import kill_on_this_node, line
from truth import Truth

HOLD = ["run", "-o", "out", "--uncore-frequency", "1.3GHz", "--"]
OWN_FOLDER = ["--private-dir", "/run/jobmeter"]
KILLED = line(JOBMETER, "exec", "--uncore-frequency", "1.3GHz", "--", "sh", "-c",
              kill_on_this_node("keeper|agent|leader")) + "; sleep 0.2"


def on_node(command, *bench, machine="skx", **how):
    """The result, and the writes to registers."""
    result = run(virtual(machine, "--truth", "truth.json", *OWN_FOLDER, *bench) + command, **how)
    return result, Truth(Path("truth.json")).audit["msr_writes"]


def as_root(script, *bench, **how):
    return on_node(["sh", "-c", f"chmod 700 /run/jobmeter; {script}"], *bench, **how)[0]


def site(rule="allow uncore-frequency everyone", then="true"):
    return after(f"chmod 700 /run/jobmeter; mkdir -p /etc/jobmeter; cd /etc/jobmeter; echo {rule} > policy; {then}; "
                 "cd $OLDPWD")


@pytest.mark.parametrize("cpuset, rule", [("0-19", "everyone"), ("0-3", "uid 65534 shared")])
def test_a_user_holds_a_whole_socket_or_a_part_where_the_policy_says_shared(cpuset, rule):
    command = [*site(f"allow uncore-frequency {rule}"), "taskset", "-c", "1", with_capabilities(ALL_ROUTES)]
    assert on_node([*command, *HOLD, "true"], "--cpuset", cpuset)[1]
    assert "--uncore-frequency  can be held" in on_node([*command, "doctor"], "--cpuset", cpuset)[0].stdout


@pytest.mark.parametrize("capabilities, then, bench, cause, remedy", [
    (ALL_ROUTES, "true", ["--cpuset", "0-3"], "only 4 of the 20 CPUs of socket 0", "uid 65534 shared"),
    (ALL_ROUTES, "true", ["--cpuset", "0-20"], "only 1 of the 20 CPUs of socket 1", "uid 65534 shared"),
    ("cap_perfmon,cap_sys_rawio,cap_dac_read_search", "true", [], "MSR device cannot be opened", "cap_dac_override=ep"),
    (ALL_ROUTES, "true", ["--without", "msr"], "MSR device cannot be opened", "modprobe msr"),
    (ALL_ROUTES, "true", ["--fault", "lockdown"], "lockdown", "modprobe intel_uncore_frequency"),
    (ALL_ROUTES, "chmod 755 /run/jobmeter", [], "only root can enter", "install -d -m 700"),
    (ALL_ROUTES, "mv policy site; ln -s site policy", [], "symbolic link", "plain file"),
    ("cap_perfmon", "chmod 600 policy", [], "cannot be read (Permission denied)", "mode 644"),
])
def test_the_refusal_and_the_doctor_name_the_same_cause_and_write_nothing(capabilities, then, bench, cause, remedy):
    jobmeter = with_capabilities(capabilities)
    script = f"{line(jobmeter, 'doctor', '--json')}; {line(jobmeter, *HOLD, 'touch', 'ran')}"
    result, writes = on_node([*site(then=then), "sh", "-c", script], *bench, status=125)
    assert not writes and not Path("ran").exists()
    [control] = [entry for entry in json.loads(result.stdout)["controls"] if entry["control"] == "uncore-frequency"]
    first = control["obstacles"][0]
    assert not control["available"] and cause in first["reason"] and remedy in first["remedy"]
    assert result.stderr.count(first["reason"]) == 1 and first["remedy"] in result.stderr


def test_a_processor_without_the_control_is_not_blamed_on_the_policy():
    result, _ = on_node([JOBMETER, *HOLD, "true"], *AS_NOBODY, machine="zen3", status=125)
    assert "no way to set it" in result.stderr and "policy" not in result.stderr


@pytest.mark.parametrize("damage, before, cause", [
    ("true", "setpriv --bounding-set -sys_rawio", "cap_sys_rawio"),
    ("chmod 755 /run/jobmeter", "", "only root can enter"),
    ("truncate -s 3 /run/jobmeter/*", "", "does not fit")])
def test_a_restore_that_fails_says_so_with_its_status(damage, before, cause):
    result = as_root(f"{KILLED}; {damage}; {before} {JOBMETER} restore", status=1)
    assert "cannot restore socket0.ratios, socket1.ratios" in result.stderr and cause in result.stderr


def test_a_running_jobs_setting_is_no_failure_of_restore():
    assert "running jobs" in as_root(line(JOBMETER, *HOLD, JOBMETER, "restore")).stderr


@pytest.mark.parametrize("script", [line(JOBMETER, *HOLD, "true"), f"{KILLED}; TMPDIR=/none {JOBMETER} restore"],
                         ids=["run", "restore"])
def test_no_file_stays_in_the_saved_folder(script):
    result = as_root(f"echo 1234567 > /run/jobmeter/old-boot.socket0.ratios; {script} && ls -A /run/jobmeter")
    assert result.stdout == ""
    assert not Truth(Path("truth.json")).audit["msrs_left_changed"]


@pytest.mark.parametrize("machine, bench", [("icx", []), ("icx", ["--without", "msr"]), ("gnr", [])])
def test_a_run_with_cap_perfmon_asks_for_no_more(machine, bench):
    job = Job([MARKING, "100"], on=machine, bench=[*AS_NOBODY, *bench], jobmeter=with_capabilities("cap_perfmon"))
    assert "administrator" not in job.result.stderr
    assert "administrator" in job.why_missing("power_limited_s")["remedy"]
