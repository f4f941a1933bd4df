"""Writes Torch7 files. A list or a dict is a table, and an array a tensor of its own."""

import struct
import zlib
from dataclasses import dataclass, field

import numpy as np

_TYPES = {"float32": "Float", "float64": "Double", "float16": "Half", "int64": "Long"}
_TYPES["uint8"] = "Byte"


@dataclass(eq=False)
class Instance:
    name: str
    fields: dict
    version: int = 1
    preamble: dict | None = None


@dataclass(eq=False)
class Storage:
    values: np.ndarray
    prefix: str = ""

    @property
    def name(self):
        return f"torch.{self.prefix}{_TYPES[self.values.dtype.name]}".replace("CudaFloat", "Cuda")


@dataclass(eq=False)
class View:
    storage: Storage
    shape: tuple
    strides: tuple
    offset: int = 1


@dataclass(eq=False)
class Function:
    upvalues: list = field(default_factory=list)
    kind: int = 8


def nn(kind, *children, version=1, **fields):
    if children:
        fields["modules"] = [*children]
    return Instance(kind if "." in kind else f"nn.{kind}", fields, version)


def sizes(*numbers):
    return Storage(np.array(numbers, np.int64))


def drawn(*shape, low=-1.0):
    source = np.random.default_rng(zlib.crc32(repr((*map(int, shape), low)).encode()))
    return source.uniform(low, 1, shape).astype(np.float32)


def window(k, d=1, pad=0):
    """Each is a number, or a height and a width."""
    pairs = {"k": k, "d": d, "pad": pad}
    return {
        stem + side: int(n)
        for stem, pair in pairs.items()
        for side, n in zip("HW", np.broadcast_to(pair, 2), strict=True)
    }


def conv(inputs=4, outputs=4, k=3, d=1, pad=1, kind="SpatialConvolution", **fields):
    weights = {"weight": drawn(outputs, inputs, *np.broadcast_to(k, 2)), "bias": drawn(outputs)}
    planes = {"nInputPlane": inputs, "nOutputPlane": outputs}
    return nn(kind, **(weights | planes | window(k, d, pad) | fields))


def linear(inputs, outputs, **fields):
    return nn("Linear", **({"weight": drawn(outputs, inputs), "bias": drawn(outputs)} | fields))


def serialise(root, form="binary"):
    """`form` is `binary`, `ascii`, or `windows` for longs of 4 bytes."""
    writer = _Writer(form)
    writer.object(root)
    return b"".join(writer.chunks)


class _Writer:
    def __init__(self, form):
        self.is_ascii, self.long = form == "ascii", "<i4" if form == "windows" else "<i8"
        self.chunks, self.numbers, self.alive = [], {}, []

    def array(self, values, dtype):
        values = np.asarray(values, dtype).ravel()
        if self.is_ascii and values.itemsize > 1:
            self.chunks.append(" ".join(map(str, values)).encode())
        else:
            self.chunks.append(values.tobytes())
        if self.is_ascii and values.size:
            self.chunks.append(b"\n")

    def integer(self, number):
        self.chunks.append(b"%d\n" % number if self.is_ascii else struct.pack("<i", number))

    def string(self, data):
        self.integer(len(data))
        self.array([*data], "u1")

    def object(self, item):
        if item is None:
            self.integer(0)
        elif isinstance(item, bool):
            self.integer(5)
            self.integer(item)
        elif isinstance(item, int | float):
            self.integer(1)
            self.array(item, "<f8")
        elif isinstance(item, str):
            self.integer(2)
            self.string(item.encode())
        else:
            kind = 3 if isinstance(item, list | dict) else getattr(item, "kind", 4)
            self.integer(kind)
            if kind == 6 or self.is_new(item):
                self.body(item)

    def is_new(self, item):
        self.alive.append(item)
        is_new = id(item) not in self.numbers
        self.integer(self.numbers.setdefault(id(item), len(self.numbers) + 1))
        return is_new

    def header(self, name, version=1):
        if version:
            self.string(b"V %d" % version)
        self.string(name.encode())

    def body(self, item):
        if isinstance(item, np.ndarray):
            strides = [step // item.itemsize for step in np.ascontiguousarray(item).strides]
            item = View(Storage(item.ravel()), item.shape, strides)
        match item:
            case list() | dict():
                entries = item if isinstance(item, dict) else dict(enumerate(item, 1))
                self.integer(len(entries))
                for key, value in reversed(entries.items()):  # Lua promises no order
                    self.object(key)
                    self.object(value)
            case Function():
                self.string(b"\x1bLJ\n\0bytecode")
                self.object(item.upvalues)
            case Storage(values):
                self.header(f"{item.name}Storage")
                self.array(values.size, self.long)
                self.array(values, self.long if values.dtype == np.int64 else values.dtype)
            case View():
                self.header(f"{item.storage.name}Tensor")
                self.integer(len(item.shape))
                for numbers in (item.shape, item.strides, item.offset):
                    self.array(numbers, self.long)
                self.object(item.storage)
            case Instance():
                self.header(item.name, item.version)
                if item.preamble is not None:
                    self.object(item.preamble)
                self.object(item.fields)
