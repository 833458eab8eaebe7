"""The job behaves as it does without jobmeter, and mistakes get one clear message."""
import os
import pty
import signal
from pathlib import Path

import pytest

from harness import (FOUR_SPREAD, JOBMETER, MARKING, MPIRUN, PROGRAMS, TWO_RANKS, Job, Report, finish, in_one_line, run,
                     start, virtual, wait_until)

RUN = [JOBMETER, "run", "-o", "out", "--"]
EXEC = [JOBMETER, "exec", "-o", "out", "--"]
# Everything that a process inherits. The variables that name a launch differ between any two. It goes into a file for
# each rank, since mpirun mixes the ranks' output, even within a line.
INHERITANCE = r'''{ printf '[%s]' "$0" "$@" "$(cat)"; taskset -cp $$ | cut -d: -f2; ls /proc/self/fd
    ulimit -Sn; umask; pwd
    grep -E '^Sig(Blk|Ign)|^NoNewPrivs' /proc/self/status; env | cut -d= -f1 | grep -v '^JOBMETER_RANK$' | sort
    } | cat > rank-$OMPI_COMM_WORLD_RANK'''


def test_ranks_inherit_the_same_arguments_input_binding_limits_and_signals():
    limited = ["prlimit", "--nofile=1024:4096"]
    command = [*FOUR_SPREAD, "sh", "-c", INHERITANCE, "name", "two  words", "--", "", "-o"]

    def inherited(*prefix):
        run([*virtual("skx"), *limited, *prefix, *command], stdin="input")
        return [Path(f"rank-{rank}").read_text() for rank in range(4)]
    plain = inherited()
    assert "[input]" in plain[0] and inherited(*RUN) == plain and Report().job["ranks"] == 4


@pytest.mark.parametrize("launch", [[MPIRUN, "-np", "1"], ["mpiexec.hydra", "-n", "1"]], ids=["hook", "inserted"])
def test_a_rank_keeps_the_variables_that_a_shell_would_drop(launch):
    odd = {"BASH_FUNC_module%%": "() { :; }", "A.B": "c", "PWD": "/elsewhere", "PS1": "prompt", "OPTIND": "7"}
    command = [*launch, "printenv", *odd]
    assert run(RUN + command, env=odd).stdout == run(command, env=odd).stdout


@pytest.mark.parametrize("launch", [[MPIRUN, "-np", "1", "-x"], ["mpiexec.hydra", "-n", "1", "-genv"]],
                         ids=["hook", "inserted"])
def test_a_ranks_preloaded_library_loads_in_the_program_alone(folder, launch):
    # As a PMPI tool that is not linked with MPI needs the program's.
    run(["cc", "-x", "c", "-", "-shared", "-fPIC", "-o", "tool.so"], stdin="""extern char name[]; int puts(char*);
        __attribute__((constructor)) void greet(void) { puts(name); }""")
    run(["cc", "-x", "c", "-", "-rdynamic"], stdin="""char name[] = "app", *getenv(const char*); int puts(const char*);
        int main(void) { puts(getenv("LD_PRELOAD")); }""")
    job = Job([*launch, f"LD_PRELOAD={folder}/tool.so", "./a.out"])
    assert job.result.stdout == f"app\n{folder}/tool.so\n" and job.job["complete"]


@pytest.mark.parametrize("launch, status", [([], 126), (["mpiexec.hydra", "-n", "1"], 255)])
def test_a_program_that_is_not_executable_ends_as_without_jobmeter_and_is_no_run(folder, launch, status):
    Path("app").touch()
    assert "Permission denied" in run([*RUN, *launch, "./app"], status=status).stderr and not (folder / "out").exists()


def test_a_serial_program_keeps_ignored_signals_and_closed_streams():
    def inherited(*prefix):
        probe = "grep -E '^Sig(Blk|Ign)' /proc/self/status; ls /proc/self/fd"
        return run(["bash", "-c", 'trap "" CHLD HUP; exec "$@" <&- 2>&-', "bash", *prefix, "bash", "-c", probe]).stdout
    assert inherited(*RUN) == inherited() and Report().job["complete"]


