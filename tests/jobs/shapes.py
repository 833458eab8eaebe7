"""Seeded jobs in untidy shapes, for tests/programs/timetable.c on a virtual node.

In each round every rank goes through the stretches that its shape gives it, out of step with the others, and then
waits for the last. A stretch is a region ("-" for none), an activity of the virtual node, and seconds."""
import random
from dataclasses import dataclass
from pathlib import Path

ACTIVITIES = ["stream", "dgemm", "gather", "branchy"]


@dataclass
class Turn:
    """One rank in one round. Ranks alternate between the two sockets, so `place` counts those of a socket."""
    place: int
    round: int
    first: str
    second: str
    other: str


def alike(turn):
    return [("a", turn.first, 0.16), ("b", turn.second, 0.1)]


def half_mark(turn):
    return [("-" if turn.place % 2 else region, *rest) for region, *rest in alike(turn)]


def heavy_and_light(turn):
    return [("a", turn.other, 0.07), alike(turn)[1]] if turn.place % 2 else alike(turn)


def odd_calls(turn):
    return [("a", turn.other, 0.3)] if (turn.place + turn.round) % 4 == 0 else alike(turn)


def phases_in_a_visit(turn):
    return [("a", turn.first, 0.08), ("a", turn.other, 0.12), ("b", turn.second, 0.1)]


def one_rank_writes(turn):
    return alike(turn) + [("output", turn.other, 0.25)] * (turn.place == 0)


def pipeline(turn):
    return alike(turn)[::-1] if (turn.place + turn.round) % 3 == 0 else alike(turn)


def saturated(turn):
    return [("a", "stream", 0.2), ("b", "dgemm", 0.08)]


def saturated_twice(turn):
    return [("a", "stream", 0.2), ("b", "gather", 0.15)]


SHAPES = {shape.__name__: shape for shape in (alike, half_mark, heavy_and_light, odd_calls, phases_in_a_visit,
                                              one_rank_writes, pipeline, saturated, saturated_twice)}


class Shaped:
    """Writes the ranks' timetables into `folder`."""

    def __init__(self, name, seed, seconds, folder="timetables"):
        pick = random.Random(f"{name} {seed}")
        self.folder, self.regions = Path(folder), set()
        self.machine = pick.choice(["skx", "icx", "spr", "skx-smt"])
        self.saturates = name.startswith("saturated")
        self.ranks = 16 if self.saturates else pick.choice([4, 6, 8])
        skew, activities = pick.choice([0.15, 0.25, 0.4]), pick.sample(ACTIVITIES, 3)
        timetables = [[(0, "idle", "-")] for _ in range(self.ranks)]
        now, number = 0, 0
        while now < seconds:
            for rank, timetable in enumerate(timetables):
                for region, activity, length in SHAPES[name](Turn(rank // 2, number, *activities)):
                    timetable.append((timetable[-1][0] + length * pick.uniform(1 - skew, 1 + skew), activity, region))
            now, number = max(timetable[-1][0] for timetable in timetables) + 0.002, number + 1
            for timetable in timetables:
                timetable.append((now, "spin", "-" if timetable[-1][2] == "-" else "wait"))
        self.folder.mkdir()
        for rank, timetable in enumerate(timetables):
            (self.folder / str(rank)).write_text("".join("%.4f %s %s\n" % stretch for stretch in timetable))
            self.regions |= {region for _, _, region in timetable} - {"-"}
