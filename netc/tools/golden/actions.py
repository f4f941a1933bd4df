"""Records a golden set, checks a model against one, and updates one."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path, PurePath
from typing import Any

import netc
from netc.driver.compiler import Compiled
from netc.driver.job import Job
from netc.driver.options import Options
from netc.driver.outline import Outline
from netc.driver.stored import located, relative
from netc.frontends.model import Model
from netc.ir import Graph, Node, Op, ops
from netc.support import files
from netc.support.diagnostics import Diagnostic, NetcError, Report, error
from netc.support.names import Namer
from netc.tools.golden import stored, texts
from netc.tools.golden.golden_set import INDEX, LEVELS, PARAMETERS, GoldenSet, Pin, numbers_file
from netc.tools.golden.numbers import check_numbers
from netc.tools.golden.outcome import Drift, Outcome
from netc.tools.verify.difference import Tolerance
from netc.tools.verify.reference import Reference
from netc.tools.verify.subject import Subject
from netc.tools.verify.trial import Trial, examiner_of

_SUBJECTS = {PARAMETERS: "the weights differ"} | dict.fromkeys(LEVELS, "the IR differs")


def record(
    options: Options,
    folder: Path,
    trial: Trial,
    report: Report,
    before_writing: Callable[[], None],
    *,
    built: Path | None = None,
    force: bool = False,
) -> Outcome:
    """Starts a set, or adds a build or the file `built` to one. It changes nothing in the set."""
    network, build = GoldenSet.split(options, folder)
    pinned = relative(built, folder) if built else None
    numbers: dict[str, stored.Saved] = {}
    if (folder / INDEX).exists():
        golden = GoldenSet.read(folder)
        is_known = pinned in golden.pins if pinned else build in golden.builds.values()
        _check_addition(golden, network, trial, is_known=is_known or options.target == "ir")
        added = set()
    else:
        tolerance = Tolerance.of("float32", trial.tolerance).limit
        golden = GoldenSet(folder, network, tolerance, from_dump=trial.against is not None)
        golden.samples, numbers = _take_numbers(Job(options, report), trial)
        added = {*LEVELS, PARAMETERS, *numbers}
    if pinned:
        golden.pins[pinned] = Pin(build, {})
    elif build != {"target": "ir", "opt": options.build.opt}:
        name = _name_for(build, golden)
        golden.builds[name] = build
        added.add(name)
    if not force and (taken := [name for name in sorted(added) if (folder / name).exists()]):
        message = f"`{folder / taken[0]}` is in the way of the golden set"
        advice = "name another folder with `-o`, or replace it with `--force`"
        raise error("golden-exists", message, help=advice)

    outcome = _examine(golden, report, numbers)
    outcome.contents |= {name: stored.to_bytes(saved) for name, saved in numbers.items()}
    if outcome.contents.keys() <= added:
        outcome.changes.clear()
        if not outcome.faults:
            report.extend(outcome.notes)
            before_writing()
            golden.save(outcome.contents, [*outcome.sources, *trial.files])
    return outcome


def check(
    folder: Path, report: Report, *, update: bool = False, numbers_only: bool = False
) -> Outcome:
    """Checks a model against its set. With `update`, saves the changes unless it has faults."""
    try:
        golden = GoldenSet.read(folder)
        outcome = _examine(golden, report, {}, numbers_only=numbers_only)
        if update and outcome.contents and not outcome.faults:
            golden.save(outcome.contents, outcome.sources)
        elif outcome.changes and golden.writer != netc.__version__ and not numbers_only:
            writer = f"netc {golden.writer}" if golden.writer else "an earlier netc"
            message = f"`{folder}` was recorded by {writer}, and this is {netc.__version__}"
            advice = "`--numbers-only` passes a build whose text changed but whose numbers hold"
            outcome.notes.append(Diagnostic("note", "drift", message, help=advice))
    except NetcError as failure:
        outcome = Outcome()
        outcome.fail(failure.diagnostics)
    return outcome


def _take_numbers(job: Job, trial: Trial) -> tuple[list[str], dict[str, stored.Saved]]:
    """The names of the samples, and what is kept of each by its file."""
    names, numbers, model = [], {}, job.prepare()
    for index, case in enumerate(trial.cases(model, job, job.options.settings.precision)):
        numbers[numbers_file(index)] = stored.recorded(case, model, job.options)
        names.append(PurePath(case.sample).name)
    return names, numbers


def _name_for(build: Mapping[str, Any], golden: GoldenSet) -> str:
    stem = f"{build['target']}-O{build['opt']}"
    if "dtype" in build:
        stem += f"-{build['dtype']}"
    return Namer((name.removesuffix(".txt") for name in golden.builds), "-")(stem) + ".txt"


def _check_addition(
    golden: GoldenSet, network: Mapping[str, Any], trial: Trial, *, is_known: bool
) -> None:
    advice = "name another folder with `-o`, or delete this one to start again"
    if network != golden.network:
        reason = "for another model, or with other options for it"
    elif trial.inputs or trial.against or trial.tolerance:
        reason = "with its own inputs, numbers and tolerance"
    elif is_known:
        reason, advice = "with this build", "`netc golden check --update` accepts changes"
    else:
        return
    raise error("golden-exists", f"`{golden.folder}` is already recorded {reason}", help=advice)


def _examine(
    golden: GoldenSet,
    report: Report,
    unsaved: Mapping[str, stored.Saved],
    *,
    numbers_only: bool = False,
) -> Outcome:
    outcome, options = Outcome(), golden.options()
    plain = options.pop(LEVELS[0])
    model = _lower(plain, golden, outcome)
    if outcome.faults:
        return outcome
    outcome.sources = model.files
    if not numbers_only:
        source, parameters = _build(model, plain), model.graph.find(ops.Parameter)
        _compare(LEVELS[0], source.ir, _lines(source.graph), golden, outcome)
        _compare(PARAMETERS, texts.parameters_text(model.graph), parameters, golden, outcome)
    is_edited = bool(outcome.changes)

    builds = {}
    for done, name in enumerate(options):
        report.progress(f"{golden.folder}: {name}", done, len(options))
        with outcome.catching():
            builds[name] = _build(model, options[name])
    with ExitStack() as stack:
        subjects = {name: stack.enter_context(Subject(build)) for name, build in builds.items()}
        for name, pin in golden.pins.items():
            with outcome.catching():
                path = located(name, golden.folder)
                files.view(path)  # so that a missing file is named as that
                build = _build(model, golden.options_for(pin.options))
                subjects[name] = stack.enter_context(Subject(build, path))
        references = check_numbers(golden, model, plain, outcome, report, unsaved)
        unrun = _run_builds(subjects, references, golden.tolerance, outcome)
        for name in golden.pins.keys() & (unrun if numbers_only else subjects.keys()):
            with outcome.catching():
                _compare_pin(subjects[name], golden.pins[name], outcome)

    told = len(outcome.changes)
    for name in (name for name in builds if name in unrun or not numbers_only):
        with outcome.catching():
            graph, target = builds[name].graph, builds[name].job.target
            lines = _lines(graph) if name in LEVELS else ()
            _compare(name, target.listing(graph), lines, golden, outcome)
    if is_edited:  # every later text differs too, and says nothing new
        del outcome.changes[told:]
    return outcome


def _run_builds(
    subjects: Mapping[str, Subject],
    references: Iterable[tuple[str, Reference]],
    tolerance: float,
    outcome: Outcome,
) -> set[str]:
    """Runs each on every sample, and returns the names of those that have no runtime here."""
    examiners, unrun = {}, set()
    for name, subject in subjects.items():
        limit = tolerance if tolerance > Tolerance.of(subject.precision).limit else None
        examiners[name] = examiner_of(subject, None, limit, every_layer=False)
    for sample, reference in references:
        for examiner in examiners.values():
            examiner.examine(sample, reference)
    for name, examiner in examiners.items():
        examiner.finish()
        if examiner.lacks_runtime:
            message = f"{examiner.comparison.remarks[0].message}, so only its text is checked"
            outcome.notes.append(Diagnostic("note", "text-only", message))
            unrun.add(name)
        else:
            outcome.fail(examiner.comparison.remarks)
    return unrun


def _compare_pin(subject: Subject, pin: Pin, outcome: Outcome) -> None:
    """Brings the pin's hashes up to date. If it had others, that is a change."""
    hashes = {path.name: files.sha256(path) for path in subject.files}
    if pin.sha256 and hashes != pin.sha256:
        outcome.changes.append(Drift.of(f"`{subject.path}` is not the file that was pinned"))
        outcome.contents[INDEX] = []  # `GoldenSet.save` writes it
    pin.sha256 = hashes


def _lower(options: Options, golden: GoldenSet, outcome: Outcome) -> Model:
    """Reads the model. If it is broken, as by a changed stride, the diff still shows where."""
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
    """Compares `text` with the set's. `lines` has the node of each line, where that is known."""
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
