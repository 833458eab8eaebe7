"""Measures jobmeter's cost and accuracy. Each benchmark yields rows of (what, figure, target)."""
import json
import fcntl
import os
import re
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

import pytest

from harness import (BUILD, FOUR_SPREAD, JOBMETER, MARKING, MPIRUN, PROGRAMS, SCHEDULE, TWO_RANKS, Job, finish,
                     installed, new_folder, processes_in, run, start, virtual)
from savings import savings

BUSY, UNMARKED = PROGRAMS / "busy", PROGRAMS / "unmarked"
MEASURED = [JOBMETER, "run", "--"]


def seconds_of(command):
    began = time.monotonic()
    run(command)
    return time.monotonic() - began


def cost_of(command):
    """Its time and peak memory as text, and its output. A direct child would inherit this script's own peak."""
    output = run(["time", "-f", "%e %M", "-o", "cost", *command]).stdout
    seconds, kilobytes = map(float, Path("cost").read_text().split())
    return f"{seconds:.1f} s, {kilobytes / 1000:.0f} MB", output


def median_ratio(pairs, numerator, denominator):
    """In turn, and in alternating order, so that a drift of the machine favours neither."""
    ratios = []
    for pair in range(pairs):
        first, second = (numerator(), denominator()) if pair % 2 else (denominator(), numerator())[::-1]
        ratios.append(first / second)
    return statistics.median(ratios)


def markers():
    def in_clock_calls(prefix):
        output = run([*prefix, PROGRAMS / "marker_benchmark", "--benchmark_format=json", "--benchmark_repetitions=15",
                      "--benchmark_min_time=0.05", "--benchmark_enable_random_interleaving=true"]).stdout
        times = {row["run_name"]: row["cpu_time"] for row in json.loads(output)["benchmarks"]
                 if row.get("aggregate_name") == "median"}
        return {name: ns / times["clock_call"] for name, ns in times.items()}, times["clock_call"]

    (measured, unit), (plain, _) = in_clock_calls(MEASURED), in_clock_calls([])
    yield "t, one clock_gettime call", f"{unit:.1f} ns", ""
    yield "Marker pair, one name", f"{measured['marker_pair/1']:.2f} t", "1.5 t"
    yield "Marker pair, 1,000 names", f"{measured['marker_pair/1000']:.2f} t", "3 t"
    yield "Marker pair, not under jobmeter", f"{plain['marker_pair/1']:.2f} t", "0.25 t"
    added = statistics.median(float(run([JOBMETER, "run", "--mpi", "--", PROGRAMS / "mpi_call"]).stdout)
                              for _ in range(5))
    yield "Added to an MPI call by --mpi", f"{added:.1f} t", "3 t"


def slowdown():
    command = [MPIRUN, "--use-hwthread-cpus", "-np", len(os.sched_getaffinity(0)), BUSY, 10000]
    ratio = median_ratio(15, lambda: float(run(MEASURED + command).stdout), lambda: float(run(command).stdout))
    yield "Slowdown, every core busy, 10,000 regions a second", f"{ratio - 1:+.2%}", "1%"


def functions():
    """The cost is mostly the kernel's, in the rank itself, so it is set beside that of perf at the same rate."""
    ranks = [MPIRUN, "--use-hwthread-cpus", "-np", len(os.sched_getaffinity(0))]
    sampled = [JOBMETER, "run", "--functions", "--"]
    perf = ["perf", "record", "-q", "-N", "-e", "cpu-clock:u", "-F", "241", "-o", "perf.data", "--"]

    def seconds_under(prefix):
        return lambda: float(run([*prefix, *ranks, UNMARKED, "work", 500]).stdout.split()[-1])

    for what, prefix, target in (("--functions", sampled, "1%"), ("perf record at the same rate", perf, "")):
        ratio = median_ratio(21, seconds_under(prefix), seconds_under([]))
        yield f"Slowdown by {what}, every core busy", f"{ratio - 1:+.2%}", target

    def interrupted_under(prefix):
        return max(map(float, re.findall(r"\d\.\d{6}", run([*prefix, *ranks, UNMARKED, "gaps", 3000]).stdout)))

    # The speed of a virtual machine varies by more than the slowdown, and this does not depend on it.
    rounds = [[interrupted_under(prefix) for prefix in ([], MEASURED, sampled, perf)] for _ in range(5)]
    plain, *others = map(statistics.median, zip(*rounds))
    for what, share in zip(("jobmeter", "--functions", "perf record"), others):
        yield f"Time taken from the worst rank by {what}", f"{share - plain:.2%}", ""
    for what, options in (("without", []), ("with", ["--functions"])):
        job = Job([*ranks, UNMARKED, "work", 5000], options=options, out=what)
        share = job.json["overhead"]["agent_cpu_s"] / job.job["metrics"]["time_s"]
        yield f"CPU time of the agent and the profiler, {what} --functions", f"{share:.2%} of a core", ""
    size = max(path.stat().st_size for path in job.folder.glob("records/*"))
    yield "Record with --functions", f"{size / 1000:.0f} kB", "2 MB"


