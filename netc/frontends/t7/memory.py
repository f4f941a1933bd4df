"""Torch7's tensors as blobs. Several may view one memory, and then each sees the others' writes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from netc.ir import Blob


@dataclass(eq=False)
class Memory:
    latest: Blob  # the last that was written to it


class View(NamedTuple):
    blob: Blob
    memory: Memory
    written: Blob  # what the memory held when this view was made

    @classmethod
    def write(cls, blob: Blob, memory: Memory) -> View:
        memory.latest = blob
        return cls(blob, memory, blob)

    @property
    def current(self) -> Blob:
        """The blob whose values it has by now, though perhaps in another shape."""
        return self.blob if self.memory.latest == self.written else self.memory.latest

    def snapshot(self) -> View:
        """A view that later writes leave alone."""
        return self._replace(memory=Memory(self.memory.latest))


# What passes between modules: a tensor, or a Lua list of such.
Activity: TypeAlias = "View | list[Activity]"


def views_in(activity: Activity) -> Iterator[View]:
    """Yields the tensors in nested lists, in order. One that occurs twice is yielded once."""
    pending, seen = [activity], set()
    while pending:
        if id(item := pending.pop()) not in seen:
            seen.add(id(item))
            if isinstance(item, View):
                yield item
            else:
                pending += reversed(item)
