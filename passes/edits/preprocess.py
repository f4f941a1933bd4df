"""Builds `--input-layout`, `--input-order`, `--mean` and `--scale` into the model.

The mean and the scale are in the order of the model's own channels, as in `transform_param`.
"""

from __future__ import annotations

import numpy as np

from netc.ir import Array, DType, Graph, Node, Op, Value, ops
from netc.ir.types import describe
from netc.passes.context import Context
from netc.support.diagnostics import error, listing, suggest


def run(graph: Graph, context: Context) -> bool:
    images = _images(graph, context)
    nodes, graph.nodes = graph.nodes, []
    for node in nodes:
        if node not in images:
            graph.nodes.append(node)
            continue
        with graph.at(*node.origins):
            node.output.replace_with(_prepared(images[node], node.output, context))
    return True


def _images(graph: Graph, context: Context) -> dict[Node[Op], str]:
    inputs = graph.inputs
    names = context.edits.image_inputs or [name for name, x in inputs.items() if x.rank == 4]
    if len(names) != 1 and not context.edits.image_inputs:
        found = f"{listing(names)} all have" if names else "no input has"
        message = f"preprocessing needs one image, but {found} four axes"
        advice = "name the images with `--image-input`" if names else ""
        raise error("bad-option", message, help=advice)
    for name in names:
        if name not in inputs or inputs[name].rank != 4:
            message = f"`--image-input` names `{name}`, which is no input with four axes"
            raise error("bad-option", message, help=suggest(name, inputs.keys() - {name}))
    return {inputs[name].node: name for name in names}


def _prepared(name: str, old: Value, context: Context) -> Value:
    edits, graph, (batch, channels, height, width) = context.edits, old.graph, old.shape
    if edits.input_layout == "nhwc":
        given = graph.add_input(name, old.type.shaped(batch, height, width, channels))
        x = given.transpose(0, 3, 1, 2)
    else:
        x = given = graph.add_input(name, old.type)
    if edits.input_order == "rgb":
        if channels != 3:
            message = f"`--input-order rgb` needs 3 channels, but `{name}` has {channels}"
            raise error("bad-option", message)
        x = ops.Take(1)(x, graph.constant([2, 1, 0], DType.INT64))
    if (mean := context.mean) is not None:
        mean = _cropped(mean, old) if mean.ndim > 1 else _per_channel("mean", mean, old)
        x = ops.Bias(1)(x, -mean)
    if (scale := np.array(edits.scale, np.float32).ravel()).size:
        x = ops.Scale(1)(x, _per_channel("scale", scale, old))
    given.blob, x.blob = None, old.blob
    return x


def _per_channel(flag: str, numbers: Array, image: Value) -> Array:
    if numbers.size == 1:
        return numbers.reshape(())
    if numbers.size != image.shape[1]:
        shape = describe(image.shape)
        message = f"`--{flag}` has {numbers.size} numbers, but `{image.name}` is {shape}"
        raise error("bad-option", message, help="give one, or one for each channel")
    return numbers


def _cropped(mean: Array, image: Value) -> Array:
    """The centre of a mean image, which is what Caffe subtracts in the TEST phase."""
    _, channels, height, width = image.shape
    planes = mean.reshape(mean.shape[1:]) if mean.shape[:-3] == (1,) else mean
    planes = planes[None] if planes.ndim == 2 else planes
    if planes.shape == (channels, 1, 1):
        return planes.reshape(-1)
    has_channels = planes.ndim == 3 and len(planes) == channels
    if has_channels and isinstance(height, int) and isinstance(width, int):
        top, left = (planes.shape[1] - height) // 2, (planes.shape[2] - width) // 2
        if min(top, left) >= 0:
            return planes[:, top : top + height, left : left + width]
    given, wanted = describe(mean.shape), describe(image.shape)
    message = f"the mean image, {given}, does not cover `{image.name}`, {wanted}"
    if not has_channels:
        raise error("bad-option", message)
    averages = ",".join(f"{average:.6g}" for average in planes.mean((1, 2)))
    raise error("bad-option", message, help=f"its channels average `--mean {averages}`")
