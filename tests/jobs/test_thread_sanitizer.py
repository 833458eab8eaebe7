"""A program without races has none under jobmeter either. ThreadSanitizer ends with status 66 if it finds one."""
import pytest

from harness import SOURCE, Job, pkg_config, run

THREADS = SOURCE / "tests/programs/existing/marking_threads.c"
MARKS = 13 * 20
NOTHING = "void {}(const char* name) {{}} void {}(const char* name) {{}}"


def build(begin, end, *words):
    run(["cc", "-fsanitize=thread", "-pthread", f"-DBEGIN={begin}", f"-DEND={end}", THREADS, *words])


def total(job):
    return sum(job.calls().values())


def test_markers():
    build("jobmeter_begin", "jobmeter_end", *pkg_config("--libs", "jobmeter"))
    assert total(Job(["./a.out"])) == MARKS


@pytest.mark.parametrize("on", [None, "icx"], ids=["here", "with core counters"])
@pytest.mark.parametrize("option, begin, end, calls", [
    ("--mpi", "MPI_Barrier", "MPI_Start", 2 * MARKS),
    ("--likwid", "likwid_markerStartRegion", "likwid_markerStopRegion", MARKS)])
def test_preloaded_libraries(option, begin, end, calls, on):
    run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", "libits.so"], stdin=NOTHING.format(begin, end) + "int MPI_Init;")
    build(begin, end, "./libits.so")
    assert total(Job(["./a.out"], options=[option], on=on)) == calls
