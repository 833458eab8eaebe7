"""--functions on real sampling. A function burns a known CPU time, so it gets many samples however busy the machine is,
and each test asks only for a good part of them. The unit tests have the accuracy."""
import os
import shutil
import sys
from pathlib import Path

import pytest

from harness import (AS_NOBODY, ENERGY, JOBMETER, MPIRUN, PREFIX, PROGRAMS, TWO_RANKS, Job, installed_in, need,
                     need_root, pkg_config, run)
from truth import LATENCY_S

UNMARKED, PLUGIN = PROGRAMS / "unmarked", PROGRAMS / "libunmarked_plugin.so"
SAMPLED = ["--functions"]
TAKING_TURNS = """#include <jobmeter.h>
#include <time.h>
#define BURN(name, step) __attribute__((noinline)) void name(void) { \\
    for (volatile int round = 0; round < 20000 * step; round += step) {} }
BURN(first, 1) BURN(second, 2)
int main(void) {
    while (clock() < CLOCKS_PER_SEC / 2) {
        jobmeter_begin("one"), first(), jobmeter_end("one");
        jobmeter_begin("two"), second(), jobmeter_end("two");
    }
}"""
FORTRAN = """module solver
contains
  subroutine sweep()
    real :: now = 0
    integer, volatile :: step
    do while (now < 0.6)
      do step = 1, 1000000; end do
      call cpu_time(now)
    end do
  end subroutine
end module
use solver
call sweep()
end"""


def libraries(job, least_s=0.04):
    return {path: region["library"] for path, region in job.regions.items()
            if region["kind"] == "function" and region["metrics"]["time_s"] >= least_s}.items()


def test_threads_forks_and_plugins_of_each_rank_are_sampled_and_every_report_has_them():
    job = Job([*TWO_RANKS, UNMARKED, "family", 120, PLUGIN], options=SAMPLED)
    expected = dict.fromkeys(["relax", "in_thread", "in_child"], "unmarked") | {"in_plugin": PLUGIN.name}
    assert libraries(job) >= expected.items() and {job.regions[name]["ranks"] for name in expected} == {2}
    assert not any(kind.startswith(("sample", "profiler", "no_")) for kind in job.warnings)
    assert [entry["library"] for entry in job.json["libraries"][:2]] == ["unmarked", PLUGIN.name]
    assert {row["rank"] for row in job.table("ranks.csv") if row["region"] == "relax"} == {"0", "1"}
    for text in (job.result.stderr, Path("out/report.html").read_text(), run([JOBMETER, "diff", "out", "out"]).stdout):
        assert "in_plugin" in text


def test_a_function_is_in_the_region_that_was_open_however_short_that_is():
    Path("turns.c").write_text(TAKING_TURNS)
    run(["cc", "-O1", "turns.c", "-o", "turns", f"-Wl,-rpath,{PREFIX}/lib",
         *pkg_config("--cflags", "--libs", "jobmeter")])
    job = Job(["./turns"], options=SAMPLED)
    assert {path for path in job.regions if path.endswith(("first", "second"))} == {"one/first", "two/second"}


def test_a_scripts_programs_in_fortran_and_python_are_sampled_around_a_launch_that_counts_once():
    need("gfortran")
    Path("solver.f90").write_text(FORTRAN)
    run(["gfortran", "solver.f90", "-o", "solver"])
    python = f"{sys.executable} -c 'import time\nwhile time.process_time() < 0.9: sum(range(9999))'"
    job = Job(["sh", "-c", f"./solver; {MPIRUN} -np 1 {UNMARKED} burn 200; {python}"], options=SAMPLED)
    assert libraries(job) >= {("solver::sweep", "solver"), ("relax", "unmarked")}
    assert job.regions["relax"]["ranks"] == 1
    assert any(entry["library"].startswith(("python", "libpython")) for entry in job.json["libraries"])


def test_a_program_at_a_path_of_its_containers_own_has_its_names():
    need_root()
    Path("inside").mkdir()
    inside = f"mount -t tmpfs none inside && cp {UNMARKED} inside/app && exec inside/app burn 1500"
    job = Job(["unshare", "--mount", "--pid", "--fork", "sh", "-c", inside], options=SAMPLED)
    assert ("relax", "app") in libraries(job)


def test_a_rank_is_sampled_wherever_it_moves_or_the_report_says_why_not():
    first, *_, last = sorted(os.sched_getaffinity(0)) * 2
    command = ["taskset", "-c", first, JOBMETER, "exec", "--functions", "-o", "out", "--", "taskset", "-c", last,
               UNMARKED, "burn", 300]
    assert ("relax", "unmarked") in libraries(Job(command, jobmeter=None))
    shutil.rmtree("out")
    job = Job(["prlimit", "--nofile=64:64", *command], jobmeter=None)
    assert first == last or "raise ulimit -Hn" in job.warnings["left_sampled_cpus"]


def test_a_virtual_node_gives_functions_their_energy_and_no_core_counts():
    job = Job([MPIRUN, "-np", "1", UNMARKED, "phases", 50, 10], on="icx", options=SAMPLED)
    job.assert_true_totals(ENERGY)
    for name in ("copy", "multiply"):
        assert 0 < job.metric(name, "package_energy_j") < job.job["metrics"]["package_energy_j"]
        assert job.metric(name, "cycles") is None and job.job["metrics"]["cycles"] > 0
    assert any("not divided among functions" in entry["reason"] for entry in job.json["unavailable"])


def test_where_perf_is_forbidden_the_job_runs_and_the_report_says_why():
    job = Job([UNMARKED, "burn", 20], on="icx", bench=[*AS_NOBODY, "--paranoid", "3"], options=SAMPLED)
    assert not job.regions and "kernel.perf_event_paranoid is 3" in job.warnings["no_functions_regions"]


def test_the_wait_for_a_slow_profiler_is_not_in_the_jobs_time_or_energy():
    jobmeter = installed_in("copy", without=["jobmeter-profiler"])
    profiler = "libexec/jobmeter/jobmeter-profiler"
    Path("copy", profiler).write_text(f'#!/bin/sh\n/bin/sleep 1\nexec {PREFIX / profiler} "$@"\n')
    Path("copy", profiler).chmod(0o755)
    job = Job([MPIRUN, "-np", "1", UNMARKED, "phases", 50, 5], on="icx", options=SAMPLED, jobmeter=jobmeter)
    job.assert_true_totals(ENERGY)
    assert job.ranks[0]["metrics"]["time_s"] == pytest.approx(job.job["metrics"]["time_s"], abs=LATENCY_S)
    assert job.metric("copy", "time_s") > 0


def test_without_the_profiler_the_job_runs_and_the_report_says_why():
    jobmeter = installed_in("copy", without=["jobmeter-profiler"])
    job = Job([*TWO_RANKS, UNMARKED, "burn", 20], options=SAMPLED, jobmeter=jobmeter)
    assert job.job["complete"] and "jobmeter-profiler does not start" in job.warnings["no_functions_regions"]
