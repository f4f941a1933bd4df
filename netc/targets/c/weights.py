"""The weights file. docs/c.md describes the format, and library/weights.c reads it."""

from __future__ import annotations

import hashlib
import math
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from netc.ir import Array
from netc.support.files import Chunk

_MAGIC, _VERSION = b"netc-wts", 1
_UNTRAINED = 1  # a flag of the header
_CACHED, _STRIP = 1 << 16, 16  # a larger matrix is transposed five times faster in such strips


class Tensor(NamedTuple):
    """`array` may be any view. It is copied only as it is written."""

    array: Array
    row_multiple: int = 1  # zeros pad its last axis to this

    @property
    def _dtype(self) -> np.dtype[np.generic]:
        dtype = self.array.dtype
        return np.dtype("<f4") if dtype in (np.bool_, np.float64) else dtype

    @property
    def _shape(self) -> tuple[int, ...]:
        *outer, row = self.array.shape or (1,)
        return (*outer, row + -row % self.row_multiple)

    @property
    def bytes(self) -> int:
        size = math.prod(self._shape) * self._dtype.itemsize
        return size + -size % 8

    @property
    def identity(self) -> object:
        """The same for two views of the same memory, as the steps of a recurrent layer have."""
        array = self.array
        return array.ctypes.data, array.dtype, array.shape, array.strides, self.row_multiple

    def words(self) -> Array:
        words = np.empty(self.bytes // 8, "<u8")
        self.write(words)
        return words

    def write(self, words: Array) -> None:
        """Fills `words` with the tensor and its padding."""
        words[-1:] = 0
        array = np.atleast_1d(self.array)
        padded = words.view(self._dtype)[: math.prod(self._shape)].reshape(self._shape)
        rows, padding = np.split(padded, array.shape[-1:], -1)
        padding[...] = 0
        is_transposed = array.size > _CACHED and array.strides[-1] > array.itemsize
        step = _STRIP if is_transposed else max(array.shape[-1], 1)
        for i in range(0, array.shape[-1], step):
            rows[..., i : i + step] = array[..., i : i + step]


class Weights:
    """First the tensors that stay as they are, and then the matrix of each layer."""

    def __init__(self, *, is_untrained: bool) -> None:
        self.stored: list[Tensor] = []
        self.matrices: list[Tensor] = []
        self._numbers: dict[object, int] = {}
        self._flags = _UNTRAINED if is_untrained else 0

    def store(self, array: Array) -> int:
        """Its number, from 1."""
        tensor = Tensor(array)
        if tensor.identity not in self._numbers:
            self.stored.append(tensor)
            self._numbers[tensor.identity] = len(self.stored)
        return self._numbers[tensor.identity]

    @property
    def bytes(self) -> int:
        return sum(tensor.bytes for tensor in (*self.stored, *self.matrices))

    def header(self, code: str) -> Chunk:
        """It ends in a hash of the code and the values, which ties the two files together."""
        digest = hashlib.sha256(code.encode())
        for tensor in (*self.stored, *self.matrices):
            digest.update(np.ravel(tensor.array, "K").view(np.uint8).data)
        return _MAGIC + struct.pack("<II", _VERSION, self._flags) + digest.digest()[:16]

    def chunks(self, header: Chunk) -> Iterator[Chunk]:
        yield header
        total = checksum = 0
        for tensor in (*self.stored, *self.matrices):
            words = tensor.words()
            total += int(words.sum())
            checksum += total
            yield words.view(np.uint8).data
        yield struct.pack("<Q", checksum % 2**64)


def weights_paths(source: Path) -> tuple[Path, Path]:
    """The usual name of a C file's weights, and the one for where Darknet's weights have that."""
    return source.with_suffix(".weights"), source.with_name(f"{source.name}.weights")
