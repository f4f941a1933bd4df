"""Writes the module: its runtime, its kernels, and the schedule that launches them."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from netc.ir import Array, Dim, Expr, Graph, Node, Op, ops
from netc.ir.schedule import Engine
from netc.ir.types import plain_shape
from netc.passes.schedule import fusion, streams
from netc.passes.schedule.arena import Arena
from netc.passes.schedule.fused import Fused
from netc.passes.schedule.fusion import Step
from netc.passes.schedule.layout import Layout
from netc.passes.schedule.machine import GPU, Kind
from netc.passes.schedule.streams import Task
from netc.targets.python import helpers, weights
from netc.targets.python.checks import requirement_checks
from netc.targets.python.decisions import feeds_decision
from netc.targets.python.source import (
    INDENT,
    Identifiers,
    call,
    indented,
    literal,
    sequence,
    wrapped,
)
from netc.targets.triton import TritonSettings, cold, device, gemm, lrn, rows, windows
from netc.targets.triton.engines import LIBRARIES
from netc.targets.triton.kernel import Kernel, packed
from netc.targets.triton.tensors import Tensors

_TEMPLATES: dict[Kind, Callable[[Kernel, Fused], None]] = {
    Kind.DEPTHWISE: windows.depthwise,
    Kind.POOL: windows.pool,
    Kind.GLOBAL_POOL: rows.global_pool,
    Kind.LRN: lrn.alone,
    Kind.LRN_POOL: lrn.with_pool,
    Kind.SOFTMAX: rows.softmax,
    Kind.POINTWISE: rows.pointwise,
    Kind.PACK: rows.pack,
}
_LAUNCH_OPTIONS = {"warps": "num_warps", "stages": "num_stages"}
# All else that is global is used only by functions that have no variable named after a layer.
_RESERVED = ("plan", "weights", "device", "partial", "max")

_HEADER = '''\
"""Fused Triton kernels for one network, written by netc. It needs torch, triton and safetensors.

    network = load()
    outputs = network(*inputs)  # in the order of INPUTS, with channels first
"""

from functools import partial
from pathlib import Path

import safetensors.torch
import torch.nn.functional as F
from torch import nn
'''

_ENTRY = '''\
def build(weights, device={device}, overlap=False, graph=True):
    return Network(schedule, SHAPES, weights, device, overlap=overlap, graph=graph, tf32={tf32})


def load(device={device}, overlap=False, graph=True):
    """The network on a GPU, or on the CPU under TRITON_INTERPRET=1."""
    weights = safetensors.torch.load_file(Path(__file__).with_name({weights}))
    return build(weights, device, overlap, graph)
'''


class Module(NamedTuple):
    network: str  # all that follows the runtime
    weights: dict[str, Array]
    notice: str

    @property
    def text(self) -> str:
        runtime = Path(__file__).with_name("runtime.py").read_text(encoding="utf-8")
        _, code = runtime.split('"""\n', 1)
        return f"{self.notice}{_HEADER}{code.strip()}\n\n\n{self.network}"


def generate(graph: Graph, settings: TritonSettings, weights_file: str = "") -> Module:
    writer = _Writer(graph, settings, Identifiers([*_RESERVED, *helpers.reserved()]))
    schedule = writer.schedule()
    kernels = [
        f"{head}\ndef {name}{text.rstrip()}" for (head, text), name in writer.kernels.items()
    ]
    entry = _ENTRY.format(
        device=literal(settings.device), tf32=settings.tf32, weights=literal(weights_file)
    )
    parts = [
        _signature(graph),
        *device.definitions(writer.called),
        *kernels,
        *writer.tensors.uses.helpers(),
        *writer.functions,
        schedule,
        entry,
    ]
    return Module("\n\n\n".join(parts), writer.tensors.weights, weights.notice(graph))


def _signature(graph: Graph) -> str:
    shapes = (plain_shape(x.shape) for x in graph.inputs.values())
    lines = (
        f"INPUTS = {literal(tuple(graph.inputs))}",
        f"OUTPUTS = {literal(tuple(graph.outputs))}",
        f"SHAPES = dict(zip(INPUTS, {literal(tuple(shapes))}))",
    )
    return "\n".join(part for line in lines for part in wrapped(line))


def engine_of(step: Step) -> Engine:
    return next(node.engine for node in step.nodes if node.engine)


