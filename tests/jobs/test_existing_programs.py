"""--mpi and --likwid: programs that were built without jobmeter."""
import errno
import re
import shutil
import sys
from pathlib import Path

import pytest

from harness import (JOBMETER, MARKING, MPIRUN, PREFIX, PROGRAMS, SCHEDULE, SOURCE, TWO_RANKS, Job, in_one_line,
                     installed_in, need, pkg_config, run)

LAUNCH = {"openmpi": TWO_RANKS, "mpich": ["mpiexec.hydra", "-n", "2"]}
ONE_RANK = [MPIRUN, "-np", "1"]
TOUR = PROGRAMS / "mpi_tour.openmpi"
SOURCES = SOURCE / "tests/programs/existing"
ONCE_IN_THE_TOUR = """Init Sendrecv Irecv Send Test Ssend Barrier Win_allocate Win_fence Win_lock Rget_accumulate
    Win_unlock Win_free File_open File_write_at_all File_seek File_close Finalize""".split()
TOUR_CALLS = {f"MPI_{name}": 2 for name in ONCE_IN_THE_TOUR} | {"MPI_Wait": 4, "MPI_Allreduce": 6}


def with_mpi(command, **how):
    return Job(command, options=["--mpi"], **how)


def with_likwid(command, **how):
    return Job(command, options=["--likwid"], **how)


@pytest.mark.parametrize("mpi", LAUNCH)
def test_each_family_of_mpi_calls_is_counted_once_and_works_as_before(mpi):
    need(f"mpicc.{mpi}")
    job = with_mpi([*LAUNCH[mpi], PROGRAMS / f"mpi_tour.{mpi}"])
    assert job.calls() == TOUR_CALLS and job.job["complete"]
    assert job.metric("MPI_Allreduce", "time_max_rank") == 0 and job.metric("MPI_Allreduce", "time_max_s") > 0.1


@pytest.mark.parametrize("binding", ["mpif_h", "mpi", "mpi_f08"])
@pytest.mark.parametrize("mpi", LAUNCH)
def test_fortran_bindings_are_counted_once(mpi, binding):
    need("gfortran", f"mpifort.{mpi}")
    assert with_mpi([*LAUNCH[mpi], PROGRAMS / f"{binding}.{mpi}"]).calls() == {
        "MPI_Init": 2, "MPI_Sendrecv": 2, "MPI_Allreduce": 6, "MPI_Ibarrier": 2, "MPI_Wait": 2, "MPI_Finalize": 2}


def test_the_table_has_as_many_arguments_as_the_header():
    need("mpicc.mpich")
    header = run(["mpicc.mpich", "-E", "-x", "c", "-"], stdin="#include <mpi.h>\n").stdout
    declared = {name: 0 if parameters == "void" else parameters.count(",") + 1
                for name, parameters in re.findall(r"\bint MPI_(\w+)\(([^)]*)\)", header)}
    lists = "".join(path.read_text() for path in SOURCE.glob("agent/marker/mpi/functions/*.def"))
    table = re.findall(r"CALL\((\w+), (\d+)\)", lists)
    assert table and [(name, str(declared[name])) for name, _ in table] == table


def test_threads_that_are_in_mpi_at_once_are_each_counted():
    calls = with_mpi([*ONE_RANK, PROGRAMS / "mpi_threads"]).calls()
    assert sum(count for path, count in calls.items() if path.endswith("MPI_Barrier")) == 1000
    assert calls["MPI_Recv"] == 1


def test_plugins_keep_each_their_own_mpi():
    job = with_mpi([*TWO_RANKS, PROGRAMS / "run_plugins", PROGRAMS / "libserial_mpi.so",
                    PROGRAMS / "libmpi_tour_plugin.so"])
    assert job.result.stdout.count("serial stand-in") == 2
    assert job.calls() == TOUR_CALLS | {"MPI_Init": 4}


@pytest.mark.parametrize("program", [["-x", f"LD_PRELOAD={PROGRAMS}/libpmpi_tool.so", TOUR],
                                     [PROGRAMS / "mpi_tour_with_tool"]], ids=["preloaded", "linked"])
