"""NetDefs as files, in each format."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from netc.formats.caffe2.nets import Nets
from netc.formats.proto import Message, text, wire
from netc.support.diagnostics import error
from netc.support.files import Chunk, Files
from netc.targets.caffe2.listing import short

SUFFIXES = {"binary": ".pb", "text": ".pbtxt", "short": ".txt"}

_MOST_BYTES = 2**31 - 1


def net_files(nets: Nets, path: Path, format: str) -> Files:
    """`path` is a folder, unless it is standard output or has the suffix of a NetDef."""
    if path == Path("-"):
        if format == "binary" and nets.init:
            advice = "`--format text` or `short` prints the predict net"
            raise error(
                "bad-option", "there are two nets to write, so `-o` cannot be `-`", help=advice
            )
        return {path: encode(nets.predict, format)}
    if path.suffix in SUFFIXES.values():
        paths = path, path.with_suffix(f".init{path.suffix}")
    else:
        paths = path / f"predict_net{SUFFIXES[format]}", path / f"init_net{SUFFIXES[format]}"
    pairs = zip(paths, (nets.predict, nets.init), strict=True)
    return {file: encode(net, format) for file, net in pairs if net is not None}


def encode(net: Message, format: str) -> Iterator[Chunk]:
    if format == "short":
        yield short(net).encode()
    elif format == "text":
        yield from (text.write(part).encode() for part in _parts(net))
    else:
        size = 0
        for chunk in (chunk for part in _parts(net) for chunk in wire.write(part)):
            if (size := size + len(chunk)) > _MOST_BYTES:
                message = "the init net would be over 2 GiB, which Caffe2 cannot read"
                raise error("limit", message, help="the target `onnx` has no such limit")
            yield chunk


def _parts(net: Message) -> Iterator[Message]:
    """Messages that join to `net`, so that only one weight at a time is copied into its tags."""
    yield net.schema(name=net.get("name"))
    yield from (net.schema(op=[op]) for op in net.op)
    yield net.schema(**{name: net[name] for name in net.given if name not in ("name", "op")})
