"""Seeded inputs that a network can take: noise for an image, valid values for labels and boxes."""

from __future__ import annotations

import zlib
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from netc.driver.options import Options
from netc.driver.samples import check_inputs
from netc.ir import Array, DType, Expr, Graph, Ints, Node, Op, ShapeError, Tensor, Trait, Value, ops
from netc.ir.dims import substitute
from netc.ir.types import pinned_shape
from netc.support.diagnostics import error, listing

_BATCH = 2
_PIXEL_SCALE = 1 / 50  # a first layer that shrinks its input this much expects pixels
_EXTENTS = (32, 64, 96, 128, 224, 227, 256, 299, 300, 320, 384, 512)

_CLASSIFIERS = (ops.NormalizedLoss, ops.MultinomialLogisticLoss, ops.HingeLoss, ops.Accuracy)


def complete_inputs(
    graph: Graph,
    given: Mapping[str, Array],
    options: Options,
    declared_sizes: Mapping[str, int] = {},
    *,
    pixels: bool = False,
) -> dict[str, Array]:
    """`given`, and something made up from the seed for each input that it lacks.

    With `pixels` an image goes from black to white, times the scale that its input declares.
    """
    missing = {name: value for name, value in graph.inputs.items() if name not in given}
    sizes = _choose_sizes(graph, given, declared_sizes) if missing else {}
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
        shape = shapes[name]
        if (valid := _draw_valid(value, shape, extents, random)) is not None:
            arrays[name] = valid
        elif pixels and holds_images(value) and (source := value.produced_by(ops.Input)):
            arrays[name] = _draw_picture(shape, random) * source.op.scale
        elif _takes_pixels(value, options):
            arrays[name] = random.uniform(0, 255, shape).astype(value.dtype.numpy)
        else:
            arrays[name] = random.uniform(-1, 1, shape)
    return check_inputs(graph, arrays)


def holds_images(value: Value) -> bool:
    """Whether it has the axes of images, or of a video's frames."""
    return value.rank >= 4


def _takes_pixels(value: Value, options: Options) -> bool:
    is_edited = value.rank == 4 and (options.edits.mean != () or options.edits.scale != ())
    if is_edited or value.dtype == DType.UINT8:
        return True
    ops_after = (node.op for node, _ in _readers(value))
    return any(isinstance(op, ops.Power) and abs(op.scale) <= _PIXEL_SCALE for op in ops_after)


def _draw_picture(shape: Ints, random: np.random.RandomState) -> Array:
    """Noise on a ramp from white to black. Noise alone would average out to grey in a filter."""
    ramp = np.linspace(319, -64, shape[-2])[:, None]
    return np.asarray(np.clip(ramp + random.uniform(-64, 64, shape), 0, 255).round())


def _draw_valid(
    value: Value, shape: Ints, image: Ints, random: np.random.RandomState
) -> Array | None:
    """Valid values for an input that holds labels, indices or regions; None for any other."""
    for node, position in _readers(value):
        match node.op, position:
            case op, 1 if isinstance(op, (*_CLASSIFIERS, ops.Recurrent)):
                return random.randint(2, size=shape)
            case ops.ContrastiveLoss(), 2:
                return random.randint(2, size=shape)
            case (ops.Embed(), 0) | (ops.BatchReindex(), 1) | (ops.Take(), 1):
                rows = node.inputs[1 - position].shape[getattr(node.op, "axis", 0)]
                return random.randint(rows if isinstance(rows, int) else 1, size=shape)
            case ops.MaxUnpool(), 1:
                return np.broadcast_to(np.arange(np.prod(shape[2:])).reshape(shape[2:]), shape)
            case ops.Proposal() | ops.TextProposal(), 2:
                return np.resize([*image, 1], shape)
            case (ops.RoiMaxPool() | ops.PSRoiPool() | ops.RoiCorners() | ops.DecodeBoxes(), 1) | (
                ops.ScaleRoute(),
                0,
            ):
                corners = np.sort(random.uniform(size=(shape[0], 2, 2)), 1) * image[::-1]
                return np.resize(np.c_[np.zeros(shape[0]), corners.reshape(-1, 4)], shape)
    return None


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


def _choose_sizes(
    graph: Graph, given: Mapping[str, Array], declared: Mapping[str, int]
) -> dict[str, int]:
    """Small values for the inputs' symbols. They differ if they may, to show swapped axes."""
    known = dict(declared)
    axes: dict[str, int] = {}
    for name, value in graph.inputs.items():
        actual = dict(enumerate(given[name].shape)) if name in given else {}
        for axis, dim in enumerate(value.shape):
            if isinstance(dim, Expr) and dim.name:
                axes.setdefault(dim.name, axis)
                if axis in actual:
                    known[dim.name] = actual[axis]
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
