"""The mesh, the user's own events, and holding and sweeping the uncore frequency."""
import csv
import json
import shlex
from pathlib import Path
from xml.etree import ElementTree

import pytest

from harness import (AS_NOBODY, ENERGY, FOUR_SPREAD, JOBMETER, MARKING, SCHEDULE, TOPDOWN, TRAFFIC, UNCORE, Job, Report,
                     run, virtual, with_capabilities)
from truth import Truth

STEPS = [*FOUR_SPREAD, SCHEDULE, "copy=stream:400", "multiply=dgemm:400"]
STREAMING = ["--when-pinned", "stream"]
WAYS = [f"mesh_{way}_bytes" for way in ("up", "down", "left", "right")]


def on_skylake(command, *bench, **how):
    """The result, and the node's truth. No register may be left changed."""
    result = run(virtual("skx", "--truth", "truth.json", *bench) + command, **how)
    truth = Truth(Path("truth.json"))
    assert not truth.audit["msrs_left_changed"]
    return result, truth


def with_own_saved_folder(script):
    """In the host's folder, any other run would remove what a killed job has saved, as being of another boot."""
    return on_skylake(["sh", "-ec", f"chmod 700 /run/jobmeter; {script}"], "--private-dir", "/run/jobmeter")


def kill_on_this_node(parts):
    return f'''for pid in $(pgrep '^jobmeter-({parts})'); do
        [ "$(readlink /proc/$pid/ns/mnt)" = "$(readlink /proc/$$/ns/mnt)" ] && victims="$victims $pid"
    done; kill -STOP $victims; kill -KILL $victims'''


def line(*words):
    return shlex.join(map(str, words))


@pytest.mark.parametrize("bench", [["--cpuset", "4-7,20-23"], ["--without", "perf-uncore", "--cpuset", "0-3,36-39"]])
def test_the_die_map_is_true_by_perf_and_by_msr(bench):
    result, truth = on_skylake([JOBMETER, "mesh", "--json"], *STREAMING, *bench)
    for socket, die in zip(json.loads(result.stdout)["sockets"], truth.nodes["n1"]["mesh"], strict=True):
        assert int(socket["capid6"], 16) == die["capid6"] and socket["mirrored_columns"] == "odd"
        assert {str(cha["cha"]): [cha["row"] + 1, cha["column"]] for cha in socket["chas"]} == die["cha_position"]
        homes = {str(cpu): cha["cha"] for cha in socket["chas"] for cpu in cha["cpus"]}
        assert homes.items() <= die["cpu_to_cha"].items() and len(homes) == 4


def test_a_core_whose_reads_do_not_show_is_unknown_in_every_drawing():
    text = on_skylake([JOBMETER, "mesh"], "--cpuset", "3")[0].stdout
    assert "Place unknown: CPU 3" in text and "IMC 0" in text and text.count("disabled") == 8
    assert "no core" not in text
    svg = ElementTree.fromstring(on_skylake([JOBMETER, "mesh", "--svg"], "--cpuset", "3", *STREAMING)[0].stdout)
    assert "CPU 3" in svg.itertext()


def test_without_the_right_to_capid6_there_are_counts_and_no_map():
    text = on_skylake([JOBMETER, "mesh"], *STREAMING, *AS_NOBODY, "--paranoid", "0", "--cpuset", "0")[0].stdout
    assert "may not read CAPID6" in text and "Inbound MB" in text and "IMC" not in text
    denied = on_skylake([with_capabilities("cap_perfmon"), "mesh"], *AS_NOBODY, "--cpuset", "0", status=1)[0]
    assert "allow events uid 65534" in denied.stderr


def test_mesh_traffic_follows_each_regions_reads_and_disturbs_nothing():
    job = Job(STEPS, on="skx", options=["--mesh", "--uncore-frequency", "1.2GHz:2.4GHz"])
    assert not set(WAYS[:2]) & set(job.job["estimated"]), "the CHAs' counters took turns"
    job.assert_true_regions(["copy", "multiply"], ENERGY + TRAFFIC + UNCORE + TOPDOWN)
    links = {name: sum(job.metric(name, way) for way in WAYS) / job.truth.of_region(name, "memory_read_bytes")
             for name in ("copy", "multiply")}
    assert 1 < links["copy"] < 8 and links["multiply"] == pytest.approx(links["copy"], rel=0.15)
    for way in WAYS:
        assert sum(cha[way] for socket in job.sockets for cha in socket["mesh"]["chas"]) == job.job["metrics"][way]
    for cha in job.sockets[0]["mesh"]["chas"]:
        assert not (cha["column"] == 0 and cha["mesh_right_bytes"])
        assert not (cha["column"] == 5 and cha["mesh_left_bytes"])


def test_events_of_a_family_a_box_an_alias_and_the_core_become_metrics():
    events = ["uncore_imc/event=0x04,umask=0x03,name=read_cas/", "uncore_imc_0/cas_count_write/",
              "cpu/event=0xc0,name=retired/",
              "uncore_imc/event=0x7f,name=quiet/"]
    job = Job(STEPS, on="skx", options=[word for event in events for word in ("--event", event)])
    copy = job.regions["copy"]["metrics"]
    assert copy["read_cas"] == pytest.approx(job.truth.of_region("copy", "memory_read_bytes") / 64, rel=0.03)
    assert 0.1 < copy["cas_count_write"] * 64 / copy["memory_write_bytes"] < 0.25  # one of six uneven channels
    assert copy["retired"] == pytest.approx(copy["instructions"], rel=0.01) and copy["quiet"] == 0
    assert next(row for row in job.table("report.csv") if row["region"] == "copy")["read_cas"] == str(copy["read_cas"])
    job.assert_true_regions(["copy", "multiply"], TRAFFIC + TOPDOWN)


