"""Finds the start of an epilogue that the kernels apply in registers: a residual, an activation."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from netc.ir import Array, DType, Node, Op, Value, ops
from netc.passes.schedule.buffers import width
from netc.passes.schedule.kernels import extended


@dataclass
class Epilogue:
    x: Value  # what the registers hold in the end, and `rest` goes on from
    rest: list[Node[Op]]
    residual: Value | None = None
    activation: str = ""  # a member of the C enum
    low: float = 0
    high: float = 0
    slope: Array | None = None
    # Stored tensors by their members of `Layer`, which make floats or bytes of integer sums.
    scales: dict[str, Array | None] = field(default_factory=dict)

    @classmethod
    def split(cls, sums: Value, nodes: Sequence[Node[Op]], *, adds_residual: bool) -> Epilogue:
        epilogue = cls(sums, list(nodes))
        if adds_residual:
            epilogue._take_residual()
        epilogue._take_activation()
        return epilogue

    @classmethod
    def split_integer(
        cls, sums: Value, nodes: Sequence[Node[Op]], *, adds_residual: bool
    ) -> Epilogue:
        """Takes the parts of saturate(activation(x * scale + bias + residual) * gain + shift)."""
        epilogue = cls(sums, list(nodes))
        for name, kind, neutral in ("scale", ops.Mul, 1), ("bias", ops.Add, 0):
            found = epilogue._take_constant(kind)
            epilogue.scales[name] = np.full(width(sums), neutral, "f") if found is None else found
        if adds_residual:
            epilogue._take_residual_of_bytes()
        if adds_residual and epilogue.residual is None:
            epilogue._take_residual()
        epilogue._take_activation()
        epilogue.scales["gain"] = epilogue._take_constant(ops.Mul)
        epilogue.scales["shift"] = epilogue._take_constant(ops.Add)
        if len(epilogue.rest) == 1 and isinstance(epilogue.rest[0].op, ops.Saturate):
            epilogue._take(*epilogue.rest)
        return epilogue

    def _other_operand(self, kind: type[Op]) -> tuple[Node[Op], Value] | None:
        """The only reader of `x`, if it is of this kind, and what else it reads."""
        match self._readers():
            case [node] if isinstance(node.op, kind):
                return node, node.inputs[node.inputs[0] is self.x]
        return None

    def _take_constant(self, kind: type[Op]) -> Array | None:
        found = self._other_operand(kind)
        if found is None or (numbers := per_channel(found[1], self.x)) is None:
            return None
        self._take(found[0])
        return numbers

    def _take_residual_of_bytes(self) -> None:
        """x + cast(q) * scale, as `fold-scales` leaves it."""
        if not (found := self._other_operand(ops.Add)):
            return
        add, scaled = found
        product = scaled.produced_by(ops.Mul) if scaled.is_private_to(add) else None
        if product is None or not product.inputs[0].is_private_to(product):
            return
        cast, scale = product.inputs[0].produced_by(ops.Cast), product.inputs[1]
        if cast is None or cast not in self.rest or (scales := per_channel(scale, self.x)) is None:
            return
        if cast.inputs[0].type == (DType.UINT8, self.x.shape):
            self.residual, self.scales["residual_scale"] = cast.inputs[0], scales
            self._take(cast, product, add)

    def _take(self, *nodes: Node[Op]) -> None:
        self.rest = [node for node in self.rest if node not in nodes]
        self.x = nodes[-1].output

    def _readers(self) -> list[Node[Op]]:
        readers = list(self.x.users)
        return readers if all(node in self.rest for node in readers) else []

    def _take_residual(self) -> None:
        if found := self._other_operand(ops.Add):
            node, other = found
            is_in_memory = not other.is_stored and other.node.group is not node.group
            if is_in_memory and other.shape == self.x.shape:
                self.residual = other
                self._take(node)

    def _take_activation(self) -> None:
        match self._readers():
            case [node] if isinstance(node.op, ops.ReLU):
                self.activation = "SLOPE" if node.op.slope else "RELU"
                if node.op.slope:
                    self.slope = np.full(width(self.x), node.op.slope, np.float32)
                self._take(node)
            case [node] if isinstance(node.op, ops.Clip):
                self.activation, self.low, self.high = "CLIP", node.op.low, node.op.high
                self._take(node)
            case [_, _, _] as readers:
                self._take_learned_slope(readers)

    def _take_learned_slope(self, readers: list[Node[Op]]) -> None:
        """PReLU has been expanded into where(x > 0, x, slope * x)."""
        select = next((node for node in readers if isinstance(node.op, ops.Where)), None)
        if select is None or select.inputs[1] is not self.x:
            return
        is_positive, _, leaked = select.inputs
        test, scaling = is_positive.produced_by(ops.Greater), leaked.produced_by(ops.Mul)
        if test is None or scaling is None or {test, scaling, select} != set(readers):
            return
        zero, slope = test.inputs[1], scaling.inputs[scaling.inputs[0] is self.x]
        if not (is_positive.is_private_to(select) and leaked.is_private_to(select)):
            return
        if (
            zero.is_stored
            and not zero.array.any()
            and (slopes := per_channel(slope, self.x)) is not None
        ):
            self.activation, self.slope = "SLOPE", slopes
            self._take(test, scaling, select)


def per_channel(operand: Value, x: Value) -> Array | None:
    """A stored operand as one number for each channel of `x`, if it is no more than that."""
    if not operand.is_stored or operand.type.size != extended(operand, x.rank)[1]:
        return None
    return np.broadcast_to(operand.array.reshape(-1), width(x))


def affine(x: Value, prologue: Sequence[Node[Op]]) -> Array | None:
    """The gain and the shift [channels, 2] of a chain of sums and products with constants."""
    if not prologue:
        return None
    gain, shift = np.ones(width(x)), np.zeros(width(x))
    for node in prologue:
        if isinstance(node.op, ops.Saturate):  # the kernel rounds, as it takes bytes
            break
        is_first = node.inputs[0] is x
        numbers = per_channel(node.inputs[is_first], x)
        assert numbers is not None, "`fuse-prologues` takes only what acts on whole channels"
        if isinstance(node.op, ops.Mul):
            gain, shift = gain * numbers, shift * numbers
        elif isinstance(node.op, ops.Add):
            shift = shift + numbers
        else:
            gain, shift = (gain, shift - numbers) if is_first else (-gain, numbers - shift)
        x = node.output
    return np.stack([gain, shift], 1).astype(np.float32)
