"""Core counts where calls are frequent, or threads sleep."""
import pytest

from harness import AS_NOBODY, HARD_COUNTS, TOPDOWN, Job


def test_the_code_between_frequent_calls_is_measured_and_nothing_exceeds_the_job():
    job = Job([HARD_COUNTS, "calls"], on="icx")
    for count in ("cycles", "instructions", "flops"):
        assert job.metric("call", count) + job.job["exclusive"][count] <= job.job["metrics"][count]
    [spots] = [spots for record in job.records for rank in record["ranks"] for spots in rank["spots"]]
    assert spots["region"] is None and spots["reads"] >= 5
    truth = job.truth.of_region("outside", "tma_backend_bound")
    assert job.job["exclusive"]["tma_backend_bound"] == pytest.approx(truth, abs=0.1), job.off_the_truth("top-down")


def test_a_sleeping_workers_history_stays_out_of_a_short_region():
    job = Job([HARD_COUNTS, "worker"], on="icx", bench=["--fault", "idle-sleeps"])
    job.assert_true_regions(["long", "short"], TOPDOWN)
    assert set(TOPDOWN) <= set(job.regions["tiny"]["estimated"]) or job.metric("tiny", "time_s") > 0.003
    [workers] = [rank["workers"] for record in job.records for rank in record["ranks"]]
    assert workers["reset_interval_ns"] and workers["switches"] >= 3


def test_zen_3_estimates_its_frequency_for_a_user_who_cannot_count_in_the_kernel():
    job = Job([HARD_COUNTS, "worker"], on="zen3", bench=["--fault", "idle-sleeps", *AS_NOBODY])
    assert "core_frequency_hz" in job.regions["long"]["estimated"]
    job.assert_true_regions(["long"], ["core_frequency_hz"], within=0.02)
