"""`--deploy`: the inference net inside a training net.

It works on layers, before lowering, so that labels need no shape and a fork's loss no lowering.
"""

from __future__ import annotations

from collections.abc import Callable

from netc.formats.proto import Message
from netc.frontends.caffe.wiring import Wiring
from netc.support.names import Namer

_OTHER_SINKS = ("DetectionEvaluate", "HDF5Output")
_LEARNERS = ("Convolution", "Deconvolution", "InnerProduct", "Embed", "LSTM", "RNN")


def strip_training(layers: list[Message]) -> tuple[list[Message], list[str]]:
    """The layers that stay, and the names of the predictions."""
    namer = Namer(top for layer in layers for top in layer.top)
    softmaxes = {layer for layer in layers if layer.type == "SoftmaxWithLoss" and layer.bottom}
    kept, dropped = [], set[str]()
    for layer in layers:
        if layer in softmaxes:
            name = "prob" if len(softmaxes) == 1 else f"{layer.bottom[0]}_prob"
            # A second top is the probabilities, which other layers may read.
            kept.append(_softmax(layer, layer.top[1] if layer.top[1:] else namer(name)))
            dropped.update(layer.top[:1])
        elif _is_for_training(layer) or not dropped.isdisjoint(layer.bottom):
            dropped.update(layer.top)
        else:
            kept.append(layer)
    return kept, _predictions(kept, _labels(layers))


def _labels(layers: list[Message]) -> set[str]:
    """Returns the blobs computed from labels alone. Data that is its own target is no label."""
    sources = [layer for layer in layers if not layer.bottom]
    fed = [top for layer in sources for top in layer.top]
    # MTCNN's data layers list the label first, so position alone does not tell.
    features = _behind(layers, lambda layer: layer.type in _LEARNERS) or set(fed)
    labels = {*fed} & {b for layer in layers if _is_for_training(layer) for b in layer.bottom[1:]}
    labels |= {*fed} & _behind(layers, _is_for_training) - features
    for layer in sources:
        if layer.type != "Input":
            labels |= {*layer.top} - _first(layer.top, features)
    labels -= _first(fed, features)
    for layer in layers:
        if layer.bottom and labels.issuperset(layer.bottom):
            labels.update(layer.top)
    return labels


def _behind(layers: list[Message], is_wanted: Callable[[Message], bool]) -> set[str]:
    """The blobs that flow into the wanted layers, by any path."""
    blobs: set[str] = set()
    for layer in reversed(layers):
        if is_wanted(layer) or not blobs.isdisjoint(layer.top):
            blobs.update(layer.bottom)
    return blobs


def _first(names: list[str], among: set[str]) -> set[str]:
    return {*[name for name in names if name in among][:1]}


def _predictions(layers: list[Message], labels: set[str]) -> list[str]:
    """Returns the blobs that nothing reads, except a caffemodel's spare tops of Split."""
    splits = (layer for layer in layers if layer.type == "Split" and layer.bottom)
    copies = {top: split.bottom[0] for split in splits for top in split.top}
    used = {copies[name] for layer in layers for name in layer.bottom if name in copies}
    inputs = {top for layer in layers if not layer.bottom for top in layer.top}
    names = (copies.get(name, name) for name in Wiring(layers).unread if name not in labels)
    return [name for name in dict.fromkeys(names) if name not in used and name not in inputs]


def _is_for_training(layer: Message) -> bool:
    kind = layer.python_param.layer if layer.type == "Python" else layer.type
    return "Loss" in kind or "Accuracy" in kind or kind in _OTHER_SINKS


def _softmax(loss: Message, top: str) -> Message:
    layer = Message(loss.schema, loss.whole)
    for name in ("name", "bottom", "softmax_param"):
        layer.adopt(name, loss)
    layer["type"], layer["bottom"], layer["top"] = "Softmax", loss.bottom[:1], [top]
    return layer
