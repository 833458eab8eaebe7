"""What an installation offers to builds and shells, and the packages."""
import re
import runpy
import sys
from pathlib import Path
from unittest import mock

import pytest

from harness import BUILD, JOBMETER, PREFIX, SOURCE, TWO_RANKS, Job, need, pkg_config, run

C_PROGRAM = '#include <jobmeter.h>\nint main(void) { jobmeter_begin("work"); jobmeter_end("work"); }\n'


def test_cmake_finds_the_package_for_each_language():
    need("gfortran")
    Path("app.c").write_text(C_PROGRAM)
    Path("app.f90").write_text('use jobmeter\ncall jobmeter_begin("fortran")\ncall jobmeter_end("fortran")\nend\n')
    Path("old.c").write_text('#include <likwid.h>\n'
                             'int main(void) { LIKWID_MARKER_START("old"); LIKWID_MARKER_STOP("old"); }\n')
    Path("CMakeLists.txt").write_text("""
        cmake_minimum_required(VERSION 3.16)
        project(app C Fortran)
        find_package(jobmeter 0.1 REQUIRED)
        add_executable(in_c app.c)
        target_link_libraries(in_c jobmeter::jobmeter)
        add_executable(in_fortran app.f90 ${jobmeter_FORTRAN_SOURCE})
        target_link_libraries(in_fortran jobmeter::jobmeter)
        add_executable(old old.c ${jobmeter_LIKWID_FORTRAN_SOURCE})
        target_link_libraries(old jobmeter::likwid)""")
    run(["cmake", "-B", "build", f"-DCMAKE_PREFIX_PATH={PREFIX}"])
    run(["cmake", "--build", "build"])
    job = Job(["sh", "-c", "build/in_c && build/in_fortran && build/old"])
    assert job.calls() == {"work": 1, "fortran": 1, "old": 1}


def test_pkg_config_builds_a_program_that_finds_the_library():
    run(["cc", "-x", "c", "-", *pkg_config("--cflags", "--libs", "jobmeter")], stdin=C_PROGRAM)
    assert Job(["./a.out"]).calls() == {"work": 1}
    assert run([JOBMETER, "--version"]).stdout.split()[1:] == pkg_config("--modversion", "jobmeter")
    assert Path(*pkg_config("--variable=pythondir", "jobmeter"), "jobmeter/py.typed").exists()


def test_no_header_shadows_a_real_likwid():
    assert not list(PREFIX.glob("include/likwid*"))


@pytest.mark.parametrize("library, soname, exported", [
    ("libjobmeter.so", "libjobmeter.so.0", "jobmeter_(begin|end)(_call)?"),  # the latter pair for --mpi
    ("jobmeter/libjobmeter-mpi.so", "libjobmeter-mpi.so", r"jobmeter_mpi_.*|JOBMETER|__asan_default_options.*"),
    # By getenv it keeps the placeholders from a LIKWID that it cannot stand in for.
    ("jobmeter/libjobmeter-likwid.so", "libjobmeter-likwid.so", r"likwid_\w+|getenv|__asan_default_options")])
def test_a_library_exports_only_its_interface_and_needs_only_libc(library, soname, exported):
    path = PREFIX / "lib" / library
    symbols = [line.split()[-1] for line in run(["nm", "-D", "--defined-only", path]).stdout.splitlines()]
    assert symbols and [symbol for symbol in symbols if not re.fullmatch(exported, symbol)] == []
    dynamic = run(["readelf", "-d", path]).stdout
    assert re.findall(r"\(SONAME\).*\[(.*)\]", dynamic) == [soname]
    parts_of_libc = r"lib(c|dl|pthread)\.so\.\d|ld-linux.*"
    assert all(re.fullmatch(parts_of_libc, name) for name in re.findall(r"\(NEEDED\).*\[(.*)\]", dynamic))


def completions(*words):
    script = f"""source {PREFIX}/share/bash-completion/completions/jobmeter
        COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
        _jobmeter
        printf '%s\\n' "${{COMPREPLY[@]}}" """
    return set(run(["bash", "-c", script, "bash", JOBMETER, *words]).stdout.split())


def test_bash_completes_commands_options_and_values():
    Path("output").mkdir()
    Path("outline.txt").touch()
    assert completions("") >= {"run", "exec", "merge", "doctor"} and completions("do") == {"doctor"}
    assert completions("--v") == {"--version"}
    assert completions("run", "--mpi", "-") >= {"-o", "--output", "--likwid", "--no-shared-fs"}
    assert completions("doctor", "--") == {"--help", "--json", "--validate", "--capture"}
    assert completions("run", "--require", "energy,m") == {"energy,memory"}
    assert completions("run", "-o", "out") == {"output"}
    assert "printenv" in completions("run", "--", "printe") and not completions("run", "--", "app", "--m")


