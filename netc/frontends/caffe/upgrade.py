"""Brings the two older generations of NetParameter, V0 and V1, up to date."""

from __future__ import annotations

from itertools import product, zip_longest

from netc.formats.proto import Message
from netc.formats.proto.message import Fault
from netc.support.diagnostics import Report, error

_V1_TYPES = {
    "ABSVAL": "AbsVal",
    "ARGMAX": "ArgMax",
    "BN": "BN",
    "BNLL": "BNLL",
    "HDF5_DATA": "HDF5Data",
    "HDF5_OUTPUT": "HDF5Output",
    "IM2COL": "Im2col",
    "LRN": "LRN",
    "MVN": "MVN",
    "PRELU": "PReLU",
    "RELU": "ReLU",
    "ROI_POOLING": "ROIPooling",
    "SOFTMAX_LOSS": "SoftmaxWithLoss",
    "TANH": "TanH",
}
_V0_TYPES = {
    "conv": "CONVOLUTION",
    "images": "IMAGE_DATA",
    "innerproduct": "INNER_PRODUCT",
    "pool": "POOLING",
}
_V0_BLOCKS = {
    "Concat": "concat_param",
    "Convolution": "convolution_param",
    "Data": "data_param",
    "Dropout": "dropout_param",
    "HDF5Data": "hdf5_data_param",
    "ImageData": "image_data_param",
    "InfogainLoss": "infogain_loss_param",
    "InnerProduct": "inner_product_param",
    "LRN": "lrn_param",
    "Pooling": "pooling_param",
    "WindowData": "window_data_param",
}
_V0_FIELDS = {
    "batchsize": "batch_size",
    "biasterm": "bias_term",
    "cropsize": "crop_size",
    "kernelsize": "kernel_size",
    "meanfile": "mean_file",
}
_DATA_BLOCKS = ("data_param", "image_data_param", "window_data_param")
_TRANSFORM_FIELDS = ("scale", "mean_file", "crop_size", "mirror")
_PARAM_FIELDS = {
    "param": "name",
    "blob_share_mode": "share_mode",
    "blobs_lr": "lr_mult",
    "weight_decay": "decay_mult",
}


def upgrade(net: Message, report: Report) -> list[Message]:
    _check_generation(net)
    _refuse_first_c3d(net)
    layers = net.layer or _without_padding([_from_v1(old, report) for old in net.layers], report)
    for layer in layers:
        if net.layers:
            _gather_transform(layer)
        else:
            _warn_of_stray_transform(layer, report)
    return [*_input_layer(net, layers), *layers]


def _check_generation(net: Message) -> None:
    """Refuses a half-converted file, which would otherwise give an error in every layer."""
    code = "mixed-generations"
    if net.layer and net.layers:
        message = "the file mixes `layer` with the older `layers`"
        raise error(code, message, net.span("layers"), help="write all of them one way")
    for field, diagnostic in (fault for old in net.layers for fault in old.faults):
        if field == "type" and diagnostic.code == "bad-value":
            advice = 'write `layer { type: "ReLU" }` or the older `layers { type: RELU }`'
            raise error(
                code, "in `layers`, a type is a word without quotes", diagnostic.span, help=advice
            )
    for field, diagnostic in (fault for layer in net.layer for fault in layer.faults):
        if field in ("blobs_lr", "weight_decay"):
            advice = f"in `layer`, write `param {{ {_PARAM_FIELDS[field]}: ... }}`"
            raise error(
                code, f"`{field}` is a field of the older `layers`", diagnostic.span, help=advice
            )


def _refuse_first_c3d(net: Message) -> None:
    """Refuses a net of C3D 1.0, whose blocks have other fields and whose blobs have five axes."""
    for old in net.layers:
        if old.has("type") and old.type in ("CONVOLUTION3D", "POOLING3D"):
            message = "this is a net of C3D 1.0, whose layers and weights netc does not read"
            advice = "netc reads the nets of C3D 1.1, video-caffe and ECO"
            raise error("unsupported", message, old.span("type"), help=advice)


def _new(like: Message, type: str) -> Message:
    return Message(like.schema.schema[type], like.whole)


def _type_name(word: str) -> str:
    return _V1_TYPES.get(word.upper()) or word.title().replace("_", "")


def _gather_transform(layer: Message) -> None:
    """Moves the old fields of a data layer's own block into `transform_param`."""
    transform = layer.transform_param
    for block, name in product(filter(layer.has, _DATA_BLOCKS), _TRANSFORM_FIELDS):
        if not transform.has(name):
            transform.adopt(name, layer[block])
    if transform.given:
        layer["transform_param"] = transform