def function_accuracy():
    """The bench's engine must not take the rank's CPU, since a virtual thread draws power while it waits for one."""
    job = Job([MPIRUN, "-np", "1", "chrt", "--fifo", 50, UNMARKED, "phases", 50, 40], on="icx", options=["--functions"])
    error = max(abs(job.metric(name, "package_energy_j") / job.truth.of_region(name, "package_energy_j") - 1)
                for name in ("copy", "multiply"))
    yield "Error in a function's energy, phases of 50 ms (virtual)", f"{error:.1%}", "3%"


def core_reads():
    job = Job([MPIRUN, "-np", "1", BUSY, 300000], on="icx")
    share = job.json["overhead"]["marker_share"]
    yield "Markers with their counter reads, 10,000 regions a second (virtual)", f"{share:.2%}", "0.3%"


def agent():
    rounds = ["<330", *(word for region in range(20) for word in (f"+r{region}", "10", f"-r{region}")), ">"]
    job = start([JOBMETER, "run", "-o", "out", "--", MPIRUN, "--oversubscribe", "-np", "64", MARKING, *rounds])
    time.sleep(5)
    pid = next(pid for pid, name in processes_in(Path.cwd()).items() if name == "jobmeter-agent")

    def cpu_seconds():
        return sum(int(path.read_text().split()[0]) for path in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9

    for first, last in ((5, 35), (35, 65)):
        before = cpu_seconds()
        time.sleep(last - first)
        share = (cpu_seconds() - before) / (last - first)
        peak_kb = int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0])
        what = f"Agent, 64 ranks moving among 20 regions, seconds {first} to {last}"
        yield what, f"{share:.2%} of a core, {peak_kb / 1000:.0f} MB", "0.5%, 20 MB"
    finish(job)


def launch():
    def against_plain(command, plain):
        return f"{median_ratio(21, lambda: seconds_of(command), lambda: seconds_of(plain)):.2f} x plain"

    hello = [*TWO_RANKS, BUSY]
    yield "MPI hello under jobmeter", against_plain(MEASURED + hello, hello), "1.10 x"
    yield "MPI hello with perf stat on each rank", against_plain([*TWO_RANKS, "perf", "stat", BUSY], hello), ""


def likwid():
    node = virtual("skx", "--cpuid")
    if run(node + ["true"], status=None).returncode != 0:
        pytest.skip("LIKWID needs --cpuid, and this host has no CPUID faulting")
    plain = node + [MPIRUN, "-np", "2", BUSY]
    for name, command in (("likwid-mpirun", ["likwid-mpirun", "-mpi", "openmpi", "-np", "2", "-g", "ENERGY", BUSY]),
                          ("jobmeter", MEASURED + plain[len(node):])):
        ratio = median_ratio(5, lambda: seconds_of(node + command), lambda: seconds_of(plain))
        yield f"MPI hello under {name} (virtual)", f"{ratio:.2f} x plain", ""


def merge():
    for ranks, target in ((100000, "10 s, 500 MB"), (10000, "a tenth")):
        with tempfile.TemporaryDirectory(dir=".") as folder:
            run([BUILD / "tests/bin/make_records", folder, ranks, 20])
            os.sync()
            cost, _ = cost_of(["prlimit", "--nofile=1024", JOBMETER, "merge", folder])
            yield f"Merge of {ranks:,} ranks x 20 regions", cost, target


