"""`--set-blob`: values for parameters that a net's callers set after loading it."""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from netc.frontends.model import Model
from netc.frontends.reading import Reading
from netc.ir import Array, Ints, ops
from netc.ir.types import describe
from netc.support.diagnostics import NetcError, Report, counted, error, suggest


def blobs_to_set(
    options: Reading, layers: Collection[str], report: Report
) -> dict[tuple[str, int], Array]:
    """Returns the arrays of `--set-blob` by layer and index. The driver has read their files."""
    found = {}
    for key, values in options.set_blobs.items():
        layer, _, index = key.rpartition(":")
        if key in layers or not index.isdecimal():
            layer, index = key, "0"
        if layer not in layers:
            message = f"`--set-blob` names `{layer}`, which is no layer of the net"
            report.add(error("bad-option", message, help=suggest(layer, layers)))
        elif (layer, int(index)) in found:
            report.add(error("bad-option", f"`--set-blob` sets blob {index} of `{layer}` twice"))
        else:
            try:
                found[layer, int(index)] = np.asarray(values, np.float32)
            except (TypeError, ValueError):
                report.add(error("bad-option", f"the values to set for `{key}` are no numbers"))
    return found


def fitted(values: Array, layer: str, index: int, shape: Ints) -> Array:
    blob = f"blob {index} of `{layer}`, which is {describe(shape)}"
    if values.size != math.prod(shape):
        message = f"`--set-blob` gives {counted(values.size, 'value')} for {blob}"
        raise error("weights-mismatch", message)
    given, wanted = values.squeeze().shape, tuple(size for size in shape if size != 1)
    if given != wanted and given == wanted[::-1]:
        message = f"`--set-blob` gives {describe(values.shape)} for {blob}: its axes are reversed"
        advice = "save it transposed, as such a net's callers set it, or flat to keep its order"
        raise error("weights-mismatch", message, help=advice)
    return values.reshape(shape)


def no_such_blob(layer: str, index: int, count: int) -> NetcError:
    message = f"`--set-blob` sets blob {index} of `{layer}`, which has {counted(count, 'blob')}"
    return error("bad-option", message, help="the first is blob 0")


def put_into(model: Model, options: Reading, report: Report) -> None:
    """Applies `--set-blob` to a model whose graph holds its parameters as its files do."""
    layers = {layer.origin.layer: layer.parameters for layer in model.layers}
    for (layer, index), values in blobs_to_set(options, layers, report).items():
        with report.recover():
            value = layers[layer].get(index)
            if value is None or (node := value.produced_by(ops.Parameter)) is None:
                raise no_such_blob(layer, index, len(layers[layer]))
            node.op = replace(node.op, trained=fitted(values, layer, index, node.op.shape))
            model.set_by_user.add(node.op)
