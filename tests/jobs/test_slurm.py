"""Jobs under a real srun and sbatch."""
import shlex

import pytest

from harness import (JOBMETER, MARKING, MPIRUN, PREFIX, PROGRAMS, SCHEDULE, SOURCE, SPAWNS_BY_PMI, TWO_RANKS, Job,
                     Report, processes_in, run, wait_until)
from slurm import started_slurm

LONG_JOB = [MARKING, "+main", "<600", "+step", "100", "-step", ">"]


@pytest.fixture(scope="module")
def slurm(installation):
    with started_slurm() as started:
        yield started


def submit(slurm, *arguments, **options):
    return run([*slurm.prefix, "sbatch", "--parsable", *arguments], **options).stdout.strip()


def wait_for_first_record(folder):
    return wait_until(lambda: [path for path in folder.glob("*/records/*.a.json") if path.stat().st_size])[0].parents[1]


def test_srun_gets_the_wrapper_and_finds_a_program_in_the_working_directory(slurm, folder):
    (folder / "app").symlink_to(PROGRAMS / "schedule.mpich")
    job = Job([*slurm.prefix, JOBMETER, "run", "-o", "out", "--", "srun", "-ln2", "--mpi", "pmi2", "--export=NONE",
               "app",
               "step=idle:50"], jobmeter=None)
    assert (job.job["complete"], job.job["worlds"][0]["launcher"], job.calls()) == (True, "slurm", {"step": 2})


@pytest.mark.parametrize("launch", [
    [JOBMETER, "run", "-o", "out", "--", "srun", "--overlap", "--mpi=pmi2", "-n1"],
    ["srun", "--overlap", "--mpi=pmi2", "-n1", JOBMETER, "exec", "-o", "out", "--"],
    ["mpiexec.hydra", "-n", "1", JOBMETER, "exec", "-o", "out", "--"]], ids=["outer", "inner", "hydra"])
def test_ranks_that_are_spawned_as_a_further_step_are_missed(slurm, launch):
    job = Job([*slurm.prefix, "env", "SLURM_OVERLAP=1", "salloc", "-n2", *launch, *SPAWNS_BY_PMI, "/bin/sleep",
               "0.5"], jobmeter=None)
    assert not job.job["complete"] and "spawned_ranks" in job.warnings


def test_launches_side_by_side_answer_each_for_its_own_spawns(slurm):
    def launch(out, *program):
        return shlex.join(map(str, ["srun", "--overlap", "--mpi=pmi2", "-n1", JOBMETER, "exec", "-o", out, *program]))
    spawns = launch("spawns", *SPAWNS_BY_PMI, "/bin/sleep", "0.5")
    run([*slurm.prefix, "env", "SLURM_OVERLAP=1", "salloc", "-n2", "sh", "-c",
         f"{spawns} & {launch('could', PROGRAMS / 'schedule.mpich', 'step=idle:900')}; wait"])
    assert "spawned_ranks" in Report("spawns").warnings and Report("could").job["complete"]


def test_the_inner_form_names_its_folder_after_the_step(slurm, folder):
    run([*slurm.prefix, "srun", "-n2", JOBMETER, "exec", MARKING, "+a", "-a"])
    report = wait_until(lambda: list(folder.glob("jobmeter-*.0*/report.json")))[0]
    assert Report(report.parent).calls() == {"a": 2}


def test_srun_takes_the_option_to_which_a_refused_core_frequency_points(slurm):
    result = run([*slurm.prefix, "srun", "--cpu-freq=2000000-2000000:Performance", "printenv", "SLURM_CPU_FREQ_REQ"])
    assert result.stdout.strip() == "2000000-2000000:Performance"


def test_mpirun_in_an_allocation_has_its_own_ranks(slurm):
    job = Job([*slurm.prefix, "salloc", "-n2", JOBMETER, "run", "-o", "out", "--", MPIRUN, "-np", "2", SCHEDULE,
               "step=idle:50"],
              jobmeter=None)
    assert (job.job["complete"], job.job["worlds"][0]["launcher"], job.calls()) == (True, "openmpi", {"step": 2})


def test_a_crash_is_told_from_the_rank_that_slurm_then_ends(slurm):
    script = f"[ $SLURM_PROCID = 0 ] && exec sleep 600; {MARKING} +outer +inner crash; exit $?"
    job = Job([*slurm.prefix, JOBMETER, "run", "-o", "out", "--", "srun", "-K", "-n2", "sh", "-c", script],
              jobmeter=None, status=None)
    culprit = job.json["failures"][0]
    assert (1, ["outer", "inner"]) in [(one["rank"], one["path"]) for one in culprit["ranks"]]
    assert "SIGSEGV" in culprit["message"]


