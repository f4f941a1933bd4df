"""Ends a detector in boxes before or after suppression, as `--detections` asks.

A detection layer has as many rows as it finds boxes, which a static compiler cannot plan for, and
its sorting and NMS need operators that small runtimes lack. Darknet has no such layer at all.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from netc.ir import Blob, Dim, Graph, Node, Op, Trait, Value, ops
from netc.ir.dims import symbol
from netc.ir.ops.boxes import corners, no_detections
from netc.passes.context import Context
from netc.passes.rewriter import apply, rewrite
from netc.passes.simplify import dead_code
from netc.support.diagnostics import error
from netc.support.names import Namer

DARKNET_THRESHOLDS = (0.25, 0.45)  # of scores and of overlaps, in `darknet detect`

_MOST_OF_A_CLASS = 1000  # that enter the suppression of Darknet's heads, which has to sort them

Detector = ops.DetectionOutput | ops.YoloOutput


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


class YoloBoxes(Op):
    """The rows of `YoloHead`s as boxes [N, rows, 4] and scores [N, rows, classes]."""

    traits = Trait.GIVES_INDICES

    def decompose(self, *heads: Value) -> tuple[Value, Value]:
        boxes = (corners(x.slice(2, 0, 4)) for x in heads)
        return ops.Concat(1)(*boxes), ops.Concat(1)(*(x.slice(2, 5, x.shape[2]) for x in heads))


@dataclass(frozen=True)
class LikelyRows(Op):
    """The `count` rows of a `YoloHead` whose score is above `min_score` in some class and image.

    The first row always stays, since runtimes fail on empty tensors.
    """

    count: Dim
    min_score: float

    traits = Trait.GIVES_INDICES
    sensitivity = ()

    def decompose(self, rows: Value) -> Value:
        best = ops.ReduceMax((0, 2))(rows.slice(2, 5, rows.shape[2]))
        is_kept = (best > self.min_score) | (rows.graph.arange(rows.shape[1]) < 1)
        return ops.Take(1)(rows, ops.NonZero(self.count)(is_kept))


class _Padded(Op):
    """Each image has an equal share of the `count` rows: its detections, then its placeholder."""

    @property
    def defines(self) -> set[str]:
        return set()

    def decompose(self, *operands: Value) -> Value:
        assert isinstance(self, Detector)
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


class PaddedDetections(_Padded, ops.DetectionOutput):
    pass


class PaddedYolo(_Padded, ops.YoloOutput):
    pass


def run(graph: Graph, context: Context) -> bool:
    if (form := context.edits.detections) is None:
        return False
    dead_code.run(graph, context)
    _check(graph, context)
    _join_heads(graph, context)
    if form != "boxes":
        apply(graph, context, pad_ssd, reform_yolo)
        return True
    names = Namer([*graph.inputs, *graph.outputs])

    @rewrite(ops.Output)
    def decode(output: Node[ops.Output], context: Context) -> tuple[()] | None:
        node = output.inputs[0].node
        if isinstance(node.op, ops.DetectionOutput):
            results = DecodedBoxes(replace(node.op, count=0)).apply(*node.inputs)
        elif isinstance(node.op, ops.YoloOutput):
            heads = (node.op.head(i, x)(x) for i, x in enumerate(node.inputs))
            results = YoloBoxes().apply(*heads)
        else:
            return None
        for name, value in zip(("boxes", "scores"), results, strict=True):
            graph.add_output(names(name), value)
        return ()

    apply(graph, context, decode)
    dead_code.run(graph, context)
    return True


def lacks_rows(graph: Graph) -> bool:
    """Whether an output holds boxes, but not as DetectionOutput's rows."""
    return any(
        isinstance(op, ops.YoloHead) or (isinstance(op, ops.YoloOutput) and op.centred)
        for op in (value.node.op for value in graph.outputs.values())
    )


