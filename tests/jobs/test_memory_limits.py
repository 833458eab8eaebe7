"""Jobs and merges under `ulimit -v` and `ulimit -s`."""
import re
from pathlib import Path

import pytest

from harness import JOBMETER, MARKING, Job, Report, finish, need, need_root, processes_in, run, start, wait_until

MB = 2**20


def test_many_ranks_keep_their_regions_under_a_limit_on_address_space():
    need("mpiexec.hydra")
    job = Job(["prlimit", f"--as={500 * MB}", JOBMETER, "run", "-o", "out", "--", "mpiexec.hydra", "-n", "112",
               MARKING, "+work", "3000", "-work"], jobmeter=None)
    assert (job.job["ranks"], job.job["complete"], job.calls()) == (112, True, {"work": 112})


@pytest.mark.parametrize("options", [[], ["--no-shared-fs"]])
def test_a_stack_limit_as_large_as_the_address_space_costs_nothing(options):
    job = Job(["prlimit", f"--stack={4000 * MB}", f"--as={4000 * MB}", JOBMETER, "run", "-o", "out", *options, "--",
               MARKING, "+work", "50", "-work"], jobmeter=None)
    assert job.job["complete"] and job.calls() == {"work": 1}


def test_the_agents_threads_take_little_address_space(folder):
    need_root()
    job = start([JOBMETER, "run", "-o", "out", "--", "cat"])
    wait_until(lambda: any(path.stat().st_size for path in folder.glob("out/records/*.socket*.json")))
    agents = [pid for pid, name in processes_in(folder).items() if name == "jobmeter-agent"]
    peaks = [int(re.search(r"VmPeak:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) for pid in agents]
    finish(job)
    assert max(peaks) * 1024 < 32 * MB


@pytest.mark.parametrize("command", [["merge", "out"], ["diff", "out", "out"]])
def test_under_any_limit_a_report_is_made_or_the_lack_of_memory_is_named(command):
    run([JOBMETER, "run", "-o", "out", "--", MARKING, *(f"{sign}r{n}" for n in range(1000) for sign in "+-")])
    report = Path("out/report.json").read_bytes()
    statuses = set()
    for limit in (int(4 * MB * 1.1**step) for step in range(50)):
        limited = ["prlimit", f"--as={limit}", JOBMETER]
        if not statuses and run([*limited, "--version"], status=None).returncode != 0:
            continue
        result = run([*limited, *command], status=None)
        statuses.add(result.returncode)
        if result.returncode == 0:
            break
        assert "not enough memory" in result.stderr and "remedy" in result.stderr, limit
    assert statuses == {0, 1} and Path("out/report.json").read_bytes() == report
    assert len(Report().regions) == 1000
