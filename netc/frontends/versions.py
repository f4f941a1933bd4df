"""Named blobs that layers overwrite, as versions that are each written once."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Protocol, TypeVar

from netc.ir import Blob


class LatestBlobs(dict[str, Blob]):
    """The newest version of each blob, by name."""

    def advance(self, name: str) -> Blob:
        self[name] = Blob(name, self[name].version + 1 if name in self else 0)
        return self[name]


class _Wired(Protocol):
    @property
    def bottoms(self) -> tuple[Blob, ...]: ...

    @property
    def tops(self) -> tuple[Blob, ...]: ...


Wired = TypeVar("Wired", bound=_Wired)


def needed_for(outputs: Iterable[Blob], steps: Sequence[Wired]) -> tuple[list[Wired], set[Blob]]:
    """The steps that these blobs depend on, and the blobs that pass between them."""
    blobs, needed = set(outputs), []
    for step in reversed(steps):
        if not blobs.isdisjoint(step.tops):
            needed.append(step)
            blobs.update(step.bottoms)
    return needed[::-1], blobs
