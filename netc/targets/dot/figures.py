"""What is drawn: the IR, or the layers of a model that could not be lowered.

Arrows run between the versions of a blob, so a layer that works in place makes no cycle.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import nullcontext
from itertools import groupby
from typing import NamedTuple

from netc.ir import Blob, Graph, Node, Op, Origin, Shape, Value, ops
from netc.ir.types import describe
from netc.passes.schedule.machine import Kind
from netc.targets.dot.drawing import Colour, Drawing

_MOST_LAYERS = 4

# By the name of an op or of a layer's type, of whatever format. The first match counts.
_COLOURS = {
    Colour.BOUNDARY: r"^(Input|Output)$|Data$",
    Colour.OTHER: r"Loss",
    Colour.PRODUCT: r"(?i:conv)|Linear|InnerProduct|^FC|MatMul|LSTM|RNN|Embed",
    Colour.POOLING: r"(?i:pool)|Pyramid|Reduc|Upsample|Resize|Interp",
    Colour.NORMALISATION: r"Norm|BN|LRN|MVN|Standardize|Scale|Bias|Softmax",
    Colour.MOVEMENT: r"Concat|Slice|Split|Reshape|Flatten|Transpose|Permute|Pad|Crop|Shuffle|Tile"
    r"|Expand|Identity|Dropout|Cast",
    Colour.ELEMENTWISE: r"(?i:relu|tanh)|Sigmoid|Eltwise|Sum$|^(Add|Mul)$",
}


class LayerSketch(NamedTuple):
    """As much of a source layer as is known without lowering it."""

    origin: Origin
    bottoms: tuple[Blob, ...]
    tops: tuple[Blob, ...]
    is_supported: bool


def draw_graph(graph: Graph) -> Drawing:
    drawing, boxes = Drawing(graph.name), dict[Node[Op], int]()
    drawn = (node for node in graph.nodes if not isinstance(node.op, ops.Stored))
    for group, members in groupby(drawn, key=lambda node: node.group):
        nodes = list(members)
        is_fused = group and len(nodes) > 1 and group.kind not in (Kind.COLD, Kind.DYNAMIC)
        with drawing.frame(str(group)) if is_fused else nullcontext():
            boxes.update((node, drawing.box(_caption(node), _op_colour(node.op))) for node in nodes)
    for node, box in boxes.items():
        for value in node.inputs:
            if not value.is_stored:
                drawing.arrow(boxes[value.node], box, [_news(value), describe(value.shape)])
    return drawing


def draw_layers(title: str, layers: Iterable[LayerSketch], shapes: Mapping[Blob, Shape]) -> Drawing:
    """Shapes show where they are known. Of what no layer writes, only names can be listed."""
    drawing, writers = Drawing(title), dict[Blob, int]()
    for layer in layers:
        name, type, _ = layer.origin
        unwritten = [blob.name for blob in layer.bottoms if blob not in writers]
        lines = [
            type if layer.is_supported else f"{type} (unsupported)",
            name,
            *_shortened(unwritten),
        ]
        box = drawing.box(lines, _colour(type) if layer.is_supported else Colour.UNSUPPORTED)
        for blob in filter(writers.__contains__, layer.bottoms):
            shape = shapes.get(blob)
            drawing.arrow(writers[blob], box, [blob.name, "" if shape is None else describe(shape)])
        writers.update(dict.fromkeys(layer.tops, box))
    return drawing


def _caption(node: Node[Op]) -> Iterator[str]:
    if isinstance(node.op, ops.Input | ops.Output):
        yield node.op.name
        return
    yield " ".join([node.op.kind, *_geometry(node)])
    yield from _shortened([origin.layer for origin in node.origins])
    if node.engine:
        yield f"on {node.engine.name}"


def _geometry(node: Node[Op]) -> Iterator[str]:
    if isinstance(op := node.op, ops.Convolution | ops.Pool):
        yield describe(op.kernel if isinstance(op, ops.Pool) else node.inputs[1].shape[2:])
        if max(op.stride) > 1:
            yield f"/{op.stride[0] if len(set(op.stride)) == 1 else describe(op.stride)}"
        if isinstance(op, ops.Convolution) and op.groups > 1:
            yield f"in {op.groups} groups"


def _news(value: Value) -> str:
    """The name of the blob, unless a box beside the arrow says as much."""
    named = {origin.layer for origin in value.node.origins}
    is_told = value.produced_by(ops.Input) or value.name in named
    return value.name if value.blob and not value.blob.version and not is_told else ""


def _shortened(names: list[str]) -> list[str]:
    if len(names) <= _MOST_LAYERS:
        return names
    return [*names[: _MOST_LAYERS - 1], f"and {len(names) - _MOST_LAYERS + 1} more"]


def _op_colour(op: Op) -> Colour:
    colour = _colour(op.kind)
    is_elementwise = isinstance(op, ops.Elementwise | ops.Activation)
    return Colour.ELEMENTWISE if colour is Colour.OTHER and is_elementwise else colour


def _colour(kind: str) -> Colour:
    matches = (colour for colour, pattern in _COLOURS.items() if re.search(pattern, kind))
    return next(matches, Colour.OTHER)
