"""The Caffe2 front end: a predict net and its init net to the IR."""

from __future__ import annotations

from pathlib import Path

from netc.formats.caffe2.netdef import UNTRAINED, is_fill
from netc.formats.caffe2.nets import Nets
from netc.formats.proto import Message
from netc.frontends.caffe2 import boundary
from netc.frontends.caffe2.init_nets import init_net_advice, read_nets
from netc.frontends.caffe2.lower import Lowerer, report_unknown
from netc.frontends.caffe2.operator import LOWERINGS, origin_of
from netc.frontends.caffe2.roles import assign_roles
from netc.frontends.caffe2.wiring import (
    WiredOperator,
    Wiring,
    is_exported_stub,
    real_inputs,
    weight_names,
)
from netc.frontends.model import Model, SourceLayer
from netc.frontends.reading import Reading
from netc.frontends.versions import needed_for
from netc.ir import Blob, DType, Graph, Origin, Tensor, Value, ops
from netc.support.diagnostics import NetcError, Report, error, listing
from netc.support.names import Namer


def can_lower(nets: Nets) -> bool:
    """Whether there is an init net, and netc knows every operator that an output needs."""
    wiring = Wiring((), nets.predict.op, ())
    names = nets.predict.external_output or wiring.unread
    steps, _ = needed_for(filter(None, map(wiring.latest.get, names)), wiring.predict)
    return nets.init is not None and all(step.op.type in LOWERINGS for step in steps)


def read(options: Reading, report: Report) -> Model:
    predict, init, files = read_nets(options)
    path = files[-1] if init else None
    if all(map(is_fill, predict.op)):
        what = "has only fills, so it is an init net" if predict.op else "no operators"
        advice = "give the predict net as the model, and the init net with `-w`"
        raise error("wrong-file", f"`{options.model}` has {what}", predict.whole, help=advice)

    inputs = real_inputs(predict, init, options.input_shapes)
    wiring = Wiring(init.op if init else (), predict.op, inputs)
    boundary.check_input_names(wiring, options, report)
    names = boundary.output_names(predict, wiring, options, report)
    outputs = [wiring.latest[name] for name in names]
    steps, needed = needed_for(outputs, wiring.init + wiring.predict)
    report_unknown(steps, report)
    if missing := [blob.name for blob in wiring.unwritten if blob in needed]:
        report.add(_missing_weights(missing, predict, path, options.model))
    _check_stubs(steps, weight_names(predict), path)

    lowerer = Lowerer(Graph(predict.name), options, report)
    for step in steps:
        if not step.bottoms:
            lowerer.lower(step)
    _add_inputs([blob for blob in wiring.inputs if blob in needed], wiring, init, lowerer)
    for step in steps:
        if step.bottoms:
            lowerer.lower(step)
    _add_outputs(outputs, lowerer)

    graph = lowerer.graph
    graph.requirements = tuple(lowerer.requirements)
    _warn_if_untrained(graph, init, report)
    assign_roles(graph, options.seed)
    layers = [
        *(_input_layer(blob) for blob in wiring.inputs if blob in needed),
        *(_source_layer(step, lowerer.values) for step in steps if not is_fill(step.op)),
    ]
    return Model(graph, layers, path, list(files))


def _missing_weights(
    names: list[str], predict: Message, path: Path | None, model: Path
) -> NetcError:
    if path:
        message = f"the init net `{path}` lacks {listing(names)}"
        return error("missing-weights", message, help="name an input with `--input-shape`")
    message = f"there is no init net to fill {listing(names, 3)}"
    advice = init_net_advice(predict, model) or "name it with `-w`"
    return error("missing-weights", message, help=advice)


def _warn_if_untrained(graph: Graph, init: Message | None, report: Report) -> None:
    fillers = (node.op.filler for node in graph.find(ops.Parameter) if node.op.trained is None)
    if any(filler.is_random for filler in fillers):
        report.warn("untrained", "the init net has random fills, so the model is untrained")
    elif init and any(argument.name == UNTRAINED for argument in init.arg):
        graph.is_untrained = True
        report.warn("untrained", "netc made the init net from fillers, so the model is untrained")


def _check_stubs(steps: list[WiredOperator], weights: set[str], path: Path | None) -> None:
    """Reports weights that the exporter replaced by placeholders.

    A weight that was left out of the exporter's list is lost, as batch statistics often are.
    """
    stubs = (top.name for op, _, tops in steps if is_exported_stub(op) for top in tops)
    if lost := [name for name in stubs if name in weights]:
        message = f"the init net `{path}` has only the exporter's placeholder for {listing(lost)}"
        advice = "export the net again, with the computed parameters among its `params`"
        raise error("missing-weights", message, help=advice)


def _add_inputs(blobs: list[Blob], wiring: Wiring, init: Message | None, lowerer: Lowerer) -> None:
    graph = lowerer.graph
    fills, graph.nodes = graph.nodes, []
    for blob in blobs:
        with lowerer.report.recover(), graph.at(_input_layer(blob).origin):
            shape = boundary.input_shape(blob, wiring, init, lowerer.values, lowerer.options)
            lowerer.values[blob] = graph.add_input(blob.name, Tensor(DType.FLOAT32, shape))
    graph.nodes += fills


def _add_outputs(blobs: list[Blob], lowerer: Lowerer) -> None:
    inputs = lowerer.graph.inputs
    namer = Namer([*inputs, *(blob.name for blob in blobs)])
    for blob in blobs:
        if (value := lowerer.read(blob)) is not None:
            name = namer(f"{blob.name}_out") if blob.name in inputs else blob.name
            lowerer.graph.add_output(name, value)


def _input_layer(blob: Blob) -> SourceLayer:
    return SourceLayer(Origin(blob.name, "Input"), (), (blob,), {})


def _source_layer(step: WiredOperator, values: dict[Blob, Value]) -> SourceLayer:
    """Describes an operator as a layer. With an init net, its weights are not among its bottoms."""
    stored = [blob for blob in step.bottoms if blob in values and values[blob].is_stored]
    learned = (values[blob] for blob in stored if not values[blob].is_constant)
    bottoms = tuple(blob for blob in step.bottoms if blob not in stored)
    is_known = step.op.type in LOWERINGS
    return SourceLayer(origin_of(step.op), bottoms, step.tops, dict(enumerate(learned)), is_known)
