"""Hydra, scripts, spawned worlds and several nodes."""
import os
import shlex
import shutil

import pytest

from harness import (ENERGY, JOBMETER, MARKING, MPIRUN, PROGRAMS, SCHEDULE, TOPDOWN, TRAFFIC, TWO_RANKS, Job, Report,
                     finish, in_one_line, need, run, start, virtual)

HYDRA, MPICH_SCHEDULE = "mpiexec.hydra", PROGRAMS / "schedule.mpich"
TWO_NODES = [MPIRUN, "--host", "n1:2,n2:2", "-np", "4", "--map-by", "socket", "--bind-to", "core"]
STEPS = ["copy=stream:300", "multiply=dgemm:300"]


def script(*commands):
    return ["sh", "-c", "; ".join(shlex.join(map(str, command)) for command in commands) + "; true"]


def test_hydra_gets_the_wrapper_before_each_program():
    need(HYDRA)
    job = Job([HYDRA, "-hosts", "n1,n2", "-ppn", "2", "-bind-to", "socket", "-genv", "X", "/bin/sh", "-n", "3",
               MPICH_SCHEDULE,
               *STEPS, ":", "-n", "1", MPICH_SCHEDULE, *STEPS], on="icx,skx")
    assert (job.job["ranks"], job.job["nodes"], job.job["complete"]) == (4, 2, True)
    job.assert_true_regions(["copy", "multiply"], ENERGY + TOPDOWN)


def test_two_inner_form_runs_under_hydra_are_never_mixed():
    need(HYDRA)
    for name in ("first", "second"):
        result = run([HYDRA, "-n", "2", JOBMETER, "exec", "-o", "out", "--", MARKING, f"+{name}", f"-{name}"],
                     env={"MPIEXEC_PORT_RANGE": "41100:41110"})  # so both get the same job id
    run([JOBMETER, "merge", "out"])
    assert Report().calls() == {"first": 2} and result.stderr.count("already holds a run") == 1


def test_a_line_that_cannot_be_wrapped_runs_unchanged_and_points_to_the_inner_form(folder):
    need(HYDRA)
    (folder / "programs").write_text("-n 2 echo ran\n")
    result = run([JOBMETER, "run", "-o", "out", "--", HYDRA, "-configfile", "programs"])
    assert result.stdout == "ran\n" * 2 and "-configfile" in result.stderr and "no rank was measured" in result.stderr
    (folder / "programs").write_text(f"-n 2 {JOBMETER} exec -- {MARKING} +a -a\n")
    assert Job([HYDRA, "-configfile", "programs"]).calls() == {"a": 2}


def test_a_hook_that_the_user_overrides_is_noticed():
    result = run([JOBMETER, "run", "--", *TWO_RANKS, "--mca", "orte_fork_agent", "/usr/bin/env", "true"])
    assert "it sets orte_fork_agent" in result.stderr and "jobmeter exec" in result.stderr


@pytest.mark.parametrize("variables", [{"PALS_RANKID": "{}", "PALS_LOCAL_SIZE": "2", "PALS_APID": "a-1"},
                                       {"FLUX_TASK_RANK": "{}", "FLUX_JOB_SIZE": "2", "FLUX_JOB_ID": "f1"}])
def test_the_inner_form_knows_pals_and_flux(variables):
    ranks = [start([JOBMETER, "exec", "-o", "out", "--", MARKING, "+a", "-a"],
                   env={name: value.format(rank) for name, value in variables.items()}) for rank in (0, 1)]
    for rank in ranks:
        finish(rank)
    assert Report().calls() == {"a": 2} and [rank["rank"] for rank in Report().ranks] == [0, 1]


def test_a_launcher_in_a_script_never_passes_for_a_serial_program():
    need(HYDRA)
    marked = Job(script([HYDRA, "-n", "2", MPICH_SCHEDULE, "step=idle:50"]), out="marked")
    assert marked.job["ranks"] == 2 and marked.calls() == {"step": 2}
    assert "jobmeter exec" in marked.why_missing("cycles")["remedy"]
    unmarked = Job(script([HYDRA, "-n", "2", "sleep", "1"]), out="unmarked")
    assert not unmarked.job["complete"] and "jobmeter exec" in unmarked.warnings["launcher_bypassed"]
    joined = Job(script([HYDRA, "-n", "2", JOBMETER, "exec", "-o", "./joined/", "--", "true"]), out="joined")
    assert (joined.job["ranks"], joined.job["complete"]) == (2, True)


def test_what_a_script_does_after_its_first_launch_is_still_noticed():
    need(HYDRA)
    first = [*TWO_RANKS, "true"]
    marked = Job(script(first, [HYDRA, "-n", "2", MPICH_SCHEDULE, "step=idle:50"]), out="marked")
    assert (marked.job["ranks"], marked.job["complete"], marked.calls()) == (4, True, {"step": 2})
    unmarked = Job(script(first, ["sleep", "0.3"], [HYDRA, "-n", "2", "sleep", "1"], [MARKING, "+a", "-a"]),
                   out="unmarked")
    assert not unmarked.job["complete"] and "unwrapped_launch" in unmarked.warnings and unmarked.calls() == {"a": 1}


