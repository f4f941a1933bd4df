"""Forks that read BVLC's or SSD's text in their own way, and that only the shapes give away."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from netc.frontends.caffe.net import Net
from netc.frontends.model import Model
from netc.ir import Dim, Node, ops
from netc.support.diagnostics import Report

TEXTBOXES = "TextBoxes"
FACEBOXES = "FaceBoxes"
BOTTOM_UP_ATTENTION = "bottom-up-attention"

_DIFFERENCES = {
    TEXTBOXES: "each prior box has a twin half a cell lower, and detections are clipped",
    FACEBOXES: "prior boxes are a pixel smaller, and denser for the sizes 32 and 64",
    BOTTOM_UP_ATTENTION: "`Embed` replaces a last axis of 1",
}


def settle_fork(net: Net, lower: Callable[[Net, Report], Model], report: Report) -> Net:
    """Returns `net`, read as a fork's if only that fork's reading fits its shapes.

    `lower` takes the whole net, since the layers that tell may lie past the chosen outputs.
    """
    candidates = list(_candidates(net))
    if not candidates or _fits(net, lower):
        return net
    for fork in candidates:
        if _fits(reading := net._replace(fork=fork), lower):
            report.note("fork-reading", f"the shapes fit only {fork}, where {_DIFFERENCES[fork]}")
            return reading
    return net


def _candidates(net: Net) -> Iterator[str]:
    priors = [layer.prior_box_param for layer in net.find("PriorBox")]
    early_fields = {"min_size", "max_size", "aspect_ratio", "flip", "clip", "variance"}
    if priors and all(early_fields.issuperset(param.given) for param in priors):
        yield TEXTBOXES
    if any(param.min_size == [32, 64, 128] for param in priors):
        yield FACEBOXES
    if net.find("Embed") and net.find("Concat"):
        yield BOTTOM_UP_ATTENTION


def _fits(net: Net, lower: Callable[[Net, Report], Model]) -> bool:
    trial = Report()
    graph = lower(net, trial).graph
    if any(diagnostic.code == "shape-mismatch" for diagnostic in trial):
        return False
    # With symbolic sizes, a wrong number of priors is no error until the net runs.
    detectors = graph.find(ops.DetectionOutput)
    return all(node.inputs[1].type.size == _scores_needed(node) for node in detectors)


def _scores_needed(node: Node[ops.DetectionOutput]) -> Dim:
    _, scores, priors = node.inputs[:3]
    return scores.shape[0] * (priors.shape[2] // 4) * node.op.classes
