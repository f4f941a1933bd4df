"""Gives a detector outputs of fixed shapes, as `--detections` asks.

A DetectionOutput has as many rows as it finds boxes, which a static compiler cannot plan for, and
its sorting and NMS need operators that small runtimes lack.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from netc.ir import Graph, Node, Op, Trait, Value, ops
from netc.ir.ops.boxes import no_detections
from netc.passes.context import Context
from netc.passes.rewriter import apply, rewrite
from netc.passes.simplify import dead_code
from netc.support.diagnostics import error
from netc.support.names import Namer


@dataclass(frozen=True)
class DecodedBoxes(Op):
    """What `detector` would sort and suppress.

    That is boxes [N, priors, 4], or [N, priors, classes, 4] where each class has its own, and
    scores [N, priors, classes].
    """

    detector: ops.DetectionOutput

    traits = Trait.GIVES_INDICES

    def decompose(self, *operands: Value) -> tuple[Value, Value]:
        boxes, scores = self.detector.decoded(*operands)
        if self.detector.shared_location:
            return boxes.reshape(*scores.shape[:2], 4), scores
        return boxes.transpose(0, 2, 1, 3), scores


class PaddedDetections(ops.DetectionOutput):
    """Each image has an equal share of the `count` rows: its detections, then its placeholder."""

    @property
    def defines(self) -> set[str]:
        return set()

    def decompose(self, *operands: Value) -> Value:
        table, kept = self.candidates(*operands)
        graph, batch = kept.graph, kept.shape[0]
        rows = self.count // batch
        table, kept = ops.Pad(((0, rows), (0, 0)))(table), ops.Pad(((0, rows),))(kept)
        earliness = kept.shape[1] - graph.arange(kept.shape[1])
        found, places = ops.TopK(rows).apply(kept * earliness)
        placeholders = no_detections(graph.arange(batch)).reshape(batch, 1, 7)
        each = ops.Expand((batch, 7, rows))(places.reshape(batch, 1, rows))
        chosen = ops.Gather()(table.transpose(0, 2, 1), each).transpose(0, 2, 1)
        padded = ops.Where()(found.reshape(batch, rows, 1) > 0, chosen, placeholders)
        return padded.reshape(1, 1, self.count, 7)


def run(graph: Graph, context: Context) -> bool:
    if (form := context.edits.detections) is None:
        return False
    dead_code.run(graph, context)
    _check(graph)
    if isinstance(form, int):
        return apply(graph, context, pad)
    names = Namer([*graph.inputs, *graph.outputs])

    @rewrite(ops.Output)
    def decode(output: Node[ops.Output], context: Context) -> tuple[()] | None:
        if not (node := output.inputs[0].produced_by(ops.DetectionOutput)):
            return None
        results = DecodedBoxes(replace(node.op, count=0)).apply(*node.inputs)
        for name, value in zip(("boxes", "scores"), results, strict=True):
            graph.add_output(names(name), value)
        return ()

    apply(graph, context, decode)
    dead_code.run(graph, context)
    return True


@rewrite(ops.DetectionOutput)
def pad(node: Node[ops.DetectionOutput], context: Context) -> Value | None:
    """Where an image has more detections than rows, the best stay."""
    op, rows = node.op, context.edits.detections
    if isinstance(op, PaddedDetections) or not isinstance(rows, int):
        return None
    limit = rows if op.keep_top_k is None else min(rows, op.keep_top_k)
    cut = replace(op, count=node.inputs[0].shape[0] * rows, keep_top_k=limit)
    return PaddedDetections(**cut.attributes)(*node.inputs)


def _check(graph: Graph) -> None:
    if not (detectors := graph.find(ops.DetectionOutput)):
        message = "`--detections` needs a `DetectionOutput` layer, and the outputs come from none"
        raise error("bad-option", message)
    for node in detectors:
        for user in node.output.users:
            if not isinstance(user.op, ops.Output):
                message = f"`--detections` would change what {user.origin} reads"
                advice = f"stop before it with `--outputs {node.output.name}`"
                raise error("bad-option", message, user.origin.span, help=advice)
