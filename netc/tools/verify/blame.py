"""Names the first layer that differs, and the stage that made it differ."""

from __future__ import annotations

import numpy as np

from netc.ir import Array, Graph, Value, interpreter
from netc.support.diagnostics import Diagnostic, listing
from netc.tools.verify.difference import Tolerance
from netc.tools.verify.judge import Judgement, Verdict, judge
from netc.tools.verify.reference import Reference, nodes_behind
from netc.tools.verify.subject import Subject, silent


def blame(
    subject: Subject,
    runtime: str | None,
    reference: Reference,
    seen: Judgement,
    tolerance: Tolerance,
) -> Diagnostic:
    """Finds the pass at fault by interpreting the graph after each, or else blames the target."""
    in_runtime = f", run by {runtime}" if runtime else ""
    if not subject.is_fresh:
        advice = "if it was built with other weights or options, pass those too"
        return mismatch(seen, reference, f"in `{subject.path}`{in_runtime}", advice)

    job, graph = silent(subject.compiled.job), reference.graph.copy()
    assert seen.first_failure is not None
    order, plan = list(reference.arrays), job.plan
    suspects = set(order[: order.index(seen.first_failure) + 1])
    advice = ""
    if (dtype := job.target.dtype) != "float32":
        advice = f"if float32 passes, {dtype} is too coarse for this model"
        advice += "; `--tolerance` allows more"
    for done, step in enumerate(job.steps(plan, graph)):
        subject.compiled.job.report.progress("looking for the pass at fault", done, len(plan))
        if not step.changed:
            continue
        after = judge(reference, interpret(graph, reference), tolerance)
        if after.first_failure in suspects:
            advice = advice or f"`--print-after {step.name}` shows what the pass did"
            return mismatch(after, reference, f"after the pass `{step.name}`", advice)
    advice = advice or "every pass keeps the numbers, so it is the generated model or its runtime"
    return mismatch(seen, reference, f"in the target `{job.target.name}`{in_runtime}", advice)


def mismatch(seen: Judgement, reference: Reference, where: str, advice: str) -> Diagnostic:
    """The error that names the first blob that fails."""
    value = seen.first_failure
    assert value is not None
    origin, (gap, verdict) = value.node.origin, seen.findings[value]
    message = f"{origin} is the first that differs {where}"
    fused = nodes_behind(value, seen.findings)
    others = dict.fromkeys(x.origin for x in reference.graph.nodes if x in fused)
    del others[origin]
    if others and verdict is not Verdict.DECIDES_OTHERWISE:
        message += f", fused with {listing(other.layer for other in others)}"
    if verdict is Verdict.DRIFTS:
        message += "; no layer is wrong by itself, but their errors add up"
    label = f"`{value.name}` is off by {gap.error:.2g}: {gap.detail}"
    if verdict is Verdict.DECIDES_OTHERWISE:
        label = f"in `{value.name}`, {gap.detail}"
    if origin.span is None:
        message += f": {label}"
    return Diagnostic("error", "mismatch", message, origin.span, label, help=advice)


def interpret(graph: Graph, reference: Reference) -> dict[Value, Array]:
    """What an optimised graph computes, by the value of the source that it stands for."""
    outputs = set(graph.outputs.values())
    with np.errstate(over="ignore"):
        arrays = {
            value: np.asarray(array, np.float32)
            for value, array in interpreter.trace(graph, reference.inputs)
            if value.blob in reference.blobs or value in outputs
        }
    found = {
        reference.blobs[x.blob]: array
        for x, array in arrays.items()
        if x.blob and x.blob in reference.blobs
    }
    wanted = reference.graph.outputs
    return found | {wanted[name]: arrays[value] for name, value in graph.outputs.items()}
