"""What an output decides, and how two runs agree in those terms."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar

from netc.ir import Array, Value
from netc.support.diagnostics import counted
from netc.tools.verify.difference import Difference


@dataclass
class Agreement:
    """How the decisions of two runs agree, on one sample or summed over several."""

    counts: Counter[str] = field(default_factory=Counter)
    largest: dict[str, float] = field(default_factory=dict)
    near_ties: int = 0  # the decisions that changed where the source all but tied
    changed: int = 0  # the others
    gap: Difference | None = None  # for an output that cannot be compared element by element
    worst_change: str = ""
    is_judged: bool = True  # or else it is only counted

    def excuse(self) -> None:
        """Counts the changed decisions as near-ties."""
        self.near_ties, self.changed = self.near_ties + self.changed, 0

    def unjudged(self) -> Agreement:
        return Agreement(self.counts, self.largest, is_judged=False)

    def add(self, other: Agreement) -> None:
        self.is_judged = other.is_judged
        self.counts.update(other.counts)
        for name, size in other.largest.items():
            self.largest[name] = max(size, self.largest.get(name, 0))
        self.near_ties += other.near_ties
        self.changed += other.changed


@dataclass(frozen=True)
class Task:
    kind: ClassVar[str]

    name: str
    output: Value

    @property
    def is_discrete(self) -> bool:
        """Whether the output holds the decisions themselves, and not scores to make them from."""
        return True

    @property
    def evidence(self) -> tuple[Value, ...]:
        """The values of the source that tell a near-tie."""
        return self.output.node.inputs

    def compare(self, found: Array, source: Mapping[Value, Array], tolerance: float) -> Agreement:
        raise NotImplementedError

    def squares(self, found: Array, source: Mapping[Value, Array]) -> Array:
        """For a discrete output, `difference.squares` of the scores that its decisions have."""
        raise NotImplementedError

    def summary(self, agreement: Agreement) -> str:
        figures = self._figures(agreement)
        if not agreement.is_judged:
            return figures
        if agreement.changed:
            return f"{figures}; {counted(agreement.changed, 'change')} that no near-tie explains"
        return f"{figures}; near-ties explain the rest" if self._has_ties(agreement) else figures

    def accuracy(self, agreement: Agreement) -> str:
        return ""

    def _has_ties(self, agreement: Agreement) -> bool:
        return agreement.near_ties > 0

    def _figures(self, agreement: Agreement) -> str:
        raise NotImplementedError


def first_image(inputs: Mapping[str, Array]) -> Array | None:
    """The first item of the first input that has one or three channels, with those last."""
    for array in (x for x in inputs.values() if x.ndim == 4):
        image: Array = array[0].transpose(1, 2, 0) if array.shape[1] in (1, 3) else array[0]
        if image.shape[2] in (1, 3):
            return image
    return None
