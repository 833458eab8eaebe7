"""Jobs under Debian's arm64 kernel, whose emulated PMU counts cycles and instructions. `run` starts this."""
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import jsonschema
import pytest

HERE = Path(__file__).resolve().parent
BUILD = Path(os.environ["JOBMETER_ARM_BUILD"])
INSTRUCTIONS = {"long": 300e6, "short": 100e6, "threads": 20e6}  # of load.c
MPICH, OPEN_MPI = "mpiexec.hydra -n 2", "mpirun.openmpi --allow-run-as-root --oversubscribe -np 2"
START = """export PATH=/build/bin:/build/tests/programs:/usr/bin:/bin:/run/bin HOME=/tmp
export UCX_TLS=self,sm UCX_LOG_LEVEL=error
sysctl -qw kernel.perf_event_paranoid=2
mkdir -m 777 /tmp/jobs && cd /tmp/jobs
/build/tests/bin/agent_tests --gtest_filter='Windows.ThatCannotGrow*' > /out/unit_tests
job() { su nobody -c "PATH=$PATH jobmeter run -o $1 $2" > $1.out 2> $1.err; echo $? > $1.rc; cp -r $1* /out; }
"""
JOBS = {
    "neoverse-n1": {
        "marked": "-- arm_load clock",
        "functions": "--functions -- arm_load",
        "open_mpi": f"-- {OPEN_MPI} arm_load",
        "tour": f"--mpi -- {MPICH} mpi_tour.openmpi",
        "plugin": f"--mpi -- {MPICH} run_plugins /build/tests/programs/libmpi_tour_plugin.so",
        "callers": f"--mpi -- {MPICH} mpi_callers",
        "probe": "--mpi -- mpi_probe",
        "likwid": "--likwid -- likwid_user",
        "forks": "-- marking +parent '[3' +loop 5 -loop ']' '(' +child 5 -child ')' -parent",
    },
    "a64fx": {"sve": "-- arm_load clock"},
}


def read_valid(path, schema):
    document = json.loads(path.read_text())
    jsonschema.validate(document, json.loads((HERE / f"../../docs/schemas/{schema}.schema.json").read_text()))
    return document


class Job:
    def __init__(self, out, name):
        self.stdout, self.stderr, status = ((out / f"{name}.{kind}").read_text() for kind in ("out", "err", "rc"))
        assert status == "0\n", self.stderr
        self.report = read_valid(out / name / "report.json", "report")
        self.records = [read_valid(path, "record") for path in (out / name).glob("records/*.socket*.json")]
        self.regions = {"/".join(region["path"]): region for region in self.report["regions"]}
        assert self.report["job"]["complete"], self.stderr

    def calls(self):
        return {path: region["calls"] for path, region in self.regions.items()}

    def metric(self, path, name):
        return self.regions[path]["metrics"][name]

    def why_missing(self, metric):
        assert self.report["job"]["metrics"][metric] is None
        return next(entry["reason"] for entry in self.report["unavailable"] if entry["metric"] == metric)


@pytest.fixture(scope="module", name="job")
def run_all_jobs():
    """As a user without privilege. What they wrote stays in the build folder."""
    folders, guests = {}, []
    for cpu, jobs in JOBS.items():
        out = BUILD / "guests" / cpu
        shutil.rmtree(out, ignore_errors=True)
        out.mkdir(parents=True)
        lines = "".join(f'job {name} "{words}"\n' for name, words in jobs.items())
        (out / "jobs").write_text(START + lines)
        guests.append(subprocess.Popen([HERE / "boot", BUILD, cpu, out]))
        folders |= dict.fromkeys(jobs, out)
    assert [guest.wait() for guest in guests] == [0] * len(guests)
    return lambda name: Job(folders[name], name)


def assert_known_counts(job, ranks=1):
    for region, instructions in INSTRUCTIONS.items():
        assert job.metric(region, "instructions") == pytest.approx(ranks * instructions, rel=0.002), region
        assert job.metric(region, "cycles") == pytest.approx(2 * ranks * instructions, rel=0.002), region
    assert job.report["job"]["metrics"]["instructions"] > ranks * sum(INSTRUCTIONS.values())


