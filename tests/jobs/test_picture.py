"""The README's picture of report.html. tests/draw-report runs this file as a program; the test draws a smaller job."""
import os
import shutil
import struct
import sys
from pathlib import Path

from browser import Browser
from harness import PREFIX, PROGRAMS, Job, installed, need, new_folder

WIDTH = 1280
RANKS = 2


def draw(picture, steps, cells):
    need("chromium")
    for program in (PREFIX / "examples/solver", PROGRAMS / "libsolver_activities.so"):
        shutil.copy(program, ".")  # the page shows the launch line, which should hold no temporary path
    job = Job(["mpirun.openmpi", "-np", RANKS, "--map-by", "socket", "--bind-to", "core",
               "-x", "LD_PRELOAD=./libsolver_activities.so", "./solver", steps, cells],
              on="spr", env={"LD_LIBRARY_PATH": str(PREFIX / "lib")})
    assert job.job["complete"] and not job.warnings
    # MPI's own threads sleep, so a rank keeps at most one CPU busy.
    assert 0 < job.job["metrics"]["cpu_time_s"] < 1.1 * RANKS * job.job["metrics"]["time_s"]
    with Browser() as browser:
        browser.open(job.folder / "report.html", WIDTH)
        browser.resize(WIDTH, round(browser.box("#sockets")["bottom"]) + 12)
        browser.save_picture(picture)
        assert not browser.console
    return job


def test_the_picture_can_be_drawn_and_shows_a_possible_cpu_time(folder):
    draw(folder / "report.png", steps=3, cells=2048)
    width, height = struct.unpack_from(">II", (folder / "report.png").read_bytes(), 16)
    assert width == WIDTH and height > WIDTH


if __name__ == "__main__":
    target = Path(sys.argv[1]).resolve()
    with installed():
        os.chdir(new_folder())
        findings = draw(target, steps=12, cells=8192).json["findings"]
        if any(finding["verdict"] == "starved of CPU" for finding in findings):
            sys.exit("The machine was busy, and the picture shows that. Draw it again.")
