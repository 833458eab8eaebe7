"""Runs that users have stored must open in every later release. tests/stored has one from a virtual node for each
format version; add to it, and never change what is there."""
import json
import shutil

import pytest

from harness import JOBMETER, SOURCE, Report, run

STORED = sorted((SOURCE / "tests/stored").iterdir())


@pytest.mark.parametrize("stored", STORED, ids=lambda path: path.name)
def test_records_merge_whole_and_the_old_report_can_be_compared(stored):
    shutil.copytree(stored / "records", "out/records")
    run([JOBMETER, "merge", "out"])
    old, new = json.loads((stored / "report.json").read_text()), Report()
    assert new.job["complete"] and new.job["command"] == old["job"]["command"]
    assert new.calls() == {"/".join(region["path"]): region["calls"] for region in old["regions"]}
    for metric, value in old["job"]["metrics"].items():
        assert new.job["metrics"][metric] == pytest.approx(value, rel=1e-6), metric
    assert "solve/copy" in run([JOBMETER, "diff", stored / "report.json", "out"]).stdout
