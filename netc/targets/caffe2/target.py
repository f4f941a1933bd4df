"""The target `caffe2`: what it spells, writes and runs."""

from __future__ import annotations

from pathlib import Path

from netc.formats.caffe2 import editing
from netc.formats.caffe2.netdef import SCHEMA, UNTRAINED
from netc.formats.caffe2.nets import Nets
from netc.ir import Graph, Node, Op, Value
from netc.passes import Build
from netc.passes.edits import Edits
from netc.passes.legalize.assign_engines import warn_of_unmatched
from netc.support.diagnostics import Report, error
from netc.support.files import Files
from netc.targets import external
from netc.targets.artifact import Artifact
from netc.targets.caffe2 import Caffe2Settings
from netc.targets.caffe2 import layers as _layers  # noqa: F401 (it registers its spellings)
from netc.targets.caffe2 import primitives as _primitives  # noqa: F401
from netc.targets.caffe2.builder import Builder, argument, spells, spells_for_training
from netc.targets.caffe2.guards import write_guards
from netc.targets.caffe2.listing import short
from netc.targets.caffe2.output import net_files
from netc.targets.spellings import Spelling
from netc.targets.target import Runner, Target
from netc.targets.views import is_implied

# Caffe2 refuses to derive gradients where one would read a blob that has been overwritten.
_NEEDS_NO_INPUT = ("Relu", "Sum")
_NEEDS_NO_OUTPUT = ("Conv", "ConvTranspose", "FC", "FCTransposed", "SpatialBN", "Sum")


class Caffe2(Target[Caffe2Settings]):
    def __init__(
        self, settings: Caffe2Settings, build: Build, edits: Edits, report: Report
    ) -> None:
        super().__init__(settings, build, edits, report)
        self._trains = edits.reinit is not None
        self._device = None if settings.device is None else editing.Device.parse(settings.device)
        if settings.net_type is not None:
            editing.check_net_type(settings.net_type)

    @property
    def finishing(self) -> tuple[str, ...]:
        chosen = self.build.passes
        reuses = self.build.opt > 0 if chosen is None else "rename-in-place" in chosen
        return ("rename-in-place", "assign-engines") if reuses else ("assign-engines",)

    @property
    def is_printed(self) -> bool:
        return self.settings.format != "binary"

    @property
    def drifts(self) -> tuple[type[Op], ...]:
        return (Op,)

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
        return net_files(self._nets(graph), path, self.settings.format)

    def emit_netdef(self, nets: Nets, path: Path) -> Files:
        present = [*dict.fromkeys(op.type for op in editing.operators(nets.predict))]
        warn_of_unmatched(self.forced_engines.keys() - {"", *present}, present, self.report)
        editing.set_engines(nets.predict, self.forced_engines)
        return net_files(self._configured(nets), path, self.settings.format)

    def listing(self, graph: Graph) -> str:
        """Both nets in short, without the values of any weight."""
        predict, init, _ = self._nets(graph)
        assert init is not None
        for fill in init.op:
            fill["arg"] = [argument for argument in fill.arg if not argument.has("floats")]
        return short(init) + short(predict)

    def runner(self, artifact: Artifact, threads: int = 0) -> Runner:
        if self._trains:
            raise error("no-runtime", "Caffe2 draws other random fills than netc")
        if self.settings.format != "binary" or (self._device and self._device.type):
            raise error("no-runtime", "netc runs Caffe2 only on the CPU and from binary nets")
        outputs = list(artifact.graph.outputs)
        return lambda inputs: external.run("Caffe2", artifact.path, inputs, outputs)

    def _spelling(self, node: Node[Op]) -> Spelling | None:
        return (spells_for_training.find(node) if self._trains else None) or spells.find(node)

    def _type_of(self, node: Node[Op]) -> str:
        return found.type if (found := self._spelling(node)) else ""

    def _nets(self, graph: Graph) -> Nets:
        net = Builder(graph, trains=self._trains, is_train_phase=graph.phase == "TRAIN")
        write_guards(net, graph)
        for node in graph.operations:
            if not is_implied(node):
                self._write(net, node)
        for name, value in graph.outputs.items():
            net.export(name, value)
        for op in net.ops:
            op["engine"] = op.engine or self.forced_engines.get("")
        name = graph.name or "net"
        blobs = {"external_input": [*net.fills], "external_output": [*graph.outputs]}
        marks = [argument(UNTRAINED, 1)] if graph.is_untrained else []
        predict = SCHEMA["NetDef"](name=name, op=net.ops, arg=marks, **blobs)
        init = SCHEMA["NetDef"](name=f"{name}_init", op=[*net.fills.values()], arg=marks)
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
        if (name := self.edits.name) is not None:
            nets.predict["name"] = name
        if self.settings.net_type is not None:
            nets.predict["type"] = self.settings.net_type
        for net in (nets.predict, nets.init):
            if self._device and net:  # the weights have to be where they are read
                editing.set_device(net, self._device)
        return nets


TARGET = Caffe2
