"""From a file to the list of layers that Caffe would set up."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from netc import files
from netc.diagnostics import Report, error
from netc.frontends.caffe.upgrade import upgrade
from netc.frontends.identify import is_text
from netc.options import Options
from netc.proto import Message, Schema, text, wire
from netc.proto.message import Fault

# Other files of Caffe that are also called prototxt, by fields that only they have.
_RELATIVES = {
    ("base_lr", "lr_policy", "max_iter", "net", "train_net", "solver_mode"): (
        "a solver, not a network",
        "compile the file that its `net` field names",
    ),
    ("item",): ("a label map, not a network", "the network is usually called deploy.prototxt"),
    ("node",): ("a TensorFlow graph, which netc does not read", ""),
}


class Net(NamedTuple):
    """`layers` are of the current generation, with the inputs first."""

    name: str
    layers: list[Message]
    force_backward: bool
    is_binary: bool
    is_whole: bool  # false where a field that could not be read may have been a layer


def read_net(schema: Schema, options: Options, report: Report) -> Net:
    data = files.view(options.model)
    is_binary = not is_text(data)
    net = (wire if is_binary else text).read(schema["NetParameter"], str(options.model), data)
    if not net.layer and not net.layers:
        _refuse_relatives(net)
        if not net.input:
            report_faults(net.faults * (not is_binary), options, report)
            raise error("no-layers", f"`{options.model}` has no layers", net.whole)
    is_garbled = report_faults([*net.faults, *net.faults_within("state")], options, report)

    layers = upgrade(net, report)
    if is_binary:
        # Caffe saved the layers that were left after filtering, each stamped with its phase.
        for layer in layers:
            layer["phase"] = None
    else:
        stages = {*options.stages, *net.state.stage}
        for layer in layers:
            report_faults(layer.faults_within("include", "exclude"), options, report)
        layers = [layer for layer in layers if _is_included(layer, options, stages, report)]
    return Net(net.name, layers, net.force_backward, is_binary, not is_garbled)


def report_faults(faults: Iterable[Fault], options: Options, report: Report) -> bool:
    """Reports those that the user has not chosen to ignore, and says whether there were any."""
    kept = [
        diagnostic
        for field, diagnostic in faults
        if not (diagnostic.code == "unknown-field" and field in options.ignore_fields)
    ]
    report.extend(kept)
    return bool(kept)


def _refuse_relatives(net: Message) -> None:
    for fields, (what, advice) in _RELATIVES.items():
        for field, diagnostic in net.faults:
            if field in fields:
                raise error("wrong-file", f"this is {what}", diagnostic.span, help=advice)


def _is_included(layer: Message, options: Options, stages: set[str], report: Report) -> bool:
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
