#!/usr/bin/env python3
"""compare.py FOLDER...: each region's error against the truth: counts in per cent, and top-down in points.

It fails if a core's figure is not marked and off by over 10% or 5 points, or if a long region's is marked or null.
The last does not hold for a folder whose name ends in "fitful"."""
import collections
import json
import sys
from pathlib import Path

IDLE_PACKAGE_W, IDLE_DRAM_W, IDLE_BYTES_PER_S, UNCORE_HZ, CORE_HZ = (100, 80), (20, 16), 0.3e9, (2.0e9, 1.6e9), 3e9
SHARES = ("retiring", "bad_speculation", "frontend_bound", "backend_bound", "memory_bound")
COUNTS = ("cycles", "instructions", "flops")
LONG_CALL_S = 1


def truth_by_label(folder):
    names, *rows = [line.split() for line in (folder / "truth").read_text().splitlines()]
    truths = collections.defaultdict(collections.Counter)
    for label, _, *values in rows:
        truths[label].update(dict(zip(names[2:], map(int, values))))
    return truths


def true_metrics(truth, seconds, sockets):
    return {"package_energy_j": sum(IDLE_PACKAGE_W) * seconds + truth["package_nj"] / 1e9,
            "dram_energy_j": sum(IDLE_DRAM_W) * seconds + truth["dram_nj"] / 1e9,
            "memory_bytes": 2 * IDLE_BYTES_PER_S * seconds + truth["read_bytes"] + truth["write_bytes"],
            "uncore_frequency_hz": sum(UNCORE_HZ[socket] for socket in sockets) / len(sockets),
            "core_frequency_hz": CORE_HZ,
            **{count: truth[count] for count in COUNTS},
            **{"tma_" + share: truth[share] / truth["slots"] for share in SHARES}}


def verdicts(folder):
    """Prints the errors, and yields for each figure that is judged whether it is right."""
    report = json.loads((folder / "report.json").read_text())
    truths = truth_by_label(folder)
    sockets = [socket["socket"] for socket in report["sockets"] if socket["ranks"]]
    print(f"{folder}: sockets with ranks {sockets}, warnings {[warning['kind'] for warning in report['warnings']]}")
    for region in report["regions"]:
        name, got = region["path"][-1], region["metrics"]
        truth, seconds = truths[name.split("_")[-1]], got["time_s"]
        cells = []
        for metric, value in true_metrics(truth, seconds, sockets).items() if truth else ():
            if metric not in got or not value:
                continue
            is_share, is_marked = metric.startswith("tma_"), metric in region["estimated"]
            error = None if got[metric] is None else (got[metric] - value) / (1 if is_share else value)
            shown = "null" if error is None else f"{100 * error:+.1f}"
            cells.append(f"{metric.removeprefix('tma_')[:6]} {'~' * is_marked}{shown}")
            if not is_share and metric not in COUNTS:
                continue
            if error is not None and not is_marked:
                yield abs(error) <= (0.05 if is_share else 0.1)
            elif seconds / region["calls"] > LONG_CALL_S and not folder.name.endswith("fitful"):
                yield False
        print(f"  {name:10} {seconds:6.3f}s ", "  ".join(cells))


if __name__ == "__main__":
    judged = [is_right for folder in sys.argv[1:] for is_right in verdicts(Path(folder))]
    print(f"{judged.count(False)} of {len(judged)} core figures fail")
    sys.exit(not judged or not all(judged))
