"""Core counts where calls are frequent, or threads sleep."""
import pytest

from harness import AS_NOBODY, ENERGY, HARD_COUNTS, MARKING, TOPDOWN, TRAFFIC, Job


def test_the_code_between_frequent_calls_is_measured_and_nothing_exceeds_the_job():
    job = Job([HARD_COUNTS, "calls"], on="icx")
    for count in ("cycles", "instructions", "flops"):
        assert job.metric("call", count) + job.job["exclusive"][count] <= job.job["metrics"][count]
    [spots] = [spots for record in job.records for rank in record["ranks"] for spots in rank["spots"]]
    assert spots["region"] is None and spots["reads"] >= 5
    truth = job.truth.of_region("outside", "tma_backend_bound")
    assert job.job["exclusive"]["tma_backend_bound"] == pytest.approx(truth, abs=0.1), "top-down"


def test_a_sleeping_workers_history_stays_out_of_a_short_region():
    job = Job([HARD_COUNTS, "worker"], on="icx", bench=["--fault", "idle-sleeps"])
    job.assert_true_regions(["long", "short"], TOPDOWN)
    assert set(TOPDOWN) <= set(job.regions["tiny"]["estimated"]) or job.metric("tiny", "time_s") > 0.003
    [workers] = [rank["workers"] for record in job.records for rank in record["ranks"]]
    assert workers["reset_interval_ns"] and workers["switches"] >= 3


def test_a_sleeping_child_process_gets_the_resets_and_the_mark_too():
    job = Job([HARD_COUNTS, "child"], on="icx", bench=["--fault", "idle-sleeps"])
    [workers] = [rank["workers"] for record in job.records for rank in record["ranks"]]
    assert workers["reset_interval_ns"] and workers["other_processes_cpu_ns"]
    job.assert_true_regions(["long", "short"], TOPDOWN)
    assert not set(TOPDOWN) & set(job.regions["long"]["estimated"])
    assert set(TOPDOWN) <= set(job.regions["tiny"]["estimated"])


def test_threads_that_take_turns_inside_a_region_have_the_share_of_all_turns():
    job = Job([HARD_COUNTS, "turns"], on="icx")
    task, seconds = job.regions["outer/task"], job.ranks[0]["metrics"]["time_s"]
    assert task["time_share"] * seconds == pytest.approx(job.truth.seconds_in("task"), rel=0.05)
    assert job.regions["outer"]["exclusive"]["time_s"] < 0.1 * seconds and "package_power_w" in task["estimated"]


def test_a_child_beside_its_parent_has_the_truth_in_both_intervals():
    job = Job([HARD_COUNTS, "beside"], on="icx")
    for path in ("parent", "child"):
        for metric in ENERGY + TRAFFIC:
            region, truth = job.regions[path], job.truth.of_region(path, metric)
            assert abs(region["metrics"][metric] - truth) <= region["error"][metric], metric


def test_zen_3_estimates_its_frequency_for_a_user_who_cannot_count_in_the_kernel():
    job = Job([HARD_COUNTS, "worker"], on="zen3", bench=["--fault", "idle-sleeps", *AS_NOBODY])
    assert "core_frequency_hz" in job.regions["long"]["estimated"]
    job.assert_true_regions(["long"], ["core_frequency_hz"], within=0.02)


def test_flops_follow_the_vector_length_that_a_program_sets():
    work = ["=idle", "+multiply", "=dgemm", "100", "=idle", "-multiply"]
    job = Job([MARKING, "v16", *work], on="graviton3")
    job.assert_true_regions(["multiply"], ["flops"])  # its first length would give 1.7 times
    job = Job([MARKING, *work, "v16", *work], on="graviton3", out="both")
    assert "SVE" in job.why_missing("flops")["reason"] and job.metric("multiply", "tma_retiring") > 0.5


def test_flops_are_estimated_where_no_marker_saw_the_vector_length():
    work = "=dgemm 100 =idle"
    marked = f"{MARKING} =idle +multiply =dgemm 300 =idle -multiply"
    job = Job(["sh", "-c", f"{marked}; {MARKING} v16 {work}"], on="graviton3")
    assert {"flops", "flops_per_s"} <= set(job.job["estimated"]) and "vector_length_assumed" in job.warnings
    job.assert_true_regions(["multiply"], ["flops"], within=0.1)  # the bench lets the waiting shell add 5%
    assert "flops" not in job.regions["multiply"]["estimated"]

    # The first region is watched from the program's start, and the last one up to its exit.
    job = Job(f"{MARKING} {work} +a -a {work}".split(), on="graviton3", out="watched")
    assert "flops" not in job.job["estimated"]
    job = Job(f"{MARKING} =idle +a -a v16 {work}".split(), on="graviton3", out="after")
    assert "flops" in job.job["estimated"]

    for out, words in {"child": "( v16 =dgemm burn burn ) -a", "never_ended": f"v16 {work} exit"}.items():
        job = Job(f"{MARKING} =idle +a {words}".split(), on="graviton3", out=out)
        assert "flops" in job.regions["a"]["estimated"] and job.records[0]["ranks"][0]["sve_of_others"], out
