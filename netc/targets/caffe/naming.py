"""Names the layers and their blobs, and puts back in place what the source had in place."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping

from netc.formats.caffe.schema import SCHEMA
from netc.ir import Origin
from netc.support.names import Namer
from netc.targets.caffe.builder import Layer, Top

_IN_PLACE = (
    *("BatchNorm", "Bias", "BNLL", "Dropout", "ELU", "Exp", "Log", "Power", "PReLU", "ReLU"),
    *("Scale", "Sigmoid", "Softmax", "TanH", "Threshold"),
)
# Writing to the top of one of these would change its bottom, or what the next pass starts from.
_UNWRITABLE = ("DummyData", "Flatten", "Input", "Parameter", "Reshape", "Split")


def wire_up(layers: list[Layer], inputs: Mapping[str, Top], outputs: Mapping[str, Top]) -> None:
    """Names all bottoms and tops. It may add layers, as Caffe's outputs are the unread tops."""
    fixed = {top: name for name, top in inputs.items()}
    read = {top for layer in layers for top in layer.bottoms}
    for name, top in outputs.items():
        if top in read or top in fixed or sum(top is other for other in outputs.values()) > 1:
            layers.append(copy := _layer("Split", Origin(name, "Split"), [top]))
            copy.tops = [top := Top(copy)]
        fixed[top] = name
    readers = Counter(top for layer in layers for top in layer.bottoms)
    used = {*readers, *(top for top, name in fixed.items() if name in outputs)}
    if unread := [top for layer in layers for top in layer.tops if top not in used]:
        layers.append(_layer("Silence", Origin("silence", "Silence"), unread))
    _name_blobs(layers, fixed, readers)


def _layer(type: str, origin: Origin, bottoms: list[Top]) -> Layer:
    return Layer(SCHEMA["LayerParameter"](type=type), origin, bottoms)


def _name_blobs(layers: list[Layer], fixed: Mapping[Top, str], readers: Counter[Top]) -> None:
    """Names the blobs backwards, so that a plain name goes to the last version of each."""
    names, fresh = dict(fixed), Namer(fixed.values())
    for layer in reversed(layers):
        for top in layer.tops:
            if top not in names:
                names[top] = fresh(top.label or _helper_name(layer))
        if _is_in_place(layer, readers):
            names[layer.bottoms[0]] = names[layer.tops[0]]
    for layer in layers:
        layer.message["bottom"] = [names[top] for top in layer.bottoms]
        layer.message["top"] = [names[top] for top in layer.tops]


def _is_in_place(layer: Layer, readers: Counter[Top]) -> bool:
    if layer.message.type not in _IN_PLACE:
        return False
    bottom, writer = layer.bottoms[0], layer.bottoms[0].layer.message
    is_free = readers[bottom] == 1 and writer.type not in _UNWRITABLE and not writer.loss_weight
    return is_free and bottom.label is not None and bottom.label == layer.tops[0].label


def heirs_of(layers: list[Layer]) -> dict[Origin, Layer]:
    """For each source layer, the written layer that is most like it."""

    def likeness(layer: Layer) -> tuple[bool, bool]:
        return layer.message.type == layer.origin.type, bool(layer.blobs)

    return {layer.origin: layer for layer in sorted(layers, key=likeness)}


def name_layers(layers: list[Layer], reserved: Collection[str]) -> None:
    """An heir takes its source layer's name, unless that is `reserved`."""
    heirs = {x for origin, x in heirs_of(layers).items() if origin.layer not in reserved}
    fresh = Namer(reserved)
    for layer in sorted(layers, key=lambda layer: (layer not in heirs, not layer.blobs)):
        layer.message["name"] = fresh(layer.origin.layer if layer in heirs else _helper_name(layer))


def _helper_name(layer: Layer) -> str:
    return f"{layer.origin.layer}_{layer.message.type.lower()}"
