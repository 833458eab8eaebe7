"""Integrates 4 / (1 + x^2) from 0 to 1, which gives pi.

    export PYTHONPATH=$(pkg-config --variable=pythondir jobmeter)
    jobmeter run --mpi -- mpirun -np 2 python3 integrate.py
"""
import jobmeter
from mpi4py import MPI

STEPS = 1_000_000


@jobmeter.region("integrate")
def integrate(world: MPI.Intracomm) -> float:
    part = sum(4 / (1 + ((step + 0.5) / STEPS) ** 2) for step in range(world.rank, STEPS, world.size))
    with jobmeter.region("combine"):
        return float(sum(world.allgather(part))) / STEPS


pi = integrate(MPI.COMM_WORLD)
if MPI.COMM_WORLD.rank == 0:
    print(f"{pi:.6f}")
