"""`-w tuned.safetensors`: reads the weights that a generated PyTorch module saved.

The target `torch` says which parameters each tensor was made from, so the two ways cannot disagree.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate, islice
from pathlib import Path

import numpy as np

from netc.formats import safetensors
from netc.frontends.caffe.lower import CaffeModel
from netc.frontends.model import Model
from netc.frontends.reading import Reading
from netc.ir import Array, Graph, Op, Value, ops
from netc.ir.types import describe, pinned_shape
from netc.passes.edits.reinit import is_chosen
from netc.support.diagnostics import NetcError, Report, Severity, error, listing, suggest
from netc.targets.python.source import Identifiers
from netc.targets.torch import program
from netc.targets.torch.modules import Slot

_FOLDED = "is_folded"
_MOST_ERRORS = 8


def take_back(
    model: Model, path: Path, forms: Sequence[Graph], options: Reading, report: Report
) -> None:
    """Gives `model` the file's values. The module was generated from one of the graphs `forms`."""
    tensors = safetensors.read(path)
    if tensors.is_packed:
        message = f"`{path}` is laid out for the kernels of the target `triton`"
        raise error("wrong-file", message, help="give the weights that it was built from")
    if _FOLDED in tensors.arrays:
        message = f"`{path}` is from a module built at `-O2`, which folds layers into one another"
        raise error("weights-mismatch", message, help="build the module to train without `-O2`")
    _check_names(model, options)
    arrays = _unwrapped(tensors.arrays)
    matches = (_Match(form, arrays, path, options) for form in forms)
    best = min(matches, key=lambda match: len(match.absent) + len(match.spare))
    for failure in islice(best.failures(), _MOST_ERRORS):
        severity: Severity = "warning" if options.allow_missing_weights else "error"
        report.extend(found._replace(severity=severity) for found in failure.diagnostics)
    for node in model.graph.find(ops.Parameter):
        if node.op in best.values and node.op not in model.set_by_user:
            node.op = replace(node.op, trained=best.values[node.op])
    model.weights = path
    model.files = [*dict.fromkeys([*model.files, path])]
    model.graph.is_untrained = tensors.is_untrained
    if tensors.is_untrained:
        report.warn("untrained", f"netc made `{path}` from fillers, so the model is untrained")


def _unwrapped(arrays: Mapping[str, Array]) -> Mapping[str, Array]:
    """Strips the prefix that `DataParallel` and `torch.compile` put before every name."""
    for prefix in ("module.", "_orig_mod."):
        inner = {name.removeprefix(prefix): array for name, array in arrays.items()}
        # A net whose only layer is called `module` has `module.weight`.
        if all(name.startswith(prefix) for name in arrays) and any("." in name for name in inner):
            return _unwrapped(inner)
    return arrays


def _check_names(model: Model, options: Reading) -> None:
    """Fails if `--outputs` makes a module's name ambiguous.

    The layers `a/b` and `a_b` are the modules `a_b` and `a_b_2`, but either alone is `a_b`.
    """
    if not (options.outputs and isinstance(model, CaffeModel)):
        return
    kept = {layer.message: layer for layer in model.layers}
    dropped: dict[str, str] = {}
    for layer in model.net.layers:
        module = Identifiers()(layer.name)
        if layer not in kept:
            dropped[module] = layer.name
        elif module in dropped and kept[layer].parameters:
            message = f"the module `{module}` may be the layer `{layer.name}`"
            message += f" or `{dropped[module]}`, which `--outputs` cuts off"
            advice = "write all layers with `--target=caffe` first, and cut that model"
            raise error("weights-mismatch", message, layer.span("name"), help=advice)


class _Match:
    """Pairs the tensors of a file with those of one form of the module."""

    def __init__(
        self, form: Graph, arrays: Mapping[str, Array], path: Path, options: Reading
    ) -> None:
        members = program.define(form).members
        self.path, self.values = path, dict[Op, Array]()
        self.absent: dict[str, Slot] = {}
        self.misfits: list[NetcError] = []
        # Of tied tensors, `save_model` keeps any one.
        saved_as = {members.tied.get(name, name): name for name in arrays}
        for name, slot in members.slots.items():
            if slot.values and is_chosen(slot.values[0].node.origin.layer, options.edits.reinit):
                continue
            if name in saved_as:
                self._take(saved_as[name], slot, arrays[saved_as[name]])
            elif _holds_parameters(slot):
                self.absent[name] = slot
        # What stands in no module and is not needed is a constant, which netc works out anew.
        is_cut = bool(options.outputs) or options.edits.reinit is not None
        modules = set(map(_module, members.slots))
        unknown = (name for home, name in saved_as.items() if home not in members.slots)
        self.spare = [
            name for name in unknown if "." in name and (not is_cut or _module(name) in modules)
        ]

    def failures(self) -> Iterator[NetcError]:
        if self.absent:
            first, slot = next(iter(self.absent.items()))
            message = f"the weights file `{self.path}` lacks {listing(self.absent)}"
            span = slot.values[0].node.origin.span
            hint = suggest(_module(first), map(_module, self.spare))
            advice = "it must be from a module that netc built from this net, at `-O0` or `-O1`"
            yield error("missing-weights", message, span, label=hint, help=advice)
        elif self.spare:
            message = (
                f"the weights file `{self.path}` has {listing(self.spare)}, which the net lacks"
            )
            advice = "give the options that the module was built with"
            advice += ", or `--outputs` if these layers are meant to be left out"
            yield error("weights-mismatch", message, help=advice)
        yield from self.misfits

    def _take(self, name: str, slot: Slot, array: Array) -> None:
        if _holds_parameters(slot):
            try:
                parts = self._split(name, slot, array)
            except NetcError as failure:
                self.misfits.append(failure)
            else:
                self.values.update(zip((x.node.op for x in slot.values), parts, strict=True))
        elif not slot.values and not slot.is_buffer and array.any():
            message = (
                f"the tensor `{name}` of `{self.path}` is not zero, and the net has no such blob"
            )
            self.misfits.append(error("weights-mismatch", message, help="leave it frozen"))

    def _split(self, name: str, slot: Slot, array: Array) -> list[Array]:
        """Undoes `slot.arrange`, which only moves elements, by seeing where it sends each."""
        shapes = [pinned_shape(x.shape, "a parameter's size") for x in slot.values]
        if slot.arrange is None:
            self._check_shape(name, array, shapes[0], slot.values[0])
            return [array.astype(np.float32, copy=False)]
        ends = list(accumulate(int(np.prod(shape)) for shape in shapes))

        def parts(flat: Array) -> list[Array]:
            return list(map(np.reshape, np.split(flat, ends[:-1]), shapes))

        sources = slot.arrange(*parts(np.arange(ends[-1])))
        self._check_shape(name, array, sources.shape, slot.values[0])
        flat = np.empty(ends[-1], np.float32)
        flat[sources] = array
        return parts(flat)

    def _check_shape(self, name: str, array: Array, shape: tuple[int, ...], value: Value) -> None:
        if array.shape == shape:
            return
        origin, advice = value.node.origin, ""
        message = f"the tensor `{name}` of `{self.path}` is {describe(array.shape)}"
        message += f", but {origin} needs {describe(shape)}"
        if array.ndim == len(shape) and array.shape[1:] == shape[1:]:
            advice = f"if the layer was resized, give it `num_output: {len(array)}`"
        raise error("weights-mismatch", message, origin.span, help=advice)


def _module(tensor: str) -> str:
    return tensor.partition(".")[0]


def _holds_parameters(slot: Slot) -> bool:
    return any(x.produced_by(ops.Parameter) for x in slot.values)
