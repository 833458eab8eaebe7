"""Counters and controls are rows of tables, so few files of the product name one."""
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SOURCES = {str(path.relative_to(ROOT)): path.read_text()
           for folder in ("agent", "common", "launcher", "merge") for path in (ROOT / folder).rglob("*")
           if path.suffix in (".c", ".h", ".cpp", ".hpp", ".js")}
COUNTERS = re.findall(r'^    \{"(\w+)", unit::', SOURCES["common/record/counters.hpp"], re.MULTILINE)
CONTROLS = re.findall(r'\.name = "(.+?)".*?\.min_key = "(\w+)".*?\.max_key = "(\w+)"',
                      SOURCES["common/protocol/controls.hpp"], re.DOTALL)
# Other things that are called alike: a PMU and a module of Linux, a right, a verdict, and the program's description.
NAMESAKES = ['{"uncore_clock", "event=', "intel_uncore_frequency", 'clock_right = "uncore-clock"', '{"power-limited"',
             "traffic, uncore frequency and top-down"]
# Linux's interface for energy and a GPU's own limit are called like this control, so only these spellings are its.
EXACT = {"power-cap": '"power-cap"', "power_limit_w": r'(setting\(|_key = )"power_limit_w"'}


def files_that_name(*names):
    # A plain word is a counter's name only as an enumerator or in a metric's name.
    spellings = [EXACT.get(name) or ("(?<!un)" + re.sub("[_-]", "[-_ ]?", name) if re.search("[_-]", name)
                                     else rf'::{name}\b|"{name}_bytes"') for name in names]
    namesakes = "|".join(map(re.escape, NAMESAKES))
    return [path for path, text in SOURCES.items()
            if re.search("|".join(spellings), re.sub(namesakes, "", text), re.IGNORECASE)]


@pytest.mark.parametrize("names", [[counter] for counter in COUNTERS] + CONTROLS, ids=lambda names: names[0])
def test_a_name_stands_in_at_most_four_files(names):
    files = files_that_name(*names)
    assert 0 < len(files) <= 4, files


def test_the_tables_were_found():
    assert "dram_energy" in COUNTERS and CONTROLS[0][0] == "uncore-frequency"
