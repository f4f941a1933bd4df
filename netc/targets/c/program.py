"""Assembles the generated files from a network and the parts of the library that it needs."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from string import Template

from netc.ir import Graph
from netc.ir.types import describe
from netc.support import limits
from netc.support.diagnostics import error
from netc.support.files import Chunk, Files
from netc.targets.c import library, text
from netc.targets.c.network import Network

_RUNTIME = ("base", "memory", "threads", "weights", "layer", "net")
_EMBEDDED_LINE = 1024  # bytes


def program_files(graph: Graph, path: Path, *, embeds_weights: bool) -> Files:
    prefix = text.identifier(path.stem)
    network = Network(graph, prefix)
    weights, interface = network.unit.weights, _interface(graph, prefix)
    code = _code(network, interface)
    header = weights.header(network.definitions())
    ending = _template("interface.c", name=prefix)
    tie = f"#define WEIGHTS_HEADER {text.string(header)}"
    files: dict[Path, Iterator[Chunk] | list[Chunk]] = {}
    if embeds_weights:
        if weights.bytes > limits.EMBEDDED_BYTES:
            message = f"{weights.bytes:,} bytes of weights are too many to embed"
            advice = (
                f"the limit is {limits.EMBEDDED_BYTES:,}; `{prefix}_open_memory` takes any size"
            )
            raise error("too-large", message, help=advice)
        embedded = _embedded(b"".join(weights.chunks(header)))
    else:
        embedded = "#define EMBEDDED NULL\n#define EMBEDDED_BYTES 0"
    files[path] = ["\n\n".join([code, tie, embedded, ending]).encode(), b"\n"]
    files[path.with_suffix(".h")] = [interface.encode(), b"\n"]
    if not embeds_weights:
        files[path.with_suffix(".weights")] = weights.chunks(header)
    return files


def listing(graph: Graph) -> str:
    """What is the model's own, without the library or anything that the weights' values decide."""
    network = Network(graph, "model")
    maps = (text.function(f"map_{n}", body) for body, n in network.unit.maps.items())
    return "\n\n".join([network.declarations(), *maps, network.definitions()]) + "\n"


def _interface(graph: Graph, prefix: str) -> str:
    notes = ["Written by netc. Build it with `cc -O2`, and link with `-lm -pthread`."]
    if graph.is_untrained:
        notes.append("This model is untrained: fillers stand in for weights.")
    for kind, values in (("Input", graph.inputs), ("Output", graph.outputs)):
        notes += (
            f"{kind} {i}: `{name}`, {describe(values[name].shape)}" for i, name in enumerate(values)
        )
    counts = {"inputs": len(graph.inputs), "outputs": len(graph.outputs)}
    declarations = _template("interface.h", name=prefix, **counts)
    return "\n".join(map(text.comment, notes)) + f"\n\n{declarations}"


def _code(network: Network, interface: str) -> str:
    """It repeats the header, so that it builds under any name and by itself."""
    unit = network.unit
    parts = library.closure(unit.parts)
    first, *runtime = (library.source("runtime", name) for name in _RUNTIME)
    return "\n\n".join(
        [
            library.source("runtime", "features"),
            interface,
            first,
            network.declarations(),
            *runtime,
            *library.drivers(parts),
            *(library.instruction_set(name, parts, unit.maps) for name in library.INSTRUCTION_SETS),
            network.definitions(),
        ]
    )


def _template(file: str, **values: object) -> str:
    return Template(library.source("runtime", file)).substitute(values)


def _embedded(data: bytes) -> str:
    """A string, which compilers read far faster than a list of numbers."""
    lines = (text.string(data[i : i + _EMBEDDED_LINE]) for i in range(0, len(data), _EMBEDDED_LINE))
    return "\n".join(
        [
            "static const char EMBEDDED[] =",
            *lines,
            ";",
            "#define EMBEDDED_BYTES (sizeof EMBEDDED - 1)",
        ]
    )
