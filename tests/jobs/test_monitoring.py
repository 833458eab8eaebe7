"""A job as its site sees it: while it runs, as another user, and in monitoring systems."""
import json
import os
import pty
import pwd
import re
import signal
from pathlib import Path

import pytest

from harness import (AS_NOBODY, JOBMETER, MARKING, MPIRUN, PREFIX, SOURCE, TWO_RANKS, Job, Report, finish, need,
                     need_root, processes_in, read_valid, run, signal_all, start, virtual, wait_until)

NOBODY = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"]
# A rank that marks once and then stays until the test lets it go.
RANK = ["sh", "-c", f"{MARKING} +a -a; until [ -e go ]; do sleep 0.05; done"]
OUTER = [JOBMETER, "run", "-o", "out"]


def look(*before):
    """The report of `watch`, or None if there is none yet."""
    result = run([*before, JOBMETER, "watch", "--once", "--json", "out"], status=None)
    if result.returncode:
        return None
    Path("seen.json").write_text(result.stdout)
    return read_valid(Path("seen.json"), "report")


def wait_for_calls(calls, *before, steps=1):
    def has_them():
        report = look(*before)
        assert not report or (report["job"]["running"] and "cut_short" not in str(report["warnings"])), report
        seen = report and (sum(region["calls"] for region in report["regions"]), len(report["steps"]))
        return seen == (calls, steps) and report
    return wait_until(has_them)


@pytest.mark.parametrize("command, steps", [
    ([*OUTER, "--", *TWO_RANKS, *RANK], 1),
    ([*OUTER, "--no-shared-fs", "--", *TWO_RANKS, *RANK], 1),
    ([*TWO_RANKS, JOBMETER, "exec", "-o", "out", "--", *RANK], 1),
    ([*OUTER, "--", "sh", "-c", f'"$@" {MARKING} +a -a; until [ -e go ]; do sleep 0.05; done', "sh", *TWO_RANKS], 3),
], ids=["outer", "no-shared-fs", "inner", "script"])
def test_a_job_runs_until_it_is_killed_even_while_it_is_stopped(folder, command, steps):
    need_root()
    start(command, umask=0o022)
    try:
        report = wait_for_calls(2, *NOBODY, steps=steps)
        assert report["job"]["exit_status"] is None and not report["job"]["complete"]
        signal_all(processes_in(folder), signal.SIGSTOP)
        summary = run([*NOBODY, JOBMETER, "merge", "-o", "elsewhere", "out"]).stdout
        assert "RUNNING" in summary and "INCOMPLETE" not in summary and Report("elsewhere").job["running"]
        assert os.listdir("out") == ["records"]
    finally:
        wait_until(lambda: signal_all(processes_in(folder), signal.SIGKILL) or not processes_in(folder))
    report = wait_until(lambda: (report := look()) and not report["job"]["running"] and report)
    assert not report["job"]["complete"]


def test_a_script_that_has_cleaned_its_folder_is_not_taken_for_killed():
    job = start([*OUTER, "--", "sh", "-c", 'rm -rf out; touch cleaned; "$@"', "sh", *TWO_RANKS, *RANK])
    try:
        wait_until(Path("cleaned").exists)
        report = wait_until(lambda: (seen := look()) and sum(one["calls"] for one in seen["regions"]) == 2 and seen)
        assert report["job"]["running"] and "cut_short" not in str(report["warnings"])
    finally:
        Path("go").touch()
    finish(job)
    assert look()["job"]["exit_status"] == 0


def test_watch_redraws_a_terminal_or_prints_lines_and_ends_with_the_job():
    job = start([*OUTER, "--", *RANK])
    wait_for_calls(1)
    screen, terminal = pty.openpty()
    drawing = start([JOBMETER, "watch", "--interval", "0.1", "out"], env={"TERM": "xterm"}, stdout=terminal)
    os.close(terminal)
    with open(screen, "rb", buffering=0) as drawn, open("lines", "w") as lines:
        printing = start([JOBMETER, "watch", "--json", "--interval", "0.1", "out"], stdout=lines)
        text = b""
        while b"RUNNING" not in text:
            text += drawn.read(4096)
        wait_until(lambda: Path("lines").stat().st_size)
        Path("go").touch()
        with pytest.raises(OSError):  # as the terminal closes
            while True:
                text += drawn.read(4096)
    for process in job, drawing, printing:
        finish(process)
    assert b"exit status 0" in text.split(b"\x1b[H")[-1]
    reports = [json.loads(line) for line in Path("lines").read_text().splitlines()]
    assert reports[0]["job"]["running"] and reports[-1] == Report().json


def promtool():
    """Debian's, which tests/run unpacks since its package would start a server."""
    path = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "jobmeter-tests/usr/bin/promtool")
    need(path)
    return path