def watch():
    """1,000 nodes, of which ten save between two looks. This process holds the job's lock."""
    run([BUILD / "tests/bin/make_records", "out", 125000, 5])
    records = sorted(Path("out/records").glob("*.socket*"))
    texts = [path.read_text().replace('"finished":true', '"finished":false') for path in records]
    for path, text in zip(records, texts):
        path.unlink()
        path.with_suffix(".a.json").write_text(text)
    job_file = Path("out/records/job.json")
    job_file.write_text(job_file.read_text().replace('"exit_status":0', '"exit_status":null'))
    with open(job_file) as lock:
        fcntl.lockf(lock, fcntl.LOCK_SH)
        watcher = start([JOBMETER, "watch", "out"])
        before = [0, 0]
        for which in "first look", "next look":
            while "RUNNING" not in watcher.stdout.readline():
                assert watcher.poll() is None
            process = Path(f"/proc/{watcher.pid}")
            ticks = sum(map(int, (process / "stat").read_text().split()[13:15]))
            now = [ticks / os.sysconf("SC_CLK_TCK"), int((process / "io").read_text().split()[1])]
            peak_kb = int((process / "status").read_text().split("VmHWM:")[1].split()[0])
            cpu_s, size = (after - earlier for earlier, after in zip(before, now))
            before = now
            yield (f"Watching 1,000 nodes with 125,000 ranks x 5 regions, {which}",
                   f"{size / 1e6:.1f} MB read, {cpu_s:.1f} s of CPU time, {peak_kb / 1000:.0f} MB", "")
            for path, text in zip(records[:20], texts):
                path.with_suffix(".b.json").write_text(text.replace('"sequence":20', '"sequence":21'))
        watcher.kill()
    shutil.rmtree("out")


def compare():
    """Copies of one report, each with an id and times of its own."""
    run([BUILD / "tests/bin/make_records", "one", 64, 20])
    run([JOBMETER, "merge", "one"])
    report = json.loads(Path("one/report.json").read_text())
    for groups in (20, 1000):
        for number in range(1000):
            report["run"] = f"{number:x}"
            report["job"]["labels"] = {"case": str(number % groups)}
            for owner in (report["job"], *report["regions"]):
                owner["metrics"]["time_s"] *= 1.0001
            Path(f"runs/{number}").mkdir(parents=True, exist_ok=True)
            Path(f"runs/{number}/report.json").write_text(json.dumps(report))
        cost, output = cost_of([JOBMETER, "compare", "--baseline", "case=0", "runs"])
        assert output.startswith("1000 runs")
        yield f"Comparison of 1,000 runs of 64 ranks x 20 regions, in {groups:,} groups", cost, "seconds"


def accuracy():
    for ms, unevenness, target in ((50, 0, "2%"), (5, 0, "10%"), (200, 0.5, "3%"), (20, 0.5, "5%")):
        job = Job([*FOUR_SPREAD, SCHEDULE, "-r", 2000 // ms, "-u", unevenness, f"copy=stream:{ms}",
                   f"multiply=dgemm:{ms}"],
                  on="icx")
        errors = []
        for metric in ("package_energy_j", "memory_read_bytes"):
            truths = {name: job.truth.of_region(name, metric) for name in ("copy", "multiply")}
            errors.append(max(abs(job.metric(name, metric) - truth) / (max(truths.values())
                                                                       if "bytes" in metric else truth)
                              for name, truth in truths.items()))
        shutil.rmtree("out")
        what = f"Error in energy / bytes, {ms} ms{', ranks 50% out of step' if unevenness else ''} (virtual)"
        yield what, "{:.1%} / {:.1%}".format(*errors), target


def main(names):
    print("| | Measured | Target |\n|---|---|---|")
    with installed():
        for benchmark in (markers, slowdown, functions, function_accuracy, core_reads, agent, launch, likwid, merge,
                          watch, compare, accuracy, savings):
            os.chdir(new_folder())
            try:
                for row in benchmark() if not names or benchmark.__name__ in names else []:
                    print("| {} | {} | {} |".format(*row), flush=True)
            except pytest.skip.Exception as reason:
                print(f"| {benchmark.__name__} | skipped: {reason} | |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
