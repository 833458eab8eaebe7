"""The parts of tests/toolchains, a class each. That command installs what they need, and tests/run leaves them out."""
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import BUILD, JOBMETER, PREFIX, SOURCE, Job, Report, pkg_config, run
from test_annotations import check_nvtx

TOOLCHAINS = Path(os.environ["JOBMETER_TOOLCHAINS"])
NEWEST = TOOLCHAINS / "newest"
BUILD_TYPES = {"release": ["-DCMAKE_BUILD_TYPE=Release"],
               "debug": ["-DCMAKE_BUILD_TYPE=Debug", "-DCMAKE_CXX_FLAGS_DEBUG=-O0 -D_GLIBCXX_ASSERTIONS"]}
MARKED_PROGRAM = """
    #include <jobmeter.h>
    #include <mpi.h>
    #include <unistd.h>
    int main(int argc, char** argv) {
        MPI_Init(&argc, &argv);
        for (int step = 0; step < 3; ++step) {
            jobmeter_begin("step");
            usleep(20000);
            MPI_Barrier(MPI_COMM_WORLD);
            jobmeter_end("step");
        }
        return MPI_Finalize();
    }"""


def installed_binaries():
    return [file for file in Path("prefix").rglob("*") if file.is_file() and file.read_bytes()[:4] == b"\x7fELF"]


def build_and_measure(name, options, env=None):
    """Installs a build without warnings in ./prefix, and has it measure a C program. The build folder is kept."""
    build = f"{BUILD}-toolchains/{name}"
    for command in (["-G", "Ninja", "-S", SOURCE, "-B", build, "-DJOBMETER_WERROR=ON", "-DBUILD_TESTING=OFF",
                     "-DCMAKE_DISABLE_FIND_PACKAGE_MPI=ON", *options],
                    ["--build", build, "--parallel", str(len(os.sched_getaffinity(0))), "--", "-k0"],
                    ["--install", build, "--prefix", Path("prefix").resolve()]):
        subprocess.run(["cmake", *command], env=os.environ | (env or {}), check=True)
    run(["cc", SOURCE / "tests/programs/marking.c", f"-I{SOURCE}/tests/vnode/include", "-pthread", "-Iprefix/include",
         "-Lprefix/lib", "-Wl,-rpath,$ORIGIN/prefix/lib", "-ljobmeter"])
    job = Job(["./a.out", "+work", "50", "-work"], jobmeter="prefix/bin/jobmeter", options=["--mpi", "--likwid"])
    assert job.job["complete"] and job.calls() == {"work": 1}
    assert "libstdc++" not in run(["readelf", "-d", *installed_binaries()]).stdout


class Test_debian:
    @pytest.mark.parametrize("kind", BUILD_TYPES)
    def test_build(self, kind):
        # File by file, a header that one of them forgets shows.
        build_and_measure(f"debian-{kind}", [*BUILD_TYPES[kind], f"-DCMAKE_UNITY_BUILD={kind == 'release'}"])


class Test_newest:
    @pytest.mark.parametrize("kind", BUILD_TYPES)
    def test_build(self, kind):
        tools = NEWEST / f"bin/{os.uname().machine}-conda-linux-gnu"
        build_and_measure(f"newest-{kind}", [*BUILD_TYPES[kind], f"-DCMAKE_C_COMPILER={tools}-gcc",
                                             f"-DCMAKE_CXX_COMPILER={tools}-g++", f"-DCMAKE_PREFIX_PATH={NEWEST}"])
        cache = Path(f"{BUILD}-toolchains/newest-{kind}/CMakeCache.txt").read_text()
        assert all(f"{package}_DIR:PATH={NEWEST}" in cache for package in ("fmt", "Eigen3", "nlohmann_json", "CLI11"))
        versions = run(["readelf", "-V", *installed_binaries()]).stdout
        assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", versions))) <= 28


class Test_module:
    def test_the_hwloc_of_a_module_is_found_without_the_module(self):
        lib = TOOLCHAINS / "hwloc/lib"
        (lib / "pkgconfig").mkdir(parents=True, exist_ok=True)
        for library in Path(*pkg_config("--variable=libdir", "hwloc")).glob("libhwloc.so*"):
            shutil.copy2(library, lib)
        (lib / "pkgconfig/hwloc.pc").write_text(f"Name: hwloc\nDescription:\nVersion: 2.0\nLibs: -L{lib} -lhwloc\n")
        module = {"PKG_CONFIG_PATH": f"{lib}/pkgconfig", "LIBRARY_PATH": str(lib), "LD_LIBRARY_PATH": str(lib)}
        build_and_measure("module", BUILD_TYPES["debug"], module)
        loaded = run(["ldd", *installed_binaries()], env={"LD_LIBRARY_PATH": ""}).stdout
        assert set(re.findall(r"=> (.*)/libhwloc\.so", loaded)) == {str(lib)}


def compile_marked_program(headers, library, source=MARKED_PROGRAM):
    run(["cc", "-x", "c", "-", "-o", "app", f"-I{TOOLCHAINS / headers}/include", "-x", "none", TOOLCHAINS / library,
         f"-Wl,-rpath,{(TOOLCHAINS / library).parent}", *pkg_config("--cflags", "--libs", "jobmeter")],
        stdin=source)
    return Path("app").resolve()


def assert_measured(report, ranks, with_mpi=False):
    regions = {"step": 3 * ranks}
    if with_mpi:
        regions |= {"MPI_Init": ranks, "step/MPI_Barrier": 3 * ranks, "MPI_Finalize": ranks}
    assert (report.job["ranks"], report.job["complete"], report.calls()) == (ranks, True, regions)


