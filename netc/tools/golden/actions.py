"""Records a golden set, checks a model against one, and updates one."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from netc.driver import samples
from netc.driver.compiler import Compiled
from netc.driver.job import Job
from netc.driver.options import Options
from netc.driver.outline import Outline
from netc.frontends.model import Model
from netc.ir import Array, Graph, Node, Op, ops
from netc.support.diagnostics import Diagnostic, NetcError, Report, error
from netc.support.names import Namer
from netc.tools.golden import texts
from netc.tools.golden.golden_set import INDEX, LEVELS, NUMBERS, PARAMETERS, GoldenSet
from netc.tools.golden.numbers import check_numbers, kept_numbers
from netc.tools.golden.outcome import Drift, Outcome
from netc.tools.verify.comparison import run, verify
from netc.tools.verify.difference import FLOAT32_TOLERANCE, default_tolerance, difference
from netc.tools.verify.dumps import read_npz
from netc.tools.verify.reference import Reference
from netc.tools.verify.trial import Trial

_SUBJECTS = {PARAMETERS: "the weights differ"} | dict.fromkeys(LEVELS, "the IR differs")


def record(
    options: Options, folder: Path, trial: Trial, report: Report, before_writing: Callable[[], None]
) -> Outcome:
    """Starts a set, or adds a build to one. What a set already holds is never changed here."""
    network, build = GoldenSet.split(options, folder)
    numbers = None
    if is_new := not (folder / INDEX).exists():
        graph = Job(options, report).prepare().graph
        reference, dump = trial.reference(graph, options, report)
        numbers = kept_numbers(reference, dump.beside(reference) if dump else reference.arrays)
        tolerance = trial.tolerance or FLOAT32_TOLERANCE
        golden = GoldenSet(folder, network, tolerance, from_dump=dump is not None)
    else:
        golden = GoldenSet.read(folder)
        _check_addition(golden, network, build, trial)

    added = {*LEVELS, PARAMETERS, NUMBERS} if is_new else set()
    if build not in golden.builds.values() and build != {"target": "ir", "opt": options.build.opt}:
        stem = f"{options.target}-O{options.build.opt}" + f"-{build.get('dtype')}" * (
            "dtype" in build
        )
        name = f"{Namer((name.removesuffix('.txt') for name in golden.builds), '-')(stem)}.txt"
        golden.builds[name] = build
        added.add(name)
    if taken := [name for name in sorted(added) if (folder / name).exists()]:
        message = f"`{folder / taken[0]}` is in the way of the golden set"
        raise error("golden-exists", message, help="name another folder with `-o`")

    outcome = _examine(golden, report, numbers)
    if numbers is not None:
        outcome.contents[NUMBERS] = samples.npz(numbers)
    if outcome.contents.keys() <= added:
        outcome.changes.clear()
        if not outcome.faults:
            report.extend(outcome.notes)
            before_writing()
            golden.save(outcome.contents, [*outcome.sources, *trial.files])
    return outcome


def check(folder: Path, report: Report, *, update: bool = False) -> Outcome:
    """With `update`, saves the changes unless there are faults."""
    try:
        golden = GoldenSet.read(folder)
        outcome = _examine(golden, report)
        if update and outcome.contents and not outcome.faults:
            golden.save(outcome.contents, outcome.sources)
    except NetcError as failure:
        outcome = Outcome()
        outcome.fail(failure.diagnostics)
    return outcome


def _check_addition(
    golden: GoldenSet, network: Mapping[str, Any], build: Mapping[str, Any], trial: Trial
) -> None:
    advice = "name another folder with `-o`, or delete this one to start again"
    if network != golden.network:
        reason = "for another model, or with other options for it"
    elif trial.inputs or trial.against or trial.tolerance:
        reason = "with its own inputs, numbers and tolerance"
    elif build in golden.builds.values() or build["target"] == "ir":
        reason, advice = "with this build", "`netc golden check --update` accepts changes"
    else:
        return
    raise error("golden-exists", f"`{golden.folder}` is already recorded {reason}", help=advice)


def _examine(
    golden: GoldenSet, report: Report, numbers: Mapping[str, Array] | None = None
) -> Outcome:
    outcome, builds = Outcome(), golden.options()
    model = _lower(builds[LEVELS[0]], golden, outcome)
    if outcome.faults:
        return outcome
    outcome.sources = model.files
    plain, parameters = _build(model, builds[LEVELS[0]]), model.graph.find(ops.Parameter)
    _compare(LEVELS[0], plain.ir, _lines(plain.graph), golden, outcome)
    _compare(PARAMETERS, texts.parameters_text(model.graph), parameters, golden, outcome)
    is_edited = bool(outcome.changes)
    saved = read_npz(golden.folder / NUMBERS) if numbers is None else numbers
    reference = check_numbers(golden, model.graph, saved, outcome, report)

    told = len(outcome.changes)
    for done, (name, options) in enumerate(list(builds.items())[1:]):
        report.progress(f"{golden.folder}: {name}", done, len(builds) - 1)
        try:
            build = _build(model, options)
            lines = _lines(build.graph) if name in LEVELS else ()
            _compare(name, build.job.target.listing(build.graph), lines, golden, outcome)
            if reference:
                tolerance = max(golden.tolerance, default_tolerance(options))
                _check_build(build, reference, tolerance, outcome)
        except NetcError as failure:
            outcome.fail(failure.diagnostics)
    if is_edited:  # every later text differs too, and says nothing new
        del outcome.changes[told:]
    return outcome


def _lower(options: Options, golden: GoldenSet, outcome: Outcome) -> Model:
    """A changed stride often breaks a later layer, and then the diff still has to find it."""
    outline = Outline.read(options)
    outcome.fail(outline.diagnostics)
    if not outline.is_whole:
        graph = outline.model.graph
        _compare(LEVELS[0], str(graph), _lines(graph), golden, outcome)
    return outline.model


def _build(model: Model, options: Options) -> Compiled:
    return Compiled.of(Job(options, Report()), model)


def _lines(graph: Graph) -> list[Node[Op] | None]:
    return [None, *graph.nodes]


def _compare(
    name: str, text: str, lines: Sequence[Node[Op] | None], golden: GoldenSet, outcome: Outcome
) -> None:
    """`lines` has the node that each line of `text` stands for, where that is known."""
    path, old = golden.folder / name, golden.text(name)
    if old == text:
        return
    outcome.contents[name] = [text.encode()]
    if old is None:
        outcome.changes.append(Drift.of(f"`{path}` is missing"))
        return
    message, span = f"{_SUBJECTS.get(name, 'the generated model differs')} from `{path}`", None
    if (line := texts.first_change(old, text)) < len(lines) and (node := lines[line]):
        message, span = f"{message}, first at {node.origin}", node.origin.span
    outcome.changes.append(Drift.of(message, span, diff=texts.diff(old, text, path)))


def _check_build(build: Compiled, reference: Reference, tolerance: float, outcome: Outcome) -> None:
    try:
        outputs = run(build, reference.inputs)
    except NetcError as failure:
        first = failure.diagnostics[0]
        if first.code not in ("no-runtime", "no-gpu"):
            raise
        outcome.notes.append(
            Diagnostic("note", "text-only", f"{first.message}, so only its text is checked")
        )
        return
    gaps = (difference(outputs[name], array) for name, array in reference.outputs.items())
    if any(gap.error > tolerance for gap in gaps):
        outcome.fail(verify(build, reference, tolerance).diagnostics)
