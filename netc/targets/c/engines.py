"""The engines: which layers each can run, at what cost, and what its kernel is told of one.

An engine is a row of `RECIPES`, and a `Kernel` of its name in library/kernels. Where its input is
bytes, the kernel and its file are `NAME_int8`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, TypeAlias

import numpy as np

from netc.ir import Array, DType, Ints, Node, Op, ops
from netc.ir.dims import ceil_div
from netc.ir.ops.quantization import LEVELS
from netc.ir.schedule import Engine
from netc.passes.schedule.buffers import width
from netc.passes.schedule.fused import Fused, Window
from netc.passes.schedule.machine import Kind
from netc.targets.c import text
from netc.targets.c.problem import CACHED_MODEL, Problem
from netc.targets.c.weights import Tensor

CHOSEN = ("direct", "sparse", "winograd", "linear")  # those that `--engine` may name

_BAND_BYTES = 160 << 10  # of what a band keeps in the second-level cache
_LONGEST_INTEGER_SUM = 1 << 18  # terms; `expand` splits a longer one into floats
_DEPTHWISE_WORDS = 192  # as in kernels/depthwise_int8.c
_FEWEST_INTEGER_PIXELS = 64  # below that, Winograd waits for its eightfold weights
_CONVERSION = 4  # what it takes to turn a byte into a float, or back, over copying it
_PER_WORD = {DType.BFLOAT16: 2, DType.INT8: 4}  # the weights in four bytes
_POINTS = (4, 5, 6, 7, 8)


class Costs(NamedTuple):
    """Cycles of a core that does two multiply-adds of a vector, eight floats, in each.

    Wider cores speed all engines up about alike, so one choice serves every processor.
    benchmarks/fit_costs.py holds these numbers against measured layers.
    """

    multiply: float = 0.51  # a vector of filters by one value, in the microkernel
    multiply_alone: float = 0.68  # the same where one vector is all the filters
    few_pixels: float = 4  # a factor, for up to three pixels, which wait for their own sums
    store: float = 2  # a vector of sums, and once more for each pixel
    panel: float = 20  # to start on a vector of filters
    stage: float = 0.125  # to copy a value into a band

    nonzero: float = 4.4  # a value by a block of 64 filters, in `sparse`
    slice: float = 40  # to start on 64 channels of one tap
    block: float = 25  # to start and store a block of sums
    mask: float = 0.2  # to test a value for zero

    transform: float = 1.4  # a vector at one of Winograd's points
    transform_growth: float = 0.2  # more for each point of a side
    transform_input: float = 1.1  # a factor, for the input's over the result's
    stage_planar: float = 1.5  # to put a value's channels last

    add_row: float = 0.7  # a vector of a row of weights, in `linear`
    pick_row: float = 2  # to test an input for zero

    fetch_cached: float = 0.2  # four bytes of weights from the last-level cache
    fetch_uncached: float = 2 / 3  # the same from memory
    unhidden: float = 0.3  # the share of the shorter of fetching and arithmetic that shows


COSTS = Costs()

Config: TypeAlias = dict[str, int]
Offer: TypeAlias = tuple[Config, float]  # a way to run a layer, and its cycles


class Description(NamedTuple):
    members: dict[str, object]  # of the `Layer`
    matrix: Tensor | None = None
    variant: str = ""  # the ending of the kernel's name, where its file has several


class Recipe(NamedTuple):
    """`offers` is empty for a layer that it cannot run."""

    offers: Callable[[Problem, Costs], Iterable[Offer]]
    describe: Callable[[Fused, Config], Description] = lambda fused, config: Description({})
    activates: bool = False  # in registers, as it does the next
    adds_residual: bool = False
    file: str = ""  # in library/kernels, if that is not its name


def offers(problem: Problem, costs: Costs) -> dict[Engine, float]:
    """The cycles of each way to run a layer."""
    return {
        Engine(name, tuple(config.items())): cycles
        for name, recipe in RECIPES.items()
        for config, cycles in recipe.offers(problem, costs)
    }


def suits_integers(p: Problem, c: Costs, float_cycles: float) -> bool:
    """Whether a float32 layer has a kernel of bytes, which beats its own with the conversions."""
    if p.taps * p.channels > _LONGEST_INTEGER_SUM:
        return False
    if not p.is_product:
        (rows, columns), dilation = p.window.kernel, p.window.dilation[1]
        return ((columns - 1) * dilation + 1) * ceil_div(rows, 4) <= _DEPTHWISE_WORDS
    cycles = min(cycles for _, cycles in (_direct_offer(p, c, 4), *_integer_winograd_offers(p, c)))
    return cycles < float_cycles + p.pixels * (p.channels + p.filters) * _CONVERSION * c.stage


def _alone(suits: Callable[[Problem], bool]) -> Callable[[Problem, Costs], list[Offer]]:
    """The offers of an engine that has no settings and no rival."""
    return lambda problem, costs: [({}, 0)] if suits(problem) else []


def _band_pixels(floats: float, least: int = 48) -> int:
    """How many pixels make a band, when each keeps so many floats in the cache."""
    return max(int(_BAND_BYTES / (4 * floats)) // 24 * 24, least)


def _product_cycles(c: Costs, pixels: int, depth: int, filters: int) -> float:
    vectors = ceil_div(filters, 8)
    step = c.multiply_alone if vectors == 1 else c.multiply * vectors
    rows = pixels if pixels > 3 else c.few_pixels * pixels
    return rows * (depth * step + c.store * (vectors + 1)) + c.panel * vectors


def _with_weights(p: Problem, c: Costs, cycles: float, words: float) -> float:
    """Weights are fetched ahead, so their time mostly overlaps that of the arithmetic."""
    fetching = words * (c.fetch_cached if p.is_cached else c.fetch_uncached)
    return max(cycles, fetching) + c.unhidden * min(cycles, fetching)


def _geometry(window: Window) -> dict[str, object]:
    (top, bottom), (left, right) = window.pads
    names = ("kernel_h", "kernel_w", "stride_h", "stride_w", "dilation_h", "dilation_w")
    members = dict(zip(names, (*window.kernel, *window.stride, *window.dilation), strict=True))
    return {
        **members,
        "pad_top": top,
        "pad_left": left,
        "pad_bottom": bottom,
        "pad_right": right,
        "groups": window.groups,
    }


def _matrices(fused: Fused) -> Array:
    """[groups, height, width, channels, filters], as a view."""
    window, weight = fused.window, fused.lead.inputs[1].array
    grouped = weight.reshape(window.groups, len(weight) // window.groups, -1, *window.kernel)
    return grouped.transpose(0, 3, 4, 2, 1)


def _padded(array: Array, extents: Ints) -> Array:
    """With zeros after its first two axes."""
    padded = np.zeros((*extents, *array.shape[2:]), array.dtype)
    padded[: array.shape[0], : array.shape[1]] = array
    return padded


def _product(fused: Fused, config: Config) -> Description:
    return Description(_geometry(fused.window) | config, Tensor(_matrices(fused)))


def _direct_offer(p: Problem, c: Costs, per_word: int) -> Offer:
    """A step takes one word, which holds so many channels, or pixels of a row of a plane."""
    (rows, columns), words = p.window.kernel, ceil_div(p.channels, per_word)
    depth = rows * p.channels * ceil_div(columns, per_word) if p.is_planar else p.taps * words
    staging = p.pixels * p.spacing * p.channels * c.stage
    cycles = _product_cycles(c, p.pixels, depth, p.filters) + staging
    floats = (words * p.spacing + p.filters / 2 / (4 if per_word == 4 else 1)) * p.window.groups
    return {"pixels": _band_pixels(floats)}, _with_weights(p, c, cycles, depth * p.filters)


def _direct_offers(p: Problem, c: Costs) -> Iterator[Offer]:
    if p.is_product:
        yield _direct_offer(p, c, 4 if p.dtype == DType.INT8 else 1)


def _sparse_offers(p: Problem, c: Costs) -> Iterator[Offer]:
    if not p.may_skip or p.dtype == DType.INT8 or p.filters <= 32:
        return
    nonzeros = p.channels * p.density * p.inside
    block = p.taps * (nonzeros * c.nonzero + c.slice * ceil_div(p.channels, 64)) + c.block
    masking = p.spacing * p.channels * c.mask
    pixels = max(p.pixels, 2)  # one alone waits for each slice of the weights
    cycles = pixels * (ceil_div(p.filters, 64) * block + masking) + p.taps * p.filters
    config = {"pixels": _band_pixels(p.channels * p.spacing * 0.5 + 64, 200)}
    yield config, _with_weights(p, c, cycles, p.taps * p.channels * p.filters)


def _winograd_offers(p: Problem, c: Costs) -> Iterator[Offer]:
    if not p.is_product:
        return
    if p.dtype == DType.INT8:
        yield from (x for x in _integer_winograd_offers(p, c) if _has_short_sums(p.fused.lead))
        return
    (size, other_size), (fold, other_stride) = p.window.kernel, p.window.stride
    if (size, fold, p.window.dilation) != (other_size, other_stride, (1, 1)):
        return
    if fold > 1 and (not p.is_planar or p.window.groups > 1):
        return
    yield from (_winograd_offer(p, c, n) for n in _POINTS if n > ceil_div(size, fold) >= 2)


def _integer_winograd_offers(p: Problem, c: Costs) -> Iterator[Offer]:
    """`direct_pixels` is for the kernel that takes its place on NEON's dot product."""
    is_image = p.kind == Kind.CONV and not p.is_planar and p.pixels >= _FEWEST_INTEGER_PIXELS
    if is_image and p.is_dense_3x3:
        config, cycles = _winograd_offer(p, c, points=6, per_word=2)
        yield config | {"direct_pixels": _direct_offer(p, c, 4)[0]["pixels"]}, cycles


