"""Arm servers on virtual nodes, whose sysfs an x86 build takes for the real thing."""
import json
import re

import pytest

from harness import (AS_NOBODY, ENERGY, FOUR_SPREAD, JOBMETER, MARKING, PREFIX, SCHEDULE, TOPDOWN, TRAFFIC, UNCORE,
                     Job, run, virtual)

X86_WORDS = re.compile("RAPL|MSR|powercap|intel_|amd_")
CORE = ["cycles", "instructions", "flops", "core_frequency_hz", *TOPDOWN]


def test_a_job_on_grace_agrees_with_its_truth():
    job = Job([*FOUR_SPREAD, SCHEDULE, "copy=stream:1500", "multiply=dgemm:1500"], on="grace")
    assert job.job["complete"] and not X86_WORDS.search(job.result.stderr)
    assert [(socket["socket"], socket["model"]) for socket in job.sockets] == [(36, "Grace"), (8442, "Grace")]
    job.assert_true_totals(TRAFFIC)
    job.assert_true_regions(["copy", "multiply"], TRAFFIC + UNCORE + CORE)

    for socket, record in zip(job.sockets, sorted(job.records, key=lambda record: int(record["device"]["id"]))):
        assert socket["routes"]["package_energy"] == "hwmon"
        for metric in [*ENERGY, "core_energy_j"]:
            # The meter is late by up to two periods, at no more than the highest power.
            counter = record["counters"][metric.removesuffix("_j")]
            late = 2 * counter["period_ns"] / 1e9 * counter["peak_per_s"] * counter["scale"]
            truth = job.truth.of_socket("n1", socket["socket"], metric, socket["metrics"]["time_s"])
            assert socket["metrics"][metric] == pytest.approx(truth, abs=late), metric
    for path in ("copy", "multiply"):
        error = job.regions[path]["error"]["package_energy_j"]
        assert job.metric(path, "package_energy_j") == pytest.approx(job.truth.of_region(path, ENERGY[0]), abs=error)
    assert job.job["metrics"]["total_energy_j"] == pytest.approx(sum(job.job["metrics"][metric] for metric in ENERGY))
    assert "dram_energy_j" in job.job["estimated"] and "DRAM has no meter" in job.result.stderr


def test_a_job_ends_with_its_traffic_while_a_power_meter_does_not_answer():
    job = Job([*FOUR_SPREAD, SCHEDULE, "copy=stream:1000"], on="grace", bench=["--fault", "meter-hang"])
    assert job.job["complete"]
    job.assert_true_totals(TRAFFIC)
    assert job.job["metrics"]["package_energy_j"] is None or "package_energy_j" in job.job["estimated"]
    assert re.search(r"gave no new reading|give no reading", " ".join(job.result.stderr.split()))
    assert "other monitor" not in job.result.stderr


def test_a_job_starts_while_an_earlier_read_holds_a_power_meter(tmp_path):
    # Like a label under the driver's lock, a pipe without a writer never answers.
    hang = f"mkfifo {tmp_path}/pipe && mount --bind {tmp_path}/pipe /sys/class/hwmon/hwmon0/device/power1_oem_info"
    run(virtual("grace") + ["sh", "-c", f"{hang} && {JOBMETER} run -o {tmp_path}/run -- {MARKING} =stream 50"])
    report = json.loads((tmp_path / "run/report.json").read_text())
    assert report["job"]["complete"] and report["job"]["metrics"]["memory_bytes"] > 0
    assert any("do not answer" in entry["reason"] for entry in report["unavailable"])


def test_a_graviton_has_traffic_without_a_direction_and_says_why_it_has_no_energy():
    job = Job([*FOUR_SPREAD, SCHEDULE, "copy=stream:300", "multiply=dgemm:300"], on="graviton3")
    both_ways = sum(job.truth.of_region("copy", metric) for metric in TRAFFIC)
    assert job.metric("copy", "memory_bytes") == pytest.approx(both_ways, rel=0.05)
    job.assert_true_regions(["copy", "multiply"], UNCORE + CORE)
    assert all("together" in job.why_missing(metric)["reason"] for metric in TRAFFIC)
    assert all("AWS" in job.why_missing(metric)["reason"] for metric in ENERGY)
    assert not X86_WORDS.search(job.result.stderr)


def test_any_user_has_the_power_of_a_grace_and_the_doctor_says_what_its_traffic_needs():
    text = run(virtual("grace", *AS_NOBODY) + [JOBMETER, "doctor"]).stdout
    lines = {line[:20].strip(): line[20:] for line in text.splitlines()}
    assert lines["Processor"] == "Neoverse V2 r0p0: Grace"
    assert [lines[f"{part} energy"].count("W (hwmon)") for part in ("Package", "Core")] == [2, 2]
    assert "cap_perfmon" in text and not X86_WORDS.search(text)


def test_a_capture_of_a_grace_has_its_power():
    capture = json.loads(run(virtual("grace") + [PREFIX / "libexec/jobmeter/jobmeter-capture"]).stdout)
    assert [list(one["outcome"]["counted"]["core_energy"]) for one in capture["sockets"]] == [["hwmon"]] * 2
