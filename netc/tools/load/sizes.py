"""Lowers a model again with symbols for as many of its sizes as its layers allow."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from netc.driver import dynamic
from netc.formats.proto import Message
from netc.frontends.caffe.lower import CaffeModel, lower
from netc.frontends.model import Model, SourceLayer
from netc.frontends.reading import Reading, Shapes
from netc.ir import Blob, Graph, Shape, ops
from netc.ir.types import plain_shape
from netc.support.diagnostics import Report


def chain(model: Model) -> list[SourceLayer]:
    """The layers of a Caffe net in which each feeds only the next. Otherwise none."""
    inputs, outputs = model.graph.inputs.values(), model.graph.outputs.values()
    if len(inputs) != 1 or len(outputs) != 1:
        return []
    latest, layers = {value.blob for value in inputs}, list[SourceLayer]()
    for layer in (layer for layer in model.layers if layer.bottoms and layer.tops):
        if layer.message is None or len(layer.bottoms) > 1 or layer.bottoms[0] not in latest:
            return []
        if layer.origin.type == "Split":  # a caffemodel keeps those that fed its losses
            latest.update(layer.tops)
        elif len(layer.tops) > 1:
            return []
        else:
            latest = set(layer.tops)
            layers.append(layer)
    return layers if all(value.blob in latest for value in outputs) else []


def loosen_inputs(model: Model, options: Reading) -> tuple[Shapes, Graph]:
    """The freest shapes that the whole net takes, unless the user chose them."""
    graph = model.graph
    if not options.input_shapes and not options.dynamic:
        freer = dynamic.loosen(model, Report(), _for_shapes(options)).model
        graph = _with_values_of(model, freer.graph)
    return {name: plain_shape(x.shape) for name, x in graph.inputs.items()}, graph


def lower_apart(layers: Sequence[SourceLayer], model: Model, options: Reading) -> Graph:
    """A graph in which layer i reads an input of its own, as free as it allows, into output i.

    So an InnerProduct pins the size of its own input, and not that of the image.
    """
    assert isinstance(model, CaffeModel)
    messages = [_rewired(layer, i) for i, layer in enumerate(layers)]
    inputs = [message.bottom[0] for message in messages]
    outputs = [message.top[0] for message in messages]
    source = _message(messages[0], name="", type="Input", top=inputs)
    net = model.net._replace(layers=[source, *messages], force_backward=False, is_binary=False)

    blobs: dict[Blob | None, Shape] = {
        value.blob: value.shape for node in model.graph.nodes for value in node.outputs
    }
    choices = [_shapes_to_try(blobs[layer.bottoms[0]]) for layer in layers]
    shapes = {name: next(choice) for name, choice in zip(inputs, choices, strict=True)}
    while True:
        apart = replace(_for_shapes(options), input_shapes=shapes, outputs=outputs, deploy=False)
        graph = lower(net, model.parameters.weights, model.registry, apart, Report()).graph
        lowered = graph.outputs
        if not (failed := [i for i, name in enumerate(outputs) if name not in lowered]):
            return _with_values_of(model, graph)
        shapes.update({inputs[i]: next(choices[i]) for i in failed})


def _for_shapes(options: Reading) -> Reading:
    """For lowering a model again whose values are already known."""
    return replace(options, set_blobs={}, allow_missing_weights=True)


def _with_values_of(model: Model, graph: Graph) -> Graph:
    known: dict[tuple[str, int], list[ops.Parameter]] = {}  # several layers may have one name
    for node in model.graph.find(ops.Parameter):
        known.setdefault((node.op.layer, node.op.index), []).append(node.op)
    for node in graph.find(ops.Parameter):
        waiting = known.get((node.op.layer, node.op.index))
        if waiting and (op := waiting.pop(0)).shape == node.op.shape:
            node.op = op
    return graph


def _rewired(layer: SourceLayer, position: int) -> Message:
    assert layer.message is not None
    wiring = {"bottom": [f"x{position}"], "top": [f"y{position}"]}
    return _message(layer.message, **{**layer.message.given, **wiring})


def _message(like: Message, **fields: object) -> Message:
    message = like.schema(**fields)
    message.whole, message.spans = like.whole, like.spans
    return message


def _shapes_to_try(shape: Shape) -> Iterator[list[int | str]]:
    """With a free batch and image size, then with only one of the two, and then with neither."""
    for wanted in ("NDHW", "N", "DHW", ""):
        free = {i: name for i, name in dynamic.letters(len(shape)).items() if name in wanted}
        yield [
            free.get(axis, dim if isinstance(dim, int) else f"D{axis}")
            for axis, dim in enumerate(shape)
        ]