def _has_short_sums(layer: Node[Op]) -> bool:
    """Whether no input can give a sum that kernels/winograd_int8.c could not recover."""
    weight, zero = (x.array for x in layer.inputs[1:])
    rising, falling = (np.clip(x, 0, None).sum((2, 3), np.int64) for x in (weight, -weight))
    groups = len(zero) // weight.shape[1]
    below = np.repeat(zero.reshape(groups, -1).astype(np.int64), len(weight) // groups, 0)
    above = LEVELS - below
    extremes = (rising * above + falling * below, rising * below + falling * above)
    return all(each.sum(1).max() < 2**25 for each in extremes)


def _winograd_offer(p: Problem, c: Costs, points: int, per_word: int = 1) -> Offer:
    fold, (images, height, breadth) = p.window.stride[0], p.extents
    size, channels = ceil_div(p.window.kernel[0], fold), p.channels * fold * fold
    vectors = ceil_div(channels, 8) * c.transform_input + ceil_div(p.filters, 8)
    staging = c.stage_planar if p.is_planar else c.stage * bool(p.fused.prologue)
    side, area, words = points - size + 1, points * points, ceil_div(channels, per_word)
    tiles = images * ceil_div(height, side) * ceil_div(breadth, side)
    cycles = area * _product_cycles(c, tiles, words, p.filters)
    cycles += tiles * area * vectors * (c.transform + c.transform_growth * points)
    cycles += p.pixels * channels * staging
    weights = area * words * p.filters
    at_once = _band_pixels(area * (channels + min(p.filters, 64)) / 2, 24)
    if 4 * weights * per_word > CACHED_MODEL / 4:  # so that they pass only once
        at_once = max(at_once, 72)
    return {"tile": side, "pixels": at_once * side * side}, _with_weights(p, c, cycles, weights)


def bf16_offers(p: Problem, c: Costs, *, allows_winograd: bool) -> Iterator[Offer]:
    """The ways to run a layer on the dot product of bfloat16, which takes pairs of values."""
    if p.is_planar:
        is_paired = p.window.groups == 1 and p.window.dilation[1] == 1
    else:
        is_paired = p.channels % 2 == 0
    if p.dtype != DType.BFLOAT16 or not is_paired:
        return
    yield _direct_offer(p, c, per_word=2)
    if allows_winograd and p.is_dense_3x3 and not p.is_planar:
        yield _winograd_offer(p, c, points=4, per_word=2)


def _winograd(fused: Fused, config: Config) -> Description:
    """With a stride, each square of that many pixels is staged as the channels of one."""
    window, fold = fused.window, fused.window.stride[0]
    size = ceil_div(window.kernel[0], fold)
    is_integer = isinstance(fused.lead.op, ops.IntegerConv)
    variant = "" if is_integer else f"_{config['tile'] + size - 1}_{config['tile']}"
    if fold == 1:
        return _product(fused, config)._replace(variant=variant)
    (matrix,) = _matrices(fused)
    squares = _padded(matrix, (size * fold,) * 2).reshape(size, fold, size, fold, *matrix.shape[2:])
    members = _geometry(window._replace(kernel=(size, size), stride=(1, 1))) | config
    members |= {"fold": fold, "channels": width(fused.x) * fold * fold}
    return Description(members, Tensor(squares.swapaxes(1, 2)), variant)


def _linear_offers(p: Problem, c: Costs) -> Iterator[Offer]:
    if not p.may_skip or not p.covers_image or p.has_source or p.fused.prologue:
        return
    inputs, images = p.taps * p.channels, p.extents[0]
    rows = inputs * p.density
    cycles = images * (
        rows * ceil_div(p.filters, 8) * c.add_row * (2 if p.dtype == DType.INT8 else 1)
        + inputs * c.pick_row
    )
    words = rows * p.filters / _PER_WORD.get(p.dtype, 1)
    yield {}, _with_weights(p, c, cycles, words * ceil_div(images, 8))


def _linear(fused: Fused, config: Config) -> Description:
    """A row has a whole number of runs of 16 words."""
    dtype = fused.lead.inputs[1].dtype
    per_word = _PER_WORD.get(dtype, 1)
    variant = "_bf16" if dtype == DType.BFLOAT16 else ""
    return Description({}, Tensor(_matrices(fused), row_multiple=16 * per_word), variant)


def _depthwise(fused: Fused, config: Config) -> Description:
    weights = fused.lead.inputs[1].array.transpose(1, 2, 3, 0)
    return Description(_geometry(fused.window), Tensor(weights))


def _is_depthwise_deconv(p: Problem) -> bool:
    op = p.fused.lead.op
    return isinstance(op, ops.Deconv) and op.groups == width(p.fused.x) == width(p.fused.y)


def _undilated(fused: Fused) -> tuple[Window, Array]:
    """A deconvolution's weights as [height, width, channels, filters of a group], gaps filled."""
    op, weight = fused.lead.op, fused.lead.inputs[1]
    assert isinstance(op, ops.Deconv)
    taps = weight.array.transpose(2, 3, 0, 1)
    if op.dilation != (1, 1):
        filled = np.zeros((*op.reach(weight.type), *taps.shape[2:]), taps.dtype)
        filled[:: op.dilation[0], :: op.dilation[1]], taps = taps, filled
    return Window(taps.shape[:2], op.stride, op.pads, (1, 1), op.groups), taps


def _depthwise_deconv(fused: Fused, config: Config) -> Description:
    window, taps = _undilated(fused)
    return Description(_geometry(window), Tensor(taps))


def _deconv_offers(p: Problem, c: Costs) -> Iterator[Offer]:
    if isinstance(op := p.fused.lead.op, ops.Deconv) and not _is_depthwise_deconv(p):
        floats = width(p.fused.x) + width(p.fused.y) * op.stride[0] * op.stride[1]
        yield {"pixels": _band_pixels(floats)}, 0


def _deconv(fused: Fused, config: Config) -> Description:
    """Phase a of y[i * stride + a] is the sum of x[i - t] * w[t * stride + a] over t."""
    window, taps = _undilated(fused)
    (stride_h, stride_w), ((top, _), (left, _)) = window.stride, window.pads
    rows, columns = map(ceil_div, window.kernel, window.stride)
    split = _padded(taps, (rows * stride_h, columns * stride_w)).reshape(
        rows, stride_h, columns, stride_w, window.groups, -1, taps.shape[3]
    )
    matrices = split[::-1, :, ::-1].transpose(1, 3, 4, 0, 2, 5, 6)
    pads = ((rows - 1,) * 2, (columns - 1,) * 2)
    members = _geometry(Window((rows, columns), pads=pads, groups=window.groups)) | config
    members |= {"phases_h": stride_h, "phases_w": stride_w, "crop_top": top, "crop_left": left}
    return Description(members, Tensor(matrices))


def _pool(fused: Fused, config: Config) -> Description:
    if fused.kind == Kind.GLOBAL_POOL:
        return Description({})
    op = fused.lead.op
    counts_pads = isinstance(op, ops.AvgPool) and op.count_pads
    return Description(_geometry(fused.window) | {"counts_pads": int(counts_pads)})


def _lrn(fused: Fused, config: Config) -> Description:
    op = fused.lead.op
    assert isinstance(op, ops.LRN)
    numbers = {"alpha": op.alpha / op.size, "beta": op.beta, "offset": op.k}
    return Description({"size": op.size} | {name: text.number(x) for name, x in numbers.items()})


def _leads(*types: type[Op]) -> Callable[[Problem], bool]:
    return lambda problem: isinstance(problem.fused.lead.op, types)


RECIPES = {
    "direct": Recipe(_direct_offers, _product, activates=True, adds_residual=True),
    "sparse": Recipe(_sparse_offers, _product, activates=True, adds_residual=True),
    "winograd": Recipe(_winograd_offers, _winograd, activates=True, adds_residual=True),
    "linear": Recipe(_linear_offers, _linear, activates=True, adds_residual=True),
    "deconv": Recipe(_deconv_offers, _deconv, activates=True, adds_residual=True),
    "depthwise": Recipe(
        _alone(lambda p: p.kind == Kind.DEPTHWISE and not p.is_product), _depthwise, activates=True
    ),
    "depthwise_deconv": Recipe(_alone(_is_depthwise_deconv), _depthwise_deconv, activates=True),
    "max_pool": Recipe(_alone(_leads(ops.MaxPool, ops.GlobalMaxPool)), _pool, file="pool"),
    "average_pool": Recipe(_alone(_leads(ops.AvgPool, ops.GlobalAvgPool)), _pool, file="pool"),
    "lrn": Recipe(_alone(_leads(ops.LRN)), _lrn),
    "softmax": Recipe(_alone(_leads(ops.Softmax))),
    "pointwise": Recipe(_alone(lambda p: p.kind == Kind.POINTWISE)),
}
