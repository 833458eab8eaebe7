"""Launches that are hard to tell apart, and folders that do not stay as they were."""
import os
import re
import shlex
import shutil

import pytest

from harness import (JOBMETER, MARKING, MPIRUN, TWO_RANKS, Job, Report, finish, need, need_root, processes_in,
                     run, start, virtual, wait_until)

HYDRA = "mpiexec.hydra"
ONE_PORT = {"MPIEXEC_PORT_RANGE": "41200:41210"}


def line(*words):
    return shlex.join(map(str, words))


def default_folders(folder):
    wait_until(lambda: not processes_in(folder))
    return [Report(path) for path in sorted(folder.glob("jobmeter-*"))]


def test_a_serial_run_has_its_report_whenever_it_is_collected():
    for number in range(40):
        assert Job(["sleep", f"0.0{number % 10}"], out=str(number)).job["ranks"] == 1


def test_launches_on_two_nodes_with_one_port_are_told_apart():
    need(HYDRA)
    launch = line(HYDRA, "-hosts", "n1,n2", "-n", "4", JOBMETER, "exec", MARKING, "+a", "-a")
    job = Job(["sh", "-c", f"{launch}; {launch}; {launch}"], on="skx,skx", env=ONE_PORT)
    assert (job.job["complete"], len(job.job["worlds"]), job.calls()) == (True, 3, {"a": 12})


def test_launches_on_two_nodes_with_one_port_get_a_default_folder_each(folder):
    need(HYDRA)
    launches = [line(HYDRA, "-hosts", "n1,n2", "-n", "2", JOBMETER, "exec", MARKING, f"+{name}", f"-{name}")
                for name in "abc"]
    run(virtual("skx,skx") + ["sh", "-ec", "; ".join(launches)], env=ONE_PORT)
    assert [report.calls() for report in default_folders(folder)] == [{"a": 2}, {"b": 2}, {"c": 2}]


def test_jobs_without_any_id_that_start_together_get_a_default_folder_each(folder):
    ranks = f"for rank in 0 1; do PMI_RANK=$rank PMI_SIZE=2 {JOBMETER} exec {MARKING} +$0 200 -$0 & done; wait"
    for job in [start(["sh", "-c", ranks, name]) for name in "abc"]:
        finish(job)
    assert sorted(list(report.calls().items()) for report in default_folders(folder)) == [[(name, 2)] for name in "abc"]


def test_run_in_each_ranks_script_is_one_run_and_a_second_program_joins_it(folder):
    programs = "; ".join(line(JOBMETER, "run", "--", MARKING, f"+{name}", "50", f"-{name}") for name in "ab")
    run([*TWO_RANKS, "sh", "-c", programs])
    [report] = default_folders(folder)
    assert report.job["complete"] and report.calls() == {"a": 2, "b": 2}


def test_a_folder_that_was_named_takes_only_the_ranks_first_program():
    programs = [line(JOBMETER, "exec", "-o", "out", "--", MARKING, f"+{name}", f"-{name}") for name in "ab"]
    job = Job([*TWO_RANKS, "sh", "-c", "; until [ -e out/report.json ]; do sleep 0.02; done; ".join(programs)],
              jobmeter=None)
    assert job.calls() == {"a": 2} and job.result.stderr.count("already holds a run") == 1


def test_open_mpi_behind_a_cleaned_environment_is_measured():
    allowed = ["OMPI_ALLOW_RUN_AS_ROOT=1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1"]
    assert Job(["env", "-i", "PATH=/usr/bin", *allowed, *TWO_RANKS, MARKING, "+a", "-a"]).calls() == {"a": 2}


def test_doctor_under_a_launcher_is_no_rank():
    assert run([*TWO_RANKS, JOBMETER, "doctor"]).stdout.count(", as uid ") == 2


def test_a_script_that_runs_ssh_keeps_its_figures(folder):
    shutil.copy(shutil.which("sleep"), "ssh")
    job = Job(["sh", "-c", "./ssh 0.5; true"], on="skx")
    assert job.job["complete"] and job.job["metrics"]["package_energy_j"] > 0
    assert "ssh" in job.warnings["remote_command"]


