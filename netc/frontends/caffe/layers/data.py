"""Data layers. Their tops become inputs, and what they would do to the data is left to the user."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from netc.frontends.caffe.layer import Layer
from netc.frontends.caffe.registry import lowers
from netc.frontends.model import requested_shape
from netc.ir import Dim, Value, ops


def _inputs(layer: Layer, *shapes: Sequence[Dim] | None) -> list[Value | None]:
    return [layer.feed(i, shapes[i] if i < len(shapes) else None) for i in range(len(layer.tops))]


def _one_each(layer: Layer, name: str) -> list[Any]:
    """A repeated field that is absent, given once for all tops, or given for each."""
    items: list[Any] = layer.param[name]
    if len(items) not in (0, 1, len(layer.tops)):
        raise layer.error(
            f"needs one `{name}`, or one for each of its {len(layer.tops)} tops", name
        )
    return items * len(layer.tops) if len(items) == 1 else items


@lowers("Input", "input_param")
def input_(layer: Layer) -> list[Value | None]:
    return _inputs(layer, *(shape.dim for shape in _one_each(layer, "shape")))


@lowers("HDF5Data")
def hdf5_data(layer: Layer) -> list[Value | None]:
    _note_transform(layer)
    return _inputs(layer)


@lowers("MemoryData", "memory_data_param", "transform_param")
def memory_data(layer: Layer) -> list[Value | None]:
    _note_transform(layer)
    shape = [layer.param[name] for name in ("batch_size", "channels", "height", "width")]
    return _inputs(layer, shape, shape[:1])


@lowers("Data", "data_param", "transform_param")
def data(layer: Layer) -> list[Value | None]:
    transform = layer.message.transform_param
    channels = (
        1
        if transform.force_gray
        else len(transform.mean_value)
        if len(transform.mean_value) > 1
        else 3
    )
    return _images(layer, channels)


@lowers("ImageData", "image_data_param", "transform_param")
def image_data(layer: Layer) -> list[Value | None]:
    return _images(
        layer, 3 if layer.param.is_color else 1, layer.param.new_height, layer.param.new_width
    )


@lowers("WindowData", "window_data_param", "transform_param")
def window_data(layer: Layer) -> list[Value | None]:
    return _images(layer, 3)


def _images(layer: Layer, channels: int, height: int = 0, width: int = 0) -> list[Value | None]:
    _note_transform(layer)
    batch = layer.param.batch_size
    if crop := layer.message.transform_param.crop_size or layer.param.crop_size:
        height = width = crop
    # The labels follow the batch that the user chose for the images.
    chosen = layer.context.options.input_shapes.get(layer.tops[0]) if layer.tops else None
    labels = requested_shape(chosen[:1]) if chosen else (batch,)
    return _inputs(layer, (batch, channels, height, width) if height and width else None, labels)


def _note_transform(layer: Layer) -> None:
    transform, options = layer.message.transform_param, layer.context.options
    flags = [f"--mean {','.join(f'{mean:g}' for mean in transform.mean_value)}"] * bool(
        transform.mean_value
    )
    flags += [f"--mean {transform.mean_file}"] * transform.has("mean_file")
    flags += [f"--scale {transform.scale:g}"] * (transform.scale != 1)
    if flags and layer.tops and not (options.mean or options.scale):
        message = (
            f"the input of the compiled model is `{layer.tops[0]}` after its `transform_param`"
        )
        layer.context.report.note(
            "transform-left-out",
            message,
            transform.whole,
            help=f"to build that in, pass `{' '.join(flags)}`",
        )


@lowers("DummyData", "dummy_data_param")
def dummy_data(layer: Layer) -> list[Value | None]:
    shapes = [shape.dim for shape in _one_each(layer, "shape")]
    shapes = shapes or list(
        zip(*(_one_each(layer, n) for n in ("num", "channels", "height", "width")), strict=False)
    )
    fillers = _one_each(layer, "data_filler") or [
        layer.message.schema.schema["FillerParameter"]()
    ] * len(layer.tops)
    tops: list[Value | None] = []
    for i, (name, filler) in enumerate(zip(layer.tops, fillers, strict=True)):
        shape = tuple(shapes[i]) if shapes else None
        is_constant = filler.type == "constant" and name not in layer.context.options.input_shapes
        if is_constant and shape is not None and min(shape, default=1) > 0:
            tops.append(ops.Expand(shape)(layer.graph.constant(filler.value)))
        else:
            tops.append(layer.feed(i, shape))
    return tops
