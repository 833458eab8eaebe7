"""All that is linked into the agent is compiled with its guards."""
import json
import re
import shlex
from pathlib import Path

from harness import BUILD, PREFIX, SOURCE, run


def test_every_file_of_the_agent_is_hardened():
    unchecked = {*SOURCE.glob("agent/**/*.cpp"), *SOURCE.glob("common/**/*.cpp")}
    unchecked -= set(SOURCE.glob("agent/marker/**/*.cpp"))
    assert unchecked
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        unit = Path(entry["file"])
        sources = {unit, *map(Path, re.findall(r'#include "(/.*)"', unit.read_text()))} if unit.exists() else set()
        if not sources & unchecked:
            continue
        unchecked -= sources
        words = shlex.split(entry["command"])
        options = words[:words.index("-o")]
        macros = run([*options, "-O2", "-dM", "-E", "-x", "c++", "/dev/null"], cwd=entry["directory"]).stdout
        for macro in ("__SSP_STRONG__", "_FORTIFY_SOURCE [23]", "_GLIBCXX_ASSERTIONS"):
            assert re.search(f"#define {macro}", macros), entry["file"]
        assert "-fstack-clash-protection" in options, entry["file"]
    assert not unchecked


def test_the_agent_is_linked_with_its_guards_and_searches_no_folder_for_libraries():
    agent = run(["readelf", "--wide", "-d", "-l", "--dyn-syms", PREFIX / "libexec/jobmeter/jobmeter-agent"]).stdout
    assert all(word in agent for word in ("BIND_NOW", " PIE", "GNU_RELRO", "__stack_chk_fail"))
    assert not re.search("RPATH|RUNPATH", agent)
