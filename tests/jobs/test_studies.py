"""Labels, and sweeps and comparisons that need no privilege. Nothing here judges a time."""
import csv
import statistics
from pathlib import Path

import pytest

from harness import JOBMETER, MARKING, TWO_RANKS, Job, Report, run


def comparison(folder, region):
    with open(f"{folder}/compare.csv", newline="", encoding="utf-8") as file:
        return [row for row in csv.DictReader(file) if row["region"] == region]


def test_the_inner_form_keeps_labels_and_the_batch_job():
    job = Job([*TWO_RANKS, JOBMETER, "exec", "-o", "out", "--label", "flags=-DN=4, größer", "--", "true"],
              jobmeter=None, env={"PBS_JOBID": "7.head", "PBS_ACCOUNT": "physics"}).job
    assert (job["labels"], job["batch_id"], job["account"]) == ({"flags": "-DN=4, größer"}, "7.head", "physics")
    assert job["started"] and job["user"]


def test_a_label_inside_a_run_is_not_lost_silently():
    job = Job([JOBMETER, "exec", "--label", "inner=1", "--", "true"], options=["--label", "outer=1"])
    assert job.job["labels"] == {"outer": "1"} and job.result.stderr.count("no effect") == 1


def test_a_sweep_varies_words_and_variables_and_ends_with_their_comparison():
    job = ["sh", "-c", 'echo "$1 $THREADS" >> seen; exec "$0" +work -work', MARKING, "{word}"]
    result = run([JOBMETER, "sweep", "-o", "sweep", "--repeat", "2", "--label", "case=a", "--vary", "word=$(x) y,../z",
                  "--vary", "THREADS=1,2", "--", *job])
    assert result.stderr.startswith("jobmeter: the sweep has 8 runs") and "speed-up" in result.stdout
    assert sorted(Path("seen").read_text().splitlines()) == sorted(["$(x) y 1", "$(x) y 2", "../z 1", "../z 2"] * 2)
    reports = [Report(path.parent) for path in Path("sweep").glob("*/report.json")]
    rows = comparison("sweep", "(job)")
    for row in rows:
        labels = {key: row[key] for key in ("case", "word", "THREADS")}
        times = [report.job["metrics"]["time_s"] for report in reports if report.job["labels"] == labels]
        assert (row["runs"], float(row["time_s"])) == ("2", pytest.approx(statistics.mean(times)))
        assert float(row["time_s_ci95"]) == pytest.approx(12.7062 * statistics.stdev(times) / 2 ** 0.5, rel=1e-4)
    assert len(rows) == len(comparison("sweep", "work")) == len(comparison("sweep", "(unmarked)")) == 4

    again = run([JOBMETER, "compare", "-o", "again", *Path("sweep").iterdir()])
    assert again.stdout.startswith("8 runs in 4 groups by THREADS, word; all with case=a")
    assert "left out" not in again.stdout


def test_a_run_that_failed_stops_the_sweep_and_counts_nowhere():
    second_fails = "echo >> runs; [ $(wc -l < runs) != 2 ]"
    sweep = [JOBMETER, "sweep", "-o", "sweep", "--repeat", "2", "--", "sh", "-c", second_fails]
    assert "the sweep stops" in run(sweep, status=1).stderr
    assert "left out 1 run, failed: sweep/default-2" in run([JOBMETER, "compare", "sweep"]).stdout
    assert "1 done, 1 to go" in run(sweep).stderr
    assert [row["runs"] for row in comparison("sweep", "(job)")] == ["2"]
