"""Runs jobs under the installed jobmeter, on this machine or on virtual nodes, and reads what they leave."""
import contextlib
import csv
import functools
import json
import os
import platform
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

import jsonschema
import pytest

from truth import Truth

SOURCE = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("JOBMETER_BUILD", SOURCE / "build")).resolve()
SCRATCH = Path("/tmp") / f"jobmeter-tests-{uuid.uuid4().hex[:8]}"
PREFIX = SCRATCH / "prefix"
JOBMETER = PREFIX / "bin/jobmeter"
PROGRAMS = PREFIX / "tests/programs"
SCHEDULE, MARKING, HARD_COUNTS = PROGRAMS / "schedule", PROGRAMS / "marking", PROGRAMS / "hard_counts"
SPAWNS_BY_PMI = [sys.executable, SOURCE / "tests/jobs/spawns_by_pmi.py", "0.4"]
VNODE = SOURCE / "tests/vnode/vnode"

MPIRUN = shutil.which("mpirun.openmpi") or "mpirun"
TWO_RANKS = [MPIRUN, "--oversubscribe", "-np", "2"]
FOUR_SPREAD = [MPIRUN, "-np", "4", "--map-by", "socket", "--bind-to", "core"]  # for a virtual node
AS_NOBODY = ["--user", "nobody"]

ENERGY = ["package_energy_j", "dram_energy_j"]
TRAFFIC = ["memory_read_bytes", "memory_write_bytes"]
UNCORE = ["uncore_frequency_hz"]
TOPDOWN = ["tma_retiring", "tma_bad_speculation", "tma_frontend_bound", "tma_backend_bound"]

# An mpirun that ends removes a folder in TMPDIR that one of another test may be about to use.
ENVIRONMENT = os.environ | {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1", "LC_ALL": "C.UTF-8",
                            "PATH": os.environ["PATH"] + ":/usr/sbin:/sbin", "TMPDIR": str(SCRATCH / "tmp")}
_started = []


@contextlib.contextmanager
def installed():
    """Installs the build, with the tests' programs, where any user can run it."""
    SCRATCH.mkdir()
    try:
        (SCRATCH / "tmp").mkdir()
        (SCRATCH / "tmp").chmod(0o1777)
        run(["cmake", "--install", BUILD, "--prefix", SCRATCH / "staging"])
        (SCRATCH / "staging").rename(PREFIX)  # an installation can be moved
        for programs in ("tests/programs", "examples"):
            shutil.copytree(BUILD / programs, PREFIX / programs, ignore=shutil.ignore_patterns("CMake*"))
        run(["chmod", "-R", "a+rX", SCRATCH])
        yield
    finally:
        shutil.rmtree(SCRATCH)


def new_folder():
    path = Path(tempfile.mkdtemp(dir=SCRATCH))
    path.chmod(0o777)
    return path


def need(*programs):
    for program in programs:
        if not shutil.which(str(program), path=ENVIRONMENT["PATH"]):
            pytest.skip(f"needs {program}")


def need_root():
    if os.geteuid() != 0:
        pytest.skip("needs root")


def start(command, env=None, **options):
    """In a session of its own, whose process group is ended after the test."""
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    process = subprocess.Popen([word if isinstance(word, bytes) else str(word) for word in command], text=True,
                               errors="replace", env=ENVIRONMENT | (env or {}), start_new_session=True,
                               **streams | options)
    _started.append(process)
    return process


def end_started_processes():
    while _started:
        process = _started.pop()
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def finish(process, stdin="", status=0):
    """`status` None accepts any."""
    stdout, stderr = process.communicate(stdin, timeout=180)
    assert status is None or process.returncode == status, stderr
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


def run(command, stdin="", status=0, **options):
    return finish(start(command, **options), stdin, status)


def in_one_line(output):
    """For what several ranks print, since Open MPI may put one's text between another's and its line break."""
    return output.replace("\n", "")


def pkg_config(*words):
    return run(["pkg-config", *words], env={"PKG_CONFIG_PATH": str(PREFIX / "lib/pkgconfig")}).stdout.split()


def wait_until(condition):
    """Returns what the condition gave."""
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result


@functools.cache
def _why_no_bench():
    if os.geteuid() != 0:
        return "virtual nodes need root"
    if platform.machine() != "x86_64":
        return "virtual nodes are tried only on x86-64"
    result = run([VNODE, "run", "skx", "--", "true"], status=None)
    return result.returncode and f"a virtual node does not start here: {result.stderr.strip()}"


def virtual(machines, *options):
    """The words before a command that is to run on this virtual node, or on the first of several: "icx,skx"."""
    if reason := _why_no_bench():
        pytest.skip(reason)
    return [VNODE, "cluster" if "," in str(machines) else "run", machines, *options, "--"]


