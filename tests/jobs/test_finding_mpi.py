"""--mpi shows a program the MPI that it has and no other, and starts it as it would have been started."""
import re
import shutil
from pathlib import Path

import pytest

from harness import JOBMETER, MPIRUN, PREFIX, PROGRAMS, SOURCE, Job, installed_in, need, run

SOURCES = SOURCE / "tests/programs/existing"
PRELOADED = PREFIX / "lib/jobmeter/libjobmeter-mpi.so"
PROBE = """#include <stdio.h>
    __attribute__((weak)) int MPI_Init(), MPI_Ibarrier(), PMPI_Barrier(), MPI_Isendrecv(), MPI_Send_c();
    __attribute__((constructor)) static void probe(void) {
        printf("%d %d %d %d %d\\n", !!MPI_Init, !!MPI_Ibarrier, !!PMPI_Barrier, !!MPI_Isendrecv, !!MPI_Send_c);
    }
    int main(void) { return 0; }"""
CALLS_INIT = "int MPI_Init(int*, char***); int main(void) { return MPI_Init(0, 0); }"
KEEP_LIBRARIES = "-Wl,--no-as-needed"


def build(output, text, *words, compiler="cc"):
    shared = ["-shared", "-fPIC"] if output.endswith(".so") else []
    run([compiler, *shared, "-o", output, KEEP_LIBRARIES, "-xc", "-", "-xnone", *words], stdin=text)
    return f"./{output}"


def small_mpi(*words):
    return build("libsmall.so", (SOURCES / "small_mpi.c").read_text(), *words)


def portrait():
    return build("portrait", (SOURCES / "self_portrait.c").read_text(), small_mpi())


def with_mpi(command, **how):
    return Job(command, options=["--mpi"], **how)


def script(name, text):
    Path(name).write_text(text)
    Path(name).chmod(0o755)
    return f"./{name}"


def probing(place, *libraries, compiler="cc"):
    if place == "program":
        return [build("program", PROBE, *libraries, compiler=compiler)]
    probe = build("libprobe.so", PROBE)
    if place == "library":
        return [build("program", "int main(void) { return 0; }", probe, *libraries, compiler=compiler)]
    return [build("program", (SOURCES / "run_plugins.c").read_text(), *libraries, compiler=compiler), probe]


@pytest.mark.parametrize("place", ["program", "library", "plug-in"])
@pytest.mark.parametrize("compiler", ["cc", "mpicc.openmpi", "mpicc.mpich"])
def test_weak_symbols_are_null_where_they_would_have_been(compiler, place):
    need(compiler)
    command = probing(place, compiler=compiler)
    job = with_mpi(["sh", "-c", '"$@"; true', "sh", *command])
    assert job.result.stdout == run(command).stdout and "Relink" not in job.result.stderr
    assert job.result.stdout.startswith("0 0 0 0 0" if compiler == "cc" else "1 1 1")


@pytest.mark.parametrize("place", ["program", "library"])
def test_a_stand_in_for_mpi_gains_no_functions(place):
    assert "1 0 0 0 0\n" in with_mpi(probing(place, small_mpi())).result.stdout


def test_a_plugin_sees_only_the_functions_of_its_own_mpi():
    job = with_mpi([PROGRAMS / "run_plugins", build("libprobe.so", PROBE, small_mpi())])
    assert "1 0 0 0 0\n" in job.result.stdout


@pytest.mark.parametrize("flags", ["-Wl,-z,now", "-fno-plt", "-Wl,-z,lazy", "-Wl,--hash-style=sysv"])
@pytest.mark.parametrize("place", ["program", "library", "plug-in"])
def test_calls_are_regions_however_they_are_linked(place, flags):
    caller = build("program" if place == "program" else "libcaller.so", CALLS_INIT, small_mpi(flags), flags)
    if place == "library":
        caller = build("program", "", caller, "./libsmall.so")
    job = with_mpi([PROGRAMS / "run_plugins", caller] if place == "plug-in" else [caller])
    assert job.calls() == {"MPI_Init": 1} and job.result.stdout == "started\n" and "Relink" not in job.result.stderr


def loader():
    return re.search(r"interpreter: (.*)\]", run(["readelf", "-l", "/bin/sh"]).stdout)[1]


@pytest.mark.parametrize("way", ["by path", "by a link on PATH", "renamed", "as interpreter", "by the loader"])
def test_the_program_starts_once_with_its_name_arguments_input_and_preloads(way):
    program = portrait()
    Path("linked").symlink_to(program)
    command = {"by path": [program],
               "by a link on PATH": ["env", "PATH=.", "linked"],
               "renamed": ["bash", "-c", f'exec -a other {program} "$@"', "bash"],
               "as interpreter": [script("script", f"#!{program} an option\n")],
               "by the loader": ["env", loader(), "--library-path", ".", program]}[way] + ["", "two words"]
    how = {"stdin": "a line", "env": {"LD_PRELOAD": "libm.so.6"}}
    job = with_mpi(command, **how)
    assert job.result.stdout == run(command, **how).stdout.replace("preload ", f"preload {PRELOADED}:")
    assert job.calls() == {"MPI_Init": 1}


