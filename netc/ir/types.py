"""Tensor types, and the checks that shape rules are written with."""

from __future__ import annotations

from enum import StrEnum
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from netc.ir.dims import Dim, Shape, differ, product

Array: TypeAlias = NDArray[Any]
Ints: TypeAlias = tuple[int, ...]

FLT_MAX = float(np.finfo(np.float32).max)
FLT_MIN = float(np.finfo(np.float32).tiny)


class DType(StrEnum):
    FLOAT32 = "float32"
    FLOAT16 = "float16"
    BFLOAT16 = "bfloat16"
    INT64 = "int64"
    INT32 = "int32"
    INT8 = "int8"
    UINT8 = "uint8"
    BOOL = "bool"

    @classmethod
    def of(cls, array: Array) -> DType:
        return cls.FLOAT32 if array.dtype == np.float32 else cls(array.dtype.name)

    @property
    def numpy(self) -> np.dtype[Any]:
        if self is DType.BFLOAT16:
            import ml_dtypes

            bfloat16: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
            return bfloat16
        return np.dtype(self.value)

    @property
    def is_float(self) -> bool:
        return self in (DType.FLOAT32, DType.FLOAT16, DType.BFLOAT16)


class Tensor(NamedTuple):
    dtype: DType
    shape: Shape

    @classmethod
    def of(cls, array: Array) -> Tensor:
        return cls(DType.of(array), array.shape)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Dim:
        return product(self.shape)

    def shaped(self, *shape: Dim) -> Tensor:
        return Tensor(self.dtype, shape)

    def resized(self, axis: int, extent: Dim) -> Tensor:
        return self.shaped(*self.shape[:axis], extent, *self.shape[axis + 1 :])

    def admits(self, other: Tensor) -> bool:
        """Whether the two can be one type at run time."""
        return self == other or (self.dtype == other.dtype and agree(self.shape, other.shape))

    def __str__(self) -> str:
        return f"{self.dtype}[{', '.join(map(str, self.shape))}]"


class ShapeError(Exception):
    """An op cannot take its operands. Whoever emitted it adds the layer and the line."""

    code = "shape-mismatch"


class PinnedSizeError(ShapeError):
    """A size is symbolic where it has to be a number."""

    code = "pinned-size"


def describe(shape: Shape) -> str:
    """A shape as messages spell it: 1x3x224x224."""
    dims = (str(dim) if isinstance(dim, int) or dim.name else f"({dim})" for dim in shape)
    return "x".join(dims) or "a scalar"


def plain_shape(shape: Shape) -> tuple[int | str, ...]:
    """A shape as users get it: a size that is known only at run time is a string."""
    return tuple(dim if isinstance(dim, int) else str(dim) for dim in shape)


def pinned(dim: Dim, what: str) -> int:
    if not isinstance(dim, int):
        raise PinnedSizeError(f"{what} must be a fixed number, but it is {dim}")
    return dim


def pinned_shape(shape: Shape, what: str) -> Ints:
    return tuple(pinned(dim, what) for dim in shape)


def agree(a: Shape, b: Shape) -> bool:
    """Whether two shapes may be equal. What cannot be proved is left to run time."""
    return a == b or (len(a) == len(b) and not any(map(differ, a, b)))


def common(a: Shape, b: Shape, what: str = "the inputs") -> Shape:
    """The shape that `a` and `b` must both have."""
    if not agree(a, b):
        raise ShapeError(f"{what} differ in shape: {describe(a)} and {describe(b)}")
    return tuple(n if isinstance(n, int) else m for m, n in zip(a, b, strict=True))


def broadcast(*shapes: Shape) -> Shape:
    rank = max(map(len, shapes))
    result: list[Dim] = [1] * rank
    for shape in shapes:
        for axis, dim in enumerate(shape, rank - len(shape)):
            if dim == 1:
                continue
            if result[axis] != 1 and differ(result[axis], dim):
                raise ShapeError(f"shapes {' and '.join(map(describe, shapes))} do not broadcast")
            if result[axis] == 1 or isinstance(dim, int):
                result[axis] = dim
    return tuple(result)


def expect_shape(actual: Shape, wanted: Shape, what: str) -> None:
    if not agree(actual, wanted):
        raise ShapeError(f"{what} has shape {describe(actual)}, expected {describe(wanted)}")


def expect_rank(shape: Shape, rank: int, what: str = "the input") -> None:
    if len(shape) != rank:
        raise ShapeError(f"{what} must have {rank} axes, but it is {describe(shape)}")
