"""Collects layers. Each top is a blob of its own until naming.py puts layers in place."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from netc.formats.caffe.schema import FILLER_FIELDS, SCHEMA
from netc.formats.proto import Message
from netc.ir import Array, Graph, Node, Op, Origin, Shape, Value, ops
from netc.ir.fillers import Filler
from netc.support.names import Namer
from netc.targets.spellings import Spellings
from netc.targets.views import array_of

spells = Spellings()

_LAYER = SCHEMA["LayerParameter"]
_BLOCKS = {name.removesuffix("_param").replace("_", ""): name for name in _LAYER.fields} | {
    "deconvolution": "convolution_param",
    "im2col": "convolution_param",
    "lstm": "recurrent_param",
    "rnn": "recurrent_param",
    "normalize": "norm_param",
    "softmaxwithloss": "softmax_param",
}
# These are written even at their default value. Caffe asks whether the first were given, and
# OpenCV requires the others, or has other defaults for them.
_BY_PRESENCE = (
    *("ignore_label", "use_global_stats", "confidence_threshold", "pool", "operation"),
    *("share_location", "background_label_id", "keep_top_k", "code_type", "clip", "channel_shared"),
)


@dataclass(eq=False)
class Top:
    layer: Layer
    label: str | None = None  # the source's name for it


@dataclass(eq=False)
class Layer:
    """`message` has all but the names and the blobs."""

    message: Message
    origin: Origin
    bottoms: list[Top]
    blobs: list[Array] = field(default_factory=list)
    tops: list[Top] = field(default_factory=list)


Operand: TypeAlias = Value | Top


class Builder:
    """Calling it adds a layer for the node that `begin` named, and gives its top."""

    node: Node[Op]

    def __init__(self, graph: Graph) -> None:
        self.layers: list[Layer] = []
        self.slices: dict[tuple[Value, int, int, int], Top] = {}  # by operand, axis and bounds
        self._graph = graph
        self._tops: dict[Value, Top] = {}
        self._shared: dict[Value, str] = {}
        self._fresh_share = Namer([""])

    def __call__(self, type: str, *bottoms: Operand, **settings: Any) -> Top:
        return self.several(1, type, *bottoms, **settings)[0]

    def several(
        self,
        tops: int,
        type: str,
        *bottoms: Operand,
        blobs: Sequence[Value | Array] = (),
        **param: Any,
    ) -> list[Top]:
        """`param` are the fields of the layer's own block."""
        layer = Layer(_LAYER(type=type), self.node.origin, [*map(self.top, bottoms)])
        layer.tops = [Top(layer) for _ in range(tops)]
        self.hold(layer, blobs, **param)
        self.layers.append(layer)
        return layer.tops

    def begin(self, node: Node[Op]) -> None:
        self.node = node

    def finish(self, results: Sequence[Top]) -> None:
        for value, top in zip(self.node.outputs, results, strict=True):
            self._tops[value] = top
            if value.blob:
                top.label = value.blob.name
            message = top.layer.message
            weight = self._graph.loss_weights.get(value.blob, 0) if value.blob else 0
            if len(top.layer.tops) == 1 and weight != message.type.endswith("Loss"):
                message["loss_weight"] = [weight]

    def top(self, operand: Operand) -> Top:
        if isinstance(operand, Top):
            return operand
        if operand not in self._tops:
            self._tops[operand] = self._constant(operand)
        return self._tops[operand]

    def filled(self, shape: Shape, value: float) -> Top:
        filler = _changed(SCHEMA["FillerParameter"](), {"value": value})
        return self("DummyData", shape=[{"dim": shape}], data_filler=[filler])

    def _constant(self, value: Value) -> Top:
        array = array_of(value)
        if value.is_constant and array.min() == array.max():
            return self.filled(array.shape, float(array.min()))
        top = self("Parameter", blobs=[value], shape={"dim": array.shape})
        if value.is_constant:
            top.layer.message["param"] = [{"lr_mult": 0, "decay_mult": 0}]
        return top

    def hold(self, layer: Layer, blobs: Sequence[Value | Array], **param: Any) -> None:
        """Gives a layer its blobs, in place of any that it had, and sets fields of its block."""
        if not (block := _BLOCKS.get(layer.message.type.lower())):
            return
        own, specs, layer.blobs = _changed(layer.message[block], param), [], []
        for blob in blobs:
            layer.blobs.append(array_of(blob) if isinstance(blob, Value) else np.asarray(blob))
            specs.append(spec := SCHEMA["ParamSpec"]())
            if isinstance(blob, Value) and (stored := blob.produced_by(ops.Parameter)):
                op = stored.op
                rates = {"lr_mult": op.lr_mult, "decay_mult": op.decay_mult}
                _changed(spec, {"name": self._share(blob, op), **rates})
                _set_filler(own, op)
                # A merged BatchNorm and Scale become two layers again.
                layer.origin = next(
                    (o for o in self.node.origins if o.layer == op.layer), layer.origin
                )
        layer.message["param"] = specs if any(spec.given for spec in specs) else None
        layer.message[block] = own if own.given else None

    def _share(self, value: Value, op: ops.Parameter) -> str:
        readers = [reader for user in value.users for reader in _readers(user)]
        if len(readers) > 1 and value not in self._shared:
            self._shared[value] = self._fresh_share(op.shared_as or f"{op.layer}_{op.role}")
        return self._shared.get(value, "")


def _readers(node: Node[Op]) -> list[Node[Op]]:
    return list(node.output.users) if isinstance(node.op, ops.Transpose) else [node]


def _changed(message: Message, values: dict[str, Any]) -> Message:
    """Sets the fields that differ from their defaults."""
    for name, value in values.items():
        default = message.schema.fields[name].default
        is_needed = name in _BY_PRESENCE or name.endswith(("_h", "_w"))
        if isinstance(value, float) and isinstance(default, float):
            value = float(np.float32(value))
        if is_needed or value != default or message.schema.fields[name].repeated:
            message[name] = value
    return message


def _set_filler(own: Message, op: ops.Parameter) -> None:
    if len(op.shape) > 4 and op.filler.kind not in ("constant", "gaussian", "uniform"):
        return  # Caffe 1.0 aborts where the others meet a blob of five axes
    names = ["bias_filler"] if op.role == ops.Role.BIAS else []
    name = next(
        (n for n in (*names, "weight_filler", "filler", "scale_filler") if n in own.schema.fields),
        None,
    )
    if name and op.filler != Filler():
        own[name] = _changed(own[name], dict(zip(FILLER_FIELDS, op.filler, strict=True)))
