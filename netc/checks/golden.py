"""Records a golden set, checks a model against one, and updates one."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from netc import samples
from netc.checks import texts
from netc.checks.difference import default_tolerance, difference
from netc.checks.dumps import read_npz
from netc.checks.golden_set import INDEX, LEVELS, NUMBERS, PARAMETERS, GoldenSet
from netc.checks.reference import DECIDING, Reference
from netc.checks.trial import Trial
from netc.checks.verify import run, verify, verify_saved
from netc.compiler import Compiled, optimise, prepare
from netc.diagnostics import Diagnostic, NetcError, Report, error
from netc.frontends.model import Model
from netc.ir import Array, Graph, Node, Op, Value, ops
from netc.names import Namer
from netc.options import Options
from netc.outline import Outline
from netc.passes.context import Context
from netc.targets import find_target

_INNER_BYTES = 1 << 20  # for blobs that only help to find where a difference starts


class Drift(NamedTuple):
    diagnostic: Diagnostic
    diff: str = ""

    def __str__(self) -> str:
        return "\n".join(filter(None, (str(self.diagnostic), self.diff)))


@dataclass
class Outcome:
    """`changes` are what an update accepts. `faults` are what it cannot."""

    changes: list[Drift] = field(default_factory=list)
    faults: list[Drift] = field(default_factory=list)
    notes: list[Diagnostic] = field(default_factory=list)
    contents: dict[str, list[Any]] = field(default_factory=dict)  # of the files that are outdated
    sources: list[Path] = field(default_factory=list)

    def fail(self, diagnostics: Sequence[Diagnostic]) -> None:
        errors = (Drift(found) for found in diagnostics if found.severity == "error")
        self.faults = list(dict.fromkeys([*self.faults, *errors]))


def record(
    options: Options, folder: Path, trial: Trial, report: Report, before_writing: Callable[[], None]
) -> Outcome:
    """Starts a set, or adds a build to one. What a set already holds is never changed here."""
    network, build = GoldenSet.split(options, folder)
    numbers = None
    if is_new := not (folder / INDEX).exists():
        graph = prepare(_context(options, report)).graph
        reference, dump = trial.reference(graph, options, report)
        numbers = _numbers(reference, dump.beside(reference) if dump else reference.arrays)
        tolerance = trial.tolerance or default_tolerance(Options(options.model))
        golden = GoldenSet(folder, network, tolerance, from_dump=dump is not None)
    else:
        golden = GoldenSet.read(folder)
        _check_addition(golden, network, build, trial)

    added = {*LEVELS, PARAMETERS, NUMBERS} if is_new else set()
    if build not in golden.builds.values() and build != {"target": "ir", "opt": options.opt}:
        stem = f"{options.target}-O{options.opt}" + f"-{options.dtype}" * ("dtype" in build)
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
    parameters = model.graph.find(ops.Parameter)
    compiled = {LEVELS[0]: _build(model, builds[LEVELS[0]])}
    _compare(LEVELS[0], compiled[LEVELS[0]].ir, golden, outcome, compiled[LEVELS[0]].graph)
    _compare(PARAMETERS, texts.parameters_text(model.graph), golden, outcome, parameters)
    is_edited = bool(outcome.changes)
    reference = _check_numbers(golden, model.graph, numbers, outcome, is_edited)

    told = len(outcome.changes)
    for done, (name, options) in enumerate(list(builds.items())[1:]):
        report.progress(f"{golden.folder}: {name}", done, len(builds) - 1)
        try:
            build = _build(model, options)
            _compare(
                name,
                texts.generated_text(build),
                golden,
                outcome,
                build.graph if name in LEVELS else (),
            )
            if reference:
                _check_build(
                    build, reference, max(golden.tolerance, default_tolerance(options)), outcome
                )
        except NetcError as failure:
            outcome.fail(failure.diagnostics)
    if is_edited:  # every later text differs too, and says nothing new
        del outcome.changes[told:]
    return outcome


def _lower(options: Options, golden: GoldenSet, outcome: Outcome) -> Model:
    """A changed stride often breaks a later layer, and then the diff still has to find it."""
    outline = Outline.read(_context(options, Report()))
    outcome.fail(outline.diagnostics)
    if not outline.is_whole:
        graph = outline.model.graph
        _compare(LEVELS[0], str(graph), golden, outcome, graph)
    return outline.model


def _context(options: Options, report: Report) -> Context:
    return Context(options, find_target(options, report), report)


def _build(model: Model, options: Options) -> Compiled:
    context = _context(options, Report())
    return Compiled(context, model, optimise(model.graph, context))


def _compare(
    name: str, text: str, golden: GoldenSet, outcome: Outcome, lines: Graph | Sequence[Node[Op]]
) -> None:
    """`lines` has the node that each line of `text` stands for, where that is known."""
    path, old = golden.folder / name, golden.text(name)
    if old == text:
        return
    outcome.contents[name] = [text.encode()]
    if old is None:
        outcome.changes.append(Drift(Diagnostic("error", "drift", f"`{path}` is missing")))
        return
    nodes = [None, *lines.nodes] if isinstance(lines, Graph) else lines
    line = texts.first_change(old, text)
    node = nodes[line] if line < len(nodes) else None
    what = (
        "the weights differ"
        if name == PARAMETERS
        else "the IR differs"
        if name in LEVELS
        else "the generated model differs"
    )
    message = f"{what} from `{path}`" + (f", first at {node.origin}" if node else "")
    diagnostic = Diagnostic("error", "drift", message, node.origin.span if node else None)
    outcome.changes.append(Drift(diagnostic, texts.diff(old, text, path)))


def _check_numbers(
    golden: GoldenSet,
    graph: Graph,
    numbers: Mapping[str, Array] | None,
    outcome: Outcome,
    is_edited: bool,
) -> Reference | None:
    """The unoptimised run on the recorded inputs, if it can be made."""
    path = golden.folder / NUMBERS
    saved = read_npz(path) if numbers is None else numbers
    try:
        inputs = {name: saved[f"input:{name}"] for name in graph.inputs if f"input:{name}" in saved}
        reference = Reference(graph, samples.check_inputs(graph, inputs))
    except NetcError as failure:
        message = (
            f"the model cannot run on the inputs in `{path}`: {failure.diagnostics[0].message}"
        )
        outcome.fail(error("drift", message, help="delete the set and record it again").diagnostics)
        return None

    found = {value: saved[key] for key, value in _keys(reference).items() if key in saved}
    advice = (
        "netc does not replace numbers from a dump: delete the set and record a new dump"
        * golden.from_dump
    )
    comparison = verify_saved(found, reference, golden.tolerance, f"numbers in `{path}`", advice)
    errors = [
        found._replace(code="drift")
        for found in comparison.diagnostics
        if found.severity == "error"
    ]
    if errors and is_edited:  # the layer is named already, and better than the kept blobs can
        worst = max(finding.difference.error for finding in comparison.findings.values())
        errors = [
            Diagnostic(
                "error",
                "drift",
                f"the numbers are off by up to {worst:.2g} from `{path}`",
                help=advice,
            )
        ]
    if missing := [name for name, value in graph.outputs.items() if value not in found]:
        message = f"`{path}` has no numbers for the output `{missing[0]}`"
        errors.append(Diagnostic("error", "drift", message, help=advice))
    if golden.from_dump:
        outcome.fail(errors)
    elif errors:
        outcome.changes += map(Drift, errors)
        outcome.contents[NUMBERS] = samples.npz(_numbers(reference, reference.arrays))
    return reference


def _check_build(build: Compiled, reference: Reference, tolerance: float, outcome: Outcome) -> None:
    try:
        outputs = run(build, reference.inputs)
    except NetcError as failure:
        first = failure.diagnostics[0]
        if first.code != "no-runtime":
            raise
        outcome.notes.append(
            Diagnostic("note", "text-only", f"{first.message}, so only its text is checked")
        )
        return
    gaps = (difference(outputs[name], array) for name, array in reference.outputs.items())
    if any(gap.error > tolerance for gap in gaps):
        outcome.fail(verify(build, reference, tolerance).diagnostics)


def _keys(reference: Reference) -> dict[str, Value]:
    outputs = {f"output:{name}": value for name, value in reference.graph.outputs.items()}
    known = {*outputs.values(), *reference.graph.inputs.values()}
    blobs = reference.last_versions.items()
    return outputs | {f"data:{name}": value for name, value in blobs if value not in known}


def _numbers(reference: Reference, arrays: Mapping[Value, Array]) -> dict[str, Array]:
    """The inputs, the outputs, what a choice is made from, and as many small blobs as fit."""
    keys = {key: value for key, value in _keys(reference).items() if value in arrays}
    kept, room = set(reference.graph.outputs.values()), _INNER_BYTES
    for value in sorted(keys.values(), key=lambda value: arrays[value].size):
        room -= arrays[value].nbytes
        if room >= 0 or any(isinstance(user.op, DECIDING) for user in value.users):
            kept.add(value)
    inputs = {f"input:{name}": array for name, array in reference.inputs.items()}
    return inputs | {key: arrays[value] for key, value in keys.items() if value in kept}
