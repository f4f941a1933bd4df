"""Assembles the generated files: the parts of the library that a model needs, and its own code."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path
from string import Template

from netc.ir import DType, Graph
from netc.ir.types import describe
from netc.support import limits
from netc.support.diagnostics import error
from netc.support.files import Chunk, Files
from netc.targets.c import text
from netc.targets.c.amalgamation import amalgamate, for_each_isa
from netc.targets.c.network import Network

_EMBEDDED_LINE = 1024  # bytes
_NOT_EMBEDDED = "#define EMBEDDED NULL\n#define EMBEDDED_BYTES 0"
_FLOATS = "const float *data;"
_FLOATS_OR_BYTES = """union {
        const float *data;
        const uint8_t *bytes; /* for an input of uint8 */
    };"""
_BANNER = "======== The model ========"


def program_files(graph: Graph, path: Path, weights_path: Path | None, precision: str) -> Files:
    """Returns the C file, its header and its weights, which without a path are embedded.

    The C file repeats the header, so that it builds under any name and by itself.
    """
    prefix, network = text.identifier(path.stem), Network(graph)
    weights, interface = network.unit.weights, _interface(graph, prefix)
    maps, definitions = network.maps(), network.definitions()
    header = weights.header(maps + definitions)
    if not weights_path and weights.bytes > limits.EMBEDDED_BYTES:
        message = f"{weights.bytes:,} bytes of weights are too many to embed"
        advice = f"the limit is {limits.EMBEDDED_BYTES:,}; `{prefix}_open_memory` takes any size"
        raise error("too-large", message, help=advice)
    sections = [
        text.comment(f"netc's library comes first. The model's own code follows `{_BANNER}`."),
        "#define NETC_SINGLE_FILE",
        amalgamate(["platform.h", "net.h", "chain.h", "frame.h", *sorted(network.unit.sources)]),
        text.comment(_BANNER),
        interface,
        f"#define NETC_PRECISION {text.string(precision)} /* which `netc verify --built` reads */",
        for_each_isa(maps) if maps else "",
        definitions,
        *(_names(prefix, *each) for each in (("input", graph.inputs), ("output", graph.outputs))),
        f"const uint8_t {prefix}_input_is_uint8[] = {text.braces([*_are_bytes(graph), 0])};",
        f"#define WEIGHTS_HEADER {text.string(header)}",
        _NOT_EMBEDDED if weights_path else _embedded(b"".join(weights.chunks(header))),
        _template("interface.c", name=prefix),
    ]
    files: dict[Path, Iterator[Chunk] | list[Chunk]] = {
        path: ["\n\n".join(filter(None, map(str.strip, sections))).encode(), b"\n"],
        path.with_suffix(".h"): [interface.encode()],
    }
    if weights_path:
        files[weights_path] = weights.chunks(header)
    return files


def listing(graph: Graph) -> str:
    """The model's own code, without the library or anything that the weights' values decide."""
    network = Network(graph)
    return f"{network.maps()}\n\n{network.definitions()}\n".lstrip()


def _interface(graph: Graph, prefix: str) -> str:
    notes = ["Written by netc. Build it with `cc -O2`, and link with `-lm -pthread`."]
    if graph.is_untrained:
        notes.append("This model is untrained: fillers stand in for weights.")
    for kind, values in (("Input", graph.inputs), ("Output", graph.outputs)):
        for i, (name, x) in enumerate(values.items()):
            element = " of uint8" if x.dtype == DType.UINT8 else ""
            notes.append(f"{kind} {i}: `{name}`, {describe(x.shape)}{element}")
    counts = {"inputs": len(graph.inputs), "outputs": len(graph.outputs)}
    data = _FLOATS_OR_BYTES if any(_are_bytes(graph)) else _FLOATS
    declarations = _template("interface.h", name=prefix, data=data, **counts)
    return "\n".join(map(text.comment, notes)) + f"\n\n{declarations}"


def _are_bytes(graph: Graph) -> list[int]:
    return [int(x.dtype == DType.UINT8) for x in graph.inputs.values()]


def _names(prefix: str, kind: str, names: Iterable[str]) -> str:
    items = text.braces([*map(text.string, names), "NULL"])
    return f"const char *const {prefix}_{kind}_names[] = {items};"


def _template(name: str, /, **values: object) -> str:
    path = Path(__file__).with_name("templates") / f"{name}.in"
    return Template(path.read_text(encoding="utf-8")).substitute(values)


def _embedded(data: bytes) -> str:
    """The weights as a string, which compilers read far faster than a list of numbers."""
    lines = (text.string(data[i : i + _EMBEDDED_LINE]) for i in range(0, len(data), _EMBEDDED_LINE))
    return "\n".join(
        [
            "static const char EMBEDDED[] =",
            *lines,
            ";",
            "#define EMBEDDED_BYTES (sizeof EMBEDDED - 1)",
        ]
    )