def test_a_launcher_behind_a_prefix_leaves_the_launching_node_alone():
    job = Job(["env", "A=1", "nice", MPIRUN, "--host", "n2:2", "-np", "2", "true"], on="zen3,skx",
              options=["--require", "uncore"])
    assert job.job["complete"] and {socket["host"] for socket in job.sockets} == {"n2"}


def test_the_outer_form_under_a_launcher_acts_as_the_inner():
    job = Job([*TWO_RANKS, JOBMETER, "run", "-o", "out", "--", MARKING, "+a", "-a"], jobmeter=None)
    assert job.job["complete"] and job.calls() == {"a": 2}


def test_a_rank_without_the_wrapper_is_missed_by_name():
    job = Job([*TWO_RANKS, JOBMETER, "exec", "-o", "out", "--", "true", ":", "-np", "1", "true"], jobmeter=None)
    assert not job.job["complete"] and "2" in job.warnings["missing_ranks"]


def test_spawned_ranks_share_the_agents():
    job = Job([MPIRUN, "-np", "2", "--bind-to", "none", SCHEDULE, "-s", "2", "copy=stream:400"], on="skx")
    assert (job.job["ranks"], len(job.job["worlds"]), len(job.records), job.job["complete"]) == (4, 2, 2, True)
    assert job.calls() == {"copy": 4}
    job.assert_true_totals(ENERGY + TRAFFIC)


def test_two_jobs_at_once_stay_apart():
    jobs = {name: start([JOBMETER, "run", "-o", name, "--", *TWO_RANKS, MARKING, f"+{name}", "500", f"-{name}"],
                        env={"TMPDIR": os.getcwd() if name == "one" else "/tmp"}) for name in ("one", "two")}
    for name, process in jobs.items():
        finish(process)
        assert Report(name).calls() == {name: 2}


def test_128_ranks_at_once_under_a_low_file_limit_get_one_agent_for_each_socket():
    run(virtual("spr", "--truth", "truth.json") + ["prlimit", "--nofile=1024:8192", JOBMETER, "run", "-o", "out", "--",
                                                   MPIRUN,
                                                   "--use-hwthread-cpus", "-np", "128", MARKING, "+a", "1000", "-a"])
    report = Report()
    assert report.job["complete"] and report.calls() == {"a": 128} and len(report.records) == 2
    assert all(rank["metrics"]["cycles"] for rank in report.ranks)


@pytest.mark.parametrize("form", ["outer", "inner"])
def test_unlike_nodes_add_up_and_a_total_that_lacks_one_is_null(form):
    inner = [JOBMETER, "exec", "-o", "out", "--"] if form == "inner" else []
    job = Job([*TWO_NODES, *inner, SCHEDULE, *STEPS], on="icx,zen4", jobmeter=None if inner else JOBMETER)
    assert job.job["complete"] and job.why_missing("dram_energy_j")["hosts"] == ["n2"]
    assert job.job["partial"]["dram_energy_j"]["sum"] > 0 and job.json["spread"]
    job.assert_true_totals(["package_energy_j", *TRAFFIC])
    job.assert_true_regions(["copy", "multiply"], ["package_energy_j", *TOPDOWN])


def on_private_disks(folder, commands):
    (folder / "private").mkdir()
    return run(virtual("icx,icx", "--private-dir", folder / "private") + ["sh", "-ec", f"cd private; {commands}"])


def test_records_travel_over_the_network_and_the_secret_is_on_no_command_line(folder):
    look = ["sh", "-c",
            f'echo "[$OMPI_JOBMETER_SECRET]"; cat /proc/[0-9]*/cmdline >> {folder}/lines; {MARKING} +a 1200 -a']
    line = shlex.join(map(str, [JOBMETER, "run", "-o", "out", "--no-shared-fs", "--", *TWO_NODES, *look]))
    result = on_private_disks(folder, f"{line}; cp -r out ..; ssh n2 ls -A {folder}/private")
    assert (Report().job["nodes"], Report().job["complete"], Report().calls()) == (2, True, {"a": 4})
    assert in_one_line(result.stdout) == "[]" * 4 and b"JOBMETER_SECRET=" not in (folder / "lines").read_bytes()


def test_a_limit_that_stops_the_collectors_threads_does_not_stop_the_job():
    limited = ["prlimit", f"--stack={2**30}", f"--as={5 * 2**30}", JOBMETER, "run", "--no-shared-fs", "--"]
    assert run(virtual("skx,skx") + limited + ["sh", "-c", "sleep 0.2; echo finished"]).stdout == "finished\n"


def test_an_unshared_folder_names_the_missing_ranks_and_merges_once_copied(folder):
    line = shlex.join(map(str, [JOBMETER, "run", "-o", "out", "--", *TWO_NODES, MARKING, "+a", "100", "-a"]))
    settled = f"while ssh n2 ls {folder}/private/out/records | grep -q '[.][ab][.]json$'; do sleep 0.05; done"
    on_private_disks(folder, f"{line}; cp -r out ..; {settled}; ssh n2 cp -r {folder}/private/out {folder}/from-n2")
    assert not Report().job["complete"] and "--no-shared-fs" in Report().warnings["missing_ranks"]
    shutil.copytree("from-n2", "again")
    run([JOBMETER, "merge", "out", "from-n2", "again"])
    assert Report().job["complete"] and Report().calls() == {"a": 4}
