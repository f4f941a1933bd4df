"""Turns the named, mutable blobs of an init net and a predict net into versions."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import takewhile
from typing import NamedTuple

from netc.formats.caffe2.netdef import INPUT_SHAPE, is_fill
from netc.formats.proto import Message
from netc.frontends.versions import LatestBlobs
from netc.ir import Blob

_WEIGHTED = ("Conv", "FC", "SpatialBN", "InstanceNorm", "AffineChannel", "PRelu")
_WITH_SIDE_OUTPUTS = (
    *("Concat", "DepthConcat", "Dropout", "InstanceNorm"),
    *("LRN", "Reshape", "SpatialBN"),
)


class WiredOperator(NamedTuple):
    op: Message
    bottoms: tuple[Blob, ...]
    tops: tuple[Blob, ...]


class Wiring:
    """The steps of both nets, with the versions of their blobs.

    The inputs are fed between the two nets, so they replace what the init net put there.
    """

    def __init__(self, init: Sequence[Message], predict: Sequence[Message], inputs: Iterable[str]):
        self.latest = LatestBlobs()
        self.unwritten: dict[Blob, None] = {}
        self.inputs = [Blob(name) for name in inputs]
        fed = {blob.name for blob in self.inputs}
        kept = [op for op in init if not (is_fill(op) and fed.issuperset(op.output))]
        self.init = [self._connect(op) for op in kept]
        self.inputs = [self.latest.advance(blob.name) for blob in self.inputs]
        self.predict = [self._connect(op) for op in predict]

    @property
    def side_outputs(self) -> set[Blob]:
        """The masks, sizes and scales that an operator writes after its result."""
        steps = (step for step in self.predict if step.op.type.startswith(_WITH_SIDE_OUTPUTS))
        return {top for step in steps for top in step.tops[1:]}

    @property
    def unread(self) -> list[str]:
        """The outputs of a net that lists none."""
        spent = {blob for step in self.predict for blob in step.bottoms} | self.side_outputs
        tops = (top for step in self.predict for top in step.tops)
        return [top.name for top in tops if top not in spent and self.latest[top.name] == top]

    def _connect(self, op: Message) -> WiredOperator:
        for name in op.input:
            if name not in self.latest:
                self.unwritten[self.latest.advance(name)] = None
        bottoms = tuple(self.latest[name] for name in op.input)
        return WiredOperator(op, bottoms, tuple(map(self.latest.advance, op.output)))


def external_blobs(net: Message) -> list[str]:
    """What a net reads before it writes it, in the order of `external_input` where that has it."""
    read = [blob.name for blob in Wiring((), net.op, ()).unwritten]
    order = {name: i for i, name in enumerate(dict.fromkeys([*net.external_input, *read]))}
    return sorted(read, key=order.__getitem__)


def real_inputs(predict: Message, init: Message | None, named: Iterable[str] = ()) -> list[str]:
    """The external blobs that the caller feeds, as opposed to the weights."""
    external = external_blobs(predict)
    fills = {name: op for op in (init.op if init else ()) for name in op.output}
    weights = weight_names(predict)
    others = [name for name in external if name not in weights]
    declared = {name for name, op in fills.items() if declared_shape(op) is not None}
    chosen = {*named, *declared}
    if init:
        chosen.update(name for name in others if name not in fills)
    if not declared:
        chosen.update(name for name in others if name in fills and is_exported_stub(fills[name]))
    # By custom the init net also fills the first input, with a placeholder.
    first = next(iter(others), None)
    if first is not None and (not chosen or (first in fills and _is_blank(fills[first]))):
        leading = {op.input[0] for op in predict.op if op.input}
        chosen.update({first} & leading)
    # The Predictor binds inputs by position, so any others follow it at the head of the list.
    unset = {name for name in others if name in fills and _is_unset(fills[name]) and not declared}
    chosen.update(takewhile((chosen | unset).__contains__, predict.external_input))
    return [name for name in external if name in chosen]


def weight_names(predict: Message) -> set[str]:
    """The blobs that can only be weights."""
    return {name for op in predict.op if op.type.startswith(_WEIGHTED) for name in op.input[1:]}


def is_exported_stub(fill: Message) -> bool:
    """Whether a fill is a placeholder of `mobile_exporter`.

    `mobile_exporter` gives every blob that it was not told is a weight one zero, as [1, 1].
    """
    given = {argument.name: [*argument.ints, *argument.floats[:2]] for argument in fill.arg}
    return fill.type == "GivenTensorFill" and given == {"shape": [1, 1], "values": [0]}


def declared_shape(fill: Message) -> list[str] | None:
    """The sizes and symbols that netc wrote on the placeholder of an input."""
    for argument in fill.arg:
        if argument.name == INPUT_SHAPE:
            return [str(word, "ascii", "replace") for word in argument.strings]
    return None


def _is_unset(fill: Message) -> bool:
    return fill.type == "ConstantFill" and all(argument.name == "shape" for argument in fill.arg)


def _is_blank(fill: Message) -> bool:
    return not any(argument.f or len(argument.floats) > 1 for argument in fill.arg)
