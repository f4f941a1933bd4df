"""Lowers the operators of a net in order. One that fails takes only its dependents with it."""

from __future__ import annotations

import inspect
import math
from collections.abc import Sequence
from functools import cache

from netc.frontends.caffe2 import operators as _registered  # noqa: F401
from netc.frontends.caffe2.operator import LOWERINGS, Operator, origin_of
from netc.frontends.caffe2.wiring import WiredOperator
from netc.frontends.reading import Reading
from netc.ir import Blob, Graph, ShapeError, Value, ops
from netc.ir.dims import Assumption, assumptions
from netc.ir.requirements import Requirement
from netc.ir.types import PinnedSizeError, describe
from netc.support import limits
from netc.support.diagnostics import Label, NetcError, Report, counted, error, listing, suggest
from netc.support.source import Span


class Lowerer:
    def __init__(self, graph: Graph, options: Reading, report: Report) -> None:
        self.graph, self.options, self.report = graph, options, report
        self.values: dict[Blob, Value] = {}
        self.requirements: list[Requirement] = []
        self._side_outputs: dict[Blob, Operator] = {}
        self._filler_bytes = 0

    def lower(self, step: WiredOperator) -> None:
        if step.op.type in LOWERINGS:
            with self.report.recover(), self.graph.at(origin_of(step.op)):
                self._emit(step)

    def read(self, blob: Blob) -> Value | None:
        """Returns a blob's value, or None if the operator that makes it has failed."""
        if op := self._side_outputs.get(blob):
            predicate = f"has the side output `{blob.name}`, which netc does not compute"
            self.report.add(op.error(predicate, code="unsupported"))
        return self.values.get(blob)

    def _emit(self, step: WiredOperator) -> None:
        op, lowering = Operator(step.op, self.graph), LOWERINGS[step.op.type]
        _check_arity(op)
        bottoms = [x for x in map(self.read, step.bottoms) if x is not None]
        if len(bottoms) < len(step.bottoms):
            return
        for i, x in enumerate(bottoms):
            if x.dtype.is_float == (i in lowering.integer_operands):
                predicate = f"cannot take `{x.name}`, which holds {x.dtype}"
                raise op.error(predicate, code="unsupported")
        assumed: list[Assumption] = []
        try:
            with assumptions(assumed):
                results = lowering.function(op, *bottoms)
        except ShapeError as fault:
            raise _located(fault, op, bottoms) from None
        self.requirements += (Requirement(*each, op.origin) for each in assumed)
        for name, failure in op.unused_arguments():
            if name not in self.options.ignore_fields:
                self.report.add(failure)
        results = [results] if isinstance(results, Value) else results
        for top, value in zip(step.tops, results, strict=False):
            self._define(top, value, op)
        self._side_outputs.update(dict.fromkeys(step.tops[len(results) :], op))

    def _define(self, blob: Blob, value: Value, op: Operator) -> None:
        size, shape = value.type.size, describe(value.shape)
        if value.rank > limits.RANK or (isinstance(size, int) and size > limits.BLOB_ELEMENTS):
            limit = f"{limits.RANK} axes and {limits.BLOB_ELEMENTS:,} values"
            predicate = f"would make `{blob.name}` {shape}, over the limit of {limit}"
            raise op.error(predicate, code="limit")
        if size == 0:
            raise op.error(f"would make `{blob.name}` empty: {shape}", code="shape-mismatch")
        if value.blob is not None:
            value = ops.Identity()(value)
        elif (made := value.produced_by(ops.Parameter)) and made.op.trained is None:
            self._reserve(4 * math.prod(made.op.shape), op)
        value.blob, self.values[blob] = blob, value

    def _reserve(self, size: int, op: Operator) -> None:
        if self._filler_bytes + size > limits.FILLER_BYTES:
            predicate = f"takes the fills past their limit of {limits.FILLER_BYTES >> 30} GiB"
            raise op.error(predicate, code="limit")
        self._filler_bytes += size


def report_unknown(steps: Sequence[WiredOperator], report: Report) -> None:
    firsts: dict[str, Span | None] = {}
    for step in steps:
        if step.op.type not in LOWERINGS:
            firsts.setdefault(step.op.type, step.op.span("type"))
    if not firsts:
        return
    marks = [Label(span, suggest(kind, LOWERINGS)) for kind, span in [*firsts.items()][:20] if span]
    failure = error(
        "unknown-layer",
        f"netc does not know the operator{'s' if len(firsts) > 1 else ''} {listing(firsts, 100)}",
        marks[0].span,
        label=marks[0].text,
        related=[mark for mark in marks[1:] if mark.span.position],
        help="it reads the float operators of classification and style networks; "
        "stop before the others with `--outputs`",
    )
    report.add(failure)


def _check_arity(op: Operator) -> None:
    try:
        _signature(op.type).bind(op, *op.message.input)
    except TypeError:
        predicate = f"cannot take {counted(len(op.message.input), 'input')}"
        raise op.error(predicate, code="wrong-arity") from None


@cache
def _signature(type: str) -> inspect.Signature:
    return inspect.signature(LOWERINGS[type].function)


def _located(fault: ShapeError, op: Operator, bottoms: Sequence[Value]) -> NetcError:
    spans = op.message.spans.get("input", [])
    shapes = [Label(span, describe(x.shape)) for span, x in zip(spans[:4], bottoms, strict=False)]
    is_pinned = isinstance(fault, PinnedSizeError)
    advice = "give numbers for those sizes in `--input-shape`" if is_pinned else ""
    message = f"in {op.origin}, {fault}"
    return error(fault.code, message, op.origin.span, related=shapes, help=advice)
