"""Launch, mark, measure and merge, in both forms."""
import re

import pytest

from harness import (ENERGY, FOUR_SPREAD, JOBMETER, MARKING, MPIRUN, PREFIX, PROGRAMS, SCHEDULE, TOPDOWN, TRAFFIC,
                     TWO_RANKS, UNCORE, Job, Report, installed_in, run)

TWO_STEPS = ["copy=stream:400", "multiply=dgemm:400"]
EVERYTHING = ENERGY + TRAFFIC + UNCORE + TOPDOWN


def test_any_machine_gives_times_calls_imbalance_and_cpu_time():
    job = Job([MPIRUN, "--oversubscribe", "-np", "1", MARKING, "+work", "burn", "-work", ":",
               "-np", "1", MARKING, "+work", "burn", "1000", "-work", "+rest", "-rest"])
    assert (job.job["ranks"], job.job["nodes"], job.job["complete"], job.job["exit_status"]) == (2, 1, True, 0)
    assert job.calls() == {"work": 2, "rest": 1}
    work = job.regions["work"]["metrics"]
    assert (work["time_min_rank"], work["time_max_rank"]) == (0, 1) and work["time_max_s"] >= 1.05
    assert work["imbalance"] == pytest.approx(work["time_max_s"] / work["time_s"] - 1)
    assert all(0.045 <= rank["metrics"]["cpu_time_s"] < 0.5 for rank in job.ranks)
    assert "work" in job.result.stderr and job.result.stdout == ""
    for metric, value in job.job["metrics"].items():
        assert value is not None or job.why_missing(metric)["remedy"]


@pytest.mark.parametrize("form", ["outer", "inner"])
def test_all_four_counters_are_true_for_each_region(form):
    steps = [SCHEDULE, "solve/copy=stream:400", "multiply=dgemm:400", "parse=branchy:400"]
    if form == "outer":
        job = Job([*FOUR_SPREAD, *steps], on="icx")
    else:
        job = Job([*FOUR_SPREAD, JOBMETER, "exec", "-o", "out", "--", *steps], on="icx", jobmeter=None)
    assert job.job["complete"] and not job.json["unavailable"] and not job.warnings
    assert [socket["ranks"] for socket in job.sockets] == [[0, 2], [1, 3]]
    job.assert_true_totals(EVERYTHING)
    job.assert_true_regions(["solve/copy", "multiply", "parse"], EVERYTHING + ["cycles", "instructions", "flops"])
    assert job.metric("solve", "package_energy_j") >= job.metric("solve/copy", "package_energy_j")
    assert len([row for row in job.table("ranks.csv") if row["region"] == "parse"]) == 4


def test_each_socket_has_one_agent_on_a_core_without_a_rank():
    job = Job([*FOUR_SPREAD, SCHEDULE, "copy=stream:300"], on="skx")
    readers = sorted(job.truth.audit["socket_readers"], key=lambda reader: reader["socket"])
    assert [(reader["socket"], reader["comm"]) for reader in readers] == [(0, "jobmeter-agent"), (1, "jobmeter-agent")]
    for reader in readers:
        assert set(reader["affinity"]) == job.truth.cpus(reader["socket"]) - {0, 1, 20, 21}


@pytest.mark.parametrize("binding, sockets", [(["--bind-to", "none"], [[0, 1], [0, 1]]),
                                              (["--map-by", "socket", "--bind-to", "socket"], [[0], [1]]),
                                              (["--map-by", "core", "--bind-to", "core"], [[0], [0]])])
def test_unbound_ranks_whole_sockets_and_empty_sockets_are_ordinary(binding, sockets):
    job = Job([MPIRUN, "-np", "2", *binding, SCHEDULE, *TWO_STEPS], on="skx")
    assert [rank["sockets"] for rank in job.ranks] == sockets and len(job.sockets) == 2
    job.assert_true_totals(EVERYTHING)
    job.assert_true_regions(["copy", "multiply"], ENERGY + TRAFFIC + TOPDOWN)


