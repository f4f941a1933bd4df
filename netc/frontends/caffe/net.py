"""From a file to the list of layers that Caffe would set up."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from netc.formats.identify import is_text, mentions_layers
from netc.formats.proto import Message, MessageType, Schema, text, wire
from netc.formats.proto.message import Fault
from netc.frontends.caffe.upgrade import upgrade
from netc.frontends.reading import Reading
from netc.support import files
from netc.support.diagnostics import NetcError, Report, error

# Other files of Caffe that are also called prototxt, by fields that only they have.
_RELATIVES = {
    ("base_lr", "lr_policy", "max_iter", "net", "net_param", "train_net", "test_iter"): (
        "a solver, not a network",
        "compile the file that its `net` field names",
    ),
    ("item",): ("a label map, not a network", "the network is usually called deploy.prototxt"),
    ("node",): ("a TensorFlow graph, which netc does not read", ""),
}

# Layers of DeepLab and FlowNet that save their bottom to a file. Without them it is an output.
_WRITERS = ("MatWrite", "FLOWriter")


class Net(NamedTuple):
    """A net as Caffe would set it up. `layers` are of the current generation, inputs first."""

    name: str
    layers: list[Message]
    force_backward: bool
    is_binary: bool
    is_whole: bool  # false where a field that could not be read may have been a layer
    message: Message  # as it was read
    fork: str = ""  # whose reading of some layers it takes, where only their shapes can tell

    def find(self, *types: str) -> list[Message]:
        return [layer for layer in self.layers if layer.type in types]


def read_net(schema: Schema, options: Reading, report: Report) -> Net:
    data = files.view(options.model)
    is_binary = not is_text(data)
    net = (_read_binary if is_binary else _read_text)(schema["NetParameter"], options.model, data)
    if not net.layer and not net.layers:
        _refuse_relatives(net)
        if net.faults and not is_binary and mentions_layers(data):
            raise NetcError(*(fault.diagnostic for fault in net.faults[:1]))
        if not net.input:
            raise error("no-layers", f"`{options.model}` has no layers", net.whole)
    is_garbled = report_faults([*net.faults, *net.faults_within("state")], options, report)

    layers = [layer for layer in upgrade(net, report) if layer.type not in _WRITERS]
    if is_binary and _is_filtered(layers):
        for layer in layers:
            layer["phase"] = None
    else:
        layers = _filter(layers, {*options.stages, *net.state.stage}, options, report)
    return Net(net.name, layers, net.force_backward, is_binary, not is_garbled, net)


def report_faults(faults: Iterable[Fault], options: Reading, report: Report) -> bool:
    """Reports the faults that `--ignore-field` leaves, and returns whether there were any."""
    kept = [
        diagnostic
        for field, diagnostic in faults
        if not (diagnostic.code == "unknown-field" and field in options.ignore_fields)
    ]
    report.extend(kept)
    return bool(kept)


def _read_text(schema: MessageType, path: Path, data: memoryview) -> Message:
    try:
        return text.read(schema, str(path), data)
    except NetcError as failure:
        first = failure.diagnostics[0]
        if first.code != "syntax" or mentions_layers(data):
            raise
        message = f"`{path}` is not a prototxt: it has no layers, and another syntax"
        raise error("wrong-file", message, first.span, label=first.message) from None


def _read_binary(schema: MessageType, path: Path, data: memoryview) -> Message:
    """Reads a caffemodel as a net. Repeated floats outside blobs become lists, as in text."""
    pending = [net := wire.read(schema, str(path), data)]
    while pending:
        message = pending.pop()
        for name, value in message.given.items():
            field = message.schema.fields[name]
            if isinstance(value, np.ndarray):
                message.given[name] = value.tolist()
            elif field.message and name != "blobs":
                pending += value if field.repeated else [value]
    return net


def _refuse_relatives(net: Message) -> None:
    for fields, (what, advice) in _RELATIVES.items():
        for field, diagnostic in net.faults:
            if field in fields:
                raise error("wrong-file", f"this is {what}", diagnostic.span, help=advice)


def _is_filtered(layers: list[Message]) -> bool:
    """Whether the layers have been filtered by phase already.

    Caffe saves the layers that are left after filtering, with their rules and their phase.

    A net that a script serialised may instead still have a layer for each phase.
    """
    rules = (rule for layer in layers for rule in layer.include)
    return any(layer.has("phase") for layer in layers) or len({r.phase for r in rules}) < 2


def _filter(
    layers: list[Message], stages: set[str], options: Reading, report: Report
) -> list[Message]:
    for layer in layers:
        report_faults(layer.faults_within("include", "exclude"), options, report)
    kept = {layer for layer in layers if _is_included(layer, options, stages, report)}
    if options.deploy and all(layer.bottom for layer in kept):
        # A net that was never tested has its data layer only in the TRAIN phase.
        training = replace(options, phase="TRAIN")
        sources = (layer for layer in layers if not layer.bottom)
        kept.update(layer for layer in sources if _is_included(layer, training, stages, report))
    return [layer for layer in layers if layer in kept]


def _is_included(layer: Message, options: Reading, stages: set[str], report: Report) -> bool:
    def holds(rule: Message) -> bool:
        return (
            rule.get("phase") in (None, options.phase)
            and (not rule.has("min_level") or options.level >= rule.min_level)
            and (not rule.has("max_level") or options.level <= rule.max_level)
            and stages.issuperset(rule.stage)
            and stages.isdisjoint(rule.not_stage)
        )

    if not (layer.has("include") or layer.has("exclude")):
        return True
    if layer.include and layer.exclude:
        message = f"layer `{layer.name}` has both `include` and `exclude` rules"
        report.add(error("bad-parameter", message, layer.span("exclude")))
    return any(map(holds, layer.include)) if layer.include else not any(map(holds, layer.exclude))