@pytest.mark.parametrize("form", ["serial", "outer", "inner"])
def test_a_job_that_cleans_its_working_directory_keeps_its_report(folder, form):
    cleans = ["sh", "-c", f"{MARKING} +a 400 -a; rm -rf out; {MARKING} +b -b"]
    inner = [JOBMETER, "exec", "-o", "out", "--"] if form == "inner" else []
    launch = [] if form == "serial" else [MPIRUN, "-np", "1"]
    job = Job([*launch, *inner, *cleans], jobmeter=None if inner else JOBMETER)
    assert (job.job["complete"], job.calls(), job.job["command"][-1]) == (True, {"a": 1, "b": 1}, cleans[-1])


def test_a_script_that_cleans_between_its_launches_keeps_them_all():
    launch = line(*TWO_RANKS, MARKING, "+a", "-a")
    job = Job(["sh", "-c", f"{launch}; sleep 0.5; rm -rf out; {launch}"])
    assert (job.job["complete"], job.calls()) == (True, {"a": 4})


@pytest.mark.parametrize("script, options", [
    ("{n2}; sleep 0.5; rm -rf out; {n1}", []),
    ("{n2}; sleep 0.5; rm -rf out; {n1}", ["--no-shared-fs"]),
    ("{n2}; sleep 0.5; rm out/records/*socket*; {n1}; sleep 0.5", []),
    ("{n2} & sleep 0.1; {n1}; wait; sleep 0.5; rm -rf out", [])], ids=["all", "network", "records", "at once"])
def test_removed_records_of_another_nodes_launch_are_missed(script, options):
    on = {host: line("env", f"TMPDIR={os.getcwd()}/{host}", MPIRUN, "--host", host, "-np", "1", MARKING, "300")
          for host in ("n1", "n2")}
    for host in on:
        os.mkdir(host)
    job = Job(["sh", "-c", script.format(**on)], on="skx,skx", options=options)
    assert not job.job["complete"] and "records_removed" in job.warnings
    assert job.job["metrics"]["package_energy_j"] is None


def test_a_disk_that_stalls_past_the_jobs_end_loses_nothing(folder):
    need_root()
    need("mkfs.ext4", "fsfreeze")
    run(["sh", "-ec", "truncate -s 16M image; mkfs.ext4 -qF image; mkdir disk"])
    stalls = f"{MARKING} +a 400 -a; fsfreeze -f disk; touch frozen; {MARKING} +b -b"
    script = f'''mount -o loop image disk; trap 'fsfreeze -u disk 2>&- || true; umount -l disk' EXIT
        {line(JOBMETER, "run", "-o", "disk/out", "--", "sh", "-c", stalls)} &
        until [ -e frozen ]; do sleep 0.1; done; sleep 12; fsfreeze -u disk; wait; cp -r disk/out .'''
    run(["unshare", "--mount", "sh", "-ec", script])
    assert (Report().job["complete"], Report().calls()) == (True, {"a": 1, "b": 1})


def test_in_the_inner_form_only_the_first_and_the_last_node_list_the_folder():
    need("strace")
    nodes = 6
    rank = f"hostname n$0; exec env PMI_RANK=$0 PMI_SIZE={nodes} {JOBMETER} exec -o out -- sh -c 'touch $PMI_RANK.up; "
    rank += "until [ -e go ]; do sleep 0.1; done'"
    script = f'''for rank in $(seq 0 {nodes - 1}); do
            unshare --uts sh -c {shlex.quote(rank)} $rank &
            until [ -e $rank.up ]; do sleep 0.05; done
        done; touch go; wait'''
    need_root()
    run(["strace", "-f", "--seccomp-bpf", "-o", "calls", "-e", "trace=openat", "sh", "-c", script])
    with open("calls") as calls:
        listings = re.findall(re.escape(f'"{os.getcwd()}/out/records"') + ".*O_DIRECTORY", calls.read())
    assert Report().job["nodes"] == nodes and 1 <= len(listings) <= 3
