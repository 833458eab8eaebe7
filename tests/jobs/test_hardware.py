"""Each processor and access route on a virtual node, with the faults that real ones have."""
import json
import re

import pytest

from harness import (AS_NOBODY, ENERGY, FOUR_SPREAD, JOBMETER, MARKING, MPIRUN, SCHEDULE, TOPDOWN, TRAFFIC, UNCORE, Job,
                     run, virtual)

STEPS = ["copy=stream:300", "multiply=dgemm:300"]
CORE = ["cycles", "instructions", "flops"]
AMD_LACKS = ["dram_energy_j", *UNCORE]
LEVEL_2 = ["tma_memory_bound", "tma_heavy_operations", "tma_fetch_latency", "tma_branch_mispredicts"]
AMD_LEVEL_2 = ["tma_memory_bound", "tma_core_bound", "tma_fetch_latency", "tma_fetch_bandwidth"]


def measure(machine, *bench, right=(), missing=(), launch=FOUR_SPREAD, **options):
    job = Job([*launch, SCHEDULE, *STEPS], on=machine, bench=bench, **options)
    for metric in missing:
        assert job.why_missing(metric)["remedy"]
    job.assert_true_totals(right)
    job.assert_true_regions(["copy", "multiply"], right)
    assert job.job["complete"] and not job.truth.audit["msrs_left_changed"]
    return job


@pytest.mark.parametrize("machine, lacks, extra", [
    ("snb-ep", ["flops"], ["core_energy_j"]),
    ("ivb-ep", ["flops"], ["core_energy_j"]),
    ("hsw-ep", ["flops"], []),
    ("bdx", [], []),
    ("knl", ["flops"], ["hbm_read_bytes", "hbm_write_bytes"]),
    ("knm", ["flops"], ["hbm_read_bytes"]),
    ("skx", [], []),
    ("skx-smt", [], []),
    ("skx-4s", [], []),
    ("clx-ap", [], []),
    ("spr", [], LEVEL_2),
    ("emr", [], LEVEL_2),
    ("gnr", [], LEVEL_2),
    ("snb-client", ["dram_energy_j", "flops"], ["core_energy_j"]),
    ("zen2", AMD_LACKS + TRAFFIC + TOPDOWN, []),
    ("zen3", AMD_LACKS + TRAFFIC + TOPDOWN, []),
    ("zen4", AMD_LACKS, AMD_LEVEL_2),
    ("zen5", AMD_LACKS, AMD_LEVEL_2),
])
def test_each_processor_gives_what_it_has_and_names_the_rest(machine, lacks, extra):
    has = [metric for metric in ENERGY + TRAFFIC + UNCORE + TOPDOWN + CORE if metric not in lacks]
    job = measure(machine, right=[*has, "core_frequency_hz", *extra], missing=lacks)
    both_ways = sum(job.truth.of_region("copy", metric) for metric in TRAFFIC)
    assert job.metric("copy", "memory_bytes") == pytest.approx(both_ways, rel=0.05)
    assert len({reader["pid"] for reader in job.truth.audit["socket_readers"]}) == len(job.sockets)


@pytest.mark.parametrize("machine, without, fault, route", [
    ("icx", "perf-rapl,msr", "wrap-fast", "powercap"),
    ("clx-ap", "perf-rapl,msr", "wrap-soon", "powercap"),
    ("hsw-ep", "perf-rapl,powercap", "wrap-soon", "msr"),
    ("knl", "perf-rapl,powercap", "msr-hang", "msr"),
    ("gnr", "powercap", "wrap-soon", "perf"),
    ("zen4", "msr", "chiplet-cpumask", "perf"),
])
def test_energy_is_right_by_each_route(machine, without, fault, route):
    job = measure(machine, "--without", without, "--fault", fault, right=ENERGY[:1 if machine == "zen4" else 2])
    assert {socket["routes"]["package_energy"] for socket in job.sockets} == {route}


@pytest.mark.parametrize("machine, fault",
                         [("hsw-ep", "uncore-frozen"), ("skx", "wrap-soon"), ("spr", "uncore-frozen")])
def test_the_uncore_clock_by_msr_is_enabled_unfrozen_and_restored(machine, fault):
    job = measure(machine, "--without", "perf-uncore", "--fault", fault, right=UNCORE, missing=TRAFFIC)
    assert {socket["routes"]["uncore_clock"] for socket in job.sockets} == {"msr"}


@pytest.mark.parametrize("machine, bench", [("icx", []), ("skx", ["--without", "perf-rapl,powercap,perf-uncore"]),
                                            ("zen4", []), ("grace", [])], ids=["perf", "msr", "amd", "hwmon"])
def test_a_socket_is_measured_for_hardly_longer_than_its_launch(machine, bench):
    """The bench and the host can only add to the delay, so the quickest of several jobs shows jobmeter's own."""
    def excess_s(attempt):
        job = Job([*FOUR_SPREAD, SCHEDULE, "copy=stream:100"], on=machine, bench=bench, out=f"out{attempt}")
        return max(socket["metrics"]["time_s"] for socket in job.sockets) - job.truth.seconds("n1")[0]

    assert any(excess_s(attempt) <= 0.02 for attempt in range(10))


