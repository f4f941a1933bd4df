"""The target `caffe`: what it spells, writes and runs."""

from __future__ import annotations

from pathlib import Path

from netc.formats.caffe.schema import SCHEMA, UNTRAINED_SUFFIX
from netc.formats.proto import Message, text, wire
from netc.ir import Array, Graph, Node, Op, ops
from netc.ir.dims import symbols
from netc.support.diagnostics import NetcError, error, listing
from netc.support.files import Chunk, Files
from netc.targets import external
from netc.targets.artifact import Artifact
from netc.targets.caffe import CaffeSettings
from netc.targets.caffe.builder import Builder, Layer, Top, spells
from netc.targets.caffe.forks import FORKS
from netc.targets.caffe.naming import name_layers, wire_up
from netc.targets.caffe.source_blobs import displaced_blobs
from netc.targets.target import Runner, Target
from netc.targets.views import is_implied, is_known

_MOST_BYTES = 2**31 - 1
_UNTRAINED = "# untrained: fillers made up some or all of the weights in the caffemodel\n"


class Caffe(Target[CaffeSettings]):
    def spells(self, node: Node[Op]) -> bool:
        return all(y.dtype.is_float for y in node.outputs) and spells.find(node) is not None

    def refusal(self, node: Node[Op]) -> NetcError:
        return _open_input(node.graph) or super().refusal(node)

    def emit(self, graph: Graph, path: Path) -> Files:
        if failure := _open_input(graph):
            raise failure
        weights = path.with_suffix(".caffemodel")
        if weights == path:
            message = "`-o` names the prototxt, and the caffemodel is written beside it"
            raise error("bad-option", message, help=f"write `-o {path.with_suffix(self.suffix)}`")
        layers = _layers(graph)
        displaced = displaced_blobs(graph, layers)
        name_layers(layers, displaced)
        net = SCHEMA["NetParameter"](
            name=graph.name or None,
            force_backward=graph.force_backward or None,
            layer=[layer.message for layer in layers],
        )
        if foreign := _fork_types(layers):
            forks = " and ".join(dict.fromkeys(FORKS[type] for type in foreign))
            message = f"BVLC Caffe lacks {listing(foreign)}, so the net needs the fork of {forks}"
            self.report.note("needs-fork", message)
        prototxt = text.write(net)
        if graph.is_untrained:
            prototxt = _UNTRAINED + prototxt
            net["name"] = net.name + UNTRAINED_SUFFIX
        return {path: [prototxt.encode()], weights: _caffemodel(net, layers, displaced)}

    def runner(self, artifact: Artifact, threads: int = 0) -> Runner:
        graph = artifact.graph
        if foreign := _fork_types(_layers(graph)):
            raise error("no-runtime", f"BVLC Caffe cannot run {listing(foreign)}")
        return lambda inputs: external.run("Caffe", artifact.path, inputs, list(graph.outputs))


def _layers(graph: Graph) -> list[Layer]:
    net = Builder(graph)
    for node in graph.find(ops.Input):
        net.begin(node)
        net.finish([net("Input", shape=[{"dim": node.output.shape}])])
    for step in graph.operations:
        if not is_implied(step) and not is_known(step.outputs[0]):
            found = spells.find(step)
            assert found, f"`expand` left {step}"
            net.begin(step)
            tops = found.write(net, step.op, *step.inputs)
            net.finish([tops] if isinstance(tops, Top) else tops)
    outputs = {}
    for output in graph.find(ops.Output):
        net.begin(output)
        outputs[output.op.name] = net.top(*output.inputs)
    wire_up(net.layers, {name: net.top(x) for name, x in graph.inputs.items()}, outputs)
    return net.layers


def _fork_types(layers: list[Layer]) -> list[str]:
    return sorted({layer.message.type for layer in layers} & FORKS.keys())


def _caffemodel(
    net: Message, layers: list[Layer], displaced: dict[str, list[Array]]
) -> list[Chunk]:
    """Encodes the weights. For a fork they are only names and blobs, as field numbers differ."""
    is_bvlc = not (_fork_types(layers) or displaced)
    entries = [(x.message.given if is_bvlc else {"name": x.message.name}, x.blobs) for x in layers]
    entries += [({"name": name}, blobs) for name, blobs in displaced.items()]
    saved = [
        {**fields, "blobs": [{"shape": {"dim": x.shape}, "data": x.reshape(-1)} for x in blobs]}
        for fields, blobs in entries
    ]
    chunks = wire.write(net.schema(**{**net.given, "layer": saved}))
    if sum(map(len, chunks)) > _MOST_BYTES:
        message = "the caffemodel would be over 2 GiB, which Caffe cannot read"
        raise error("limit", message, help="the target `onnx` has no such limit")
    return chunks


def _open_input(graph: Graph) -> NetcError | None:
    for name, value in graph.inputs.items():
        if found := sorted(symbols(value.shape)):
            message = f"Caffe needs numbers for {listing(found)} in the shape of `{name}`"
            dims = ",".join(map(str, value.shape))
            return error(
                "pinned-size", message, help=f"put them into `--input-shape {name}={dims}`"
            )
    return None


TARGET = Caffe