def test_a_cancelled_job_leaves_records_that_merge(slurm, folder):
    line = " ".join(f"'{word}'" for word in [JOBMETER, "run", "-o", "out", "--", "srun", *LONG_JOB])
    job = submit(slurm, "-n2", "--wrap", line)
    wait_for_first_record(folder)
    run([*slurm.prefix, "scancel", job])
    wait_until(lambda: slurm.state_of(job) == "CANCELLED" and not processes_in(folder))
    run([JOBMETER, "merge", "out"])
    assert Report().calls()["main"] == 2 and Report().metric("main", "time_s") > 0.1


def test_the_batch_example_keeps_its_report_at_the_time_limit(slurm, folder):
    job = submit(slurm, "-N1", "-n2", SOURCE / "examples/batch-job.sh", *LONG_JOB,
                 env={"PATH": f"{PREFIX}/bin:/usr/bin:/bin"})
    out = wait_for_first_record(folder)
    run([*slurm.prefix, "scancel", "--batch", "--signal=USR1", job])  # what its --signal line has Slurm do
    wait_until(lambda: slurm.state_of(job) in ("COMPLETED", "FAILED") and not processes_in(folder))
    assert Report(out).job["complete"] and Report(out).calls()["main"] == 2
    assert "reports are in" in (folder / f"slurm-{job}.out").read_text()


def test_srun_finds_a_program_in_a_path_that_the_ranks_do_not_get(slurm, folder):
    (folder / "bin").mkdir()
    (folder / "bin/app").symlink_to(MARKING)
    job = Job([*slurm.prefix, JOBMETER, "run", "-o", "out", "--", "srun", "-n2", "--whole", "--export=NONE", "app",
               "+a", "-a"], jobmeter=None, env={"PATH": f"{folder}/bin:/usr/bin:/bin"})
    assert job.job["complete"] and job.calls() == {"a": 2}


def test_a_successor_that_starts_during_the_run_stays_out_of_it(slurm, folder):
    successor = f"sbatch --wait -n1 --wrap '{MPIRUN} -np 1 {MARKING} +a -a && {MARKING} +b -b && touch ran'"
    job = Job([*slurm.prefix, JOBMETER, "run", "-o", "out", "--", "sh", "-c",
               f"{MPIRUN} -np 1 {MARKING} +now -now; {successor}"], jobmeter=None)
    assert (folder / "ran").exists() and (job.job["complete"], job.calls()) == (True, {"now": 1})
    assert "script_regions_dropped" not in job.warnings


def test_a_copy_that_srun_broadcasts_measures(slurm, folder):
    run([*slurm.prefix, "srun", "-n2", f"--bcast={folder}/copy", JOBMETER, "exec", "-o", "out", MARKING, "+a", "-a"],
        env={"PATH": f"{PREFIX}/bin:/usr/bin:/bin"})
    wait_until((folder / "out/report.json").exists)
    assert Report().calls() == {"a": 2}


@pytest.mark.parametrize("before, options", [([], []), ([], ["-J", "mine"]), (["env", "SLURM_JOB_NAME=set"], []),
                                             (["salloc", "-Q", "-J", "allocation"], [])])
def test_the_job_and_its_program_keep_their_names(slurm, folder, before, options):
    (folder / "tell").symlink_to("/bin/sh")
    names = 'echo "$SLURM_JOB_NAME"; cut -d "" -f1 /proc/$$/cmdline; squeue -h -o %j -j "$SLURM_JOB_ID"'
    plain, measured = (run([*slurm.prefix, *before, *jobmeter, "srun", *options, "./tell", "-c", names]).stdout
                       for jobmeter in ([], [JOBMETER, "run", "--"]))
    assert measured == plain


def test_a_job_that_a_rank_has_submitted_is_no_rank(slurm):
    successor = f"{JOBMETER} run -o out -- {MARKING} +a -a"
    run([*slurm.prefix, *TWO_RANKS, "sh", "-c", f'[ $OMPI_COMM_WORLD_RANK = 1 ] || sbatch --wait --wrap "{successor}"'])
    assert Report().job["complete"] and Report().calls() == {"a": 1}
