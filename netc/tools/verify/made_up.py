"""Seeded inputs that a network can take: noise for an image, valid values for labels and boxes."""

from __future__ import annotations

import zlib
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from netc.driver.options import Options
from netc.driver.samples import check_inputs
from netc.ir import Array, Expr, Graph, Ints, Node, Op, ShapeError, Tensor, Trait, Value, ops
from netc.ir.dims import substitute
from netc.ir.types import pinned_shape
from netc.support.diagnostics import error, listing

_BATCH = 2
_PIXEL_SCALE = 1 / 50  # a first layer that shrinks its input this much expects pixels
_EXTENTS = (32, 64, 96, 128, 224, 227, 256, 299, 300, 320, 384, 512)

_CLASSIFIERS = (ops.NormalizedLoss, ops.MultinomialLogisticLoss, ops.HingeLoss, ops.Accuracy)


def complete_inputs(graph: Graph, given: Mapping[str, Array], options: Options) -> dict[str, Array]:
    """`given`, and something made up from the seed for each input that it lacks."""
    missing = {name: value for name, value in graph.inputs.items() if name not in given}
    sizes = _choose_sizes(graph, given) if missing else {}
    shapes = {
        name: pinned_shape(substitute(value.shape, sizes), "an input")
        if name in missing
        else given[name].shape
        for name, value in graph.inputs.items()
    }
    image = next((shape for shape in shapes.values() if len(shape) == 4), (1, 1, 1, 1))
    extents = image[1:3] if options.edits.input_layout == "nhwc" else image[2:]
    arrays = dict(given)
    for name, value in missing.items():
        # Unlike `default_rng`, this generator's stream is the same in every NumPy.
        random = np.random.RandomState(zlib.crc32(f"{options.reading.seed}:{name!a}".encode()))
        arrays[name] = _draw(value, shapes[name], extents, random, options)
    return check_inputs(graph, arrays)


def _draw(
    value: Value, shape: Ints, image: Ints, random: np.random.RandomState, options: Options
) -> Array:
    for node, position in _readers(value):
        match node.op, position:
            case op, 1 if isinstance(op, (*_CLASSIFIERS, ops.Recurrent)):
                return random.randint(2, size=shape)
            case ops.ContrastiveLoss(), 2:
                return random.randint(2, size=shape)
            case (ops.Embed(), 0) | (ops.BatchReindex(), 1) | (ops.Take(), 1):
                rows = node.inputs[1 - position].shape[getattr(node.op, "axis", 0)]
                return random.randint(rows if isinstance(rows, int) else 1, size=shape)
            case ops.Power(scale=scale), 0 if abs(scale) <= _PIXEL_SCALE:
                return random.uniform(0, 255, shape)
            case ops.MaxUnpool(), 1:
                return np.broadcast_to(np.arange(np.prod(shape[2:])).reshape(shape[2:]), shape)
            case ops.Proposal(), 2:
                return np.resize([*image, 1], shape)
            case ops.RoiMaxPool() | ops.PSRoiPool(), 1:
                corners = np.sort(random.uniform(size=(shape[0], 2, 2)), 1) * image[::-1]
                return np.resize(np.c_[np.zeros(shape[0]), corners.reshape(-1, 4)], shape)
    takes_pixels = len(shape) == 4 and (options.edits.mean != () or options.edits.scale != ())
    return random.uniform(*((0, 255) if takes_pixels else (-1, 1)), shape)


def _readers(value: Value) -> Iterator[tuple[Node[Op], int]]:
    """The nodes that read a value, also after it was moved about, and as which operand."""
    pending, seen = [value], {value}
    while pending:
        value = pending.pop()
        for node in value.users:
            yield node, node.inputs.index(value)
            if (
                node.op.has(Trait.MOVES) or isinstance(node.op, ops.Cast)
            ) and node.output not in seen:
                seen.add(node.output)
                pending.append(node.output)


def _choose_sizes(graph: Graph, given: Mapping[str, Array]) -> dict[str, int]:
    """Small values for the inputs' symbols. They differ if they may, to show swapped axes."""
    known: dict[str, int] = {}
    axes: dict[str, int] = {}
    for name, value in graph.inputs.items():
        actual = dict(enumerate(given[name].shape)) if name in given else {}
        for axis, dim in enumerate(value.shape):
            if isinstance(dim, Expr) and dim.name:
                axes.setdefault(dim.name, axis)
                known.update({dim.name: actual[axis]} if axis in actual else {})
    if not (free := [name for name in axes if name not in known]):
        return known
    for batch, spread in ((_BATCH, 32), (_BATCH, 0), (1, 32), (1, 0)):
        for extent in _EXTENTS:
            sizes = {
                name: extent + spread * (axes[name] % 2) if axes[name] else batch for name in free
            }
            if _fits(graph, known | sizes):
                return known | sizes
    message = f"netc found no values of {listing(free)} that suit the model"
    raise error("missing-input", message, help="pass `--input NAME=FILE`")


def _fits(graph: Graph, sizes: Mapping[str, int]) -> bool:
    types: dict[Value, Tensor] = {}
    for node in graph.nodes:
        op = node.op.bind(sizes)
        if isinstance(op, ops.Input):
            op = replace(op, type=op.type.shaped(*substitute(op.type.shape, sizes)))
        try:
            results = op.infer(*(types[value] for value in node.inputs))
        except ShapeError:
            return False
        types.update(
            zip(node.outputs, [results] if isinstance(results, Tensor) else results, strict=True)
        )
    return True
