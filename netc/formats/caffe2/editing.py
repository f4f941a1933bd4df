"""The name, executor, engines and device of a NetDef."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from netc.formats.caffe2.netdef import device_options, nested_nets
from netc.formats.proto import Message
from netc.support.diagnostics import error, listing, suggest

DEVICE_TYPES = ("cpu", "cuda", "mkldnn", "opengl", "opencl", "ideep", "hip")  # by number
NET_TYPES = (
    *("simple", "simple_refcount", "dag", "prof_dag"),
    *("async_dag", "async_polling", "async_scheduling", "async_simple"),
)


class Device(NamedTuple):
    type: int
    id: int | None

    @classmethod
    def parse(cls, text: str) -> Device:
        found = re.fullmatch(rf"({'|'.join(DEVICE_TYPES)})(?::([0-9]{{1,4}}))?", text.lower())
        if not found:
            advice = f"write it as `cuda:0`; the kinds are {listing(DEVICE_TYPES)}"
            raise error("bad-option", f"Caffe2 has no device `{text}`", help=advice)
        return cls(DEVICE_TYPES.index(found[1]), int(found[2]) if found[2] else None)


def check_net_type(name: str) -> str:
    if name not in NET_TYPES:
        advice = suggest(name, NET_TYPES) or f"it has {listing(NET_TYPES, 10)}"
        raise error("bad-option", f"Caffe2 has no net type `{name}`", help=advice)
    return name


def set_device(net: Message, device: Device) -> None:
    """Sets the net's device, and that of each operator that has its own, which would win."""
    net["device_option"] = net.device_option
    for option in device_options(net):
        option["device_type"], option["device_id"] = device


def set_engines(net: Message, engines: Mapping[str, str]) -> None:
    """Sets the operators' engines by type. The empty type stands for all the others."""
    for op in operators(net):
        if engine := engines.get(op.type, engines.get("")):
            op["engine"] = engine


def operators(net: Message) -> Iterator[Message]:
    """Yields a net's operators, with those of its loops and branches."""
    for op in net.op:
        yield op
        for body in nested_nets(op):
            yield from operators(body)
