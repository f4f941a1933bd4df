"""Where values enter and leave a graph."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property

import numpy as np

from netc.ir.dims import Dim
from netc.ir.fillers import Filler
from netc.ir.op import Op, Trait
from netc.ir.types import Array, DType, Ints, Tensor, pinned


@dataclass(frozen=True)
class Input(Op):
    """A tensor that the caller gives.

    `order`, `mean` (numbers or a file's name) and `scale` say how the caller makes it from pixels.
    `is_centred` says that the model subtracts a mean which was built in.
    """

    name: str
    type: Tensor = field(repr=False)
    mean: tuple[float, ...] | str = field(default=(), repr=False)
    scale: float = field(default=1.0, repr=False)
    order: str = field(default="bgr", repr=False)
    layout: str = field(default="nchw", repr=False)
    is_centred: bool = field(default=False, repr=False)

    traits = Trait.FREE

    def infer(self) -> Tensor:
        return self.type


@dataclass(frozen=True)
class Output(Op):
    """Makes its operand a result of the graph. Being a node, it counts as a use."""

    name: str

    traits = Trait.FREE

    def infer(self, x: Tensor) -> tuple[()]:
        return ()


class Stored(Op):
    """A tensor that is known before the network runs. Nothing may write to `array`."""

    array: Array

    __eq__ = object.__eq__
    __hash__ = object.__hash__
    traits = Trait.FREE

    def evaluate(self) -> Array:
        # Three weights in four lie unaligned in their file, and BLAS is 50 times slower on those.
        return np.require(self.array, requirements="A")


@dataclass(frozen=True, eq=False)
class Constant(Stored):
    """Values that passes may fold and that training leaves alone."""

    array: Array = field(repr=False)

    def infer(self) -> Tensor:
        return Tensor.of(self.array)


class Role(StrEnum):
    WEIGHT = "weight"
    BIAS = "bias"
    SCALE = "scale"
    SLOPE = "slope"
    MEAN = "mean"
    VARIANCE = "variance"


@dataclass(frozen=True, eq=False)
class Parameter(Stored):
    """Blob `index` of `layer`. Layers that share a blob read one and the same value.

    `trained` is a view of the weights file. Without it, `filler` draws the values on first use.
    A `fresh` parameter is about to be trained from its filler, so not even -O2 freezes it.
    """

    layer: str
    index: int
    role: Role
    shape: Ints = field(repr=False)
    trained: Array | None = field(default=None, repr=False)
    lr_mult: float = 1.0
    decay_mult: float = 1.0
    shared_as: str = ""
    fresh: bool = False
    filler: Filler = field(default=Filler(), repr=False)
    seed: int = field(default=0, repr=False)

    @cached_property
    def array(self) -> Array:  # type: ignore[override]
        return self.filler.draw(self.shape, self.seed) if self.trained is None else self.trained

    def infer(self) -> Tensor:
        return Tensor(DType.FLOAT32 if self.trained is None else DType.of(self.trained), self.shape)


@dataclass(frozen=True)
class Size(Op):
    """A dimension as a scalar tensor."""

    dim: Dim

    traits = Trait.FREE

    def infer(self) -> Tensor:
        return Tensor(DType.INT64, ())

    def evaluate(self) -> Array:
        return np.array(self.dim, np.int64)


@dataclass(frozen=True)
class Arange(Op):
    """0, 1, ..., stop - 1."""

    stop: Dim

    traits = Trait.FREE

    def infer(self) -> Tensor:
        return Tensor(DType.INT64, (self.stop,))

    def evaluate(self) -> Array:
        return np.arange(pinned(self.stop, "the length"), dtype=np.int64)
