"""usage: spawns_by_pmi.py SECONDS PROGRAM ARGUMENT... [+ PROGRAM ARGUMENT...]...

A rank that spawns one more for each program, and waits in between. It speaks PMI itself, as MPI_Comm_spawn fails in
Debian 12's MPICH."""
import itertools
import os
import select
import sys
import time


def say(*lines):
    os.write(int(os.environ["PMI_FD"]), "".join(line + "\n" for line in lines).encode())
    # Slurm never answers if the spawned step ends too soon.
    if select.select([int(os.environ["PMI_FD"])], [], [], 10)[0]:
        os.read(int(os.environ["PMI_FD"]), 1000)


seconds = float(sys.argv[1])
say("cmd=init pmi_version=1 pmi_subversion=1")
time.sleep(seconds)
for is_between, (program, *arguments) in itertools.groupby(sys.argv[2:], lambda word: word == "+"):
    if not is_between:
        say("mcmd=spawn", "nprocs=1", f"execname={program}", "totspawns=1", "spawnssofar=1",
            *(f"arg{number}={word}" for number, word in enumerate(arguments, 1)), f"argcnt={len(arguments)}",
            "preput_num=0", "info_num=0", "endcmd")
time.sleep(seconds)
say("cmd=finalize")
