"""Reads, edits and writes a Caffe2 NetDef as it is, whatever operators it has."""

from __future__ import annotations

from pathlib import Path

from netc.formats.caffe2 import editing
from netc.formats.caffe2.netdef import SCHEMA, read_netdef
from netc.formats.proto import text
from netc.support import files
from netc.support.diagnostics import error, listing, suggest
from netc.support.settings import StrPath
from netc.targets.caffe2 import output
from netc.targets.caffe2.listing import short

__all__ = ["Net"]


class Net:
    """One NetDef: a predict net or an init net. `str` gives protobuf text, `bytes` the binary."""

    def __init__(self, name: str = "") -> None:
        self._net = SCHEMA["NetDef"](name=name or None)
        self._reads: list[files.Read] = []

    @classmethod
    def read(cls, path: StrPath) -> Net:
        """From a binary or a text file."""
        net = cls()
        net._net = read_netdef(Path(path))
        net._reads = files.reads([Path(path)])
        return net

    @property
    def name(self) -> str:
        return str(self._net.name)

    @name.setter
    def name(self, name: str) -> None:
        self._net["name"] = name

    @property
    def type(self) -> str:
        """The executor, such as `dag`. It is empty where the net leaves that to Caffe2."""
        return str(self._net.type)

    @type.setter
    def type(self, name: str) -> None:
        self._net["type"] = editing.check_net_type(name) if name else None

    @property
    def inputs(self) -> tuple[str, ...]:
        """`external_input`, which by custom lists the real inputs and then the weights."""
        return tuple(self._net.external_input)

    @property
    def outputs(self) -> tuple[str, ...]:
        return tuple(self._net.external_output)

    def add_input(self, blob: str) -> None:
        """Appends to `external_input`, unless it is there already."""
        if blob not in self.inputs:
            self._net["external_input"] = [*self.inputs, blob]

    def add_output(self, blob: str) -> None:
        """Appends to `external_output`, unless it is there already. The net must have the blob."""
        known = [*self.inputs, *(name for op in self._net.op for name in op.output)]
        if blob not in known:
            message = f"the net neither takes nor writes a blob `{blob}`"
            raise error("unknown-blob", message, help=suggest(blob, known))
        if blob not in self.outputs:
            self._net["external_output"] = [*self.outputs, blob]

    def set_engine(self, engine: str, op_type: str = "") -> None:
        """For all operators, or those of one type."""
        editing.set_engines(self._net, {op_type: engine})

    def set_device(self, device: str) -> None:
        """Moves the net and all its operators to a device such as `cuda:0`."""
        editing.set_device(self._net, editing.Device.parse(device))

    def short(self) -> str:
        """NetUtil's listing, with one line an operator."""
        return short(self._net)

    def save(self, path: StrPath, format: str = "binary", *, force: bool = False) -> int:
        """Writes it as `binary`, `text` or `short`, whole or not at all. Returns the size."""
        if format not in output.SUFFIXES:
            raise error(
                "bad-option", f"`format` is one of {listing(output.SUFFIXES)}, not {format!r}"
            )
        suffix = output.SUFFIXES[format]
        suffixes = (suffix, ".prototxt") if format == "text" else (suffix,)
        if not force:
            files.check_format(path, *suffixes)
        place = files.output_path(path, f"net{suffix}")
        mapped = [read for read in self._reads if read.is_in_use]
        files.check_unchanged(mapped)
        data = list(output.encode(self._net, format))
        files.save({place: data}, typed=files.typed(path, *suffixes), force=force, reads=mapped)
        return sum(memoryview(chunk).nbytes for chunk in data)

    def __str__(self) -> str:
        return text.write(self._net)

    def __bytes__(self) -> bytes:
        return b"".join(output.encode(self._net, "binary"))
