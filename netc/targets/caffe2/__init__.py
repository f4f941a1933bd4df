"""A predict net and an init net. Their runtime is the Caffe2 that CAFFE2_PYTHON names."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

from netc.driver.options import Options
from netc.formats.caffe2.netdef import SCHEMA
from netc.formats.caffe2.nets import Nets
from netc.ir import Array, Graph, Node, Op, Value
from netc.passes.context import Context
from netc.passes.legalize.assign_engines import forced_engines, warn_of_unmatched
from netc.support.diagnostics import Report, error
from netc.support.files import Files
from netc.targets import Target, external
from netc.targets.caffe2 import layers as _layers  # noqa: F401 (it registers its spellings)
from netc.targets.caffe2 import primitives as _primitives  # noqa: F401
from netc.targets.caffe2 import settings
from netc.targets.caffe2.builder import Builder, spells, spells_for_training
from netc.targets.caffe2.listing import short
from netc.targets.caffe2.output import net_files
from netc.targets.spellings import Spelling
from netc.targets.views import is_implied

# Caffe2 refuses to derive gradients where one would read a blob that has been overwritten.
_NEEDS_NO_INPUT = ("Relu", "Sum")
_NEEDS_NO_OUTPUT = ("Conv", "ConvTranspose", "FC", "FCTransposed", "SpatialBN", "Sum")


class Caffe2(Target):
    suffix = ""
    honours = ("net_type", "format", "engines", "device")

    def __init__(self, options: Options, report: Report) -> None:
        super().__init__(options, report)
        self._trains = options.reinit is not None
        self._device = None if options.device is None else settings.Device.parse(options.device)
        if options.net_type is not None:
            settings.check_net_type(options.net_type)

    @property
    def finishing(self) -> tuple[str, ...]:
        chosen = self.options.passes
        reuses = self.options.opt > 0 if chosen is None else "rename-in-place" in chosen
        return ("rename-in-place",) * reuses + ("assign-engines",)

    def spells(self, node: Node[Op]) -> bool:
        return self._spelling(node) is not None

    def op_types(self, node: Node[Op]) -> tuple[str, ...]:
        return (self._type_of(node), *super().op_types(node))

    def overwrites(self, node: Node[Op]) -> tuple[Value, ...]:
        if (found := self._spelling(node)) is None:
            return ()
        operands = [x for i, x in enumerate(node.inputs) if i in found.in_place]
        if self._trains:
            is_safe = found.type in _NEEDS_NO_INPUT
            operands = [
                x for x in operands if is_safe and self._type_of(x.node) in _NEEDS_NO_OUTPUT
            ]
        return tuple(
            x for x in operands if x.type == node.output.type and node.inputs.count(x) == 1
        )

    def emit(self, graph: Graph, path: Path) -> Files:
        return net_files(self._nets(graph), path, self.options.format)

    def keeps_netdef(self, nets: Nets) -> bool:
        return True

    def emit_netdef(self, nets: Nets, path: Path) -> Files:
        present = [*dict.fromkeys(op.type for op in settings.operators(nets.predict))]
        warn_of_unmatched(self._engines.keys() - {"", *present}, present, self.report)
        settings.set_engines(nets.predict, self._engines)
        return net_files(self._configured(nets), path, self.options.format)

    def listing(self, graph: Graph) -> str:
        """Both nets in short, without the values of any weight."""
        predict, init, _ = self._nets(graph)
        assert init is not None
        for fill in init.op:
            fill["arg"] = [argument for argument in fill.arg if not argument.has("floats")]
        return short(init) + short(predict)

    def run(self, graph: Graph, path: Path, inputs: Mapping[str, Array]) -> dict[str, Array]:
        if self._trains:
            raise error("no-runtime", "Caffe2 draws other random fills than netc")
        if self.options.format != "binary" or (self._device and self._device.type):
            raise error("no-runtime", "netc runs Caffe2 only on the CPU and from binary nets")
        return external.run("Caffe2", path, inputs, list(graph.outputs))

    @cached_property
    def _engines(self) -> dict[str, str]:
        return forced_engines(Context(self.options, self, self.report))

    def _spelling(self, node: Node[Op]) -> Spelling | None:
        return (spells_for_training.find(node) if self._trains else None) or spells.find(node)

    def _type_of(self, node: Node[Op]) -> str:
        return found.type if (found := self._spelling(node)) else ""

    def _nets(self, graph: Graph) -> Nets:
        net = Builder(graph, trains=self._trains, is_train_phase=self.options.phase == "TRAIN")
        for node in graph.operations:
            if not is_implied(node):
                self._write(net, node)
        for name, value in graph.outputs.items():
            net.export(name, value)
        for op in net.ops:
            op["engine"] = op.engine or self._engines.get("")
        name = graph.name or "net"
        blobs = {"external_input": [*net.fills], "external_output": [*graph.outputs]}
        predict = SCHEMA["NetDef"](name=name, op=net.ops, **blobs)
        init = SCHEMA["NetDef"](name=f"{name}_init", op=[*net.fills.values()])
        return self._configured(Nets(predict, init))

    def _write(self, net: Builder, node: Node[Op]) -> None:
        found = self._spelling(node)
        assert found, f"`expand` left {node}"
        net.begin(node)
        results = found.write(net, node.op, *node.inputs)
        made = net.finish(node, [results] if isinstance(results, str) else results)
        main = next((op for op in reversed(made) if op.type == found.type), made[-1])
        main["engine"] = node.engine.name if node.engine else None
        main["name"] = None if self._trains else node.origin.layer

    def _configured(self, nets: Nets) -> Nets:
        if (name := self.options.name) is not None:
            nets.predict["name"] = name
        if self.options.net_type is not None:
            nets.predict["type"] = self.options.net_type
        for net in (nets.predict, nets.init):
            if self._device and net:  # the weights have to be where they are read
                settings.set_device(net, self._device)
        return nets


TARGET = Caffe2
