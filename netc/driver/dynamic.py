"""`--dynamic`: reads a model again with symbols for as many input sizes as its layers allow."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple, TypeAlias

from netc.frontends import read_model
from netc.frontends.model import Model
from netc.frontends.reading import Reading
from netc.ir import Graph, Value, ops
from netc.ir.dims import Expr, symbols
from netc.ir.requirements import Requirement, requirements_of
from netc.ir.types import plain_shape
from netc.support.diagnostics import Diagnostic, Report
from netc.support.names import Namer

_WORDS = {"N": "batch", "D": "depth", "H": "height", "W": "width"}


class Axis(NamedTuple):
    input: str
    position: int
    letter: str
    size: int  # as declared


Symbols: TypeAlias = dict[Axis, str]
Edit: TypeAlias = Callable[[Graph], object]


class Attempt(NamedTuple):
    model: Model
    report: Report
    symbols: Symbols


def letters(rank: int, *, channels_last: bool = False) -> dict[int, str]:
    """The usual symbol of the batch and of each axis of the image, by position."""
    image = "DHW"[5 - rank :] if 3 <= rank <= 5 else ""
    first = 1 if channels_last else 2
    return {0: "N", **dict(enumerate(image, first))} if rank else {}


def loosen(fixed: Model, report: Report, options: Reading, edit: Edit | None = None) -> Attempt:
    """The freest form of a model that was read without errors into `report`.

    `edit` raises for a graph that a later edit could not work on.
    """
    axes = [axis for name, x in fixed.graph.inputs.items() for axis in _axes(name, x)]
    fresh = Namer(fixed.graph.symbol_sources())
    names = {axis: fresh(axis.letter) for axis in axes}
    best, reasons = Attempt(fixed, report, {}), dict[Axis, str]()
    tried: list[Symbols] = [{}]
    for group in _groups(axes):
        chosen = best.symbols | {axis: names[axis] for axis in group}
        if chosen not in tried:
            tried.append(chosen)
            if isinstance(outcome := _attempt(fixed, chosen, options, edit), str):
                reasons.update(dict.fromkeys(group, outcome))
            else:
                best = outcome
    if (shared := _unified(best)) != best.symbols:
        outcome = _attempt(fixed, shared, options, edit)
        best = best if isinstance(outcome, str) else outcome
    best.model.declared_sizes = {name: axis.size for axis, name in best.symbols.items()}
    best.model.kept_fixed = _described({a: reasons[a] for a in axes if a not in best.symbols})
    return best


def _axes(name: str, x: Value) -> Iterator[Axis]:
    turned = [user.output for user in x.users if user.op == ops.Transpose((0, 3, 1, 2))]
    channels_last = any(isinstance(user.op, ops.Conv) for y in turned for user in y.users)
    for position, letter in letters(x.rank, channels_last=channels_last).items():
        if isinstance(size := x.shape[position], int):
            yield Axis(name, position, letter, size)


def _groups(axes: list[Axis]) -> Iterator[list[Axis]]:
    """What to free at once, the most first. Two inputs may be free only together."""
    for among in (axes, *([a for a in axes if a.input == each.input] for each in axes)):
        for wanted in ("NDHW", "N", "DHW", "HW", "D", "H", "W"):
            yield [axis for axis in among if axis.letter in wanted]


def _attempt(fixed: Model, chosen: Symbols, options: Reading, edit: Edit | None) -> Attempt | str:
    """The model with these symbols, or why there is none."""
    shapes = {name: [*plain_shape(x.shape)] for name, x in fixed.graph.inputs.items()}
    for axis, name in chosen.items():
        shapes[axis.input][axis.position] = name
    report = Report()
    with report.recover():
        model = read_model(
            replace(options, input_shapes={**options.input_shapes, **shapes}), report
        )
        if edit and not report.has_errors:
            edit(model.graph.copy())
    if errors := [found for found in report if found.severity == "error"]:
        return _blame(errors[0], fixed)
    sizes = {name: axis.size for axis, name in chosen.items()}
    for requirement in requirements_of(model.graph):
        if _pins(requirement, sizes):
            return f"pinned by {requirement.origin}"
    return Attempt(model, report, chosen)


def _blame(failure: Diagnostic, fixed: Model) -> str:
    origins = (layer.origin for layer in fixed.layers if str(layer.origin) in failure.message)
    return next((f"pinned by {origin}" for origin in origins), failure.message)


def _pins(requirement: Requirement, sizes: dict[str, int]) -> bool:
    """Whether it ties the new symbols to a number, or rules out the sizes that were declared."""
    left, right, is_equality, _ = requirement
    if not symbols((left, right)) <= sizes.keys():
        return False
    is_tied = is_equality and (isinstance(left, int) or isinstance(right, int))
    return is_tied or not requirement.holds(sizes)


def _unified(attempt: Attempt) -> Symbols:
    """One symbol for the sizes that a layer needs to be equal."""
    chosen = dict(attempt.symbols)
    axes = {name: axis for axis, name in chosen.items()}
    for left, right, is_equality, _ in requirements_of(attempt.model.graph):
        pair = [axes.get(dim.name or "") for dim in (left, right) if isinstance(dim, Expr)]
        if is_equality and len(found := [chosen[axis] for axis in pair if axis]) == 2:
            kept, dropped = sorted(found)
            chosen = {axis: kept if name == dropped else name for axis, name in chosen.items()}
    return chosen


def _described(reasons: dict[Axis, str]) -> list[str]:
    """A line for each input: "height and width of data", and the first reason."""
    lines = []
    for name in dict.fromkeys(axis.input for axis in reasons):
        axes = [axis for axis in reasons if axis.input == name]
        words = " and ".join(_WORDS[axis.letter] for axis in axes)
        lines.append(f"{words} of {name}: {reasons[axes[0]]}")
    return lines
