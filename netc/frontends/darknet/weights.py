"""Gives the parameters of a cfg their values. The file has no names, so only its length tells."""

from __future__ import annotations

import math
import os
import shlex
from dataclasses import replace
from pathlib import Path

from netc.formats.darknet import HEADER_SIZES, read_values
from netc.frontends.darknet.network import Network
from netc.frontends.nearby import files_nearby, stem_of
from netc.frontends.reading import Reading
from netc.ir import Array, ops
from netc.ir.types import describe
from netc.passes.edits.reinit import is_chosen
from netc.support import limits
from netc.support.diagnostics import NetcError, Report, error, listing

Values = dict[tuple[str, int], Array]  # by layer and index

_SUFFIX = ".weights"


def default_path(model: Path) -> Path:
    return model.with_name(stem_of(model) + _SUFFIX)


def split_file(path: Path, trained: Network, options: Reading, report: Report) -> Values:
    """Cuts the file into the parameters of `trained`, and reports it if it has another length."""
    floats, values, start = read_values(path), Values(), 0
    section_ends = {0}
    for section in trained.sections:
        for op in (node.op for node in section.stored):
            if (end := start + math.prod(op.shape)) <= len(floats):
                values[op.layer, op.index] = floats[start:end].reshape(op.shape)
            start = end
        section_ends.add(start)
        if section.is_unmeasured:
            if start <= len(floats):
                return values
            break
    are_wanted = any(not is_chosen(x.op.layer, options.edits.reinit) for x in trained.stored)
    if start != len(floats) and (are_wanted or not trained.stored):
        message = f"`{path}` has {len(floats):,} values, but the cfg needs {start:,}"
        # A backbone such as `darknet53.conv.74`, or a cfg without its last sections.
        may_be_cut = len(floats) > start or len(floats) in section_ends
        if may_be_cut and options.allow_missing_weights:
            report.warn("weights-mismatch", message)
        else:
            advice = _fitting_classes(trained, len(floats) - start)
            if not advice and may_be_cut:
                advice = "if either was cut short on purpose, pass `--allow-missing-weights`"
            advice = advice or "the file is incomplete, or was trained with another cfg"
            report.add(error("weights-mismatch", message, help=advice))
    return values


def assign(network: Network, values: Values, report: Report) -> None:
    """Gives the values to those parameters that are still in the graph."""
    for node in network.graph.find(ops.Parameter):
        op = node.op
        if (array := values.get((op.layer, op.index))) is None:
            continue
        if array.shape == op.shape:
            node.op = replace(op, trained=array)
        else:
            message = f"{node.origin} needs weights of {describe(op.shape)}"
            message += f", but was trained with {describe(array.shape)}"
            advice = "keep the cfg's own size, or stop before it with `--outputs`"
            report.add(error("weights-mismatch", message, node.origin.span, help=advice))


def check_fillers(network: Network) -> None:
    blank = (node.op for node in network.graph.find(ops.Parameter) if node.op.trained is None)
    if sum(4 * math.prod(op.shape) for op in blank) > limits.FILLER_BYTES:
        message = f"the weights to make up are past the limit of {limits.FILLER_BYTES >> 30} GiB"
        raise error("limit", message)


def report_untrained(trained: Network, options: Reading, report: Report) -> None:
    """Warns that fillers run, or refuses them where a file nearby has just the right length."""
    accepts = options.allow_missing_weights or options.edits.reinit == "*"
    if options.needs_values and not accepts and (failure := _passed_over(trained, options.model)):
        report.add(failure)
    else:
        message = "no weights were given, so the model is untrained: netc made them up"
        report.warn("untrained", message, help="name the `.weights` file with `-w`")


def _passed_over(trained: Network, model: Path) -> NetcError | None:
    needed = sum(4 * math.prod(node.op.shape) for node in trained.stored)
    named = (path for path in files_nearby(model) if path.suffix in (_SUFFIX, ".backup"))
    regular = filter(os.path.isfile, named)
    fitting = [str(path) for path in regular if path.stat().st_size - needed in HEADER_SIZES]
    if not fitting:
        return None
    message = f"no weights were given, but the cfg fits {listing(fitting)}"
    advice = f"pass `-w {shlex.quote(fitting[0])}`; `--allow-missing-weights` runs it untrained"
    return error("weights-nearby", message, help=advice)


def _fitting_classes(trained: Network, surplus: int) -> str:
    """Returns advice, if another number of classes accounts for `surplus` more values."""
    per_class, classes = 0, 0
    for index, head in trained.heads.items():
        filter_values = (math.prod(x.op.shape[1:]) for x in trained.sections[index - 1].stored)
        per_class, classes = per_class + head.anchors * sum(filter_values), head.classes
    if not per_class or surplus % per_class or classes + surplus // per_class < 1:
        return ""
    return f"the file fits this cfg with `classes={classes + surplus // per_class}`"
