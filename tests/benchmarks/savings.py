"""Whole sweeps on virtual nodes that respond as real processors did. Each must give the advice that the measured table
implies. The rows are those of measure.py."""
import re
import shlex

from harness import JOBMETER, PROGRAMS, run, virtual

SECONDS, ROUNDS = 1.5, 3
HASWELL = ["--core-frequency", "1.2GHz,1.8GHz", "--uncore-frequency", "1.2GHz,2.1GHz"]
UNCORE = ["--uncore-frequency", "1GHz,1.4GHz,1.6GHz,2GHz"]
ONLY_UNCORE = "core-frequency=default, uncore-frequency="

# machine, table, options, and for each set of further options the advice with its saving in per cent
CASES = [
    ("hsw-ep", "uts", HASWELL, [([], ONLY_UNCORE + "1.2GHz", 19.9)]),
    ("hsw-ep", "hpccg", HASWELL[2:], [([], "2.1GHz", 15.0)]),
    ("icx", "lulesh", UNCORE, [([], "1.6GHz", 17.6), (["--max-slowdown", "2"], "2.0GHz", 8.8),
                               (["--rest-of-node", "200"], "1.6GHz", 4.5)]),
    ("icx", "kinematics", ["--core-frequency", "1.6GHz,2GHz,2.4GHz"],
     [(["--max-slowdown", "100"], "keep the default", 0)]),
    ("icx", "hourglass", ["--power-cap", "135W,145W"], [([], "135W", 12.1)]),
]


def advice_from(machine, table, options):
    """The node has no DRAM energy and the job one socket, as the tables have one package's watts."""
    node = virtual(machine, "--with", "cpufreq", "--respond", f"stream={table}", "--fault", "ram-zero", "--cpuset",
                   "0-11,24-35" if machine == "hsw-ep" else "0-27,56-83")
    summary = run([*node, JOBMETER, "sweep", "-o", table, "--repeat", ROUNDS, *options, "--",
                   PROGRAMS / "paced", f"work=stream:{1000 * SECONDS}"]).stdout
    return " ".join(re.search(r"^  work: (.*?)^  \(unmarked\)", summary, re.M | re.S)[1].split())


def savings():
    for machine, table, options, questions in CASES:
        for terms, setting, saving in questions:
            advice = advice_from(machine, table, options + terms)  # the same folder, so only the first one runs
            found = re.match(r"best is \(?(.*?)\)?: energy -([\d.]+)%", advice)
            is_right = found and found[1] == setting and abs(float(found[2]) - saving) < 0.5
            assert is_right if saving else advice.startswith(setting), advice
            yield f"Sweep of {table} {shlex.join(terms)} (virtual)", advice, f"{setting}, {saving}%"