class AnMpi:
    name = headers = library = None
    options = []

    @pytest.fixture(autouse=True)
    def launcher(self, folder):
        self.app = compile_marked_program(self.headers or self.name, f"{self.name}/lib/{self.library}")
        self.two_ranks = [TOOLCHAINS / self.name / "bin/mpirun", *self.options, "-n", "2"]
        self.env = {"PATH": f"{TOOLCHAINS / self.name}/bin:{os.environ['PATH']}"} | self.settings()

    def settings(self):
        return {}

    @pytest.mark.parametrize("options", [[], ["--mpi"]], ids=["markers", "mpi"])
    def test_outer_form(self, options):
        assert_measured(Job([*self.two_ranks, self.app], options=options, env=self.env), 2, bool(options))

    def test_two_launches_in_a_script(self):
        line = shlex.join(map(str, ["mpirun", *self.two_ranks[1:], self.app]))
        assert_measured(Job(["sh", "-ec", f"{line}; {line}"], env=self.env), 4)

    def test_inner_form_with_default_folders(self, folder):
        for _ in range(2):
            run([*self.two_ranks, JOBMETER, "exec", "--mpi", "--", self.app], env=self.env)
        runs = list(folder.glob("jobmeter-*"))
        assert len(runs) == 2
        for out in runs:
            run([JOBMETER, "merge", out])
            assert_measured(Report(out), 2, with_mpi=True)


class Test_open_mpi(AnMpi):
    name, library, options = "open-mpi", "libmpi.so", ["--oversubscribe"]

    def test_spawned_ranks(self):
        app = compile_marked_program(self.name, "open-mpi/lib/libmpi.so",
                                     (SOURCE / "tests/programs/spawning.c").read_text())
        outer = Job([*self.two_ranks, app, "here"], env=self.env)
        assert (outer.job["ranks"], outer.job["complete"]) == (3, True)
        for out, place in ("spawns", ["here"]), ("could", []):
            run([*self.two_ranks, JOBMETER, "exec", "-o", out, "--", app, *place], env=self.env)
            assert (Report(out).job["complete"], "spawned_ranks" in Report(out).warnings) == (not place, bool(place))


class Test_mpich(AnMpi):
    name, library = "mpich", "libmpi.so"


class Test_intel_mpi(AnMpi):
    """Its package has no headers, but it shares MPICH's binary interface."""
    name, headers, library = "intel-mpi", "mpich", "libmpi.so.12"

    def settings(self):
        return {"I_MPI_ROOT": str(TOOLCHAINS / self.name), "I_MPI_FABRICS": "shm"}

    def test_spawned_ranks(self):
        app = compile_marked_program(self.headers, "intel-mpi/lib/libmpi.so.12",
                                     (SOURCE / "tests/programs/spawning.c").read_text())
        env = self.env | {"I_MPI_SPAWN": "on", "I_MPI_FABRICS": "ofi", "FI_PROVIDER": "tcp"}
        for out, place in ("spawns", ["here"]), ("could", []):
            job = Job([*self.two_ranks, app, *place], env=env, out=out)
            assert (job.job["complete"], "spawned_ranks" in job.warnings) == (not place, bool(place))


class Test_apptainer:
    """Ranks of MPICH, each in a container. The image is an empty folder, into which this machine's system is bound."""

    @pytest.mark.parametrize("options", [[], ["--mpi"]], ids=["markers", "mpi"])
    @pytest.mark.parametrize("isolation", ["", "--cleanenv", "--pid", "--net --network none", "--containall"])
    def test_ranks_in_containers(self, folder, isolation, options):
        app = compile_marked_program("mpich", "mpich/lib/libmpi.so")
        shared = [path for path in map(Path, ["/usr", "/bin", "/lib", "/lib64", PREFIX, TOOLCHAINS / "mpich", folder])
                  if path.exists()]
        for path in [*shared, "/etc", "/dev", "/proc", "/sys", "/tmp", "/var/tmp", Path.home()]:
            Path(f"image{path}").mkdir(parents=True, exist_ok=True)
        # In a user namespace, as this package runs for every user but root.
        container = [TOOLCHAINS / "apptainer/bin/apptainer", "exec", "--userns", *isolation.split(),
                     "--bind", ",".join(map(str, shared)), "image"]
        if isolation == "--containall":
            container.insert(2, "--no-mount=tmp,home")  # its empty ones would hide what is bound
        # Over UCX, MPI_Init fails every other time between PID namespaces, also without jobmeter.
        job = Job([TOOLCHAINS / "mpich/bin/mpirun", "-n", "2", *container, app], options=options,
                  env={"APPTAINER_CONFIGDIR": str(folder / "apptainer"), "MPIR_CVAR_CH4_NETMOD": "ofi"})
        # A cleaned environment may have lost the preloaded library, and then the report must say so.
        is_excused = isolation in ("--cleanenv", "--containall") and "--mpi" in "".join(job.warnings.values())
        assert_measured(job, 2, with_mpi=bool(options) and not is_excused)


class Test_nvtx:
    def test_nvidias_headers(self):
        headers = next(TOOLCHAINS.glob("nvtx/targets/*/include"))
        build = ["cc", "-DREAL_NVTX", f"-I{headers}", SOURCE / "tests/programs/existing/nvtx_user.c"]
        run([*build, "-pthread", "-ldl"])
        run([*build, "-pthread", "-ldl", "-shared", "-fPIC", "-o", "library.so"])
        check_nvtx(["./a.out", "./library.so"])
