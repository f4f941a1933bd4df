"""pycaffe's `Blob`. Its contents and its shape may be left to be worked out when they are read."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from netc import ir
from netc.ir import Array, Ints
from netc.ir.types import describe
from netc.support import limits
from netc.support.diagnostics import error
from netc.tools.pycaffe.wording import WORDING
from netc.tools.standin.lowered import Run
from netc.tools.standin.memory import Buffer, Parameter, copied
from netc.tools.standin.network import Key

_EMPTY = np.zeros(0, np.float32)


class Memory:
    """The floats of one blob, or of several that share them. It grows, and never shrinks."""

    __slots__ = ("_buffer", "_wanted_until", "_was_read", "capacity", "pending")

    def __init__(self) -> None:
        self.capacity = 0
        self.pending: tuple[Run, ir.Blob] | None = None  # contents that nobody has asked for yet
        self._buffer = Buffer(_EMPTY)
        self._was_read, self._wanted_until = False, 0

    def view(self, shape: Ints) -> Array:
        return self._read(size := math.prod(shape)).view(size).reshape(shape)

    def copy(self, shape: Ints, spare: Array | None) -> Array:
        return copied(self._read(size := math.prod(shape)).flat[:size].reshape(shape), spare)

    def store(self, array: Array) -> None:
        self.pending = None
        if array.size > len(self._buffer.flat):
            self._grow(array.size)
        self._buffer.flat[: array.size] = array.ravel()

    def is_wanted(self, forwards: int) -> bool:
        """Whether the next forward, after so many, should give the contents at once.

        A read counts for about as many forwards as came before it. So a blob that is read
        regularly is always ready, and a summary that was printed once soon costs nothing.
        """
        if self._was_read:
            self._was_read, self._wanted_until = False, 2 * forwards + 8 * bool(forwards)
        return forwards < self._wanted_until or self._buffer.root() is not None

    def _read(self, size: int) -> Buffer:
        if self.pending:
            run, blob = self.pending
            self.store(run.value(blob))
        if size > len(self._buffer.flat):
            self._grow(size)
        self._was_read = True
        return self._buffer

    def _grow(self, size: int) -> None:
        self._buffer = Buffer(np.zeros(max(size, self.capacity), np.float32))


class Blob:
    """`data` and `diff` are writable views, which later passes read and overwrite."""

    def __init__(self, memory: Memory | None = None) -> None:
        self.memory, self.diff_memory = memory or Memory(), Memory()
        self.written_by: tuple[Run, ir.Blob] | None = None  # which decides the shape, if set
        self._dims: Ints = ()

    @property
    def dims(self) -> Ints:
        if self.written_by:
            run, blob = self.written_by
            self._dims, self.written_by = run.shape(blob), None
        return self._dims

    @property
    def data(self) -> Array:
        return self.memory.view(self.dims)

    @property
    def diff(self) -> Array:
        return self.diff_memory.view(self.dims)

    @property
    def shape(self) -> list[int]:
        return list(self.dims)

    @property
    def count(self) -> int:
        return math.prod(self.dims)

    num = property(lambda self: self._legacy(0))
    channels = property(lambda self: self._legacy(1))
    height = property(lambda self: self._legacy(2))
    width = property(lambda self: self._legacy(3))

    @WORDING.function
    def reshape(self, *dims: int) -> None:
        """Changes this blob alone. Within its largest size so far, its memory stays."""
        shape = tuple(map(operator.index, dims))
        if (size := math.prod(shape)) > limits.BLOB_ELEMENTS or min(shape, default=0) < 0:
            raise error("limit", f"a blob cannot have the shape {describe(shape)}")
        self._dims, self.written_by = shape, None
        self.memory.capacity = max(self.memory.capacity, size)

    def share(self, other: Blob) -> None:
        """Makes this blob use the very memory of the other."""
        self._expect_twin(other)
        self.memory = other.memory

    @WORDING.function
    def _expect_twin(self, other: Blob) -> None:
        if type(other) is not type(self) or other.dims != self.dims:
            message = f"weights of {describe(self.dims)} can share only weights of that shape"
            raise error("weights-mismatch", message, help="copy values with `.data[...] = `")

    def _legacy(self, axis: int) -> int:
        return (*self.dims, 1, 1, 1, 1)[axis]


class SplitTop(Blob):
    """A top of a Split that Caffe inserts: its bottom's data, with a diff of its own."""

    def __init__(self, bottom: Blob) -> None:
        super().__init__(bottom.memory)
        self._bottom = bottom

    @property
    def dims(self) -> Ints:
        return self._bottom.dims


class ParameterBlob(Blob):
    """A blob of a layer's weights, which a net keeps in `table`."""

    def __init__(self, table: dict[Key, Parameter], key: Key, shape: Ints) -> None:
        super().__init__()
        self._table, self.key, self._dims = table, key, shape

    @property
    def parameter(self) -> Parameter:
        return self._table[self.key]

    @property
    def data(self) -> Array:
        return self.parameter.view(self._dims)

    @WORDING.function
    def reshape(self, *dims: int) -> None:
        if math.prod(dims) != self.count:
            message = f"a layer's weights of {describe(self._dims)} cannot become {describe(dims)}"
            raise error("weights-mismatch", message, help="edit the prototxt, and load that")
        super().reshape(*dims)

    def share(self, other: Blob) -> None:
        self._expect_twin(other)
        assert isinstance(other, ParameterBlob)
        self._table[self.key] = other.parameter


class BlobVec(list[Blob]):
    """A layer's parameters. One that is assigned another's shares its values from then on."""

    def __setitem__(self, index: Any, blob: Any) -> None:
        self[operator.index(index)].share(blob)

    def add_blob(self, *dims: int) -> None:
        self.append(Blob())
        self[-1].reshape(*dims)
