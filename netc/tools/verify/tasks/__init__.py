"""Reads from a graph what its outputs decide: classes, pixels or boxes."""

from __future__ import annotations

from netc.ir import Graph, Value, ops
from netc.tools.verify.tasks.classes import Classifier, Segmenter
from netc.tools.verify.tasks.detector import Detector
from netc.tools.verify.tasks.task import Task


def tasks_of(graph: Graph) -> list[Task]:
    tasks = (_task(name, value, graph) for name, value in graph.outputs.items())
    return [task for task in tasks if task]


def _task(name: str, output: Value, graph: Graph) -> Task | None:
    scores = output
    match output.node.op:
        case ops.DetectionOutput() | ops.YoloOutput(centred=False):
            return Detector(name, output)
        case ops.ArgMax(axis=None, values=False):
            return Classifier(name, output, output.node.inputs[0])
        case ops.ArgMax(axis=1, values=False):
            scores = output.node.inputs[0]
        case ops.Softmax(axis=1):
            pass
        case _ if not _holds_raw_scores(output, graph):
            return None
    if any(node.op.defines for node in graph.nodes):
        return None  # its rows stand for regions, which two runs may pick in another order
    if scores.rank < 2 or scores.shape[1] == 1:
        return None
    if all(dim == 1 for dim in scores.shape[2:]):
        return Classifier(name, output, scores)
    return Segmenter(name, output, scores) if scores.rank >= 4 else None


def _holds_raw_scores(output: Value, graph: Graph) -> bool:
    """Whether it is the only output, and a vector or an input-sized map that is no image."""
    if len(graph.outputs) > 1:
        return False
    if all(dim == 1 for dim in output.shape[2:]):
        return True
    covers_input = any(output.shape[2:] == x.shape[2:] for x in graph.inputs.values())
    return covers_input and output.shape[1] != 3