class _Writer:
    def __init__(self, graph: Graph, settings: TritonSettings, identifiers: Identifiers) -> None:
        self.graph, self.settings = graph, settings
        self.steps = list(fusion.steps(graph).values())
        self.tasks = streams.schedule(self.steps, GPU)
        self.arena = Arena(graph, self.steps, self.tasks, Layout(self.steps, GPU), self._scratch())
        self.tensors = Tensors(graph, self.arena, identifiers)
        self.kernels: dict[tuple[str, str], str] = {}  # names by definition, which layers share
        self.called: set[str] = set()  # the functions of device.py
        self.functions: list[str] = []

    def schedule(self) -> str:
        tensors = self.tensors
        head = f"def {call('schedule', 'plan', 'weights', 'device', *tensors.symbols.values())}:"
        slots = map(self._largest, self.arena.slots)
        checks = requirement_checks(self.graph.requirements, tensors.uses, tensors.symbol)
        lines = [part for line in checks for part in wrapped(line)]
        lines += ["plan.allocate(", *packed(slots, INDENT, 96), ")"]
        for number, task in enumerate(self.tasks):
            statement = self._task(number, task)
            lines += ["", *self._declarations(), *statement]
        inputs = sequence(map(tensors.source, self.graph.inputs.values()))
        finish = self._finish()
        lines += ["", *self._declarations(), f"return {inputs}, {finish}"]
        return "\n".join([head, *indented(lines)])

    def _scratch(self) -> dict[Node[Op], Dim]:
        sizes = {
            fused.lead: gemm.scratch_bytes(fused, dict(engine_of(task.step).config))
            for task in self.tasks
            if (fused := Fused.of(task.step)).kind in (Kind.CONV, Kind.LINEAR)
        }
        return {node: size for node, size in sizes.items() if size != 0}

    def _largest(self, sizes: dict[Dim, None]) -> str:
        numbers = sorted(size for size in sizes if isinstance(size, int))
        rivals: list[Dim] = [*numbers[-1:], *(size for size in sizes if isinstance(size, Expr))]
        dims = [self.tensors.dim(size) for size in rivals]
        return call("max", *dims) if len(dims) > 1 else dims[0]

    def _declarations(self) -> list[str]:
        return [part for line in self.tensors.declarations() for part in wrapped(line)]

    def _task(self, number: int, task: Task) -> list[str]:
        step, engine = task.step, engine_of(task.step)
        layers = tuple(
            dict.fromkeys(origin.layer for node in step.nodes for origin in node.origins)
        )
        where = [literal(layers), f"stream={task.stream}"]
        if task.after:
            where.append(f"after={task.after}")
        if engine.name == "torch":
            function = self._define(cold.Function(step, self.tensors).returning(step.outputs))
            method, what = "call", [function, sequence(map(self.tensors.source, step.outputs))]
            settings: list[str] = []
        else:
            method, (what, settings) = "launch", self._launch(Fused.of(step), engine)
        arguments = packed([*what, *where], INDENT, 96) + packed(settings, INDENT, 96)
        return [f"plan.{method}(  # {number}", *arguments, ")"]

    def _launch(self, fused: Fused, engine: Engine) -> tuple[list[str], list[str]]:
        config, dim = dict(engine.config), self.tensors.dim
        kernel = Kernel(self.tensors, config)
        if engine.name in LIBRARIES:
            rows.after_library(kernel, fused, self._define(cold.product(fused, self.tensors)))
        elif fused.kind in _TEMPLATES:
            _TEMPLATES[fused.kind](kernel, fused)
        else:
            gemm.write(kernel, fused, tf32=self.settings.tf32)
        self.called |= kernel.called
        if (definition := (kernel.decorator, kernel.definition())) not in self.kernels:
            self.kernels[definition] = self.tensors.identifiers(_name(fused, engine))
        what = [self.kernels[definition], sequence(map(dim, kernel.grid))]
        settings = [f"{name}={dim(size)}" for name, size in kernel.sizes.items()]
        settings += [
            f"{name}={config[key]}" for key, name in _LAUNCH_OPTIONS.items() if key in config
        ]
        if fused.kind == Kind.POINTWISE and any(map(_is_decisive_product, fused.epilogue)):
            settings.append("enable_fp_fusion=False")
        return [*what, sequence(kernel.pointers.values())], settings

    def _finish(self) -> str:
        """The outputs, or a function for them where the graph cannot hold all the layers."""
        outputs = list(self.graph.outputs.values())
        late = next((step for step in self.steps if step.kind == Kind.DYNAMIC), None)
        if late is None:
            return sequence(map(self.tensors.source, outputs))
        return self._define(cold.Function(late, self.tensors).returning(outputs))

    def _define(self, function: tuple[str, str]) -> str:
        self.functions.append(function[0])
        return function[1]


def _is_decisive_product(node: Node[Op]) -> bool:
    """Whether a product feeds a decision, so that a fused multiply-add must not skip rounding."""
    return isinstance(node.op, ops.Mul) and feeds_decision(node.output)


def _name(fused: Fused, engine: Engine) -> str:
    core = f"after_{engine.name}" if engine.name in LIBRARIES else fused.kind
    before, after = ([n.op.kind for n in nodes[-3:]] for nodes in (fused.prologue, fused.epilogue))
    return "_".join([*before, core, *after, "kernel"]).lower()
