"""Measures whether the host kept a test's processes waiting, which spoils a job that runs in real time."""
import contextlib
import json
import multiprocessing
import os
import time
from pathlib import Path

NAP_S = SHORTEST_STALL_S = 0.01
CALM_S, PATIENCE_S = 5, 60
# Many short stalls spoil a job as one long one does. They count from this much in all, and this share of the time.
LEAST_STOLEN_S, LEAST_STOLEN_SHARE = 0.025, 0.02


def stolen_s():
    """For how long a hypervisor has kept each of this machine's CPUs waiting, on average."""
    return int(Path("/proc/stat").read_text().split()[8]) / os.sysconf("SC_CLK_TCK") / os.cpu_count()


def stolen_time_matters(stolen, elapsed):
    return stolen >= max(LEAST_STOLEN_S, LEAST_STOLEN_SHARE * elapsed)


def _watch(cpu, longest_s):
    os.sched_setaffinity(0, {cpu})
    parent, awake = os.getppid(), time.monotonic()
    while os.getppid() == parent:
        due = awake + NAP_S
        time.sleep(NAP_S)
        awake = time.monotonic()
        if awake - due >= max(SHORTEST_STALL_S, longest_s.value):
            longest_s.value = awake - due


class StallWatch(contextlib.AbstractContextManager):
    """A process on each CPU naps, and notes when it wakes late."""

    def __init__(self):
        self._longest_s = multiprocessing.RawValue("d")
        self.watchers = [multiprocessing.Process(target=_watch, args=(cpu, self._longest_s), daemon=True)
                         for cpu in os.sched_getaffinity(0)]
        for watcher in self.watchers:
            watcher.start()
        self.forget()

    def __exit__(self, *_):
        for watcher in self.watchers:
            watcher.kill()
            watcher.join()

    def forget(self):
        self._longest_s.value, self._since, self._stolen_before_s = 0, time.monotonic(), stolen_s()

    def _stall_s(self):
        stolen = stolen_s() - self._stolen_before_s
        return max(self._longest_s.value, stolen if stolen_time_matters(stolen, time.monotonic() - self._since) else 0)

    def wait_for_calm(self):
        """Stalls come in bursts of up to minutes, which would spoil every try of a test."""
        deadline = time.monotonic() + PATIENCE_S
        while time.monotonic() < deadline:
            self.forget()
            time.sleep(CALM_S)
            if not self._stall_s():
                return

    def longest_s(self, folder):
        """Since forget(), or 0. A virtual node with its truth in `folder` watched more finely."""
        stalls = []
        with contextlib.suppress(FileNotFoundError, ValueError):
            stalls = json.loads((folder / "truth.json").read_text())["stalls"]
        return max([self._stall_s(), *(stall["t1"] - stall["t0"] for stall in stalls)])
