"""Names the layers and their blobs, and puts back in place what the source had in place."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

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


def name_all(layers: list[Layer], inputs: Mapping[str, Top], outputs: Mapping[str, Top]) -> None:
    """Caffe's outputs are the tops that nothing reads, so this may add layers at the end."""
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
    _name_layers(layers)


def _layer(type: str, origin: Origin, bottoms: list[Top]) -> Layer:
    return Layer(SCHEMA["LayerParameter"](type=type), origin, bottoms)


def _name_blobs(layers: list[Layer], fixed: Mapping[Top, str], readers: Counter[Top]) -> None:
    """Backwards, so that a plain name goes to the last version of a blob."""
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


def _name_layers(layers: list[Layer]) -> None:
    """Of the layers that stand for one source layer, the one most like it takes its name."""

    def likeness(layer: Layer) -> tuple[bool, bool]:
        return layer.message.type == layer.origin.type, bool(layer.blobs)

    heirs = {layer.origin: layer for layer in sorted(layers, key=likeness)}
    fresh = Namer()
    for layer in sorted(
        layers, key=lambda layer: (heirs[layer.origin] is not layer, not layer.blobs)
    ):
        is_heir = heirs[layer.origin] is layer
        layer.message["name"] = fresh(layer.origin.layer if is_heir else _helper_name(layer))


def _helper_name(layer: Layer) -> str:
    return f"{layer.origin.layer}_{layer.message.type.lower()}"
