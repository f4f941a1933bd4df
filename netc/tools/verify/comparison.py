"""Compares a build with its source layer by layer, and finds the stage that made them differ."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from netc.driver.compiler import Compiled
from netc.driver.job import Job
from netc.ir import Array, Blob, Graph, Value, interpreter
from netc.support.diagnostics import Diagnostic, NetcError, Report, error, listing
from netc.support.names import Namer
from netc.tools.verify.difference import difference
from netc.tools.verify.reference import NOISE_MARGIN, Finding, Reference, Verdict


class Comparison(NamedTuple):
    """A run beside the reference. The diagnostics hold an error if and only if the two differ."""

    title: str
    tolerance: float
    findings: dict[Value, Finding]
    diagnostics: list[Diagnostic]

    @property
    def passed(self) -> bool:
        return not any(found.severity == "error" for found in self.diagnostics)


def verify(compiled: Compiled, reference: Reference, tolerance: float) -> Comparison:
    """Runs the build twice: as it is, and with every blob that it still computes as an output."""
    options, report = compiled.job.options, compiled.job.report
    report.progress(f"running the {options.target} build")
    outputs = run(compiled, reference.inputs)
    shipped = {value: outputs[name] for name, value in reference.graph.outputs.items()}
    diagnostics = []
    try:
        report.progress("reading its layers")
        inner = _probe(compiled, reference)
    except NetcError as refusal:
        inner = {}
        reason = refusal.diagnostics[0].message
        message = f"only the outputs were compared, as the layers cannot be read: {reason}"
        diagnostics.append(Diagnostic("note", "outputs-only", message))

    findings = reference.judge(shipped | inner, tolerance)
    for value, array in shipped.items():
        # Extra outputs change what a runtime fuses and reuses, which may hide a fault.
        gap, (probed, verdict) = difference(array, reference.arrays[value]), findings[value]
        if gap.error > tolerance:
            is_explained = (
                verdict is not Verdict.AGREES and gap.error <= NOISE_MARGIN * probed.error
            )
            findings[value] = Finding(gap, verdict if is_explained else Verdict.DIFFERS)
        elif not verdict.fails:
            findings[value] = Finding(gap, Verdict.AGREES)

    if (first := _first_failure(findings)) is not None:
        diagnostics.append(_blame(compiled, reference, first, findings, tolerance))
    return Comparison(
        options.target, tolerance, findings, diagnostics + _excuses(findings, reference.graph)
    )


def verify_saved(
    found: Mapping[Value, Array], reference: Reference, tolerance: float, title: str, advice: str
) -> Comparison:
    """Compares the reference itself with numbers from a file."""
    findings = reference.judge(found, tolerance)
    diagnostics = _excuses(findings, reference.graph)
    if (value := _first_failure(findings)) is not None:
        diagnostics.insert(0, _mismatch(value, findings, reference, f"from the {title}", advice))
    return Comparison(title, tolerance, findings, diagnostics)


def run(compiled: Compiled, inputs: Mapping[str, Array]) -> dict[str, Array]:
    """The outputs of a build that is in doubt, and so may well crash its runtime."""
    try:
        outputs = compiled.run(inputs)
        return {name: np.asarray(outputs[name], np.float32) for name in compiled.graph.outputs}
    except (NetcError, MemoryError):
        raise
    except Exception as fault:
        target, reason = compiled.job.options.target, f"{type(fault).__name__}: {fault}"
        message = f"the {target} build fails in its runtime: {reason}"
        raise error("runtime-failed", message) from fault


def _probe(compiled: Compiled, reference: Reference) -> dict[Value, Array]:
    """The blobs of a second build, which gains its extra outputs only after all the rewriting."""
    job, graph = _silent(compiled.job), reference.graph.copy()
    plan, visible = job.plan, _visible(compiled.graph)
    rewrites = len(plan) - len(job.target.finishing)
    list(job.steps(plan[:rewrites], graph))

    values = dict(reference.graph.outputs)
    taken = {*graph.outputs.values(), *graph.inputs.values()}
    namer = Namer([*graph.inputs, *graph.outputs, *(blob.name for blob in reference.blobs)])
    for value in [value for node in graph.nodes for value in node.outputs]:
        if value.blob in visible and value.blob in reference.blobs and value not in taken:
            graph.add_output(name := namer("probe"), value)
            values[name] = reference.blobs[value.blob]
    list(job.steps(plan[rewrites:], graph))
    job.report.stop_on_errors()
    outputs = run(Compiled.of(job, compiled.model, graph), reference.inputs)
    return {value: outputs[name] for name, value in values.items()}


def _visible(graph: Graph) -> set[Blob]:
    """The blobs that reach memory. To ask for one inside a fused kernel would split the kernel."""
    return {
        value.blob
        for node in graph.nodes
        for value in node.outputs
        if value.blob and not (node.group and all(user.group is node.group for user in value.users))
    }


def _blame(
    compiled: Compiled,
    reference: Reference,
    first: Value,
    findings: dict[Value, Finding],
    tolerance: float,
) -> Diagnostic:
    """Interprets the graph after each pass. If all of them keep the numbers, it is the target."""
    job, graph = _silent(compiled.job), reference.graph.copy()
    order = {value: i for i, value in enumerate(reference.arrays)}
    plan = job.plan
    for done, step in enumerate(job.steps(plan, graph)):
        compiled.job.report.progress("looking for the pass at fault", done, len(plan))
        if not step.changed:
            continue
        after = reference.judge(_interpret(graph, reference), tolerance)
        if (value := _first_failure(after)) is not None and order[value] <= order[first]:
            advice = _advice(job, f"`--print-after {step.name}` shows what the pass did")
            return _mismatch(value, after, reference, f"after the pass `{step.name}`", advice)
    advice = _advice(
        job, "every pass keeps the numbers, so it is the generated model or its runtime"
    )
    return _mismatch(first, findings, reference, f"in the target `{job.options.target}`", advice)


def _advice(job: Job, otherwise: str) -> str:
    if (dtype := job.target.dtype) == "float32":
        return otherwise
    return f"if float32 passes, {dtype} is too coarse for this model; `--tolerance` allows more"


def _interpret(graph: Graph, reference: Reference) -> dict[Value, Array]:
    """What an optimised graph computes, by the value of the source that it stands for."""
    outputs = set(graph.outputs.values())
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


def _silent(job: Job) -> Job:
    """For compiling again, without measuring again or saying anything twice."""
    return Job(job.options.recorded(), Report())


def _first_failure(findings: Mapping[Value, Finding]) -> Value | None:
    return next((value for value, finding in findings.items() if finding.verdict.fails), None)


def _mismatch(
    value: Value, findings: Mapping[Value, Finding], reference: Reference, where: str, advice: str
) -> Diagnostic:
    origin, (gap, verdict) = value.node.origin, findings[value]
    message = f"{origin} is the first that differs {where}"
    if others := reference.unseen_before(value, findings):
        message += f", where it is one with {listing(other.layer for other in others)}"
    if verdict is Verdict.DRIFTS:
        message += "; no layer is wrong by itself, but their errors add up"
    label = f"`{value.name}` is off by {gap.error:.2g}: {gap.detail}"
    if origin.span is None:
        message += f": {label}"
    return Diagnostic("error", "mismatch", message, origin.span, label, help=advice)


def _excuses(findings: Mapping[Value, Finding], graph: Graph) -> list[Diagnostic]:
    """An output that passes although it is beyond the tolerance deserves a word."""
    return [
        Diagnostic(
            "warning",
            "rounding",
            f"`{name}` is off by {finding.difference.error:.2g} though every layer is right: "
            f"{finding.verdict.value}",
            value.node.origin.span,
        )
        for name, value in graph.outputs.items()
        if (finding := findings.get(value))
        and finding.verdict in (Verdict.CLOSE_CALL, Verdict.SENSITIVE)
    ]
