"""The libraries that enter a program load under other C libraries than the one that they were built with."""
import re
from pathlib import Path

import pytest

from harness import PREFIX, SOURCE, Job, need, run

OLDEST_GLIBC = (2, 28)
HARSH_FLAGS = "-O0 -D_GLIBCXX_ASSERTIONS -D_FILE_OFFSET_BITS=64 -fsanitize=address,undefined"
DISTRIBUTION_FLAGS = "-O2 -flto -Wp,-D_FORTIFY_SOURCE=2 -Wp,-D_GLIBCXX_ASSERTIONS -fstack-protector-strong"


def symbols(library, *options):
    """Pairs of nm's letter and the name."""
    return [line.split()[-2:] for line in run(["nm", "-D", *options, library]).stdout.splitlines()]


def in_old_glibc():
    libc = run(["cc", "-print-file-name=libc.so.6"]).stdout.strip()
    found = set()
    for part in ("libc.so.6", "libdl.so.2", "libpthread.so.0"):
        for _, symbol in symbols(Path(libc).with_name(part), "--defined-only"):
            match = re.fullmatch(r"(\w+)@+GLIBC_(\d+)\.(\d+).*", symbol)
            if match and (int(match[2]), int(match[3])) <= OLDEST_GLIBC:
                found.add(match[1])
    return found


def in_musl():
    need("musl-gcc")
    return {name for _, name in symbols(next(Path("/lib").glob("ld-musl-*.so.1")), "--defined-only")}


def assert_load_anywhere(folder):
    known = in_old_glibc() & in_musl()
    # The topology library enters only jobmeter's own programs.
    libraries = [path for path in folder.glob("**/libjobmeter*.so") if path.name != "libjobmeter-topology.so"]
    assert len(libraries) >= 7
    for library in libraries:
        needed = {name for kind, name in symbols(library) if kind == "U" and not name.startswith("jobmeter_mpi_")}
        assert needed <= known, library
        dynamic = run(["readelf", "-d", library]).stdout
        assert set(re.findall(r"\(NEEDED\).*\[(.*)\]", dynamic)) <= {"libc.so.6", "libdl.so.2", "libpthread.so.0"}
        assert not re.search(r"\((VERNEED|RELR|RPATH|RUNPATH)\)", dynamic), library


def test_the_libraries_need_only_what_old_glibc_and_musl_have():
    assert_load_anywhere(PREFIX / "lib")


@pytest.mark.parametrize("flags", [HARSH_FLAGS, DISTRIBUTION_FLAGS], ids=["debug", "distribution"])
def test_no_build_flag_changes_that(flags):
    Path("CMakeLists.txt").write_text(f"""cmake_minimum_required(VERSION 3.20)
        project(markers VERSION 0.1.0 LANGUAGES C CXX)
        set(PROJECT_SOURCE_DIR {SOURCE})
        set(CMAKE_CXX_STANDARD 20)
        add_subdirectory({SOURCE}/agent/marker marker)""")
    run(["cmake", "-B", "build"], env={"CXXFLAGS": flags, "CFLAGS": flags, "LDFLAGS": "-Wl,-z,defs,--as-needed"})
    run(["cmake", "--build", "build", "--parallel", "2"])
    assert_load_anywhere(Path("build"))


def test_a_musl_program_behind_a_script_runs():
    need("musl-gcc")
    run(["musl-gcc", SOURCE / "tests/programs/existing/mpi_probe.c"])
    job = Job(["sh", "-c", "./a.out"], options=["--mpi", "--likwid"])
    assert job.result.stdout == "weak 0 0, dlsym 0 0\n"
