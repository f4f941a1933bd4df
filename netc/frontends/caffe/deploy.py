"""`--deploy`: the inference net inside a training net.

It works on layers, before lowering, so that labels need no shape and a fork's loss no lowering.
"""

from __future__ import annotations

from netc.frontends.caffe.wiring import Wiring
from netc.names import Namer
from netc.proto import Message


def strip_training(layers: list[Message]) -> tuple[list[Message], list[str]]:
    """The layers that stay, and the names of the predictions."""
    namer = Namer(top for layer in layers for top in layer.top)
    softmaxes = [layer for layer in layers if layer.type == "SoftmaxWithLoss" and layer.bottom]
    kept, dropped = [], set[str]()
    for layer in layers:
        if layer in softmaxes:
            top = namer("prob" if len(softmaxes) == 1 else f"{layer.bottom[0]}_prob")
            dropped.update(layer.top)
            kept.append(_softmax(layer, top))
        elif _is_for_training(layer) or not dropped.isdisjoint(layer.bottom):
            dropped.update(layer.top)
        else:
            kept.append(layer)

    # Whatever else is left unread is a prediction too, unless it comes from the labels alone.
    wiring = Wiring(kept)
    labels = {
        top for layer in kept if not layer.bottom and layer.type != "Input" for top in layer.top[1:]
    }
    labels.update(
        name
        for layer in layers
        if _is_for_training(layer)
        for name in layer.bottom[1:]
        if _is_fed(name, kept)
    )
    copies: dict[str, str] = {}
    for layer in kept:
        if layer.bottom and labels.issuperset(layer.bottom):
            labels.update(layer.top)
        if layer.type == "Split" and layer.bottom:
            copies.update(dict.fromkeys(layer.top, layer.bottom[0]))
    # A caffemodel has Caffe's own Split layers, whose spare tops fed the layers that just went.
    used = {copies[name] for layer in kept for name in layer.bottom if name in copies}
    outputs = [copies.get(name, name) for name in wiring.unread if name not in labels]
    return kept, [name for name in dict.fromkeys(outputs) if name not in used]


def _is_fed(name: str, layers: list[Message]) -> bool:
    """Whether `name` is an input, and not the first: an autoencoder's target is its image."""
    return name in [top for layer in layers if not layer.bottom for top in layer.top][1:]


def _is_for_training(layer: Message) -> bool:
    kind = layer.python_param.layer if layer.type == "Python" else layer.type
    return "Loss" in kind or "Accuracy" in kind or kind in ("DetectionEvaluate", "HDF5Output")


def _softmax(loss: Message, top: str) -> Message:
    layer = Message(loss.schema, loss.whole)
    for name in ("name", "bottom", "softmax_param"):
        layer.adopt(name, loss)
    layer["type"], layer["bottom"], layer["top"] = "Softmax", loss.bottom[:1], [top]
    return layer