@pytest.mark.parametrize("launch", [[], TWO_RANKS])
def test_the_exit_status_is_the_jobs(launch):
    assert Job([*launch, "sh", "-c", "exit 7"], status=7).job["exit_status"] == 7


def test_a_job_that_a_signal_ends_ends_jobmeter_by_the_same():
    assert Job(["sh", "-c", "kill -USR2 $$"], status=-signal.SIGUSR2).job["exit_status"] == 128 + signal.SIGUSR2


def test_each_signal_arrives_once_whether_sent_to_jobmeter_or_to_its_group():
    process = start(RUN + [PROGRAMS / "signal_log"])
    assert process.stdout.readline() == "ready\n"
    for send, number in ((os.kill, signal.SIGRTMIN), (os.killpg, signal.SIGRTMIN + 1), (os.kill, signal.SIGRTMIN + 1),
                         (os.killpg, signal.SIGTERM), (os.kill, signal.SIGUSR1), (os.kill, signal.SIGHUP)):
        send(process.pid, number)
        assert int(process.stdout.readline()) == number
    assert finish(process).stdout == "" and Report().job["complete"]


@pytest.fixture
def type_and_expect():
    """An interactive shell in a terminal."""
    pid, terminal = pty.fork()
    if pid == 0:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # a script that starts the tests in the background ignores it
        os.execvpe("bash", ["bash", "--norc", "--noediting", "-i"], {"PATH": os.environ["PATH"], "PS1": "prompt>"})
    os.set_blocking(terminal, False)

    def converse(keys, expected):
        os.write(terminal, keys.encode())
        seen = bytearray()

        def has_appeared():
            try:
                seen.extend(os.read(terminal, 4096))
            except BlockingIOError:
                pass
            return expected.encode() in seen
        wait_until(has_appeared)

    yield converse
    os.close(terminal)
    os.waitpid(pid, 0)


@pytest.mark.parametrize("before", ["", "timeout 99"], ids=["plain", "in a group of its own"])
def test_in_a_terminal_the_job_reads_stops_continues_and_is_interrupted(type_and_expect, before):
    type_and_expect(f"{JOBMETER} run -o out -- {before} sed -u s/in/out/\nin 1\n", "out 1")
    type_and_expect("\x1a", "Stopped")
    type_and_expect("fg\nin 2\n", "out 2")
    type_and_expect("\x03", "reports are in")
    type_and_expect("echo status $?\n", "status 130")
    assert Report().job["exit_status"] == 130


@pytest.mark.parametrize("name", ["STOP", "TSTP"])
def test_a_job_that_stops_itself_gives_the_shell_back(type_and_expect, name):
    type_and_expect(f"{JOBMETER} run -o out -- sh -c 'kill -{name} $$; exit 3'\n", "Stopped")
    type_and_expect("fg; echo status $?\n", "status 3")


def test_a_job_that_is_stopped_and_continued_by_its_own_pid_ends_with_its_report():
    process = start(RUN + ["sh", "-c", "echo $$; kill -STOP $$"])
    job = int(process.stdout.readline())
    wait_until(lambda: ") T " in Path(f"/proc/{process.pid}/stat").read_text())
    os.kill(job, signal.SIGCONT)
    assert "reports are in" in finish(process).stderr


def test_programs_are_found_where_open_mpi_finds_them(folder):
    (folder / "here").symlink_to(MARKING)
    (folder / "elsewhere").mkdir()
    (folder / "elsewhere/there").symlink_to(MARKING)
    assert Job([*TWO_RANKS, "here", "+a", "-a"]).calls() == {"a": 2}
    assert Job([*TWO_RANKS, "--path", folder / "elsewhere", "there", "+b", "-b"], out="path").calls() == {"b": 2}