def installed_in(folder, without=()):
    """The jobmeter of a copy of the installation, which lacks the files that match these patterns."""
    shutil.copytree(PREFIX, folder, symlinks=True, ignore=shutil.ignore_patterns("tests", "examples", *without))
    return Path(folder, "bin/jobmeter").resolve()


def with_capabilities(capabilities):
    """The jobmeter of another installation, whose agent has these."""
    need_root()
    prefix = SCRATCH / capabilities
    if not prefix.exists():
        installed_in(prefix)
        run(["setcap", f"{capabilities}=ep", prefix / "libexec/jobmeter/jobmeter-agent"])
    return prefix / "bin/jobmeter"


@functools.cache
def _validator(name):
    return jsonschema.Draft202012Validator(json.loads((SOURCE / f"docs/schemas/{name}.schema.json").read_text()))


def read_valid(path, schema):
    document = json.loads(path.read_bytes(), parse_constant=lambda word: pytest.fail(f"{path} holds {word}"))
    _validator(schema).validate(document)
    return document


class Report:
    """A run folder. Its report and its settled records are checked against their schemas."""

    def __init__(self, folder="out", check_records=True):
        self.folder = Path(folder).resolve()
        self.json = read_valid(self.folder / "report.json", "report")
        self.job, self.sockets, self.ranks = self.json["job"], self.json["sockets"], self.json["ranks"]
        self.regions = {"/".join(region["path"]): region for region in self.json["regions"]}
        self.warnings = {}
        for warning in self.json["warnings"]:
            self.warnings[warning["kind"]] = self.warnings.get(warning["kind"], "") + warning["message"]
        self.records = []
        for path in sorted(self.folder.glob("records/*.json")) if check_records else []:
            if path.name == "job.json":
                read_valid(path, "job")
            elif path.suffixes[-2] not in (".a", ".b"):
                self.records.append(read_valid(path, "record"))

    def calls(self):
        return {path: region["calls"] for path, region in self.regions.items()}

    def metric(self, path, name):
        return self.regions[path]["metrics"][name]

    def table(self, name):
        with open(self.folder / name, newline="", encoding="utf-8") as file:
            return list(csv.DictReader(file))

    def why_missing(self, metric):
        assert self.job["metrics"][metric] is None
        return next(entry for entry in self.json["unavailable"] if (entry["metric"], entry["scope"]) == (metric, "run"))


class Job(Report):
    """Runs `command` in the outer form, or as it is without `jobmeter`. `on` and `bench` are for virtual()."""

    def __init__(self, command, on=None, bench=(), options=(), jobmeter=JOBMETER, out="out", **how):
        command = [jobmeter, "run", "-o", out, *options, "--", *command] if jobmeter else list(command)
        self.result = run((virtual(on, "--truth", "truth.json", *bench) if on else []) + command, **how)
        self.truth = Truth(Path("truth.json")) if on else None
        super().__init__(out)

    def assert_true_totals(self, metrics):
        """Each socket's time and sums are the truth, and the exclusive parts add up to the job's."""
        for metric in set(metrics) & {*ENERGY, *TRAFFIC}:
            for socket in self.sockets:
                shortest, longest = self.truth.seconds(socket["host"])
                measured = socket["metrics"]["time_s"]
                assert 0.99 * shortest <= measured <= longest, f"time_s is {measured}, for {shortest}"
                least, most = (self.truth.of_socket(socket["host"], socket["socket"], metric, seconds)
                               for seconds in (shortest, measured))
                assert 0.98 * least <= socket["metrics"][metric] <= 1.02 * most, metric
            parts = sum(part["exclusive"][metric] for part in [self.job, *self.regions.values()])
            assert parts == pytest.approx(self.job["metrics"][metric], rel=0 if metric in TRAFFIC else 1e-9), metric

    def assert_true_regions(self, paths, metrics, within=0.05):
        """Shares are within 0.02. A region's bytes and DRAM energy are judged against the largest region's."""
        for metric in metrics:
            truths = {path: self.truth.of_region(path, metric) for path in paths}
            for path, truth in truths.items():
                scale = max(truths.values()) if "bytes" in metric or metric == "dram_energy_j" else truth
                error = 0.02 if metric.startswith("tma_") else within * scale
                assert self.metric(path, metric) == pytest.approx(truth, abs=error), f"{metric} of {path}"


def signal_all(pids, number):
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):  # some end with their parents
            os.kill(pid, number)


def processes_in(folder):
    """By pid, the names of the processes that work in this test's folder or hold a file in it."""
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        try:
            links = [os.readlink(link) for link in (process / "cwd", *process.glob("fd/*"))]
            if int(process.name) != os.getpid() and any(link.startswith(str(folder)) for link in links):
                found[int(process.name)] = (process / "comm").read_text().strip()
        except OSError:
            continue
    return found
