"""NetDef files, binary or text."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

from netc.formats.identify import is_text, open_model_file
from netc.formats.proto import Message, Schema, text, wire
from netc.support.diagnostics import NetcError, error

SCHEMA = Schema.beside(__file__, "netdef.schema")

# Arguments of netc's own, which Caffe2 ignores. The first two are on the placeholder of an input.
INPUT_SHAPE = "input_shape"
CHECKED_SHAPE = "checked_shape"  # the sizes that the predict net insists on, with 0 for any
UNTRAINED = "untrained"  # on both nets, where fillers made up weights


def read_netdef(path: Path, ignored: Sequence[str] = ()) -> Message:
    """Reads a NetDef. Unknown fields are errors, except those in `ignored`."""
    data = open_model_file(path)
    read = text.read if is_text(data) else wire.read
    net = read(SCHEMA["NetDef"], str(path), data)
    faults = [
        diagnostic
        for field, diagnostic in net.all_faults()
        if not (diagnostic.code == "unknown-field" and field in ignored)
    ]
    if not net.op and (faults or not net.given):
        what = "no Caffe2 NetDef" if len(data) else "empty"
        raise error("wrong-file", f"`{path}` is {what}", net.whole)
    if faults:
        raise NetcError(*dict.fromkeys(faults))
    for device in device_options(net):
        device.adopt("device_id", device, "cuda_gpu_id")
        device["cuda_gpu_id"] = None
    return net


def describe_checked(sizes: Sequence[int]) -> str:
    return "x".join(str(size or "?") for size in sizes)


def is_fill(op: Message) -> bool:
    return bool(op.type.endswith("Fill")) and not op.input


def nested_nets(op: Message) -> Iterator[Message]:
    """The bodies of a loop or a branch."""
    for argument in op.arg:
        yield from [argument.n] if argument.has("n") else argument.nets


def device_options(net: Message) -> Iterator[Message]:
    yield from (each.device_option for each in (net, *net.op) if each.has("device_option"))
    for op in net.op:
        for body in nested_nets(op):
            yield from device_options(body)