def test_the_man_page_has_every_command_and_option():
    need("groff")
    page = run(["groff", "-man", "-ww", "-Tascii", "-P-cbou", "-rHY=0", "-rLL=200n",
                PREFIX / "share/man/man1/jobmeter.1"])
    assert page.stderr == ""
    for command in completions(""):
        assert f"jobmeter {command}" in page.stdout
        assert completions(command, "-") - set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", page.stdout)) == set()


def assert_python_finds_the_markers(root):
    """In the folders that the system's Python would search if the package's files were not below `root`."""
    program = """import site, sys
sys.path[:0] = [sys.argv[1] + folder for folder in site.getsitepackages()]
import jobmeter
with jobmeter.region("imported"): pass"""
    job = Job(["/usr/bin/python3", "-I", "-c", program, root], jobmeter=root / "usr/bin/jobmeter", out="python")
    assert job.calls() == {"imported": 1}


def assert_the_privileged_copy_is_named(root, script, removal, upgrade):
    def said(action):
        return run(["sh", "-c", script, "sh", action], env={"DPKG_ROOT": str(root)}).stdout
    assert said(removal) == said(upgrade) == ""
    (root / "usr/libexec/jobmeter-agent").touch()
    assert "/usr/libexec/jobmeter-agent, is not the package's and remains" in said(removal)
    assert "was not replaced" in said(upgrade)


def test_the_rpm_has_the_python_module_and_owns_no_folder_of_the_system(folder):
    need("rpmbuild", "rpm2archive")
    run(["cpack", "--config", BUILD / "CPackConfig.cmake", "-G", "RPM", "-B", folder])
    [package] = folder.glob("jobmeter-*.rpm")

    def query(*what):
        return run(["rpm", "--dbpath", folder / "rpmdb", "-qp", *what, package]).stdout
    assert "libhwloc" in query("--requires") and not re.search("libmpi|python", query("--requires"))
    assert [path for path in query("--list").splitlines() if "jobmeter" not in path] == []
    run(["sh", "-c", 'mkdir root && rpm2archive - < "$0" | tar -xz -C root', package])
    assert_python_finds_the_markers(folder / "root")
    assert_the_privileged_copy_is_named(folder / "root", query("--queryformat", "%{POSTUN}"), "0", "1")


def test_the_debian_package_runs_the_main_job(folder):
    need("dpkg-deb", "dpkg-shlibdeps", "file")
    run(["cpack", "--config", BUILD / "CPackConfig.cmake", "-B", folder])
    [package] = folder.glob("jobmeter_*.deb")
    depends = run(["dpkg-deb", "--field", package, "Depends"]).stdout
    assert "libc6" in depends and "libhwloc" in depends and "mpi" not in depends
    run(["dpkg-deb", "--extract", package, "root"])
    usr = folder / "root/usr"
    assert [path.name for path in usr.glob("libexec/*")] == ["jobmeter"]  # jobmeter-agent here is the site's own

    run(["mpicc.openmpi", SOURCE / "examples/solver.c", f"-I{usr}/include", f"-L{usr}/lib", f"-Wl,-rpath,{usr}/lib",
         "-ljobmeter", "-lm"])
    job = Job([*TWO_RANKS, "./a.out", "2", "64"], jobmeter=usr / "bin/jobmeter", options=["--mpi"])
    assert job.job["complete"] and job.calls()["MPI_Init"] == 2 and any("halo" in path for path in job.calls())
    assert_python_finds_the_markers(folder / "root")
    script = run(["dpkg-deb", "--info", package, "postrm"]).stdout
    assert_the_privileged_copy_is_named(folder / "root", script, "remove", "upgrade")


def test_the_spack_recipe_builds_this_checkout_with_all_that_cmake_looks_for(monkeypatch):
    spack = mock.Mock(__all__=["CMakePackage", "conflicts", "depends_on", "license", "requires", "version"],
                      CMakePackage=object)
    monkeypatch.setitem(sys.modules, "spack", mock.Mock())
    monkeypatch.setitem(sys.modules, "spack.package", spack)
    monkeypatch.delenv("JOBMETER_GIT_URL", raising=False)
    recipe = runpy.run_path(str(SOURCE / "launcher/packaging/spack/packages/jobmeter/package.py"))["Jobmeter"]
    assert recipe.git == SOURCE.as_uri()

    builds = "".join((SOURCE / part / "CMakeLists.txt").read_text() for part in (".", "agent", "launcher", "merge"))
    wanted = {f"{name.lower().replace('_', '-').rstrip('3')}@{version}:"
              for name, version in re.findall(r"find_(?:package|at_least)\((\w+) ([\d.]+)", builds)}
    assert wanted and wanted <= {call.args[0] for call in spack.depends_on.call_args_list}
