"""The lines with which a successful compile ends."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from pathlib import Path

from netc.cli.table import format_bytes, format_table
from netc.driver.compiler import Compiled, Unlowered
from netc.ir import Shape, Value, ops
from netc.ir.types import describe
from netc.support.diagnostics import counted, listing

Row = tuple[str, str]

_MOST_BLOBS = 6
_LONGEST_FORMULA = 9  # characters, as in `(2*H + 1)`


def model_rows(compiled: Compiled) -> list[Row]:
    if isinstance(compiled, Unlowered):
        weights = ", ".join(map(str, compiled.sources[1:])) or "none"
        return [("weights", weights), ("net", "the NetDef's operators, kept as they are")]
    return [
        ("weights", _weights(compiled)),
        *_blobs("input", compiled.graph.inputs),
        *(("fixed", line) for line in compiled.model.kept_fixed),
        *_blobs("output", compiled.graph.outputs),
        *_int8(compiled),
    ]


def file_rows(sizes: Mapping[Path, int]) -> list[Row]:
    return [("wrote", f"{path} ({format_bytes(size)})") for path, size in sizes.items()]


def lines(rows: list[Row]) -> list[str]:
    return format_table([(f"{key:>8}", text) for key, text in rows]).split("\n")


def _weights(compiled: Compiled) -> str:
    parameters = [node.op for node in compiled.model.graph.find(ops.Parameter)]
    total = sum(math.prod(op.shape) for op in parameters)
    filled = sum(math.prod(op.shape) for op in parameters if op.trained is None)
    reading = compiled.job.options.reading
    if not total:
        return "none needed"
    if filled == total:
        return f"untrained: fillers ({counted(total, 'parameter')}, seed {reading.seed})"
    source = compiled.model.weights or reading.model
    if filled:
        return f"{source} ({counted(total, 'parameter')}, {filled:,} untrained from fillers)"
    return f"{source} ({counted(total, 'parameter')})"


def _blobs(kind: str, values: Mapping[str, Value]) -> Iterator[Row]:
    for name, value in [*values.items()][:_MOST_BLOBS]:
        yield kind, f"{name} ({_short(value.shape) or describe(())})"
    if len(values) > _MOST_BLOBS:
        yield kind, f"and {len(values) - _MOST_BLOBS} more"


def _int8(compiled: Compiled) -> Iterator[Row]:
    if not (calibration := compiled.job.context.calibration):
        return
    found, graph = calibration.findings, compiled.graph
    layers = counted(sum(len(graph.find(kind)) for kind in (ops.Convolution, ops.Linear)), "layer")
    yield "int8", f"{len(calibration.layers)} of {layers}, calibrated on {found.samples:,} samples"
    if found.left_in_float:
        yield "float32", f"{listing(found.left_in_float)}, to keep the error"
    error = f"{found.error:.2%} at `{found.output}` on {found.held_out} other samples"
    yield "error", f"{error}; the limit is {100 * found.max_error:g}%"
    if found.decisions:
        yield "the same", ", ".join(found.decisions)


def _short(shape: Shape) -> str:
    """A shape with `?` for each size that is a long formula."""
    sizes = (describe((dim,)) for dim in shape)
    return "x".join("?" if len(x) > _LONGEST_FORMULA and x[0] == "(" else x for x in sizes)