def test_an_event_that_the_processor_lacks_is_refused_with_what_it_has(folder):
    command = [JOBMETER, "run", "--event", "uncore_arb/event=0x81/", "--", *FOUR_SPREAD, "touch", "ran"]
    message = on_skylake(command, status=125)[0].stderr
    assert message.count("no PMU uncore_arb") == 1 and "uncore_cha, uncore_imc" in message
    assert not (folder / "ran").exists()


def test_capabilities_alone_give_no_event_of_the_users_own():
    job = Job([MARKING, "100"], on="skx", bench=AS_NOBODY, options=["--event", "uncore_imc/cas_count_read/"],
              jobmeter=with_capabilities("cap_perfmon"))
    assert "allow events" in job.why_missing("cas_count_read")["remedy"] and job.job["metrics"]["memory_bytes"] > 0


@pytest.mark.parametrize("ending, status", [([], 0), (["-x", "kill"], 137)])
def test_the_frequency_is_held_shown_and_restored(ending, status):
    on_skylake([JOBMETER, "run", "-o", "out", "--uncore-frequency", "1.8GHz", "--", *FOUR_SPREAD, SCHEDULE, *ending,
                "copy=stream:300"],
               status=status)
    assert Report().metric("copy", "uncore_frequency_hz") == pytest.approx(1.8e9, rel=0.01)
    assert [socket["requested_uncore_max_hz"] for socket in Report().sockets] == [1.8e9] * 2


@pytest.mark.parametrize("frequency, bench, cause", [("1.8GHz", AS_NOBODY, "allow uncore-frequency uid 65534"),
                                                     ("3GHz", [], "only from 1.2 to 2.4 GHz"),
                                                     ("1.8GHz", ["--fault", "lockdown"], "lockdown")])
def test_a_frequency_that_cannot_be_held_refuses_the_job(folder, frequency, bench, cause):
    jobmeter = with_capabilities("cap_perfmon,cap_sys_rawio,cap_dac_override")
    result, truth = on_skylake([jobmeter, "run", "--uncore-frequency", frequency, "--", *FOUR_SPREAD, "touch", "ran"],
                               *bench, status=125)
    assert result.stderr.count(cause) == 1 and not (folder / "ran").exists() and not truth.audit["msr_writes"]


def test_two_jobs_on_a_socket_never_undo_each_other():
    def holding(frequency, out, *command):
        return line(JOBMETER, "run", "-o", out, "--uncore-frequency", frequency, "--", *command)

    others = f"{holding('1.8GHz', 'same', 'true')} && ! {holding('2GHz', 'other', 'true')} && {JOBMETER} restore"
    result, _ = on_skylake(["sh", "-c", holding("1.8GHz", "out", "sh", "-c", f"{others} && sleep 0.5")])
    assert "another job holds" in result.stderr
    assert Report().job["metrics"]["uncore_frequency_hz"] == pytest.approx(1.8e9, rel=0.01)


@pytest.mark.parametrize("afterwards", [["restore"], ["run", "--uncore-frequency", "2.4GHz", "true"]])
def test_after_sigkill_the_next_run_or_the_epilog_restores_the_original(afterwards):
    killed = line(JOBMETER, "exec", "--uncore-frequency", "1.3GHz", "--", "sh", "-c",
                  kill_on_this_node("keeper|agent|leader"))
    _, truth = with_own_saved_folder(f"{killed}; sleep 0.2; {line(JOBMETER, *afterwards)}")
    assert 0x0d0d in {write["value"] for write in truth.audit["msr_writes"]}


def test_a_keeper_that_dies_is_reported_with_the_remedy():
    job = line(JOBMETER, "run", "-o", "out", "--uncore-frequency", "1.3GHz", "--", "sh", "-c",
               kill_on_this_node("keeper"))
    with_own_saved_folder(f"{job}; {JOBMETER} restore")
    assert "jobmeter restore" in Report().warnings["settings_not_restored"]


def test_an_interrupted_sweep_resumes_and_leaves_every_register_as_it_was(folder):
    # The fourth run interrupts the sweep, which is its parent's parent.
    (folder / "input").write_text("a line for each run\n")
    job = f'''cat >> count; [ $(wc -l < count) != 4 ] || kill -INT $(cut -d' ' -f4 /proc/$PPID/stat)
        exec taskset -c 0 {MARKING} +copy =stream 150 -copy'''
    sweep = line(JOBMETER, "sweep", "-o", "sweep", "--uncore-frequency", "1.2GHz:2GHz:0.8GHz", "--repeat", "2", "--",
                 "sh", "-c", job)
    result, _ = on_skylake(["sh", "-c", f'{sweep} < input; echo "status $?"; {sweep} < input'])
    assert result.stdout.startswith("status 130\n") and result.stderr.count("jobmeter: run ") == 7
    assert max(map(len, result.stdout.splitlines())) <= 120 and "copy: " in result.stdout
    with open("sweep/sweep.csv", newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["region"] == "copy"]
    assert [(row["runs"], round(float(row["uncore_frequency_hz"]) / 1e8)) for row in rows] == [("2", 24), ("2", 12),
                                                                                               ("2", 20)]
    assert ElementTree.parse("sweep/sweep.svg").getroot().tag.endswith("svg")
    assert "something else" in run([JOBMETER, "sweep", "-o", "sweep", "--uncore-frequency", "2GHz", "true"],
                                   status=1).stderr
