"""An agent with file capabilities, run by a user who has none."""
import re
import shlex
import shutil

from harness import (AS_NOBODY, ENERGY, FOUR_SPREAD, JOBMETER, MARKING, PREFIX, SCHEDULE, TOPDOWN, TRAFFIC, UNCORE, Job,
                     installed_in, need_root, run, virtual, with_capabilities)

ALL_ROUTES = "cap_perfmon,cap_sys_rawio,cap_dac_override"
NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
COPY = [*FOUR_SPREAD, SCHEDULE, "copy=stream:300"]


def after(script):
    """The words before a command that runs after this root's script, as nobody."""
    return ["sh", "-ec", f'{script}; exec {shlex.join(NOBODY)} "$@"', "sh"]


def test_without_privilege_the_core_counts_and_the_rest_has_its_remedy():
    job = Job(COPY, on="icx", bench=AS_NOBODY)
    job.assert_true_regions(["copy"], TOPDOWN)
    for metric in ENERGY + TRAFFIC + UNCORE:
        assert job.why_missing(metric)["remedy"].endswith(f"cap_perfmon=ep {PREFIX}/libexec/jobmeter/jobmeter-agent")


def test_debians_default_names_the_sysctl_since_cap_perfmon_is_not_enough():
    job = Job(COPY, on="icx", bench=[*AS_NOBODY, "--paranoid", "3"], jobmeter=with_capabilities("cap_perfmon"))
    assert all("perf_event_paranoid=2" in job.why_missing(metric)["remedy"] for metric in ENERGY + TOPDOWN)


def test_cap_perfmon_gives_everything_and_nobody_keeps_it():
    look = "grep -s -E '^(Cap(Prm|Eff|Inh|Amb)|NoNewPrivs)' /proc/[0-9]*/task/*/status; ls -ld /proc/[0-9]*/fd"
    job = Job(["sh", "-c", f'echo "self $$"; taskset -c 0 {MARKING} +copy =stream 300 -copy; {look}; true'], on="icx",
              bench=AS_NOBODY,
              jobmeter=with_capabilities("cap_perfmon"))
    job.assert_true_regions(["copy"], ENERGY + TRAFFIC + UNCORE)
    assert {entry["metric"] for entry in job.json["unavailable"]} == {"power_limited_s"}
    agents = {reader["pid"] for reader in job.truth.audit["socket_readers"]}
    for pid in agents | {int(job.result.stdout.split()[1])}:
        assert set(re.findall(rf"/proc/{pid}/task/\d+/status:Cap\w+:\s+(\w+)", job.result.stdout)) == {"0" * 16}
    for pid in agents:
        assert set(re.findall(rf"/proc/{pid}/task/\d+/status:NoNewPrivs:\s+(\w+)", job.result.stdout)) == {"1"}
        assert re.search(rf"root +root .* /proc/{pid}/fd\n", job.result.stdout), "its user could inspect it"


def test_a_privileged_agent_writes_no_file_that_its_user_may_not(folder):
    (folder / "out").mkdir(mode=0o755)
    jobmeter = with_capabilities(ALL_ROUTES)
    result = run(virtual("skx", *AS_NOBODY) + [*FOUR_SPREAD, jobmeter, "exec", "-o", "out", "--", "true"])
    assert not list((folder / "out").iterdir()) and result.stderr.count("cannot write") == 1


def test_registers_are_written_only_where_the_policy_allows():
    def clock_by_msr(out, rule):
        policy = f"mkdir -p -m 700 /run/jobmeter; mkdir -p /etc/jobmeter; printf '{rule}' > /etc/jobmeter/policy"
        return Job([*after(policy), with_capabilities(ALL_ROUTES), "run", "-o", out, "--", *COPY], on="skx",
                   bench=["--without", "perf-uncore"], jobmeter=None, out=out)

    denied = clock_by_msr("denied", "allow uncore-clock uid 1\\n")
    assert not denied.truth.audit["msr_writes"]
    assert "does not allow uncore-clock" in denied.why_missing("uncore_frequency_hz")["reason"]
    allowed = clock_by_msr("allowed", "allow uncore-clock gid 65534\\r\\n")
    allowed.assert_true_regions(["copy"], UNCORE)
    assert not allowed.truth.audit["msrs_left_changed"]


def test_the_sampler_holds_no_writable_register_and_its_death_restores_the_clock():
    script = '''for agent in $(pgrep -x jobmeter-agent); do
                    [ "$(readlink /proc/$agent/ns/mnt)" = "$(readlink /proc/$$/ns/mnt)" ] || continue
                    ls -l /proc/$agent/fd | grep /msr; kill -KILL $agent
                done; sleep 0.5'''
    job = Job(["sh", "-c", "sleep 0.5; " + script], on="skx", bench=["--without", "perf-uncore"])
    assert {line[:3] for line in job.result.stdout.splitlines()} == {"lr-"}
    assert job.truth.audit["msr_writes"] and not job.truth.audit["msrs_left_changed"]


def test_a_nodes_own_agent_is_preferred_unless_it_is_of_another_release(folder):
    need_root()
    (folder / "libexec").mkdir()
    agent = folder / "libexec/jobmeter-agent"
    shutil.copy(with_capabilities("cap_perfmon").parents[1] / "libexec/jobmeter/jobmeter-agent", agent)

    def with_node_agent(out):
        run(["setcap", "cap_perfmon=ep", agent])
        return Job([*after(f"mount --bind {folder}/libexec /usr/libexec"), JOBMETER, "run", "-o", out, "--", MARKING,
                    "100"],
                   on="icx", jobmeter=None, out=out)

    assert with_node_agent("same").job["metrics"]["package_energy_j"] > 0
    version = run([JOBMETER, "--version"]).stdout.split()[1].encode() + b"/"
    agent.write_bytes(agent.read_bytes().replace(version, b"9" + version[1:]))
    other = with_node_agent("other")
    assert other.job["complete"] and other.why_missing("package_energy_j")
    assert "/usr/libexec/jobmeter-agent is release 9" in other.warnings["node_agent_passed_over"]


def test_without_its_agent_the_job_still_runs():
    result = run([installed_in("broken", without=["jobmeter-agent"]), "run", "--", "echo", "ran"])
    assert result.stdout == "ran\n" and result.stderr.count("is missing") == 1