def test_regions_have_the_cycles_and_instructions_of_their_loops(job):
    marked = job("marked")
    assert_known_counts(marked)
    assert marked.metric("rest", "instructions") < 1e4
    assert marked.records[0]["machine"]["processor"] == "Neoverse N1 r4p1"


def test_the_timer_agrees_with_the_kernels_clock(job):
    marked = job("marked")
    for region, seconds in json.loads(marked.stdout).items():
        assert marked.metric(region, "time_s") == pytest.approx(seconds, abs=0.002), region
    assert marked.calls() == dict.fromkeys([*INSTRUCTIONS, "rest", "often", "clock", "threads/worker"], 1) | {
        "often/empty": 300000}


def test_the_markers_read_the_timer_and_not_the_kernels_clock(job):
    libraries = {function["library"].split(".")[0] for function in job("functions").records[0]["functions"]["list"]}
    assert "libjobmeter" in libraries and "vdso" not in libraries


@pytest.mark.parametrize("name", ["marked", "sve"])
def test_a_pair_of_markers_takes_fewer_instructions_than_three_calls_of_the_clock(job, name):
    pair, clock = (job(name).metric(region, "instructions") / 300000 for region in ("often", "clock"))
    assert 0 < pair < 3 * clock, (pair, clock)


def test_what_the_core_lacks_is_missing_with_its_reason(job):
    assert "no top-down events" in job("marked").why_missing("tma_retiring")
    assert "no event" in job("marked").why_missing("flops")


def test_events_that_open_and_stay_zero_are_missing(job):
    sve = job("sve")
    assert_known_counts(sve)
    assert "stay at zero" in sve.why_missing("flops")


def test_open_mpi_starts_each_rank_through_the_loader(job):
    ranks = job("open_mpi")
    assert ranks.report["job"]["ranks"] == 2
    assert_known_counts(ranks, 2)


def test_threads_and_a_child_have_their_regions(job):
    assert job("forks").calls() == {"parent": 1, "parent/loop": 3, "child": 1}


@pytest.mark.parametrize("name", ["tour", "plugin"])
def test_mpi_calls_are_counted_in_a_program_and_in_a_plugin(job, name):
    calls = job(name).calls()
    assert len(calls) == 20 and calls["MPI_Allreduce"] == 6 and calls["MPI_Rget_accumulate"] == 2


def test_mpi_calls_have_their_callers(job):
    assert {"exchange_halo", "send_results"} <= {caller["function"] for caller in job("callers").records[0]["callers"]}


def test_a_program_that_probes_for_mpi_finds_none(job):
    assert job("probe").stdout == "weak 0 0, dlsym 0 0\n"


def test_likwid_markers_become_regions(job):
    assert job("likwid").calls() == {"triad": 4, "first": 1, "first/second": 1, "second": 0}


def test_functions_have_their_time_inside_their_regions(job):
    functions = job("functions")
    assert functions.metric("long/long_loop", "time_s") == pytest.approx(0.6, rel=0.05)
    assert functions.metric("short/short_loop", "time_s") == pytest.approx(0.2, rel=0.1)
    assert not [path for path in functions.regions if "$" in path]


def test_the_unit_test_that_needs_a_real_kernel(job):
    assert "[  PASSED  ] 1 test." in (BUILD / "guests/a64fx/unit_tests").read_text()


def tool(name, *arguments):
    return subprocess.run([f"aarch64-linux-gnu-{name}", *arguments], check=True, capture_output=True, text=True).stdout


def test_the_libraries_that_enter_programs_need_nothing_of_libgcc_or_of_a_certain_glibc():
    libraries = [path for path in BUILD.glob("lib/**/libjobmeter*.so") if "topology" not in path.name]
    assert len(libraries) >= 7
    for library in libraries:
        assert not re.search(r" U (__getauxval|__aarch64_|__\w+tf\d|_Z)", tool("nm", "-D", library)), library
        assert "VERNEED" not in tool("readelf", "-d", library), library
