"""The torch2ios front end: a `.t7ios` file to the IR. Its samples are `.t7iosb` files."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from netc.formats.t7ios.activations import ACTIVATIONS
from netc.formats.t7ios.records import Module, Reader, Record, read_records
from netc.formats.t7ios.shapes import recover_input, reshaped
from netc.frontends.model import Model, SourceLayer, check_outputs, requested_input
from netc.frontends.reading import Reading
from netc.ir import (
    Array,
    Blob,
    DType,
    Graph,
    Origin,
    Shape,
    ShapeError,
    Tensor,
    Value,
    ops,
)
from netc.ir import types as shapes
from netc.ir.dims import differ, product, symbol
from netc.support import limits
from netc.support.diagnostics import Report, error
from netc.support.source import Source, Span

INPUT, OUTPUT = "input", "output"


def read(options: Reading, report: Report) -> Model:
    if options.weights:
        raise error("bad-option", "a `.t7ios` file holds its own weights, so it takes no `-w`")
    records, span = read_records(options.model), Span(Source(str(options.model)))
    names = [*(_name(i, record) for i, record in enumerate(records[:-1], 1)), OUTPUT]
    check_outputs(options.outputs, names)
    outputs = list(dict.fromkeys(options.outputs or [OUTPUT]))
    last = max(map(names.index, outputs))

    graph = Graph(options.model.stem)
    layers = [SourceLayer(Origin(INPUT, "Input", span), (), (Blob(INPUT),), {})]
    with graph.at(layers[0].origin):
        x = graph.add_input(INPUT, Tensor(DType.FLOAT32, _input_shape(records, options, report)))
    values, warned = {}, False
    for i, (record, name) in enumerate(zip(records[: last + 1], names, strict=False)):
        origin = Origin(_name(i + 1, record), record.module.name, span)
        if not warned:
            warned = _warn_of_other_width(record, origin, x, report)
        with graph.at(origin):
            parameters = _parameters(graph, record, origin)
            x = values[name] = _checked(records, i, origin, x, parameters)
        x.blob = Blob(name)
        layers.append(SourceLayer(origin, layers[-1].tops, (x.blob,), dict(enumerate(parameters))))
    for name in outputs:
        graph.add_output(name, values[name])
    return Model(graph, layers, options.model, [options.model])


def read_samples(path: Path, shape: Shape) -> Array:
    """The samples of a `.t7iosb` file as one batch, for an input of `shape`."""
    reader, samples = Reader(path), []
    size = product(shape[1:])
    for number in range(1, reader.count("samples") + 1):
        length = reader.count(f"values in sample {number}")
        samples.append(reader.array("<f4", length, f"sample {number}"))
        reader.integers(1, f"the label of sample {number}")
        if length != size:
            item = shapes.describe(shape[1:])
            message = f"sample {number} has {length} values, but the model takes {item}"
            advice = "give its sizes as numbers with `--input-shape`"
            raise error("shape-mismatch", message, reader.span, help=advice)
    reader.finish()
    return np.stack(samples).reshape(len(samples), *shapes.pinned_shape(shape[1:], "a size"))


def describe(path: Path) -> list[dict[str, object]]:
    """For each layer, what torch2ios's own reader is meant to print."""
    return [
        {
            "type": record.module.name,
            "structure": list(record.structure),
            **{
                name: {"type": array.dtype.name, "size": array.size, "first": float(array.flat[0])}
                for name, array in zip(("weights", "bias"), record.weights, strict=False)
            },
        }
        for record in read_records(path)
    ]


def listing(path: Path) -> str:
    lines = []
    for number, record in enumerate(read_records(path), 1):
        lines.append(f"{number} {record.module.name}({', '.join(map(str, record.structure))})")
        for name, array in zip(("weights", "bias"), record.weights, strict=False):
            lines.append(f"    {name}: {array.size} x {array.dtype.name}, first {array.flat[0]:f}")
    return "\n".join(lines)


def _name(number: int, record: Record) -> str:
    return f"{record.module.name.removeprefix('Spatial').lower()}{number}"


def _input_shape(records: Sequence[Record], options: Reading, report: Report) -> Shape:
    if (shape := requested_input(INPUT, options.input_shapes)) is not None:
        return shape
    item, is_certain = recover_input(records)
    if not is_certain:
        message = f"the file fits several input sizes, and netc took {shapes.describe(item)}"
        advice = f"settle it with `--input-shape {INPUT}=N,{','.join(map(str, item))}`"
        report.warn("ambiguous-shape", message, help=advice)
    return symbol("N"), *item


def _warn_of_other_width(record: Record, origin: Origin, x: Value, report: Report) -> bool:
    """Warns if a layer gets another width than it was saved with. Returns whether it did."""
    if record.weights or record.window or not x.rank:
        return False
    if is_other := differ(x.shape[-1], record.structure[0]):
        message = (
            f"{origin} was saved with an input of width {record.structure[0]}, "
            f"but now gets {shapes.describe(x.shape)}"
        )
        report.warn("other-size", message, origin.span, help="check `--input-shape`")
    return is_other


def _parameters(graph: Graph, record: Record, origin: Origin) -> list[Value]:
    with np.errstate(over="ignore", invalid="ignore"):
        arrays = [array.astype(np.float32, copy=False) for array in record.weights]
    return [
        graph.add(ops.Parameter(origin.layer, index, role, array.shape, array)).output
        for index, (role, array) in enumerate(
            zip((ops.Role.WEIGHT, ops.Role.BIAS), arrays, strict=False)
        )
    ]


def _checked(
    records: Sequence[Record], index: int, origin: Origin, x: Value, parameters: list[Value]
) -> Value:
    try:
        y = _lower(records, index, x, parameters)
    except ShapeError as fault:
        advice = f"give the shape of the input with `--input-shape {INPUT}=N,C,H,W`"
        raise error(fault.code, f"in {origin}, {fault}", origin.span, help=advice) from None
    if product(n for n in y.shape if isinstance(n, int)) not in range(1, limits.BLOB_ELEMENTS + 1):
        message = f"{origin} would give {shapes.describe(y.shape)}, which is empty or too large"
        raise error("limit", message, origin.span)
    return y


def _lower(records: Sequence[Record], index: int, x: Value, parameters: list[Value]) -> Value:
    record = records[index]
    if x.rank < 2:
        raise ShapeError(f"the input needs a batch axis, but it is {shapes.describe(x.shape)}")
    if record.module in ACTIVATIONS:
        return ACTIVATIONS[record.module](x)
    if record.module == Module.Reshape:
        later = (records[i] for i in range(index + 1, len(records)))
        return ops.Reshape((x.shape[0], *reshaped(x.shape[1:], record, later)))(x)
    if record.window is None:
        shapes.expect_rank(x.shape, 2)
        return ops.Linear()(x, *parameters)
    kernel, stride, pad = record.window
    pads = tuple((n, n) for n in pad)
    if record.module == Module.SpatialConvolution:
        return ops.Conv(stride, pads, (1, 1))(x, *parameters)
    if any(2 * n > size for n, size in zip(pad, kernel, strict=True)):
        raise ShapeError("the padding is more than half the kernel, which Torch7 refuses")
    pool = ops.MaxPool if record.module == Module.SpatialMaxPooling else ops.AvgPool
    return pool(kernel, stride, pads)(x)