def test_ranks_that_a_script_binds_count_where_they_run():
    script = 'taskset -c $((OMPI_COMM_WORLD_RANK * 20)) "$0" "step$OMPI_COMM_WORLD_RANK=$1:800"; true'
    launch = [word for activity in ("stream", "dgemm")
              for word in (":", "-np", "1", "sh", "-c", script, SCHEDULE, activity)]
    job = Job([MPIRUN, "--bind-to", "none", *launch[1:]], on="skx")
    assert [socket["ranks"] for socket in job.sockets] == [[0], [1]]
    job.assert_true_regions(["step0", "step1"], ENERGY + TRAFFIC)


@pytest.mark.parametrize("steps, within", [(["-r", 20, "copy=stream:50", "multiply=dgemm:50"], 0.03),
                                           (["-r", 250, "copy=stream:5", "multiply=dgemm:5"], 0.10),
                                           (["-r", 50, "-u", 0.5, "copy=stream:20", "multiply=dgemm:20"], 0.06)])
def test_short_and_uneven_regions_are_told_apart(steps, within):
    job = Job([*FOUR_SPREAD, SCHEDULE, *steps], on="icx")
    job.assert_true_totals(EVERYTHING)
    job.assert_true_regions(["copy", "multiply"], ["package_energy_j", "memory_read_bytes"], within)


def test_merging_again_under_a_decimal_comma_gives_the_same_bytes(folder):
    run(["localedef", "-i", "de_DE", "-f", "UTF-8", folder / "de_DE.UTF-8"])
    german = {"LOCPATH": str(folder), "LC_ALL": "de_DE.UTF-8"}
    job = Job([*FOUR_SPREAD, SCHEDULE, "copy=stream:200"], on="icx", env=german)
    job.assert_true_totals(EVERYTHING)
    reports = {path: path.read_bytes() for path in job.folder.iterdir() if path.is_file()}
    for path in reports:
        path.unlink()
    summary = run([JOBMETER, "merge", "out"]).stdout
    assert {path: path.read_bytes() for path in reports} == reports
    assert summary in job.result.stderr


def test_without_a_folder_each_run_gets_a_new_one_named_after_the_program(folder):
    for _ in range(2):
        run([JOBMETER, "run", "--", *TWO_RANKS, MARKING, "+a", "-a"])
    run([*TWO_RANKS, JOBMETER, "exec", MARKING, "+a", "-a"])
    assert len(list(folder.glob("jobmeter-marking-*"))) == 2
    assert [Report(path).calls() for path in folder.iterdir()] == [{"a": 2}] * 3


def test_an_installation_and_a_folder_with_spaces_work(folder):
    job = Job([*TWO_RANKS, MARKING, "+a", "-a"], jobmeter=installed_in("my tools"), out="it's $a, b=c%20",
              env={"HOME": str(folder)})
    assert job.calls() == {"a": 2} and not list(folder.glob(".jobmeter*"))


def test_a_kernel_without_pidfds_or_perf_still_gives_times():
    # Only in the inner form does the wrapper load what is preloaded.
    job = Job([*TWO_RANKS, JOBMETER, "exec", "-o", "out", "--", "sh", "-c",
               f"{MARKING} +work burn burn -work 500; true"],
              jobmeter=None, env={"LD_PRELOAD": str(PROGRAMS / "libold_kernel.so")})
    assert job.job["complete"] and job.calls() == {"work": 2}
    assert all(0.07 <= rank["metrics"]["cpu_time_s"] < 0.5 for rank in job.ranks)
    assert "perf_event_paranoid" in job.why_missing("cycles")["remedy"]


def test_the_solver_gives_the_same_answer_on_any_number_of_ranks():
    solver = [PREFIX / "examples/solver", 5, 256]
    job = Job([*TWO_RANKS, *solver])
    assert job.result.stdout == run([MPIRUN, "-np", "1", *solver]).stdout
    after, before = map(float, re.findall(r"\d\.\d+", job.result.stdout))
    assert before < after < 2 * before
    assert job.calls() == {"setup": 2, "solve": 2, "solve/halo": 40, "solve/diffuse": 40, "solve/react": 10}
