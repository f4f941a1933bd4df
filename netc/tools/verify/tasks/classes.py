"""Outputs that pick a class: for each item of a classifier, or each pixel of a segmenter."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from netc.ir import Array, Dim, Value
from netc.ir.dims import product
from netc.support.diagnostics import counted
from netc.tools.verify.difference import Difference, difference, squares, tie_margin
from netc.tools.verify.tasks.task import Agreement, Task


@dataclass(frozen=True)
class Choice(Task):
    depth: ClassVar[int]  # how many of the best classes count

    scores: Value  # [batch, classes, ...]: the output itself, or what its ArgMax reads

    @property
    def is_discrete(self) -> bool:
        return self.scores is not self.output

    @property
    def evidence(self) -> tuple[Value, ...]:
        return (self.scores,)

    @property
    def classes(self) -> Dim:
        return self.scores.shape[1]

    def ranking(self, output: Array) -> Array:
        """The best classes, best first, as [batch, rank, place]."""
        table = self._table(output)
        if self.is_discrete:
            return table
        if self.depth == 1:
            return np.asarray(table.argmax(1, keepdims=True))
        return np.argsort(-table, axis=1, kind="stable")[:, : self.depth]

    def compare(
        self,
        found: Array,
        source: Mapping[Value, Array],
        tolerance: float,
        slack: Array | None = None,
    ) -> Agreement:
        """Counts the equal choices. `slack` is how far rounding may have moved each score."""
        expected = source[self.output]
        if found.shape != expected.shape:
            gap = difference(found, expected)
            return Agreement(changed=1, gap=gap, worst_change=gap.detail)
        if not expected.size:
            return Agreement(gap=Difference(0.0))
        scores = self._table(source[self.scores])
        ranked, wanted = self.ranking(found), self.ranking(expected)
        picked, best = _scores_of(ranked, scores), _scores_of(wanted, scores)
        finite = np.isfinite(scores)
        magnitude = np.abs(scores).max(initial=1e-12, where=finite)
        with np.errstate(invalid="ignore"):
            gaps = np.where(ranked == wanted, 0, np.abs(best - picked) / magnitude)
        gaps = np.nan_to_num(gaps, nan=math.inf, posinf=math.inf)
        margin: Array | float = tie_margin(tolerance)
        if slack is not None:
            margin += 2 * self._table(slack).max(1, keepdims=True) / magnitude
        is_changed = (gaps > margin).any(1)
        same_first = ranked[:, 0] == wanted[:, 0]
        same_set = (np.sort(ranked, 1) == np.sort(wanted, 1)).all(1)
        agreement = Agreement(
            self._counts(same_first, same_set, ranked.shape[1]),
            near_ties=int((~same_first & ~is_changed).sum()),
            changed=int(is_changed.sum()),
        )
        if gaps.any():
            at = np.unravel_index(gaps.argmax(), gaps.shape)
            agreement.worst_change = (
                f"choice {at[1] + 1} is class {ranked[at]:g}, expected {wanted[at]:g}, "
                f"which the source scores {picked[at]:.4g} and {best[at]:.4g}"
            )
        if self.is_discrete:
            agreement.gap = Difference(float(gaps.max()), agreement.worst_change)
        return agreement

    def squares(self, found: Array, source: Mapping[Value, Array]) -> Array:
        expected, scores = source[self.output], self._table(source[self.scores])
        if found.shape != expected.shape:
            return squares(found, expected)
        return squares(*(_scores_of(self.ranking(x), scores) for x in (found, expected)))

    def _table(self, array: Array) -> Array:
        raise NotImplementedError

    def _counts(self, same_first: Array, same_set: Array, depth: int) -> Counter[str]:
        raise NotImplementedError


class Classifier(Choice):
    kind = "classifier"
    depth = 5

    @property
    def classes(self) -> Dim:
        return product(self.scores.shape[1:])

    def _table(self, array: Array) -> Array:
        return array.reshape(len(array), -1, 1)

    def _counts(self, same_first: Array, same_set: Array, depth: int) -> Counter[str]:
        counts = Counter(items=same_first.size, top1=int(same_first.sum()))
        if depth == self.depth:
            counts["top5"] = int(same_set.sum())
        return counts

    def hits(self, output: Array, label: int, side: str) -> Counter[str]:
        """Whether the batch's first item has `label` as its best class, and among its best five."""
        ranked = self.ranking(output)[0, :, 0]
        counts = Counter({f"{side}_top1": int(ranked[0] == label)})
        if len(ranked) == self.depth and self.classes != self.depth:
            counts[f"{side}_top5"] = int(label in ranked)
        return counts

    def accuracy(self, agreement: Agreement) -> str:
        """The source's and the build's accuracy in words; empty without labels."""
        counts = agreement.counts
        parts = [
            f"top-{n} {counts[f'source_top{n}'] / counts['labelled']:.2%} in the source, "
            f"{counts[f'build_top{n}'] / counts['labelled']:.2%} in the build"
            for n in (1, 5)
            if f"source_top{n}" in counts
        ]
        samples = counted(counts["labelled"], "labelled sample")
        return f"accuracy on {samples}: {'; '.join(parts)}" if parts else ""

    def _has_ties(self, agreement: Agreement) -> bool:
        # `near_ties` counts first places only, since the tail of a softmax ties all the time.
        counts = agreement.counts
        return agreement.near_ties > 0 or counts.get("top5", math.inf) < counts["items"]

    def _figures(self, agreement: Agreement) -> str:
        counts = agreement.counts
        text = f"top-1 agrees in {counts['top1']:,} of {counts['items']:,}"
        if "top5" in counts:
            text += f", top-5 in {counts['top5']:,}"
        return text


class Segmenter(Choice):
    kind = "segmenter"
    depth = 1

    def _table(self, array: Array) -> Array:
        return array.reshape(*array.shape[:2], -1)

    def _counts(self, same_first: Array, same_set: Array, depth: int) -> Counter[str]:
        return Counter(pixels=same_first.size, equal=int(same_first.sum()))

    def _figures(self, agreement: Agreement) -> str:
        equal, pixels = agreement.counts["equal"], agreement.counts["pixels"]
        share = equal * 100_000 // max(pixels, 1) / 1000  # rounded down, so that 100% means all
        return f"{share:g}% of {counted(pixels, 'pixel')} are equal"


def _scores_of(classes: Array, scores: Array) -> Array:
    """The score of each of these classes, or NaN for a number that is no class."""
    is_class = np.isin(classes, np.arange(scores.shape[1]))
    taken = np.take_along_axis(scores, np.where(is_class, classes, 0).astype(np.intp), 1)
    return np.where(is_class, taken, np.nan)