def test_a_pmpi_tool_still_sees_each_call_and_its_own_are_not_counted(program):
    job = with_mpi([*TWO_RANKS, *program])
    assert job.result.stdout.count("the tool saw a call") == 6 and job.calls() == TOUR_CALLS


def test_a_program_that_probes_for_mpi_finds_none():
    job = with_mpi([PROGRAMS / "mpi_probe"])
    assert job.result.stdout == "weak 0 0, dlsym 0 0\n" and job.calls() == {}


def test_a_plugin_that_probes_for_newer_functions_finds_what_its_mpi_has():
    command = [*ONE_RANK, PROGRAMS / "run_plugins", PROGRAMS / "libmpi_probe_plugin.so"]
    job = with_mpi(command)
    assert job.result.stdout == run(command).stdout and job.calls() == {"MPI_Init": 1, "MPI_Finalize": 1}


def test_an_exception_passes_through_an_mpi_call_and_the_report_says_so():
    job = with_mpi([*ONE_RANK, PROGRAMS / "mpi_throw"])
    assert job.result.stdout == "caught\n" and "MPI_Send" in job.warnings["region_left_open"]


def test_a_script_and_its_launcher_pass_the_preload_on_once():
    job = with_mpi(["sh", "-c", f"{' '.join(TWO_RANKS)} sh -c 'echo $LD_PRELOAD; exec {TOUR}'"])
    assert job.calls() == TOUR_CALLS and job.job["ranks"] == 2
    assert in_one_line(job.result.stdout) == 2 * str(PREFIX / "lib/jobmeter/libjobmeter-mpi.so")


def test_a_shell_around_the_rank_leaves_it_the_core_counters():
    job = Job([*ONE_RANK, "sh", "-c", f"{SCHEDULE} multiply=dgemm:200; true"], on="icx", options=["--mpi", "--likwid"])
    assert job.metric("multiply", "instructions") > 0 and job.metric("MPI_Init", "instructions") > 0


def test_a_program_with_its_own_copy_of_the_library_gets_mpi_calls_inside_its_regions(folder):
    shutil.copy(PREFIX / "lib/libjobmeter.so.0", folder)
    job = with_mpi([*TWO_RANKS, "-x", f"LD_LIBRARY_PATH={folder}", PREFIX / "examples/solver", "2", "64"])
    assert any(path.endswith("/MPI_Allreduce") for path in job.calls())


@pytest.mark.parametrize("before", [[], ["env", "ASAN_OPTIONS=detect_leaks=0"]], ids=["plain", "options replaced"])
def test_a_program_with_address_sanitizer_runs(before):
    run(["cc", "-fsanitize=address", SOURCES / "mpi_probe.c", "-o", "sanitized"])
    assert Job([*before, "./sanitized"], options=["--mpi", "--likwid"]).result.stdout == "weak 0 0, dlsym 0 0\n"


def test_a_static_program_runs_and_is_named_once():
    run(["cc", "-static", "-x", "c", "-", "-o", "static"], stdin="int main(void) { return 0; }")
    assert with_mpi([*TWO_RANKS, "./static"]).result.stderr.count("./static is linked statically") == 1


def test_an_installation_with_a_space_in_its_path_is_preloaded():
    job = Job([*TWO_RANKS, installed_in("my tools"), "exec", "--mpi", "-o", "out", "--", TOUR], jobmeter=None)
    assert job.calls() == TOUR_CALLS and "ld.so" not in job.result.stderr


def test_an_installation_with_a_colon_in_its_path_says_so_once_and_measures_the_rest():
    job = Job([*TWO_RANKS, installed_in("a:b"), "exec", "--mpi", "-o", "out", "--", MARKING, "+work", "-work"],
              jobmeter=None)
    assert job.calls() == {"work": 2}
    assert job.result.stderr.count("the loader cannot take the path") == 1 and "ld.so" not in job.result.stderr


