"""The part of a generated file that is the model's own: its steps, sizes and outputs."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from netc.ir import Dim, Expr, Graph, Value
from netc.ir.dims import symbols
from netc.ir.requirements import Requirement, requirements_of, requirements_of_node
from netc.passes.schedule import fusion
from netc.passes.schedule.fusion import Step
from netc.passes.schedule.machine import Kind
from netc.targets.c import chains, text
from netc.targets.c.body import Body
from netc.targets.c.launch import launch
from netc.targets.c.plain.table import PlainStep
from netc.targets.c.ports import misshapen, port
from netc.targets.c.sizes import field
from netc.targets.c.unit import Unit
from netc.targets.c.views import Given, View


class Stage(NamedTuple):
    """One function of the schedule."""

    layers: str
    engine: str
    lines: list[str]
    step: Step | None = None


class Network:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        steps = list(fusion.steps(graph).values())
        self.unit = Unit(graph, steps)
        stages = [*map(self._take_input, graph.inputs.values()), *map(self._stage, steps)]
        self.stages = [stage for stage in stages if stage.lines]
        self._binding, self._exports = self._bind(), self._export()
        self._chains = self._chain_table()
        self._reservations = self.unit.memory.reservations()

    def maps(self) -> str:
        """The elementwise functions, as vector code for whichever instruction set `ISA` names."""
        return "\n\n".join(
            text.function(f"LEAF void SIMD({name})(const Span *span)", body)
            for body, name in self.unit.maps.items()
        )

    def definitions(self) -> str:
        """All that follows the maps. It ends in `model`, which is what the library opens."""
        graph, unit = self.graph, self.unit
        names = [f"step_{number}" for number in range(len(self.stages))]
        sizes = (tensor.bytes for tensor in unit.weights.stored)
        symbols = [field(name) for name in graph.symbol_sources()]
        model = text.designated(
            input_count=len(graph.inputs),
            output_count=len(graph.outputs),
            output_axes=sum(y.rank for y in graph.outputs.values()),
            symbol_count=len(symbols),
            slot_count=unit.memory.slot_count,
            stored_count=len(unit.weights.stored),
            layer_count=len(unit.layers),
            step_count=len(self.stages),
            **{name: name for name in ("ports", "stored_bytes", "layers", "chains", "steps")},
            **{name: name for name in ("bind_sizes", "reserve_slots", "export_outputs")},
        )
        sections = [
            symbols and text.wrapped(f"enum {text.braces(symbols)};"),
            unit.kernels and text.wrapped(f"extern const Kernel {', '.join(unit.kernels)};"),
            "\n".join(f"DEFINE_MAP({name})" for name in unit.maps.values()),
            _table("Port ports", map(port, graph.inputs, graph.inputs.values())),
            text.wrapped(f"static const int64_t stored_bytes[] = {text.braces([0, *sizes])};"),
            _table("Layer layers", map(text.wrapped, unit.layers)),
            *unit.memory.size.definitions(),
            *(f"static int {name}{definition}" for definition, name in unit.loops.items()),
            *map(_stage_function, names, self.stages),
            text.wrapped(f"static Step *const steps[] = {text.braces([*names, 'NULL'])};"),
            *self._chains,
            _function("bind_sizes", self._binding),
            _function("reserve_slots", self._reservations),
            _function("export_outputs", self._exports),
            text.wrapped(f"static const Model model = {model};"),
        ]
        return "\n\n".join(str(section) for section in sections if section)

    def _take_input(self, x: Value) -> Stage:
        """Puts the channels of an input last, where its readers need that."""
        body, memory = Body(self.unit), self.unit.memory
        if not memory.layout.is_planar(x):
            body.copy(body.view(x), memory.given(x))
        return Stage(x.name, "plain", body.lines)

    def _stage(self, step: Step) -> Stage:
        node, memory = step.nodes[-1], self.unit.memory
        body = PlainStep(self.unit, node) if step.kind == Kind.COLD else Body(self.unit)
        if any(symbols(x.shape) - memory.given_symbols for x in step.inputs):
            for member in step.nodes:
                _check(body, requirements_of_node(member))
        if isinstance(body, PlainStep):
            if node.outputs[0] not in memory.aliases:
                body.write()
        elif step.kind != Kind.VIEW:
            launch(body, step)
        layers = dict.fromkeys(origin.layer for member in step.nodes for origin in member.origins)
        engines = " + ".join(str(member.engine) for member in step.nodes if member.engine)
        return Stage(", ".join(layers), engines, body.lines, step)

    def _chain_table(self) -> list[str]:
        """The table `chains`, after the definitions that it names."""
        memory, sections, rows = self.unit.memory, [], []
        numbers = {id(stage.step): number for number, stage in enumerate(self.stages)}
        for number, chain in enumerate(memory.chains, 1):
            test = f"return {memory.size(chain.bytes, saturating=True)} >= {chains.LARGE_BYTES};"
            sections += [
                _table(f"Link links_{number}", map(self._link, chain.links)),
                text.function(f"static int is_large_{number}(Net *net)", ["(void)net;", test]),
            ]
            extent = numbers[id(chain.links[0].step)], len(chain.links)
            rows.append(text.braces((*extent, f"is_large_{number}", f"links_{number}")))
        return [*sections, _table("Chain chains", rows)]

    def _link(self, link: chains.Link) -> str:
        memory = self.unit.memory
        return text.designated(
            y=link.y,
            x=link.x,
            operands=link.operands and hex(link.operands),
            slot=memory.slot(link.step.output),
            window=link.has_window and memory.scratch(("window", link.y), "").slot,
            enlarges=int(link.step.kind == Kind.DECONV),
        )

    def _bind(self) -> list[str]:
        body, bound = Body(self.unit), set[Dim]()
        for i, (name, x) in enumerate(self.graph.inputs.items()):
            tests = []
            for axis, dim in enumerate(x.shape):
                if isinstance(dim, Expr) and dim.name and dim not in bound:
                    bound.add(dim)
                    body.add(f"{body.size(dim)} = net->inputs[{i}].shape[{axis}];")
                else:
                    tests.append(f"net->inputs[{i}].shape[{axis}] == {body.size(dim)}")
            if tests:
                body.require(" && ".join(tests), "BAD_SHAPE", misshapen(name, x))
        _check(body, requirements_of(self.graph))
        return body.lines

    def _export(self) -> list[str]:
        body, axes = Body(self.unit), 0
        for i, (name, y) in enumerate(self.graph.outputs.items()):
            data = body.pointer(self._floats(body, body.view(y), name))
            for axis, dim in enumerate(y.shape):
                body.add(f"net->shapes[{axes + axis}] = {body.size(dim)};")
            body.add(f"net->outputs[{i}] = (Tensor){{{data}, {y.rank}, net->shapes + {axes}}};")
            axes += y.rank
        return body.lines

    def _floats(self, body: Body, view: View, name: str) -> View:
        """Dense floats in the net's own memory, since the caller may reuse an input's."""
        memory = self.unit.memory
        if (
            view.is_dense
            and memory.element_type(view) == "float"
            and not isinstance(view.home, Given)
        ):
            return view
        copy = body.temporary(view.shape, key=("output", name))
        body.copy(copy, view)
        return copy


def _check(body: Body, requirements: Iterable[Requirement]) -> None:
    for each in requirements:
        left, right = (body.size(side, saturating=True) for side in (each.left, each.right))
        body.require(f"{left} {'==' if each.is_equality else '>='} {right}", "BAD_SHAPE", str(each))


def _table(declaration: str, rows: Iterable[str]) -> str:
    """A static array, which ends in a row of zeros, since C has no empty array."""
    lines = text.indented(f"{row}," for row in (*rows, "{0}"))
    return "\n".join([f"static const {declaration}[] = {{", *lines, "};"])


def _function(name: str, lines: list[str]) -> str:
    return text.function(f"static int {name}(Net *net)", [*(lines or ["(void)net;"]), "return OK;"])


def _stage_function(name: str, stage: Stage) -> str:
    return f"{text.comment(stage.layers)}\n{_function(name, stage.lines)}"
