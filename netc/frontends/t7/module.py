"""What a lowering is given: the checked fields of a module, its weights, and a way to refuse."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from netc.formats.t7.objects import Storage, Table, Tensor
from netc.ir import Array, Graph, Ints, Value, ops
from netc.ir.types import FLT_MAX, describe
from netc.support import limits
from netc.support.diagnostics import NetcError, error
from netc.support.source import Span

Function = TypeVar("Function", bound=Callable[..., Value])
Label: TypeAlias = "str | Callable[[Module], str]"


class Lowering(NamedTuple):
    """Lowers a module to one layer by `function(module, *inputs)`. `label` is OpenCV 4's type."""

    function: Callable[..., Value]
    label: Label
    takes_list: bool = False
    is_view: bool = False  # its result is the memory of its input

    def label_of(self, module: Module) -> str:
        return self.label if isinstance(self.label, str) else self.label(module)


# A class has several lowerings where OpenCV makes several layers of it.
LOWERINGS: dict[str, list[Lowering]] = {}


def lowers(
    *kinds: str, label: Label = "", takes_list: bool = False, is_view: bool = False
) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        for kind in kinds:
            lowering = Lowering(function, label or kind, takes_list, is_view)
            LOWERINGS.setdefault(kind, []).append(lowering)
        return function

    return register


class Network:
    """What the modules of one file share."""

    def __init__(self, graph: Graph, file: Span, file_bytes: int) -> None:
        self.graph, self.file = graph, file
        self.parameters: dict[object, Value] = {}
        # Strides of 0 and views that overlap let a small file claim any number of weights.
        self.values_left = file_bytes + limits.T7_SPARE_VALUES
        self.kept_batch = False  # a module kept a batch of one that Torch7 would have dropped


class Module:
    """One run of a module. `path` counts from 1 in each `modules`, from the root down."""

    def __init__(self, table: Table, path: Ints, network: Network) -> None:
        self.table, self.path, self.network = table, path, network
        self.package, _, kind = table.class_name.rpartition(".")
        self.kind = kind if self.package in ("nn", "cudnn") else table.class_name
        self.parameters: dict[int, Value] = {}

    def __str__(self) -> str:
        place = f"module {'.'.join(map(str, self.path))}" if self.path else "the root module"
        return f"{place} (`{self.table.class_name}`)"

    @property
    def is_cudnn(self) -> bool:
        return self.package == "cudnn"

    @property
    def children(self) -> list[Module]:
        items = self._field("modules", Table, "a list of modules").items
        if items is None or not all(map(is_module, items)):
            raise self.error("needs `modules` to be a list of modules", code="damaged")
        return [Module(item, (*self.path, i), self.network) for i, item in enumerate(items, 1)]

    def has(self, name: str) -> bool:
        return self.table.fields.get(name) is not None

    def flag(self, name: str, default: bool = False) -> bool:
        """Reads a field as Lua tests it: all is true but `false` and nil."""
        return self.table.fields[name] is not False if self.has(name) else default

    def number(self, name: str, default: float | None = None) -> float:
        if default is not None and not self.has(name):
            return default
        if math.isnan(number := self._field(name, float, "a number")):
            raise self.error(f"has NaN for `{name}`")
        # Lua's numbers are doubles, and netc computes in float32.
        return float(number) if abs(number) <= FLT_MAX else math.copysign(math.inf, number)

    def integer(
        self, name: str, default: int | None = None, least: int = -limits.BLOB_ELEMENTS
    ) -> int:
        number = self.number(name, default)
        if not least <= number <= limits.BLOB_ELEMENTS or number % 1:
            raise self.error(f"needs `{name}` to be a whole number from {least}, not {number:g}")
        return int(number)

    def pair(self, stem: str, default: int | None = None, least: int = 1) -> Ints:
        """The fields for the height and the width, such as `kH` and `kW`."""
        return tuple(self.integer(f"{stem}{side}", default, least) for side in "HW")

    def sizes(self, name: str) -> Ints:
        values = self._field(name, Storage, "a LongStorage").values
        if values.dtype.kind != "i" or not 0 < values.size <= limits.RANK:
            raise self.error(f"needs `{name}` to hold from 1 to {limits.RANK} whole numbers")
        return tuple(values.tolist())

    def axis(self, x: Value, dimension: int) -> int:
        """The axis that a dimension of Lua's stands for."""
        if not 1 <= dimension <= x.rank:
            raise self.error(f"works on dimension {dimension}, but gets {describe(x.shape)}")
        if dimension == 1 and self.network.kept_batch:
            predicate = "works on dimension 1, after a module at which Torch7 drops a batch of one"
            advice = "leave the batch out of `--input-shape`"
            raise self.error(predicate, code="shape-mismatch", help=advice)
        return dimension - 1

    def tensor(self, name: str) -> Tensor:
        tensor: Tensor = self._field(name, Tensor, "a tensor")
        if not tensor.size or not tensor.is_within_storage:
            where = "outside its storage" if tensor.size else "empty"
            raise self.error(f"has a `{name}` that is {where}", code="damaged")
        return tensor

    def array(self, name: str, shape: Ints) -> Array:
        """A tensor in float32 and in `shape`: a view of the file, wherever it is stored so."""
        tensor = self.tensor(name)
        if tensor.size != math.prod(shape):
            predicate = f"has a `{name}` of {describe(tensor.shape)}, but needs {describe(shape)}"
            raise self.error(predicate, code="weights-mismatch")
        if tensor.size > self.network.values_left:
            predicate = f"takes the weights over {limits.T7_SPARE_VALUES:,} past the file's size"
            raise self.error(predicate, code="limit")
        self.network.values_left -= tensor.size
        with np.errstate(over="ignore", invalid="ignore"):
            return np.ascontiguousarray(tensor.view(), np.float32).reshape(shape)

    def parameter(self, name: str, role: ops.Role, shape: Ints) -> Value:
        """Returns a tensor as a parameter. Modules with the same view of one storage share it."""
        tensor, known = self.tensor(name), self.network.parameters
        key = (tensor.storage, tensor.offset, tensor.shape, tensor.strides, role, shape)
        if key not in known:
            known[key] = self.derived_parameter(role, self.array(name, shape))
        else:
            self.parameters[len(self.parameters)] = known[key]
        return known[key]

    def derived_parameter(self, role: ops.Role, array: Array) -> Value:
        graph, index = self.network.graph, len(self.parameters)
        rate = 0.0 if role in (ops.Role.MEAN, ops.Role.VARIANCE) else 1.0
        op = ops.Parameter(graph.origins[0].layer, index, role, array.shape, array, lr_mult=rate)
        self.parameters[index] = graph.add(op).output
        return self.parameters[index]

    def bias(self, channels: int) -> list[Value]:
        """The bias, or nothing for a module without one."""
        return [self.parameter("bias", ops.Role.BIAS, (channels,))] if self.has("bias") else []

    def error(self, predicate: str, *, code: str = "bad-parameter", help: str = "") -> NetcError:
        return error(code, f"{self} {predicate}", self.network.file, help=help)

    def _field(self, name: str, kind: type, what: str) -> Any:
        if not isinstance(value := self.table.fields.get(name), kind):
            raise self.error(f"needs {what} in `{name}`")
        return value


def is_module(item: object) -> bool:
    return isinstance(item, Table) and bool(item.class_name)