@rewrite(ops.DetectionOutput)
def pad_ssd(node: Node[ops.DetectionOutput], context: Context) -> Value | None:
    """Gives each image a fixed number of rows. Where it has more detections, the best stay."""
    op, rows = node.op, context.edits.detections
    if isinstance(op, _Padded) or not isinstance(rows, int):
        return None
    limit = rows if op.keep_top_k is None else min(rows, op.keep_top_k)
    cut = replace(op, count=node.inputs[0].shape[0] * rows, keep_top_k=limit)
    return PaddedDetections(**cut.attributes)(*node.inputs)


@rewrite(ops.YoloOutput)
def reform_yolo(node: Node[ops.YoloOutput], context: Context) -> Value | None:
    """Gives a Caffe port of YOLO DetectionOutput's rows, and a fixed number of them if asked."""
    op, rows = replace(node.op, centred=False), context.edits.detections
    if isinstance(op, _Padded) or not isinstance(rows, int):
        return op(*node.inputs) if node.op.centred else None
    if node.inputs[0].shape[0] != 1:
        message = f"{node.origin} mixes the boxes of a batch, so `--detections` needs one image"
        raise error("bad-option", message, node.origin.span, help="set it with `--input-shape`")
    return PaddedYolo(**replace(op, count=rows).attributes)(*node.inputs)


def _join_heads(graph: Graph, context: Context) -> None:
    """Replaces the outputs of Darknet's heads by the output of one DetectionOutput."""
    if not (heads := [x for x in graph.outputs.values() if x.produced_by(ops.YoloHead)]):
        return
    if len({x.shape[2] for x in heads}) > 1:
        message = "the heads differ in their `classes`, so `--detections` cannot join them"
        raise error("bad-option", message, help="choose among them with `--outputs`")
    with graph.at(*(x.node.origin for x in heads)):
        min_score, max_overlap = context.edits.thresholds or DARKNET_THRESHOLDS
        name, fresh, parts = "detections", Namer(graph.symbol_sources()), heads
        if context.edits.detections == "all":  # the other forms keep every shape static
            # Half the threshold leaves `verify` the rows that rounding could lift over it.
            parts = [LikelyRows(symbol(fresh("likely")), min_score / 2)(x) for x in heads]
        boxes, scores = YoloBoxes().apply(*parts)
        batch, rows, classes = scores.shape
        assert isinstance(classes, int)
        count = symbol(fresh("count"))
        # As offsets from priors of zero, the boxes stay as they are.
        detector = ops.DetectionOutput(
            *(count, classes, -1, "CORNER", max_overlap, min_score, _MOST_OF_A_CLASS),
            variance_in_target=True,
        )
        priors = ops.Expand((1, 2, 4 * rows))(graph.constant(0))
        found = detector(boxes.reshape(batch, 4 * rows), scores, priors)
    found.blob = Blob(name)
    graph.add_output(name, found)

    @rewrite(ops.Output)
    def drop(output: Node[ops.Output], context: Context) -> tuple[()] | None:
        return () if output.inputs[0] in heads else None

    apply(graph, context, drop)


def _check(graph: Graph, context: Context) -> None:
    detectors = [node for node in graph.nodes if isinstance(node.op, Detector | ops.YoloHead)]
    if not detectors:
        message = "`--detections` needs a `DetectionOutput` or a YOLO layer"
        raise error("bad-option", f"{message}, and the outputs come from none")
    if context.edits.thresholds and not graph.find(ops.YoloHead):
        message = f"`--thresholds` is for Darknet's heads, and {detectors[0].origin} has its own"
        raise error("bad-option", message, detectors[0].origin.span)
    for node in detectors:
        for user in node.output.users:
            if not isinstance(user.op, ops.Output):
                message = f"`--detections` would change what {user.origin} reads"
                advice = f"stop before it with `--outputs {node.output.name}`"
                raise error("bad-option", message, user.origin.span, help=advice)
