"""The markers in Fortran and Python, and compiled away in C and C++."""
import shutil
import sys
from pathlib import Path

import pytest

from harness import PREFIX, SOURCE, TWO_RANKS, Job, need, pkg_config, run

PYTHON = [sys.executable, "-B"]
WITH_MODULE = {"PYTHONPATH": str(PREFIX / "lib/jobmeter/python")}
STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Werror"]


def test_the_fortran_example_is_measured():
    need("gfortran", "mpifort.openmpi")
    run(["mpifort.openmpi", *pkg_config("--variable=fortran_source", "jobmeter"), SOURCE / "examples/integrate.f90",
         *pkg_config("--libs", "jobmeter")])
    job = Job([*TWO_RANKS, "./a.out"])
    assert job.calls() == {"integrate": 2, "integrate/combine": 2} and job.result.stdout == "3.141593\n"


def test_fortran_names_lose_only_their_trailing_blanks():
    need("gfortran")
    Path("app.f90").write_text("""
        use jobmeter
        character(40) :: padded = " two words"
        call jobmeter_begin(padded)
        call jobmeter_end(" two words")
        end""")
    run(["gfortran", "-std=f2003", *STRICT, PREFIX / "include/jobmeter.f90", "app.f90",
         *pkg_config("--libs", "jobmeter")])
    job = Job(["./a.out"])
    assert job.calls() == {" two words": 1} and "region_left_open" not in job.warnings


def test_the_python_example_is_measured_with_its_mpi_calls():
    pytest.importorskip("mpi4py")
    job = Job([*TWO_RANKS, *PYTHON, SOURCE / "examples/integrate.py"], options=["--mpi"], env=WITH_MODULE)
    assert job.result.stdout == "3.141593\n"
    assert job.calls() == {"MPI_Init_thread": 2, "integrate": 2, "integrate/combine": 2, "MPI_Finalize": 2,
                           "integrate/combine/MPI_Allgather": 2, "integrate/combine/MPI_Allgatherv": 2}


MARKED = """
import jobmeter

@jobmeter.region("factorial")
def factorial(n):
    "Its own words."
    return n * factorial(n - 1) if n else 1

try:
    with jobmeter.region("größe"):
        print(factorial(3), factorial.__name__, factorial.__doc__)
        raise KeyError
except KeyError:
    jobmeter.begin("a\\0b\\udc80")
    jobmeter.end("a\\0b\\udc80")
"""
PRINTED = "6 factorial Its own words.\n"


def test_python_regions_recurse_end_at_an_exception_and_take_any_name():
    job = Job([*PYTHON, "-c", MARKED], env=WITH_MODULE)
    assert job.calls() == {"größe": 1, "größe/factorial": 4, "a\\x00b\\udc80": 1} and job.result.stdout == PRINTED


POOL = """
import jobmeter, multiprocessing, sys, time

@jobmeter.region("task")
def task(seconds):
    time.sleep(seconds)

if __name__ == "__main__":
    with jobmeter.region("pool"), multiprocessing.get_context(sys.argv[1]).Pool(2) as pool:
        pool.map(task, [0.8, 0.1, 0.1], chunksize=1)
"""


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_pythons_worker_processes_keep_their_regions(method):
    Path("pool.py").write_text(POOL)
    job = Job([*PYTHON, "pool.py", method], env=WITH_MODULE)
    assert job.calls() == {"pool": 1, "task": 3} and set(job.warnings) <= {"other_work"}
    assert job.regions["task"]["threads"] == 2 and job.metric("task", "thread_imbalance") > 0.2
    assert 0.8 <= job.metric("task", "time_s") <= job.metric("pool", "time_s")
    assert 0 < job.regions["task"]["time_share"] <= job.regions["pool"]["time_share"]


def test_python_markers_do_nothing_without_the_library(folder):
    shutil.copytree(PREFIX / "lib/jobmeter/python/jobmeter", folder / "jobmeter")
    alone = run([*PYTHON, "-c", MARKED])
    assert (alone.stdout, alone.stderr) == (PRINTED, "")
    found = Job([*PYTHON, "-c", MARKED], env={"LD_LIBRARY_PATH": str(PREFIX / "lib")}, out="found")
    assert found.calls()["größe"] == 1


def test_python_says_once_that_a_measured_job_lacks_the_library(folder):
    module = (PREFIX / "lib/jobmeter/python/jobmeter/__init__.py").read_text()
    (folder / "jobmeter.py").write_text(module.replace("libjobmeter.so", "libabsent.so"))
    job = Job([*TWO_RANKS, *PYTHON, "-c", MARKED])
    assert job.calls() == {} and job.result.stderr.count("its markers do nothing") == 1


@pytest.mark.parametrize("misuse, advice", [("@jobmeter.region\ndef f(): pass", "needs a name"),
                                            ("@jobmeter.region('f')\ndef f(): yield", "before its work is done"),
                                            ("@jobmeter.region('f')\nasync def f(): pass", "before its work is done")])
def test_a_python_decorator_that_would_measure_nothing_is_refused(misuse, advice):
    assert advice in run([*PYTHON, "-c", "import jobmeter\n" + misuse], env=WITH_MODULE, status=1).stderr


DISABLED_C = """
#include <jobmeter.h>
static const char* costly_name(void) { __builtin_trap(); }
static void step(const char name[]) {
    jobmeter_begin(name);
    jobmeter_end(name);
}
int main(int argc, char** argv) {
    const char* only_marked = argv[0];
    if (argc) jobmeter_begin(only_marked); else jobmeter_end(costly_name());
    jobmeter_begin(costly_name());
    step("name-in-the-source");
#ifdef __cplusplus
    jobmeter::Region literal{"name-in-the-source"};
    const jobmeter::Region copied{std::string(argv[0])};
#endif
    return 0;
}
"""


@pytest.mark.parametrize("compiler, language, standard", [("cc", "c", "c99"), ("c++", "c++", "c++11")])
def test_disabled_markers_need_no_library_and_leave_nothing(compiler, language, standard):
    run([compiler, f"-std={standard}", "-O1", *STRICT, "-DJOBMETER_DISABLE", f"-I{PREFIX}/include",
         "-x", language, "-"], stdin=DISABLED_C)
    assert Job(["./a.out"]).calls() == {}
    assert b"name-in-the-source" not in Path("a.out").read_bytes()
