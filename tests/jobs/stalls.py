"""Measures whether the host kept a test's processes waiting, which spoils a job that runs in real time."""
import contextlib
import json
import multiprocessing
import os
import time

NAP_S = SHORTEST_STALL_S = 0.01
CALM_S, PATIENCE_S = 2, 60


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

    def __exit__(self, *_):
        for watcher in self.watchers:
            watcher.kill()
            watcher.join()

    def forget(self):
        self._longest_s.value = 0

    def wait_for_calm(self):
        """Stalls come in bursts of up to minutes, which would spoil every try of a test."""
        deadline = time.monotonic() + PATIENCE_S
        while time.monotonic() < deadline:
            self.forget()
            time.sleep(CALM_S)
            if not self._longest_s.value:
                return

    def longest_s(self, folder):
        """Since forget(), or 0. A virtual node with its truth in `folder` watched more finely."""
        stalls = []
        with contextlib.suppress(FileNotFoundError, ValueError):
            stalls = json.loads((folder / "truth.json").read_text())["stalls"]
        return max([self._longest_s.value, *(stall["t1"] - stall["t0"] for stall in stalls)])
