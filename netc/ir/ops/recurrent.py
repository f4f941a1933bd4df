"""Caffe's recurrent layers. `cont` multiplies the state, so it can reset it at any step."""

from __future__ import annotations

from collections.abc import Callable, Iterator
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
    """Gives [T, N, H], and then the final states if they are `exposed`. Hidden ones start at 0."""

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

    def _unroll(
        self,
        given: RecurrentOperands[Value],
        cell: Callable[[Value, Value, tuple[Value, ...]], tuple[Value, ...]],
    ) -> Iterator[tuple[Value, ...]]:
        """The states after each step, hidden state first."""
        steps, batch, _ = given.x.shape
        driven = Linear()(given.x, given.input_weight, given.bias)
        if given.static is not None and given.static_weight is not None:
            driven = driven + Linear()(given.static, given.static_weight)
        states = given.states
        if not states:
            zero = given.x.graph.constant(0, given.x.dtype)
            states = (Expand((1, batch, given.hidden_weight.shape[1]))(zero),) * self.state_count
        for t in range(pinned(steps, "the number of time steps")):
            cont = given.cont.slice(0, t, t + 1)
            recalled = Linear()(states[0] * cont.reshape(1, batch, 1), given.hidden_weight)
            states = cell(driven.slice(0, t, t + 1) + recalled, cont, states)
            yield states


class LSTM(Recurrent):
    """The states are h and c."""

    state_count = 2

    def decompose(self, *operands: Value) -> tuple[Value, ...]:
        def cell(gates: Value, cont: Value, states: tuple[Value, ...]) -> tuple[Value, ...]:
            return LSTMUnit().apply(states[1], gates, cont)[::-1]

        history = list(self._unroll(self.unpack(operands), cell))
        return Concat(0)(*(h for h, _ in history)), *(history[-1] if self.exposed else ())


class RNN(Recurrent):
    """The first result is not the state h but tanh(W h + b)."""

    state_count = 1

    def decompose(self, *operands: Value) -> tuple[Value, ...]:
        given = self.unpack(operands)
        history = list(self._unroll(given, lambda z, _cont, _states: (Tanh()(z),)))
        y = Tanh()(Linear()(Concat(0)(*(h for (h,) in history)), *given.readout))
        return y, *(history[-1] if self.exposed else ())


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