def test_root_unfreezes_an_uncore_that_perf_would_read_as_zero():
    measure("skx", "--fault", "uncore-frozen", right=TRAFFIC + UNCORE)


@pytest.mark.parametrize("bench, missing, cause", [
    (["skx", "--fault", "uncore-frozen", "--paranoid", "0", *AS_NOBODY], TRAFFIC + UNCORE, "frozen"),
    (["skx", "--without", "perf-uncore", "--fault", "lockdown"], UNCORE, "lockdown"),
    (["icx", "--fault", "ram-zero"], ["dram_energy_j"], "stands still"),
    (["icx", "--fault", "pmu-taken"], TOPDOWN + CORE, "never run"),
])
def test_a_counter_that_does_not_count_is_null_with_its_cause(bench, missing, cause):
    job = measure(*bench, right=["package_energy_j"], missing=missing)
    assert cause in job.why_missing(missing[0])["reason"] and job.result.stderr.count(cause) == 1


def test_an_unknown_model_gets_what_the_kernel_describes(folder):
    (folder / "unknown.json").write_text(json.dumps({"extends": "spr", "cpu": {"model": 250}}))
    job = measure(folder / "unknown.json", right=[*ENERGY, *TRAFFIC, "tma_retiring"], missing=[*UNCORE, "flops"])
    assert "memory_bytes" in job.job["estimated"] and not job.truth.audit["msr_reads"]


def test_core_counters_that_another_tool_shares_are_scaled():
    measure("icx", "--fault", "pmu-busy,stale-aliases", right=TOPDOWN + CORE + TRAFFIC)


@pytest.mark.parametrize("user, estimated", [([], False), (AS_NOBODY, True)])
def test_a_busy_sibling_before_ice_lake_needs_privilege_or_is_marked(user, estimated):
    siblings = [MPIRUN, "-np", "2", "--use-hwthread-cpus", "--map-by", "hwthread", "--bind-to", "hwthread"]
    job = Job([*siblings, SCHEDULE, "parse=branchy:400"], on="skx-smt", bench=user)
    marked = set(job.regions["parse"]["estimated"]) & set(TOPDOWN)
    assert marked == ({"tma_bad_speculation", "tma_backend_bound"} if estimated else set())
    job.assert_true_regions(["parse"], set(TOPDOWN) - marked)


def test_a_cpuset_in_one_socket_gets_one_agent_and_both_warnings():
    job = measure("skx", "--cpuset", "22-25", launch=[MPIRUN, "-np", "2"])
    job.assert_true_totals(ENERGY + TRAFFIC)
    assert [socket["socket"] for socket in job.sockets] == [1]
    assert set(job.warnings) == {"socket_shared", "sockets_unmeasured"}


def test_require_refuses_once_before_any_rank_starts(folder):
    command = [JOBMETER, "run", "-o", "out", "--require", "Energy,tma", "--", *FOUR_SPREAD, "touch", "ran"]
    refused = run(virtual("icx", *AS_NOBODY) + command, status=125)
    assert refused.stderr.count("energy is required") == 1 and "cap_perfmon" in refused.stderr
    assert not list(folder.iterdir())
    run(virtual("icx") + command)
    assert (folder / "ran").exists()


def doctor(machine, *bench, options=(), status=0):
    return run(virtual(machine, *bench) + [JOBMETER, "doctor", *options], status=status).stdout


def test_the_doctor_shows_each_quantity_with_its_route_or_its_remedy():
    lines = {line[:20].strip(): line[20:] for line in doctor("icx", "--without", "perf-rapl").splitlines()}
    assert "Ice Lake-SP" in lines["Processor"] and "0.8 to 2.2 GHz" in lines["Socket 1"]
    assert lines["Package energy"].count("W (powercap)") == 2
    gigahertz = [float(number) for number in re.findall(r"([\d.]+) GHz \(perf\)", lines["Uncore frequency"])]
    assert gigahertz == pytest.approx([0.8, 0.8], rel=0.01)
    assert doctor("icx", "--without", "msr", *AS_NOBODY).count("setcap cap_perfmon=ep") == 1


def test_the_doctor_answers_on_this_machine_whatever_it_has():
    text = run([JOBMETER, "doctor", "--validate"], status=None).stdout
    assert all(f"\n{title} " in text for title in ("Processor", "Package energy", "Top-down", "Known load,"))


def test_the_doctor_lists_what_a_report_would():
    listed = json.loads(doctor("zen3", *AS_NOBODY, options=["--json"]))["unavailable"]
    assert listed == Job([MARKING, "burn", "100"], on="zen3", bench=AS_NOBODY).json["unavailable"]


def test_validation_finds_that_a_virtual_node_ignores_the_real_load():
    checks = json.loads(doctor("icx", options=["--validate", "--json"], status=1))["validation"]
    outcomes = {check["check"]: check["outcome"] for check in checks}
    assert outcomes["bytes read, counted / moved"] == "MISMATCH" and outcomes["core frequency"] == "ok"
