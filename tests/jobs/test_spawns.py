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


@pytest.mark.parametrize("in_script", [False, True], ids=["launcher", "script"])
@pytest.mark.parametrize("more, expected", [([], []), (["+", "/bin/true"], ["spawned_ranks"])], ids=["all", "one"])
def test_the_spawns_of_hydra_that_have_the_wrapper_are_measured(in_script, more, expected):
    need(HYDRA)
    wrapper = [JOBMETER, "exec", "--"]
    launch = [HYDRA, "-hosts", "n1,n2", "-n", "1", *wrapper, *SPAWNS_BY_PMI, *wrapper, "true", *more]
    job = Job(["sh", "-c", '"$@"; true', "sh", *launch] if in_script else launch, on="skx,skx")
    assert (doubts(job), sorted(rank["host"] for rank in job.ranks)) == (expected, ["n1", "n2"])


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
