"""Runs a tree of modules in Torch7's order. One that fails takes only its dependents with it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial

from netc.formats.t7.objects import Table
from netc.frontends.model import SourceLayer
from netc.frontends.t7.memory import Activity, Memory, View, views_in
from netc.frontends.t7.module import LOWERINGS, Lowering, Module, Network
from netc.frontends.t7.modules.shape import select, stack
from netc.ir import Blob, Origin, ShapeError, Tensor, Value, ops
from netc.ir.dims import Assumption, assumptions
from netc.ir.types import describe
from netc.support import limits
from netc.support.diagnostics import NetcError, counted
from netc.support.names import Namer

INPUT, OUTPUT = "input", "output"

_CHAINS = ("Sequential", "SpatialLPPooling")
_WRAPPERS = ("Inception", "Decorator", "Serial", "DataParallelTable", "GPU")
_BRANCHES = ("ConcatTable", "Concat", "DepthConcat")


class Lowerer:
    """Lowers modules to layers and blobs with OpenCV 4's names, such as `l3_ReLU`.

    A blob that is not in `values` could not be lowered: its module is unknown, or `faults` has the
    reason, or the same holds for a blob that it depends on.
    """

    def __init__(self, network: Network) -> None:
        self.network = network
        self.layers: list[SourceLayer] = []
        self.modules: dict[Blob, Module] = {}
        self.values: dict[Blob, Value] = {}
        self.faults: dict[Blob, NetcError] = {}
        self.assumed: dict[Blob, list[Assumption]] = {}
        self._fresh = Namer([INPUT, OUTPUT])
        self._buffers: dict[tuple[Table, Lowering | None], Memory] = {}
        self._pooling_inputs: dict[object, View] = {}
        self._number = self._runs = 0

    def add_input(self, type: Tensor) -> View:
        graph, blob = self.network.graph, Blob(INPUT)
        self.layers.append(SourceLayer(Origin(INPUT, "Input", self.network.file), (), (blob,), {}))
        with graph.at(self.layers[0].origin):
            self.values[blob] = graph.add_input(INPUT, type)
        return View.write(blob, Memory(blob))

    def run(self, module: Module, x: Activity) -> Activity:
        self._count(module)
        if module.kind in (*_CHAINS, *_WRAPPERS):
            for child in module.children[: 1 if module.kind in _WRAPPERS else None]:
                x = self.run(child, x)
            return x
        if module.kind in ("ParallelTable", "SelectTable", "NarrowTable", "FlattenTable"):
            return self._run_on_items(module, x)
        if module.kind == "Copy" and module.has("updateOutput"):  # between equal types it is none
            module.kind = "Identity"
        if module.kind == "Parallel":
            x = self._run_on_slices(module, x)
        if module.kind == "Identity" and isinstance(x, list):
            self._number += 1
            return x
        if module.kind in _BRANCHES:
            # OpenCV skips a number for the layer that once split the input.
            self._number += module.kind == "ConcatTable"
            x = [self.run(child, x) for child in module.children]
            self._number += module.kind == "Concat"
            if module.kind == "ConcatTable":
                return x
        for lowering in LOWERINGS.get(module.kind, [None]):
            x = self._add_layer(module, lowering, x)
        return x

    def read(self, view: View) -> Value:
        return self.values[view.current].reshape(*self.values[view.blob].shape)

    def add_output(self, name: str, view: View) -> None:
        graph = self.network.graph
        with graph.at(self.values[view.current].node.origin):
            try:
                graph.add_output(name, self.read(view))
            except ShapeError as fault:
                predicate = f"runs twice, and writes over the output `{name}`: {fault}"
                raise self.modules[view.current].error(predicate, code=fault.code) from None

    def is_lowered(self, view: View) -> bool:
        return view.blob in self.values and view.current in self.values

    def _count(self, module: Module) -> None:
        """Refuses too many or too deeply nested runs, as of a module that holds itself."""
        self._runs += 1
        if len(module.path) > limits.NESTING:
            raise module.error(f"is nested deeper than the limit of {limits.NESTING}", code="limit")
        if self._runs > limits.T7_MODULES:
            raise module.error(f"is past the limit of {limits.T7_MODULES:,} modules", code="limit")

    def _run_on_items(self, module: Module, x: Activity) -> Activity:
        if isinstance(x, View):
            if self.is_lowered(x):
                raise module.error("needs a list of tensors, but gets one", code="wrong-arity")
            return x
        if module.kind == "SelectTable":
            if not 0 < abs(index := module.integer("index")) <= len(x):
                raise module.error(f"takes item {index} of {len(x)}", code="wrong-arity")
            return x[index - 1 if index > 0 else index]
        if module.kind == "NarrowTable":
            start, length = module.integer("offset", least=1) - 1, module.integer("length", least=1)
            if start + length > len(x):
                raise module.error(f"takes item {start + length} of {len(x)}", code="wrong-arity")
            return x[start : start + length]
        if module.kind == "FlattenTable":
            return self._flatten(module, x)
        if len(children := module.children) > len(x):
            predicate = f"has {counted(len(children), 'module')} for {counted(len(x), 'input')}"
            raise module.error(predicate, code="wrong-arity")
        return [self.run(child, item) for child, item in zip(children, x, strict=False)]

    def _flatten(self, module: Module, x: Activity) -> list[Activity]:
        flat, pending = list[Activity](), [x]
        while pending:
            self._count(module)  # lists that hold one another twice grow without bound
            if isinstance(item := pending.pop(), View):
                flat.append(item)
            else:
                pending += reversed(item)
        return flat

    def _run_on_slices(self, module: Module, x: Activity) -> list[Activity]:
        """Runs the children of a Parallel. OpenCV numbers one split and one reshape before them."""
        children, number, slices = module.children, self._number, list[View]()
        for i in range(len(children)):
            self._number = number
            label = f"torchSplit.{i}" if i else "torchSplit"
            slices.append(
                self._add_layer(module, Lowering(partial(select, i, len(children)), label), x)
            )
        self._number += 1
        results = [self.run(child, view) for child, view in zip(children, slices, strict=True)]
        if isinstance(x, View) and any(view.current != view.blob for view in slices):
            # A child worked in place, and so changed the input.
            changed = self._add_layer(module, Lowering(stack, "torchMerge", True), [*slices])
            View.write(changed.blob, x.memory)
        return results

    def _add_layer(self, module: Module, lowering: Lowering | None, x: Activity) -> View:
        self._number += 1
        layer = f"l{self._number}_{lowering.label_of(module) if lowering else module.kind}"
        origin = Origin(layer, module.table.class_name, self.network.file)
        name = module.table.fields.get("name")  # loadcaffe keeps Caffe's there
        top = Blob(self._fresh(name if name and isinstance(name, str) else layer))
        views = [*views_in(x), *self._pooled(module)]
        self.modules[top], self.assumed[top], module.parameters = module, [], {}
        if lowering and all(map(self.is_lowered, views)):
            try:
                with self.network.graph.at(origin), assumptions(self.assumed[top]):
                    self._define(top, module, lowering, x)
            except NetcError as failure:
                self.faults[top] = failure
        bottoms = tuple(view.current for view in views)
        self.layers.append(SourceLayer(origin, bottoms, (top,), module.parameters, bool(lowering)))
        if module.kind == "SpatialMaxPooling" and views:
            self._pooling_inputs[module.table] = views[0].snapshot()
        return self._place(top, module, lowering, views)

    def _pooled(self, module: Module) -> list[View]:
        """Returns the input that an unpooling's pooling had when it last ran."""
        view = self._pooling_inputs.get(module.table.fields.get("pooling"))
        return [view] if view and module.kind == "SpatialMaxUnpooling" else []

    def _define(self, top: Blob, module: Module, lowering: Lowering, x: Activity) -> None:
        items = x if isinstance(x, list) else [x]
        views = [item for item in items if isinstance(item, View)]
        if isinstance(x, list) != lowering.takes_list or not 0 < len(views) == len(items):
            wanted = "a list of tensors" if lowering.takes_list else "one tensor, not a list"
            raise module.error(f"needs {wanted}", code="wrong-arity")
        try:
            y = lowering.function(module, *map(self.read, [*views, *self._pooled(module)]))
        except ShapeError as fault:
            advice = f"give the sizes of the input with `--input-shape {INPUT}=1,C,H,W`"
            raise module.error(f"cannot run: {fault}", code=fault.code, help=advice) from None
        if not 0 < math.prod(n for n in y.shape if isinstance(n, int)) <= limits.BLOB_ELEMENTS:
            predicate = f"would give {describe(y.shape)}, which is empty or too large"
            raise module.error(predicate, code="limit")
        y = ops.Identity()(y) if y.blob else y
        y.blob, self.values[top] = top, y

    def _place(
        self, top: Blob, module: Module, lowering: Lowering | None, views: Sequence[View]
    ) -> View:
        """Chooses the result's memory: the module's input, or a buffer that its next run reuses."""
        if views and lowering and lowering.is_view:
            return View(top, views[0].memory, views[0].memory.latest)
        if views and module.flag("inplace"):
            return View.write(top, views[0].memory)
        return View.write(top, self._buffers.setdefault((module.table, lowering), Memory(top)))
