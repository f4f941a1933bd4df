"""Caffe's recurrent layers. `cont` multiplies the state, so it can reset it at any step."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Generic, NamedTuple, TypeVar

from netc.ir.op import Op, Trait
from netc.ir.ops.elementwise import Sigmoid, Tanh
from netc.ir.ops.linear import Linear
from netc.ir.ops.shape import Concat, Expand
from netc.ir.types import ShapeError, Tensor, expect_rank, expect_shape, pinned
from netc.support import limits

if TYPE_CHECKING:
    from netc.ir.graph import Value

T = TypeVar("T")


class RecurrentOperands(NamedTuple, Generic[T]):
    """The operands in their order: Caffe's bottoms, then its blobs."""

    x: T  # [T, N, I]
    cont: T  # [T, N]
    static: T | None  # [N, S]
    states: tuple[T, ...]  # each [1, N, H]; none unless exposed
    input_weight: T
    bias: T
    static_weight: T | None
    hidden_weight: T
    readout: tuple[T, ...]  # an RNN's output weight and bias


@dataclass(frozen=True)
class Recurrent(Op):
    """A recurrent layer. It gives [T, N, H], then the last states if they are `exposed`.

    States that are not exposed start at 0.
    """

    static: bool = False
    exposed: bool = False
    state_count: ClassVar[int]

    traits = Trait.NARROWS
    sensitivity = ()

    def unpack(self, operands: tuple[T, ...]) -> RecurrentOperands[T]:
        rest = iter(operands)
        x, cont = next(rest), next(rest)
        static = next(rest) if self.static else None
        states = tuple(next(rest) for _ in range(self.state_count if self.exposed else 0))
        weight, bias = next(rest), next(rest)
        static_weight = next(rest) if self.static else None
        return RecurrentOperands(
            x, cont, static, states, weight, bias, static_weight, next(rest), tuple(rest)
        )

    def infer(self, *operands: Tensor) -> tuple[Tensor, ...]:
        given = self.unpack(operands)
        steps, batch, _ = given.x.shape
        hidden = given.hidden_weight.shape[1]
        if not 0 < pinned(steps, "the number of time steps") <= limits.UNROLLED_STEPS:
            raise ShapeError(
                f"{steps} time steps are outside the limit of 1 to {limits.UNROLLED_STEPS}"
            )
        expect_shape(given.cont.shape, (steps, batch), "`cont`")
        if given.static is not None:
            expect_shape(given.static.shape[:1], (batch,), "the batch of the static input")
        for state in given.states:
            expect_shape(state.shape, (1, batch, hidden), "the initial state")
        return given.x.shaped(steps, batch, hidden), *given.states

    def decompose(self, *operands: Value) -> tuple[Value, ...]:
        given = self.unpack(operands)
        driven = _each_step(given.x, lambda x: Linear()(x, given.input_weight, given.bias))
        if given.static is not None and given.static_weight is not None:
            driven = driven + Linear()(given.static, given.static_weight)
        states = given.states
        if not states:
            zero = given.x.graph.constant(0, given.x.dtype)
            shape = 1, given.x.shape[1], given.hidden_weight.shape[1]
            states = (Expand(shape)(zero),) * self.state_count
        y, *last = Recurrence().apply(driven, given.cont, given.hidden_weight, *states)
        if given.readout:
            y = _each_step(y, lambda h: Tanh()(Linear()(h, *given.readout)))
        return y, *(last if self.exposed else ())


def _each_step(x: Value, layer: Callable[[Value], Value]) -> Value:
    """Applies `layer` to all steps of `x` [T, N, features] at once, as the rows of one matrix."""
    steps, batch, features = x.shape
    y = layer(x.reshape(steps * batch, features))
    return y.reshape(steps, batch, y.shape[1])


class LSTM(Recurrent):
    """Long short-term memory, with the states h and c."""

    state_count = 2


class RNN(Recurrent):
    """A tanh recurrence with the state h. Its first result is not h but tanh(W h + b)."""

    state_count = 1


class Recurrence(Op):
    """The loop of a `Recurrent`: an LSTM's if it has two states, and otherwise an RNN's.

    `driven` [T, N, gates] is what the inputs add to the gates. It gives h at each step, [T, N, H],
    and then the last states. A target that has no loop gets the steps unrolled.
    """

    def infer(
        self, driven: Tensor, cont: Tensor, weight: Tensor, *states: Tensor
    ) -> tuple[Tensor, ...]:
        return driven.resized(2, weight.shape[1]), *states

    def decompose(
        self, driven: Value, cont: Value, weight: Value, *states: Value
    ) -> tuple[Value, ...]:
        steps, batch = cont.shape
        history = []
        for t in range(pinned(steps, "the number of time steps")):
            keeps = cont.slice(0, t, t + 1)
            recalled = Linear()(states[0] * keeps.reshape(1, batch, 1), weight)
            gates = driven.slice(0, t, t + 1) + recalled
            if len(states) == 1:
                states = (Tanh()(gates),)
            else:
                states = LSTMUnit().apply(states[1], gates, keeps)[::-1]
            history.append(states[0])
        return Concat(0)(*history), *states


class LSTMUnit(Op):
    """One step: the new c and h from c [1, N, H], gates [1, N, 4H] as i, f, o, g, and `cont`."""

    def decompose(self, c: Value, gates: Value, cont: Value) -> tuple[Value, Value]:
        expect_rank(c.shape, 3, "the cell state")
        _, batch, hidden = c.shape
        expect_shape(gates.shape, (1, batch, 4 * hidden), "the gate input")
        expect_shape(cont.shape, (1, batch), "`cont`")
        i, f, o, g = (gates.slice(2, n * hidden, (n + 1) * hidden) for n in range(4))
        c = cont.reshape(1, batch, 1) * Sigmoid()(f) * c + Sigmoid()(i) * Tanh()(g)
        return c, Sigmoid()(o) * Tanh()(c)