def _warn_of_stray_transform(layer: Message, report: Report) -> None:
    """Warns of those old fields in a current file, where Caffe ignores them."""
    for block, name in product(filter(layer.has, _DATA_BLOCKS), _TRANSFORM_FIELDS):
        if (block, name) == ("window_data_param", "scale"):  # which that layer reads itself
            continue
        if layer[block].has(name):
            message = f"Caffe ignores `{name}` in the `{block}` of layer `{layer.name}`"
            advice = "it counts only in `transform_param`"
            report.warn("unused-field", message, layer[block].span(name), help=advice)


def _from_v1(old: Message, report: Report) -> Message:
    layer = _new(old, "LayerParameter")
    layer.faults = [*old.faults, *old.faults_within("layer")]
    for name in old.given:
        is_kept = name in ("bottom", "top") or not old.has("layer")  # V0 has all else inside
        if is_kept and name in layer.schema.fields and name not in ("param", "type"):
            layer.adopt(name, old)
    lists = old
    if old.has("layer"):
        lists = old.layer
        _from_v0(layer, old.layer, report)
    elif old.has("type"):
        layer["type"], layer.spans["type"] = _type_name(old.type), old.spans.get("type", [])
    columns = [lists.get(name) or () for name in _PARAM_FIELDS]
    layer["param"] = [
        dict(zip(_PARAM_FIELDS.values(), row, strict=True)) for row in zip_longest(*columns)
    ]
    return layer


def _from_v0(layer: Message, flat: Message, report: Report) -> None:
    for name in ("name", "type", "blobs"):
        layer.adopt(name, flat)
    if flat.type == "padding":
        layer["convolution_param"] = {"pad": [flat.pad]}
        return
    layer["type"] = _type_name(_V0_TYPES.get(flat.type, flat.type)) or None
    block = layer[_V0_BLOCKS[layer.type]] if layer.type in _V0_BLOCKS else None
    for name in flat.given:
        new_name = _V0_FIELDS.get(name, name)
        if block is not None and new_name in block.schema.fields:
            block.adopt(new_name, flat, name)
            layer[_V0_BLOCKS[layer.type]] = block
        elif name not in ("name", "type", "blobs", *_PARAM_FIELDS) and layer.bottom:
            message = f"Caffe ignores `{name}` in a `{flat.type}` layer"
            report.warn("unused-field", message, flat.span(name))


def _without_padding(layers: list[Message], report: Report) -> list[Message]:
    """Removes V0 `padding` layers, and gives their `pad` to the layers that read them."""
    paddings: dict[str, Message] = {}
    kept = []
    for layer in layers:
        for i, bottom in enumerate(layer.bottom):
            if (padding := paddings.get(bottom)) is None:
                continue
            if layer.type not in ("Convolution", "Pooling"):
                message = f"only `conv` and `pool` can read a `padding` layer, not `{layer.name}`"
                report.add(error("bad-parameter", message, layer.span("bottom", i)))
                continue
            block, pad = layer[_V0_BLOCKS[layer.type]], padding.convolution_param.pad
            block["pad"] = pad
            layer[_V0_BLOCKS[layer.type]], layer.bottom[i] = block, padding.bottom[0]
        for top in layer.top:
            paddings.pop(top, None)
        if layer.type == "padding" and len(layer.bottom) == len(layer.top) == 1:
            paddings[layer.top[0]] = layer
        else:
            kept.append(layer)
    return kept


def _input_layer(net: Message, layers: list[Message]) -> list[Message]:
    """Turns the net's `input` fields into an Input layer.

    Caffe drops the inputs of a net that gives no shapes. They stay unless layers define them.
    """
    is_shapeless = not (net.input_shape or net.input_dim or net.faults)
    defined = {top for layer in layers if not layer.bottom for top in layer.top}
    if not net.input or (is_shapeless and defined.issuperset(net.input)):
        return []
    layer = _new(net, "LayerParameter")
    layer.whole = net.span("input")
    layer["name"], layer["type"] = "input", "Input"
    layer.adopt("top", net, "input")
    layer.faults = [fault for fault in net.faults if fault.field.startswith("input")]
    shapes, dims = net.input_shape, net.input_dim
    if dims and not shapes and not layer.faults:
        shapes = [{"dim": dims[i : i + 4]} for i in range(0, len(dims), 4)]
        if len(dims) != 4 * len(net.input):
            message = f"`input_dim` takes four numbers for each input, but there are {len(dims)}"
            advice = "`input_shape { dim: ... }` takes any number"
            failure = error("bad-parameter", message, net.span("input_dim"), help=advice)
            layer.faults.append(Fault("input_dim", *failure.diagnostics))
    layer["input_param"] = block = layer.input_param
    block["shape"] = shapes
    return [layer]
