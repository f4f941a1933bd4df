"""Field 13 of a Pooling layer in a caffemodel, which has two opposite meanings.

It is BVLC's `round_mode`, where 1 rounds down, and other forks' `ceil_mode`, where 1 rounds up.
"""

from __future__ import annotations

from collections.abc import Callable

from netc.frontends.caffe.net import Net
from netc.frontends.model import Model
from netc.ir import Blob, Shape
from netc.support.diagnostics import Report, error


def settle_rounding(net: Net, lower: Callable[[Report], Model], report: Report) -> None:
    """Chooses the pooling's rounding that fits the weights. Reports it if both fit but differ."""
    layers = [layer for layer in net.layers if layer.pooling_param.has("round_mode")]
    if not layers:
        return

    def flip() -> None:
        for param in (layer.pooling_param for layer in layers):
            param["round_mode"] = "FLOOR" if param.round_mode == "CEIL" else "CEIL"

    as_bvlc = _shapes(lower)
    flip()
    as_fork = _shapes(lower)
    if as_bvlc is not None or as_fork is None:
        flip()
    if as_bvlc is not None and as_fork is not None and as_bvlc != as_fork:
        message = f"the file does not tell whether layer `{layers[0].name}` rounds up or down"
        advice = "give the prototxt as the model: only the text tells `ceil_mode` from `round_mode`"
        report.add(error("ambiguous-fork", message, layers[0].whole, help=advice))


def _shapes(lower: Callable[[Report], Model]) -> dict[Blob, Shape] | None:
    trial = Report()
    values = (value for node in lower(trial).graph.nodes for value in node.outputs)
    return None if trial.has_errors else {v.blob: v.shape for v in values if v.blob}