def test_the_environment_is_whole_wherever_the_program_reads_it():
    program = build("program", (SOURCES / "environment.c").read_text(), small_mpi())
    entries = ["BEFORE=1", f"LD_PRELOAD={PRELOADED}", "AFTER=2"]
    job = with_mpi(["env", "-i", *entries, program])
    assert job.calls() == {"MPI_Init": 1}
    assert [line for line in job.result.stdout.splitlines() if line != "started"] == [
        *(f"environ {entry}" for entry in entries), *(f"file {entry}" for entry in entries), "auxiliary vector found"]


def test_address_sanitizer_sees_options_that_come_after_the_preload():
    leaks = "void* malloc(unsigned long); int MPI_Init(); int main(void) { return !malloc(77) + MPI_Init(0, 0); }"
    program = build("program", leaks, small_mpi(), "-fsanitize=address")
    job = with_mpi(["env", "-u", "ASAN_OPTIONS", "ASAN_OPTIONS=detect_leaks=0", program])
    assert job.calls() == {"MPI_Init": 1}


def test_a_library_that_a_script_preloads_first_stays_first():
    job = with_mpi(["sh", "-c", f'LD_PRELOAD="libm.so.6 $LD_PRELOAD" {portrait()}'])
    assert f"preload libm.so.6 {PRELOADED}\n" in job.result.stdout and job.calls() == {"MPI_Init": 1}


def test_a_plugin_gets_the_mpi_that_was_loaded_globally_before_its_own():
    first = build("libfirst.so", "int MPI_Init(void) { return 5; }")
    caller = build("libcaller.so", CALLS_INIT, small_mpi())
    host = build("host", f"""#include <dlfcn.h>
        int main(void) {{
            dlopen("{first}", RTLD_NOW | RTLD_GLOBAL);
            return ((int (*)(void))dlsym(dlopen("{caller}", RTLD_NOW), "main"))();
        }}""")
    assert with_mpi([host], status=5).calls() == {"MPI_Init": 1}


def test_a_cleaned_environment_that_keeps_the_preload_keeps_the_regions():
    assert with_mpi(["env", "-i", f"LD_PRELOAD={PRELOADED}", portrait()]).calls() == {"MPI_Init": 1}


def test_the_child_of_an_mpi_program_sees_no_mpi():
    text = f'int system(const char*); int main(void) {{ return system("{PROGRAMS}/mpi_probe"); }}'
    assert with_mpi([build("parent", text, small_mpi())]).result.stdout == "started\nweak 0 0, dlsym 0 0\n"


def test_a_program_under_valgrind_stays_under_it():
    need("valgrind")
    job = with_mpi(["valgrind", "--tool=none", portrait()])
    assert job.result.stdout.count("started") == 1 and "vgpreload" in job.result.stdout


@pytest.mark.parametrize("missing", ["base", "large-count", "plugins"])
def test_the_program_runs_if_a_library_is_missing(missing):
    need("mpicc.mpich")
    jobmeter = installed_in("copy", without=[f"*-{missing}.so"])
    job = with_mpi(["mpiexec.hydra", "-n", "2", PROGRAMS / "mpi_tour.mpich"], jobmeter=jobmeter)
    assert ("MPI_Init" in job.calls()) == (missing != "base") and "ld.so" not in job.result.stderr


def test_the_preloads_of_two_installations_do_not_disturb_each_other():
    shutil.copytree(PREFIX / "lib", "lib")
    job = with_mpi([portrait()], env={"LD_PRELOAD": str(Path("lib/jobmeter", PRELOADED.name).resolve())})
    assert job.calls() == {"MPI_Init": 1} and "Relink" not in job.result.stderr


@pytest.fixture
def inherited():
    """What a job gets that was submitted from a run which is now over."""
    lines = run([JOBMETER, "run", "--mpi", "--likwid", "--", MPIRUN, "-np", "1", "env"]).stdout.splitlines()
    return dict(line.split("=", 1) for line in lines if re.match("LD_PRELOAD=|JOBMETER_RANK=|LIKWID_", line))


def test_a_later_job_is_not_executed_again(inherited):
    result = run([portrait()], env=inherited | {"LD_DEBUG": "files"})
    assert "libjobmeter-mpi.so" in result.stderr and "libjobmeter-mpi-base.so" not in result.stderr


@pytest.mark.parametrize("place", ["program", "plug-in"])
def test_a_later_job_reaches_its_own_likwid_without_the_placeholders(inherited, place):
    likwid = build("liblikwid.so", """#include <stdio.h>
        extern char** environ;
        int likwid_markerStartRegion(const char* tag) {
            for (char** entry = environ; *entry; ++entry) puts(*entry);
            return 7;
        }""", "-Wl,-soname,liblikwid.so.5")
    Path("liblikwid.so.5").symlink_to(likwid)
    caller = build("program" if place == "program" else "libcaller.so",
                   'int likwid_markerStartRegion(char*); int main(void) { return likwid_markerStartRegion("a"); }',
                   likwid, "-Wl,-rpath,.")
    result = run([caller] if place == "program" else [PROGRAMS / "run_plugins", caller], env=inherited, status=7)
    assert "LIKWID_EVENTS" in inherited and "LIKWID_" not in result.stdout and result.stderr == ""


def test_a_later_script_keeps_its_own_likwid_variables(inherited):
    result = run(["bash", "-c", "echo $LIKWID_EVENTS $LIKWID_MODE $LIKWID_FILEPATH"],
                 env=inherited | {"LIKWID_EVENTS": "MEM"})
    assert result.stdout == "MEM 1\n"
