"""Spawned ranks are measured, or the report is not complete."""
import pytest

from harness import JOBMETER, MPIRUN, PROGRAMS, SPAWNS_BY_PMI, Job, need

HYDRA, SPAWNING = "mpiexec.hydra", PROGRAMS / "spawning"
INNER = [JOBMETER, "exec", "-o", "out"]


def in_form(form, launcher, program, options=(), **more):
    if form == "outer":
        return Job([*launcher, *program], options=options, **more)
    return Job([*launcher, *INNER, *options, "--", *program], jobmeter=None, **more)


def doubts(job):
    assert job.job["complete"] == (not any(kind.startswith("spawn") for kind in job.warnings))
    return [kind for kind in job.warnings if kind.startswith("spawn")]


@pytest.mark.parametrize("form, host", [("outer", "n1"), ("inner", "n1"), ("outer", "n2")])
def test_ranks_that_hydra_spawns_are_missed_however_short(form, host):
    need(HYDRA)
    job = in_form(form, [HYDRA, "-hosts", host, "-n", "1"], [*SPAWNS_BY_PMI, "/bin/true"], on="skx,skx")
    assert doubts(job) == ["spawned_ranks"]


def test_ranks_that_hydra_spawns_on_another_node_are_measured_with_the_wrapper():
    need(HYDRA)
    job = Job([HYDRA, "-hosts", "n1,n2", "-n", "1", *SPAWNS_BY_PMI, JOBMETER, "exec", "--", "true"], on="skx,skx")
    assert (doubts(job), [rank["host"] for rank in job.ranks]) in (([], ["n1", "n2"]), ([], ["n2", "n1"]))


@pytest.mark.parametrize("place, expected", [(["n1"], ["spawned_ranks"]), (["n2"], ["spawned_ranks"]), ([], [])])
def test_open_mpi_shows_the_inner_form_a_spawn_on_any_node(place, expected):
    job = in_form("inner", [MPIRUN, "--host", "n1:2,n2:2", "-np", "1"], [SPAWNING, *place], on="skx,skx")
    assert doubts(job) == expected


@pytest.mark.parametrize("options, place, expected", [([], [], ["spawns_unseen"]), (["--mpi"], [], []),
                                                      (["--mpi"], ["here"], ["spawned_ranks"])])
def test_where_the_launcher_shows_nothing_the_program_tells(options, place, expected):
    job = in_form("inner", [MPIRUN, "--oversubscribe", "-np", "1"], [SPAWNING, *place], options,
                  env={"PMIX_MCA_gds": "hash"})
    assert doubts(job) == expected
