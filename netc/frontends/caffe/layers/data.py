"""Data layers. Their tops become inputs, and what they would do to the data is left to the user."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from netc.formats.proto import Message
from netc.frontends.caffe.layer import Layer
from netc.frontends.caffe.registry import lowers
from netc.frontends.model import requested_shape
from netc.ir import Dim, Ints, Value, ops


def _inputs(layer: Layer, *shapes: Sequence[Dim] | None) -> list[Value | None]:
    return [layer.feed(i, shapes[i] if i < len(shapes) else None) for i in range(len(layer.tops))]


def _one_each(layer: Layer, name: str) -> list[Any]:
    """A repeated field that is absent, given once for all tops, or given for each."""
    items: list[Any] = layer.param[name]
    if len(items) not in (0, 1, len(layer.tops)):
        raise layer.error(f"needs one `{name}`, or one for each of its tops", name)
    return items * len(layer.tops) if len(items) == 1 else items


@lowers("Input", "input_param")
def input_(layer: Layer) -> list[Value | None]:
    return _inputs(layer, *(shape.dim for shape in _one_each(layer, "shape")))


@lowers("HDF5Data", "hdf5_data_param", "transform_param", is_data=True)
def hdf5_data(layer: Layer) -> list[Value | None]:
    return _transformed(layer)


@lowers("MemoryData", "memory_data_param", "transform_param", is_data=True)
def memory_data(layer: Layer) -> list[Value | None]:
    shape = [layer.param[name] for name in ("batch_size", "channels", "height", "width")]
    return _transformed(layer, shape, shape[:1])


@lowers("Data", "data_param", "transform_param", is_data=True)
def data(layer: Layer) -> list[Value | None]:
    """Lowers a database layer. Only the database knows the channels, so the default is 3."""
    transform = layer.message.transform_param
    means = len(transform.mean_value)
    return _images(layer, 1 if transform.force_gray else means if means > 1 else 3)


@lowers("ImageData", "image_data_param", "transform_param", is_data=True)
def image_data(layer: Layer) -> list[Value | None]:
    param = layer.param
    return _images(layer, 3 if param.is_color else 1, param.new_height, param.new_width)


@lowers("WindowData", "window_data_param", "transform_param", is_data=True)
def window_data(layer: Layer) -> list[Value | None]:
    return _images(layer, 3)


def _images(layer: Layer, channels: int, height: int = 0, width: int = 0) -> list[Value | None]:
    batch = layer.param.batch_size
    if crop := layer.message.transform_param.crop_size:
        height = width = crop
    # The labels follow the batch that the user chose for the images.
    chosen = layer.context.options.input_shapes.get(layer.tops[0]) if layer.tops else None
    labels = requested_shape(chosen[:1]) if chosen else (batch,)
    return _transformed(
        layer, (batch, channels, height, width) if height and width else None, labels
    )


def _transformed(layer: Layer, *shapes: Sequence[Dim] | None) -> list[Value | None]:
    """Returns the layer's tops as inputs, and records its mean and scale on the first."""
    _note_transform(layer)
    tops, transform = _inputs(layer, *shapes), layer.message.transform_param
    if tops and tops[0] is not None and (node := tops[0].produced_by(ops.Input)):
        mean = transform.mean_file or tuple(transform.mean_value)
        node.op = replace(node.op, mean=mean, scale=transform.scale)
    return tops


def _note_transform(layer: Layer) -> None:
    transform, edits = layer.message.transform_param, layer.context.options.edits
    mean = transform.mean_file or ",".join(f"{value:.7g}" for value in transform.mean_value)
    flags = []
    if mean and edits.mean == ():
        flags.append(f"--mean {mean}")
    if transform.scale != 1 and edits.scale == ():
        flags.append(f"--scale {transform.scale:.7g}")
    if flags and layer.tops:
        layer.context.report.note(
            "transform-left-out",
            f"the input of the compiled model is `{layer.tops[0]}` after its `transform_param`",
            transform.whole,
            help=f"to build that in, pass `{' '.join(flags)}`",
        )


@lowers("DummyData", "dummy_data_param")
def dummy_data(layer: Layer) -> list[Value | None]:
    legacy = (_one_each(layer, axis) for axis in ("num", "channels", "height", "width"))
    shapes = [tuple(shape.dim) for shape in _one_each(layer, "shape")]
    shapes = shapes or list(zip(*legacy, strict=False))
    fillers = _one_each(layer, "data_filler") or [None] * len(layer.tops)
    return [_dummy(layer, i, shapes[i] if shapes else None, fill) for i, fill in enumerate(fillers)]


def _dummy(layer: Layer, index: int, shape: Ints | None, filler: Message | None) -> Value | None:
    is_random = filler is not None and filler.type != "constant"
    if is_random or shape is None or layer.tops[index] in layer.context.options.input_shapes:
        return layer.feed(index, shape)
    layer.check_size(shape, f"`{layer.tops[index]}`")
    layer.context.parameters.reserve(layer.message, shape)
    return ops.Expand(shape)(layer.graph.constant(filler.value if filler else 0))
