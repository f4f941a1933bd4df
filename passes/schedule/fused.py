"""A fused group taken apart into what a template needs: prologue, core and epilogue."""

from __future__ import annotations

from itertools import dropwhile
from typing import NamedTuple

from netc.ir import Dim, Ints, Node, Op, Value, ops
from netc.ir.dims import product
from netc.ir.types import pinned, pinned_shape
from netc.passes.schedule.buffers import width
from netc.passes.schedule.fusion import Step
from netc.passes.schedule.kernels import is_pointwise, is_subsample
from netc.passes.schedule.machine import Kind


class Fused(NamedTuple):
    kind: Kind
    prologue: list[Node[Op]]
    core: list[Node[Op]]  # empty in a pointwise kernel, which is all epilogue
    epilogue: list[Node[Op]]

    @classmethod
    def of(cls, step: Step) -> Fused:
        """Splits a step into its parts. The subsamples that the epilogue reads are in none."""
        nodes = [*dropwhile(is_subsample, step.nodes[:-1]), step.nodes[-1]]
        core = [i for i, node in enumerate(nodes) if not is_pointwise(node)]
        start, stop = (core[0], core[-1] + 1) if core else (0, 0)
        return cls(step.kind, nodes[:start], nodes[start:stop], nodes[stop:])

    @property
    def lead(self) -> Node[Op]:
        """The node that carries the engine."""
        return self.core[-1] if self.core else self.epilogue[-1]

    @property
    def x(self) -> Value:
        """The tensor in memory that the core reads, through the prologue if there is one."""
        read = Step(self.kind, self.prologue + self.core).inputs
        return next((value for value in read if not value.is_stored), read[0])

    @property
    def y(self) -> Value:
        return (self.epilogue or self.core)[-1].output

    @property
    def rows(self) -> Dim:
        return self.y.shape[0] * pixels(self.y)

    @property
    def columns(self) -> int:
        return width(self.y)

    @property
    def window(self) -> Window:
        """The geometry of the core. A layer without one has a window of all that it reads."""
        for node in self.core:
            if isinstance(op := node.op, ops.Conv):
                kernel = pinned_shape(node.inputs[1].shape[2:], "the kernel")
                return Window(kernel, op.stride, op.pads, op.dilation, op.groups)
            if isinstance(op, ops.Pool):
                return Window(op.kernel, op.stride, op.pads)
        return Window(pinned_shape(self.x.shape[2:], "the features") or (1, 1))

    @property
    def depth(self) -> int:
        """The length of each sum of a convolution or an inner product."""
        return pinned(product(self.lead.inputs[1].shape[1:]), "the weights")


class Window(NamedTuple):
    kernel: Ints
    stride: Ints = (1, 1)
    pads: tuple[tuple[int, int], ...] = ((0, 0), (0, 0))
    dilation: Ints = (1, 1)
    groups: int = 1

    @property
    def is_one_pixel(self) -> bool:
        """Whether each row of the result reads the same row of the input."""
        return self[:3] == Window((1, 1))[:3]


def pixels(value: Value) -> Dim:
    return product(value.shape[2:])
