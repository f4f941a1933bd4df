"""The layout of a `.t7ios` file: little-endian int32, with no magic number, version or names."""

from __future__ import annotations

import math
import struct
from collections.abc import Iterator, Sequence
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

import numpy as np

from netc.formats.identify import open_model_file
from netc.ir import Array, Ints
from netc.support.diagnostics import NetcError, error
from netc.support.files import Chunk
from netc.support.source import Source, Span

_NUMBER_TYPES = {1: "<f4", 2: "<f8", 3: "<i4"}
_LOST_BIAS = (
    "torch2ios leaves out the bias of a layer that has none, and the bias values of a model "
    "that is not float32; export it again as float32, with a bias in every layer"
)


class Module(IntEnum):
    Linear = 1
    SpatialConvolution = 2
    SpatialMaxPooling = 3
    SpatialAveragePooling = 4
    Tanh = 5
    HardTanh = 6
    LogSigmoid = 7
    LogSoftMax = 8
    Sigmoid = 9
    ReLU = 10
    Reshape = 11


class Window(NamedTuple):
    """A kernel, stride and pad, height first as in the IR. The file has the width first."""

    kernel: Ints
    stride: Ints
    pad: Ints

    @property
    def structure(self) -> Ints:
        return tuple(n for pair in self for n in reversed(pair))


class Record(NamedTuple):
    """One layer of the file.

    A module without weights or a window records the last extent of its input and its output.
    """

    module: Module
    structure: Ints
    weights: tuple[Array, ...] = ()  # then the bias

    @property
    def window(self) -> Window | None:
        if len(self.structure) == 2:
            return None
        kw, kh, dw, dh, pw, ph = self.structure[-6:]
        return Window((kh, kw), (dh, dw), (ph, pw))


class Reader:
    """Reads a file front to back, and refuses to step past its end."""

    def __init__(self, path: Path) -> None:
        self.data, self.at = open_model_file(path), 0
        self.span = Span(Source(str(path)))

    def array(self, dtype: str, count: int, what: str, help: str = "") -> Array:
        start, self.at = self.at, self.at + count * np.dtype(dtype).itemsize
        if self.at > len(self.data):
            message = (
                f"the file is truncated: it has {len(self.data):,} bytes, "
                f"but {what} would end at byte {self.at:,}"
            )
            raise error("truncated", message, self.span, help=help)
        return np.frombuffer(self.data[start : self.at], dtype)

    def integers(self, count: int, what: str, help: str = "") -> Ints:
        return tuple(self.array(_NUMBER_TYPES[3], count, what, help).tolist())

    def count(self, what: str) -> int:
        (count,) = self.integers(1, f"the number of {what}")
        if count < 1:
            raise self.damaged(f"it claims to have {count} {what}")
        return count

    def finish(self) -> None:
        if spare := len(self.data) - self.at:
            raise self.damaged(f"{spare:,} bytes follow the last record")

    def damaged(self, reason: str, help: str = "") -> NetcError:
        message = f"the file is damaged before byte {self.at:,}: {reason}"
        return error("damaged", message, self.span, help=help)


def read_records(path: Path) -> list[Record]:
    reader, records = Reader(path), list[Record]()
    for number in range(1, reader.count("layers") + 1):
        is_suspect = bool(records) and any(x.dtype != np.float32 for x in records[-1].weights)
        records.append(_record(reader, f"layer {number}", _LOST_BIAS if is_suspect else ""))
    reader.finish()
    return records


def write_records(records: Sequence[Record]) -> Iterator[Chunk]:
    yield _pack(len(records))
    for module, structure, weights in records:
        yield _pack(module, *structure)
        for array in weights:
            yield _pack(1, array.size)
            yield np.ascontiguousarray(array, "<f4").reshape(-1).view(np.uint8).data


def _record(reader: Reader, layer: str, advice: str) -> Record:
    (number,) = reader.integers(1, layer, advice)
    if not 1 <= number <= len(Module):
        raise reader.damaged(f"{layer} has type {number}, not one from 1 to {len(Module)}", advice)
    module = Module(number)
    length = {2: 8, 3: 6, 4: 6}.get(module, 2)
    record = Record(module, reader.integers(length, layer, advice))
    sizes = record.structure[:-2] if record.window else record.structure
    if min(sizes) < 1 or min(record.structure) < 0:
        raise reader.damaged(f"{layer} has the sizes {list(record.structure)}", advice)
    if module > Module.SpatialConvolution:
        return record
    inputs, outputs = record.structure[:2]
    shape = (outputs, inputs, *(record.window.kernel if record.window else ()))
    weight = _block(reader, shape, f"the weights of {layer}", "")
    bias = _block(reader, (outputs,), f"the bias of {layer}", _LOST_BIAS)
    return record._replace(weights=(weight, bias))


def _block(reader: Reader, shape: Ints, what: str, advice: str) -> Array:
    kind, count = reader.integers(2, what, advice)
    if kind not in _NUMBER_TYPES:
        raise reader.damaged(f"{what} has number type {kind}, not 1, 2 or 3", advice)
    if count != math.prod(shape):
        raise reader.damaged(f"{what} must be {math.prod(shape)} values, not {count}", advice)
    values = reader.array(_NUMBER_TYPES[kind], count, what, advice if kind != 1 else "")
    return values.reshape(shape)


def _pack(*numbers: int) -> bytes:
    return struct.pack(f"<{len(numbers)}i", *numbers)