def test_a_rank_that_runs_unmeasured_gets_no_preload():
    result = run(["prlimit", "--nofile=4", JOBMETER, "exec", "--mpi", "--likwid", "--", "env"])
    assert "unmeasured" in result.stderr and "libjobmeter" not in result.stdout and "LIKWID" not in result.stdout


def answers(output):
    return {line.split()[0]: [float(word) for word in line.split()[1:]] for line in output.splitlines()}


@pytest.mark.parametrize("built_with", ["likwid", "jobmeter"])
def test_likwid_markers_become_regions_and_answer_as_documented(built_with):
    launch = [*TWO_RANKS, "sh", "-c", "exec ./a.out >> answers"]  # Open MPI would mix the ranks' lines
    if built_with == "likwid":
        need("likwid-perfctr")
        run(["cc", "-DLIKWID_PERFMON", SOURCES / "likwid_user.c", "-llikwid", "-pthread"])
        job = with_likwid(launch)
    else:
        run(["cc", "-Wall", "-Wextra", "-Werror", "-pthread", SOURCES / "likwid_user.c",
             *pkg_config("--cflags", "--libs", "jobmeter-likwid")])
        job = Job(launch)
    assert job.calls() == {"triad": 8, "first": 2, "first/second": 2, "second": 0}
    assert job.metric("triad", "time_s") >= 0.04
    got = answers(Path("answers").read_text())
    event_count, calls, seconds = got.pop("get")
    assert (event_count, calls) == (0, 2) and 0.04 <= seconds <= job.job["metrics"]["time_s"]
    assert got == {"register": [0], "stop_without_start": [-errno.EFAULT], "start": [0], "start_again": [0],
                   "reset_running": [-errno.EFAULT], "stop_overlapping": [0], "reset": [0],
                   "get_after_reset": [0, 0, 0], "pin": [1]}
    assert "never started" in "".join(job.warnings.values()) and "region_left_open" not in job.warnings
    assert job.result.stderr.count("the report keeps the calls before the reset") == 1


def test_likwid_markers_are_inactive_outside_jobmeter():
    result = run([PROGRAMS / "likwid_user"])
    got = answers(result.stdout)
    assert got["start"] == got["register"] == [-errno.EFAULT] and got["get"] == [0, 0, 0] and result.stderr == ""


def test_likwid_markers_compile_away_without_likwid_perfmon():
    run(["cc", "-Wall", "-Wextra", "-Werror", f"-I{PREFIX}/include/jobmeter/likwid", SOURCES / "likwid_user.c",
         "-pthread"])
    assert with_likwid(["./a.out"]).calls() == {}


@pytest.mark.parametrize("built_with", ["likwid", "jobmeter"])
def test_likwid_markers_in_fortran_lose_their_trailing_blanks(built_with):
    need("gfortran")
    if built_with == "likwid":
        need("likwid-perfctr")
        run(["gfortran", "-I/usr/include", SOURCES / "likwid_user.f90", "-llikwid"])
    else:
        run(["gfortran", PREFIX / "include/jobmeter/likwid/likwid.f90", SOURCES / "likwid_user.f90",
             *pkg_config("--libs", "jobmeter-likwid")])
    job = with_likwid(["./a.out"])
    assert job.calls() == {"triad": 2} and job.result.stdout == "0 2\n"


def test_a_likwid_that_gets_the_markers_itself_stays_idle():
    need("likwid-perfctr")
    script = "import ctypes; ctypes.CDLL('liblikwid.so.5').likwid_markerInit()"
    job = with_likwid([sys.executable, "-c", script])
    assert "Running without Marker API" in job.result.stderr and "no_likwid_regions" in job.warnings


def test_likwid_variables_are_set_unless_the_user_has():
    job = with_likwid(["env"], env={"LIKWID_EVENTS": "MEM"})
    variables = dict(re.findall(r"^LIKWID_(\w+)=(.+)", job.result.stdout, re.MULTILINE))
    assert set(variables) == {"MODE", "EVENTS", "THREADS", "FILEPATH"} and variables["EVENTS"] == "MEM"
    assert not Path(variables["FILEPATH"]).exists()
