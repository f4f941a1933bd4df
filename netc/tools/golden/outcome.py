"""What a check against a golden set finds."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from netc.support.diagnostics import Diagnostic, NetcError
from netc.support.files import Chunk
from netc.support.source import Span


class Drift(NamedTuple):
    diagnostic: Diagnostic
    diff: str = ""

    @classmethod
    def of(cls, message: str, span: Span | None = None, *, diff: str = "", help: str = "") -> Drift:
        return cls(Diagnostic("error", "drift", message, span, help=help), diff)

    def __str__(self) -> str:
        return "\n".join(filter(None, (str(self.diagnostic), self.diff)))


@dataclass
class Outcome:
    """`changes` are what an update accepts. `faults` are what it cannot."""

    changes: list[Drift] = field(default_factory=list)
    faults: list[Drift] = field(default_factory=list)
    notes: list[Diagnostic] = field(default_factory=list)
    contents: dict[str, Sequence[Chunk]] = field(default_factory=dict)  # of outdated files
    sources: list[Path] = field(default_factory=list)

    def fail(self, diagnostics: Sequence[Diagnostic]) -> None:
        errors = (Drift(found) for found in diagnostics if found.severity == "error")
        self.faults = list(dict.fromkeys([*self.faults, *errors]))

    @contextmanager
    def catching(self) -> Iterator[None]:
        """Records a failure of the block as a fault, and carries on after it."""
        try:
            yield
        except NetcError as failure:
            self.fail(failure.diagnostics)
