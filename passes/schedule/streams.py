"""Spreads independent steps over a machine's streams, and says what each has to wait for."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import zip_longest
from typing import NamedTuple, TypeAlias

from netc.ir import Value
from netc.passes.schedule.fusion import Step
from netc.passes.schedule.machine import Kind, Machine

# For each stream, the number of its latest step that is sure to have ended, or -1.
Clock: TypeAlias = tuple[int, ...]
START: Clock = ()  # a stream that a clock leaves out has ended nothing


class Task(NamedTuple):
    step: Step
    stream: int
    after: tuple[int, ...]  # the tasks of other streams that it waits for
    begins: Clock
    ends: Clock


def latest(clocks: Iterable[Clock]) -> Clock:
    return tuple(map(max, zip_longest(START, *clocks, fillvalue=-1)))


def earliest(clocks: Iterable[Clock]) -> Clock:
    return tuple(map(min, zip(*clocks, strict=False)))


def precedes(first: Clock, second: Clock) -> bool:
    return all(a <= b for a, b in zip_longest(first, second, fillvalue=-1))


def schedule(steps: Sequence[Step], machine: Machine) -> list[Task]:
    """A task for each step that is a kernel or is cold, in the same order."""
    tasks: list[Task] = []
    ready: dict[Value, Clock] = {}
    tails = [(-1,) * machine.streams] * machine.streams  # when the last task of each stream ends
    for step in steps:
        needed = latest(ready.get(x, START) for x in step.inputs)
        if step.kind not in (Kind.VIEW, Kind.DYNAMIC):
            stream = _choose(needed, tails)
            begins = latest([needed, tails[stream]])
            after = _waits(needed, tails[stream], tasks)
            needed = tails[stream] = (*begins[:stream], len(tasks), *begins[stream + 1 :])
            tasks.append(Task(step, stream, after, begins, needed))
        ready.update(dict.fromkeys(step.outputs, needed))
    return tasks


def _choose(needed: Clock, tails: list[Clock]) -> int:
    """Picks a task's stream: if possible, one whose last task it must follow anyway."""
    idle = [stream for stream, tail in enumerate(tails) if precedes(tail, needed)]
    if idle:
        return max(idle, key=lambda stream: tails[stream][stream])
    return min(range(len(tails)), key=lambda stream: tails[stream][stream])


def _waits(needed: Clock, known: Clock, tasks: list[Task]) -> tuple[int, ...]:
    """The fewest tasks to wait for: a later one often implies an earlier."""
    waits = []
    for number in sorted(needed, reverse=True):
        if number >= 0 and number > known[tasks[number].stream]:
            waits.append(number)
            known = latest([known, tasks[number].ends])
    return tuple(reversed(waits))
