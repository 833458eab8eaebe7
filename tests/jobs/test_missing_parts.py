"""Where jobmeter or a part of it is missing, or is only inherited, the job runs as it would have."""
import os
import shlex
import shutil
from pathlib import Path

import pytest

from harness import (BUILD, JOBMETER, MARKING, MPIRUN, PREFIX, TWO_RANKS, Job, Report, in_one_line, need, need_root,
                     processes_in, run, virtual, wait_until)

ON_BOTH_NODES = {"openmpi": [MPIRUN, "--host", "n1:1,n2:1", "-np", "2"],
                 "hydra": ["mpiexec.hydra", "-hosts", "n1,n2", "-n", "2"]}
# Each virtual node has a /dev/shm of its own.
INSTALL = f"mkdir /dev/shm/jm && cp -a {PREFIX}/bin {PREFIX}/lib {PREFIX}/libexec /dev/shm/jm"
SPOIL = {"missing": "true",
         "cannot load": f"{INSTALL} && sed -i s/libc.so.6/libq.so.6/ /dev/shm/jm/bin/jobmeter",
         "no hwloc": f"{INSTALL} && sed -i s/libhwloc/libabsent/ /dev/shm/jm/lib/jobmeter/libjobmeter-topology.so"}


def run_with_n2_spoiled(fault, words, **how):
    line = shlex.join(map(str, ["/dev/shm/jm/bin/jobmeter", "run", "-o", "out", *words]))
    return run(virtual("skx,skx") + ["sh", "-ec", f"{INSTALL}; ssh n2 {shlex.quote(SPOIL[fault])}; {line}"], **how)


@pytest.mark.parametrize("launcher, fault", [("openmpi", "missing"), ("hydra", "missing"), ("openmpi", "cannot load"),
                                             ("openmpi", "no hwloc")])
def test_a_node_without_a_working_jobmeter_runs_its_ranks(launcher, fault):
    need(ON_BOTH_NODES[launcher][0])
    result = run_with_n2_spoiled(fault, ["--", *ON_BOTH_NODES[launcher], "printf", "[%s][%s]\n", "a  b", ""])
    assert in_one_line(result.stdout) == "[a  b][]" * 2
    assert Report().job["ranks"] == 1 and "every node" in Report().warnings["missing_ranks"]


def test_such_a_node_finds_the_program_where_open_mpi_does(folder):
    (folder / "elsewhere").mkdir()
    for path in ("here", "elsewhere/there"):
        shutil.copy("/bin/echo", path)
    result = run_with_n2_spoiled("missing", ["--", MPIRUN, "--host", "n2:2", "-np", "1", "here", "a", ":", "--host",
                                             "n2:2", "-np", "1", "--path", folder / "elsewhere", "there", "b"])
    assert sorted(in_one_line(result.stdout)) == ["a", "b"] and "every node" in result.stderr


def test_a_requirement_is_not_met_on_a_node_without_jobmeter():
    words = ["--require", "energy", "--", *ON_BOTH_NODES["openmpi"], "hostname"]
    result = run_with_n2_spoiled("missing", words, status=None)
    assert result.returncode != 0 and "n2" not in result.stdout.split()


def test_settings_of_a_newer_release_do_not_cost_the_job():
    result = run([JOBMETER, "exec", "--settings=run=1,newer=2", "--", "echo", "ran"])
    assert result.stdout == "ran\n" and "same release" in result.stderr
    result = run([JOBMETER, "exec", "--", "echo", "ran"], env={"JOBMETER_RUN": "run=1,newer=2"})
    assert result.stdout == "ran\n" and "same release" in result.stderr


@pytest.mark.parametrize("verb", ["run", "exec"])
def test_a_job_runs_without_proc(verb):
    need_root()
    hidden = ["unshare", "--mount", "sh", "-ec", 'mount -t tmpfs none /proc; exec "$@"', "sh"]
    result = run([*hidden, JOBMETER, verb, "--", "echo", "ran"])
    assert result.stdout == "ran\n" and "mount /proc" in result.stderr


def test_a_copy_finds_where_it_was_installed(folder):
    run(["cmake", "--install", BUILD, "--prefix", folder / "prefix"])
    shutil.copy(folder / "prefix/bin/jobmeter", folder / "copy")
    command = [*TWO_RANKS, folder / "copy", "exec", "-o", "out", "--", MARKING, "+a", "-a"]
    assert Job(command, jobmeter=None).calls() == {"a": 2}
    shutil.rmtree(folder / "prefix")
    for verb in ("run", "exec"):
        result = run([folder / "copy", verb, "--", "echo", "ran"])
        assert result.stdout == "ran\n" and "finds no installation" in result.stderr


@pytest.mark.parametrize("host", ["n1", "n2"])
def test_a_later_job_with_the_scripts_environment_stays_out_of_the_run(folder, host):
    first = shlex.join(map(str, [JOBMETER, "run", "-o", "out", "--uncore-frequency", "1.2GHz", "--", "sh", "-c",
                                 "export -p > inherited"]))
    later = f". ./inherited; {MPIRUN} --host {host} -np 1 sh -c 'echo [$JOBMETER_RUN]; ps -e -o comm; {MARKING} +b -b'"
    result = run(virtual("icx,icx") + ["sh", "-ec", f"{first}; ls -A out/records > before; {later}; sleep 0.3"])
    assert result.stdout.startswith("[]\n") and result.stderr.count("jobmeter: ") == 1
    assert sorted(os.listdir("out/records")) == sorted(Path("before").read_text().split())


def test_a_later_job_with_its_own_wrapper_gets_its_own_folder(folder):
    Job(["sh", "-c", "export -p > inherited"])
    run(["sh", "-c", f". ./inherited; {shlex.join(TWO_RANKS)} {JOBMETER} exec -- {MARKING} +b -b"])
    wait_until(lambda: not processes_in(folder))
    assert [Report(path).calls() for path in folder.glob("jobmeter-*")] == [{"b": 2}]
