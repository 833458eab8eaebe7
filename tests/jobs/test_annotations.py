"""--nvtx and --kokkos. tests/toolchains repeats the checks of NVTX with NVIDIA's own headers."""
import pytest

from harness import PROGRAMS, Job, need, run

OWN_TOOL = str(PROGRAMS / "libown_tool.so")
KOKKOS_USER = PROGRAMS / "kokkos_user"
STAND_IN = [PROGRAMS / "nvtx_user", PROGRAMS / "libnvtx_library.so"]
NVTX_CALLS = {"step": 1, "step/wïde €": 1, "solve": 1, "solve/halo": 1, "halo": 0, "halo/unpack": 1, "output": 1,
              "handed over": None}


def check_nvtx(command):
    job = Job(command, options=["--nvtx"])
    assert job.calls() == NVTX_CALLS and job.result.stdout == "" and "region_left_open" not in job.warnings
    assert "handed over" in job.warnings["range_crossed_threads"]
    assert "time_s" in job.regions["handed over"]["estimated"]

    # The script names the tool, which jobmeter cannot know of beforehand.
    with_tool = ["env", f"NVTX_INJECTION64_PATH={OWN_TOOL}", *command]
    job = Job(with_tool, options=["--nvtx"], out="both")
    assert job.calls() == NVTX_CALLS
    assert job.result.stdout == run(with_tool).stdout and "mark mark\n" in job.result.stdout
    assert "push halo\n" in job.result.stdout


def test_nvtx_ranges_of_two_libraries_and_domains_are_regions_and_a_tool_keeps_its_calls():
    check_nvtx(STAND_IN)


def test_debians_kokkos_gives_regions_and_kernels_and_a_tool_keeps_its_calls():
    need(KOKKOS_USER)
    job = Job([KOKKOS_USER], options=["--kokkos", "--nvtx"])
    assert job.calls() == {"solve": 2, "solve/fill": 2, "solve/sum": 2} and job.result.stdout == ""

    with_tool = ["env", f"KOKKOS_PROFILE_LIBRARY={OWN_TOOL}", KOKKOS_USER]
    job = Job(with_tool, options=["--kokkos"], out="both")
    assert job.calls() == {"solve": 2}
    assert job.result.stdout == run(with_tool).stdout and f"list {OWN_TOOL}\n" in job.result.stdout

    # Kokkos would end a program whose option and variable differ.
    job = Job([KOKKOS_USER, f"--kokkos-tools-library={OWN_TOOL}"], options=["--kokkos"], out="option")
    assert "push solve" in job.result.stdout and "--kokkos-tools-libs" in job.warnings["no_kokkos_regions"]


def test_a_program_that_names_a_tool_in_its_init_arguments_keeps_it():
    need(KOKKOS_USER)
    job = Job([KOKKOS_USER, "arguments", OWN_TOOL], options=["--kokkos"])
    assert job.result.stdout == run([KOKKOS_USER, "arguments", OWN_TOOL]).stdout and "push solve" in job.result.stdout
    assert "no_kokkos_regions" in job.warnings
    assert Job([KOKKOS_USER, "arguments", ""], options=["--kokkos"], out="without").calls()["solve"] == 2


def test_address_sanitizer_takes_no_offence_at_the_answers():
    run(["cc", "-x", "c", "-", "-fsanitize=address"], stdin="""char* getenv(const char*);
        int main(void) { return getenv("KOKKOS_PROFILE_LIBRARY") || !getenv("LIKWID_EVENTS"); }""")
    Job(["./a.out"], options=["--kokkos", "--likwid"], env={"ASAN_OPTIONS": "detect_leaks=0"}, status=0)


def test_a_later_kokkos_neither_warns_nor_fences():
    job = Job([PROGRAMS / "kokkos_4"], options=["--kokkos"])
    assert job.calls() == {"solve": 1, "solve/on the host": 1} and job.result.stdout == ""


@pytest.mark.parametrize("variable", ["KOKKOS_TOOLS_LIBS", "KOKKOS_PROFILE_LIBRARY"])
def test_a_later_kokkos_fences_for_the_users_tool_just_as_before(variable):
    environment = {variable: f"{OWN_TOOL};libnext.so"}
    job = Job([PROGRAMS / "kokkos_4"], options=["--kokkos"], env=environment)
    assert job.calls() == {"solve": 1}
    assert job.result.stdout == run([PROGRAMS / "kokkos_4"], env=environment).stdout
    assert job.result.stdout.count("fence") == 2


def test_a_job_that_inherits_the_environment_behaves_as_without_jobmeter():
    inherited = dict(entry.split("=", 1) for entry in
                     Job(["env", "-0"], options=["--nvtx", "--kokkos"]).result.stdout.split("\0") if entry)
    assert not [name for name in inherited if name.startswith(("NVTX", "KOKKOS"))]
    loaded = run([PROGRAMS / "kokkos_4"], env=inherited | {"LD_DEBUG": "files"}).stderr
    assert "libjobmeter-kokkos.so" in loaded and "-tool.so" not in loaded
    tool = {"NVTX_INJECTION64_PATH": OWN_TOOL}
    later = run(STAND_IN, env=inherited | tool)
    assert (later.stdout, later.stderr) == (run(STAND_IN, env=tool).stdout, "")