def test_another_node_watches_and_exports_a_job():
    """On n2, while the ranks are on n1."""
    Path("watcher").write_text(f"""cd {Path.cwd()}
        until {JOBMETER} watch --once --json out > seen.json && grep -q '"recent".*package_power_w' seen.json &&
            {JOBMETER} export --format prometheus out > seen.prom && grep -q region_calls seen.prom; do sleep 0.1; done
        touch go""")
    job = Job(["sh", "-c", f'ssh n2 sh {Path.cwd()}/watcher 2> /dev/null & "$@"; wait', "sh", *OUTER, "--label",
               "myCase=a\"b", "--event", "uncore_imc/event=0x04,umask=0x0f,name=ms_count/", "--", MPIRUN, "--host",
               "n1:2", "-np", "2", *RANK], on="icx,icx", jobmeter=None)
    seen = read_valid(Path("seen.json"), "report")["job"]
    assert seen["running"] and seen["recent"]["metrics"]["package_power_w"] > 0
    texts = Path("seen.prom").read_text(), run([JOBMETER, "export", "--format", "prometheus", "out"]).stdout
    for text in texts:
        run([promtool(), "check", "metrics"], stdin=text)
    early, last = ([float(value) for value in re.findall(r"^jobmeter_package_energy_joules_total\S+ (.*)", text, re.M)]
                   for text in texts)
    assert last == [socket["metrics"]["package_energy_j"] for socket in job.sockets]
    assert all(0 < before <= after for before, after in zip(early, last, strict=True))


def test_the_manuals_epilog_files_a_job_under_what_slurm_says_and_follows_no_link(folder):
    need_root()
    need("scontrol")
    [script] = re.findall(r"```sh\n(#!/bin/bash\n.*?)```", (SOURCE / "docs/administration.md").read_text(), re.S)
    for name, value in {"account": "daemon", "spool": folder / "spool", "jobmeter": JOBMETER}.items():
        script = re.sub(f"^{name}=\\S+", f"{name}={value}", script, flags=re.M)
    Path("spool").mkdir()
    Path("slurm.conf").write_text("ClusterName=test\nSlurmctldHost=localhost\n")
    nobody = pwd.getpwnam("nobody")

    def epilog(job):
        run(["bash", "-c", script], env={
            "SLURM_CONF": str(folder / "slurm.conf"), "SLURMD_NODENAME": "n1", "SLURM_NODELIST": "n[1-2]",
            "SLURM_JOB_ID": job, "SLURM_JOB_UID": str(nobody.pw_uid), "SLURM_JOB_GID": str(nobody.pw_gid),
            "SLURM_JOB_USER": "nobody", "SLURM_CLUSTER_NAME": "test", "SLURM_JOB_WORK_DIR": str(folder)})

    run([JOBMETER, "run", "--", "true"], env={"SLURM_JOB_ID": "1", "SLURM_CLUSTER_NAME": "forged"}, umask=0o022)
    [own] = folder.glob("jobmeter-1-*")
    own.rename("jobmeter-7-own")
    # The run of somebody else, which the filing account could read.
    run(["sh", "-c", "cp -r jobmeter-7-own secret && chown -R daemon secret && chmod 700 secret"])
    Path("jobmeter-8-link").symlink_to("secret")
    Path("jobmeter-9-link").mkdir()
    Path("jobmeter-9-link/records").symlink_to(folder / "secret/records")
    for job in "7", "8", "9", "10":
        epilog(job)
    [filed] = Path("spool").iterdir()
    meta = json.loads((filed / "meta.json").read_text())
    assert (meta["jobId"], meta["user"], meta["cluster"], meta["subCluster"]) == (7, "nobody", "test", "main")
    assert "cpu_user" in json.loads((filed / "data.json").read_text())


def test_a_users_capture_has_the_agents_counts_and_nobodys_name():
    need("perf")
    result = run(virtual("skx", "--paranoid", "0", *AS_NOBODY) + [JOBMETER, "doctor", "--capture", "node.json"],
                 status=1)  # a virtual node ignores the real load
    assert re.search(r"package power / perf's +\d", result.stdout), result.stdout
    assert "the capture is in node.json" in result.stderr
    saved = Path("node.json").read_text()
    assert not re.search(rf"\b(n1|nobody)\b|{PREFIX}", saved)
    capture = json.loads(saved)
    assert [list(one["outcome"]["counted"]["package_energy"]) for one in capture["sockets"]] == [["perf"], ["perf"]]
    assert capture["sockets"][0]["outcome"]["missing"]["power_limited"][0]["cause"] == "denied"
    assert capture["known_load"]["records"][0]["counters"]["package_energy"]["count"]
    assert capture["cores"]["outcome"]["units"][0]["method"] == "intel_cycles" and capture["doctor"]["validation"]
