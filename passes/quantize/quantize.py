"""Moves convolutions and inner products to 8-bit integers, as far as the error allows."""

from __future__ import annotations

from netc.ir import Graph
from netc.passes.context import Context
from netc.passes.quantize import MAX_ERROR
from netc.passes.quantize.calibration import Calibration, network_hash, weights_hash
from netc.passes.quantize.calibrator import Calibrator
from netc.passes.quantize.channels import Channels
from netc.passes.quantize.conversion import Conversion
from netc.passes.quantize.filters import Filters
from netc.passes.quantize.placement import Placement
from netc.support.diagnostics import error


def run(graph: Graph, context: Context) -> bool:
    source, target = graph.copy(), context.target
    channels = Channels(source)
    if calibration := context.calibration:
        _check(calibration, source, context)
    else:
        calibration = context.calibration = _calibrate(source, context)
    operations, scales = source.operations, calibration.grids.unequalized.scales
    filters = {}
    for place, corrections in calibration.layers.items():
        layer = operations[place]
        read = scales[channels[layer.inputs[0]]]
        filters[layer] = Filters.of(layer, read, corrections, target.max_weight)
    if not filters:
        context.report.warn("unused-option", "`--dtype int8` left every layer in float32")
        return False
    graph.nodes = []
    placement = Placement(source, channels, filters, not target.scales_channels)
    Conversion(graph, placement, calibration.grids, filters)
    return True


def _calibrate(graph: Graph, context: Context) -> Calibration:
    if context.samples is None:
        message = "the pass `quantize` needs samples"
        raise error("bad-option", message, help="add `--dtype int8 --calibrate FOLDER`")
    samples, held_out = context.samples
    calibrator = Calibrator(graph, context.target, samples, context.report)
    return calibrator.within(context.max_error or MAX_ERROR, held_out)


def _check(calibration: Calibration, graph: Graph, context: Context) -> None:
    found = calibration.findings.error
    if calibration.network != network_hash(graph, context.target):
        reason = "was made for another network, another target or other options"
    elif calibration.weights != weights_hash(graph.source):
        reason = "was made for other weights, or another built-in mean or scale"
    elif context.max_error and found > context.max_error:
        reason = f"has an error of {found:.3g}, which is more than `--max-error` allows"
    else:
        return
    advice = "calibrate again, with `--calibrate FOLDER`"
    raise error("bad-calibration", f"the saved calibration {reason}", help=advice)