def test_the_users_own_hook_still_runs():
    job = Job([*TWO_RANKS, "sh", "-c", 'echo "$ADDED $OMPI_MCA_orte_fork_agent"'],
              env={"OMPI_MCA_orte_fork_agent": "/usr/bin/env ADDED=yes"})
    assert in_one_line(job.result.stdout) == "yes /usr/bin/env ADDED=yes" * 2 and job.job["ranks"] == 2


def test_a_rank_that_is_wrapped_twice_is_measured_once():
    job = Job([*TWO_RANKS, JOBMETER, "exec", "-o", "second", "--", MARKING, "+a", "-a"])
    assert job.calls() == {"a": 2} and job.result.stderr.count("already measured") == 1 and not os.path.exists("second")
    refused = run([JOBMETER, "run", "--", *TWO_RANKS, JOBMETER, "exec", "--require", "tma", "echo", "ran"], status=125)
    assert "give them to 'jobmeter run'" in refused.stderr and "ran" not in refused.stdout


def test_a_scripts_own_wrapper_costs_the_job_only_where_it_asks_for_a_control():
    def launch(ranks, options):
        return ["sh", "-c", f"mpiexec.hydra -n {ranks} {JOBMETER} exec {options} -- {MARKING} +a -a"]
    job = Job(launch(2, "--functions --mesh"))
    assert job.calls() == {"a": 2} and job.result.stderr.count("those options have no effect") == 1
    assert "the job is refused" in run([JOBMETER, "run", "--", *launch(1, "--power-cap 100W")], status=125).stderr


@pytest.mark.parametrize("arguments, cause", [
    (["run", "--", "no-such-program"], "no-such-program was not found"),
    (["run", "-o", "/proc/out", "--", "touch", "ran"], "cannot write to the folder /proc/out"),
    (["run", "--bogus", "touch", "ran"], "--bogus is not an option"),
    (["run", "--require", "heat", "--", "touch", "ran"], "heat"),
    (["sweep", "--max-slowdown", "3", "--", "touch", "ran"], "without a control or a baseline"),
    (["run"], "no command"),
    (["merge", "absent"], "absent"),
    (["merge", "."], "no record"),
])
def test_a_mistake_gets_one_message_and_starts_nothing(folder, arguments, cause):
    result = run([JOBMETER, *arguments], status=None)
    assert 0 < result.returncode < 128 and result.stdout == "" and not list(folder.iterdir())
    assert cause in result.stderr and result.stderr.count("jobmeter: ") == 1 and "remedy: " in result.stderr


def test_an_earlier_run_is_never_touched(folder):
    Job([MARKING, "+first", "-first"])
    before = {path: path.read_bytes() for path in folder.glob("out/**/*.*")}
    refused = run(RUN + ["touch", "ran"], status=1)
    assert "already holds a run" in refused.stderr and not os.path.exists("ran")
    unmeasured = run([*TWO_RANKS, *EXEC, "echo", "ran"])
    assert in_one_line(unmeasured.stdout) == "ran" * 2 and unmeasured.stderr.count("already holds a run") == 1
    assert {path: path.read_bytes() for path in folder.glob("out/**/*.*")} == before


def test_a_launch_that_fails_leaves_the_folder_free_for_the_next():
    plain = run([MPIRUN, "-np", "1", "no-such-program"], status=None)
    os.mkdir("out")
    run(RUN + [MPIRUN, "-np", "1", "no-such-program"], status=plain.returncode)
    assert os.listdir("out") == []
    assert Job([MPIRUN, "-np", "1", "true"]).job["complete"]


@pytest.mark.parametrize("command",
                         [[], ["run"], ["exec"], ["merge"], ["diff"], ["doctor"], ["mesh"], ["sweep"], ["restore"],
                          ["compare"]])
def test_help_has_examples(command):
    assert "Example" in run([JOBMETER, *command, "--help"]).stdout
