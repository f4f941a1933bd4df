"""Builds the `--input-…` flags, `--mean` and `--scale` into the model.

The mean and the scale are in the order of the model's own channels, as in `transform_param`.
"""

from __future__ import annotations

from dataclasses import replace
from fractions import Fraction

import numpy as np

from netc.ir import Array, DType, Graph, Node, Op, Origin, Tensor, Value, ops
from netc.ir.types import describe
from netc.passes.context import Context
from netc.passes.rewriter import apply, rewrite
from netc.support.diagnostics import error, listing, suggest


def run(graph: Graph, context: Context) -> bool:
    edits = context.edits
    orders = {node.op.order for node in graph.find(ops.Input)}
    if orders == {edits.input_order} and not replace(edits, input_order=None).preprocesses:
        return False
    images = _images(graph, context)

    @rewrite(ops.Input)
    def prepare(node: Node[ops.Input], context: Context) -> Value | None:
        return _prepared(node, context) if node in images else None

    return apply(graph, context, prepare)


def _images(graph: Graph, context: Context) -> set[Node[Op]]:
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
    return {inputs[name].node for name in names}


def _prepared(node: Node[ops.Input], context: Context) -> Value:
    edits, graph, old = context.edits, node.graph, node.output
    name, channels = node.op.name, old.shape[1]
    x = graph.add(_given(node, context)).output
    if edits.input_layout == "nhwc":
        x = x.transpose(0, 3, 1, 2)
    x = x.cast(old.dtype)
    if edits.input_order not in (None, node.op.order):
        if channels != 3:
            message = (
                f"`--input-order {edits.input_order}` needs 3 channels, but `{name}` has {channels}"
            )
            raise error("bad-option", message)
        x = ops.Take(1)(x, graph.constant([2, 1, 0], DType.INT64))
    if (mean := context.mean) is not None:
        mean = _cropped(mean, old) if mean.ndim > 1 else _per_channel("mean", mean, old)
        x = ops.Bias(1)(x, -mean)
    if (scale := np.array(edits.scale, np.float32).ravel()).size:
        x = ops.Scale(1)(x, _per_channel("scale", scale, old))
    return x


def _given(node: Node[ops.Input], context: Context) -> ops.Input:
    """The input as the caller will give it."""
    edits, given = context.edits, node.op
    batch, channels, height, width = given.type.shape
    given = replace(given, order=edits.input_order or given.order)
    if context.mean is not None:
        given = replace(given, mean=(), is_centred=True)
    if edits.scale:
        given = replace(given, scale=1.0)
    if edits.input_layout == "nhwc":
        given = replace(
            given, type=given.type.shaped(batch, height, width, channels), layout="nhwc"
        )
    if edits.input_dtype == "uint8":
        _check_bytes_suffice(given, node.origin, context)
        given = replace(given, type=Tensor(DType.UINT8, given.type.shape))
    return given


def _check_bytes_suffice(given: ops.Input, origin: Origin, context: Context) -> None:
    if not context.target.settings.takes_uint8:
        message = "this target takes only float inputs, so `--input-dtype uint8` does not apply"
        raise error("bad-option", message)
    left_out = {"--mean": given.mean != (), "--scale": given.scale != 1}
    if flags := [flag for flag, is_left_out in left_out.items() if is_left_out]:
        message = f"uint8 cannot hold `{given.name}` after the mean and scale of {origin}"
        advice = f"build them in with {listing(flags)}"
        if flags == ["--scale"]:
            advice = f"build it in with `--scale {Fraction(given.scale).limit_denominator()}`"
        raise error("bad-option", message, origin.span, help=advice)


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
