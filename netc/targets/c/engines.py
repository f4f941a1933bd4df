"""The ways to run a convolution, and what each would cost.

Costs are cycles of a core that does two multiply-adds of eight floats in each. Wider cores speed
all engines up about alike, so one choice serves every processor.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from netc.ir import Array, DType, Node, Op, Sensitivity, Trait, Value, ops
from netc.ir.dims import ceil_div
from netc.ir.schedule import Engine
from netc.passes.schedule.buffers import width
from netc.passes.schedule.fused import Fused, Window
from netc.passes.schedule.machine import Kind
from netc.passes.schedule.sizes import typical

CHOSEN = ("direct", "sparse", "winograd", "linear")  # those that `--engine` may name

_RECTIFIED, _POOLED = 0.6, 0.75  # the values that a ReLU leaves, and a max pooling after it
_BAND_BYTES = 160 << 10  # of what a band keeps in the second-level cache
_CACHED_MODEL = 12 << 20  # bytes of weights that stay in the last-level cache from run to run
_LONGEST_INTEGER_SUM = 1 << 18  # terms; `expand` splits a longer one into floats
_DEPTHWISE_WORDS = 192  # as in kernels/depthwise_int8.c
_POINTS = (4, 5, 6, 7, 8)


class Problem(NamedTuple):
    """A convolution at its typical size. `channels` and `filters` are those of one group."""

    window: Window
    channels: int
    filters: int
    images: int
    height: int  # of the result
    width: int
    is_planar: bool
    has_prologue: bool
    density: float
    may_skip: bool  # a zero times an infinite weight is NaN, so that product has to be taken
    bandwidth: float  # bytes of weights that arrive in a cycle
    sensitivity: Sensitivity  # of the network's outputs to noise in its result
    dtype: DType  # of its weights

    @classmethod
    def of(
        cls,
        fused: Fused,
        sizes: Mapping[str, int],
        *,
        is_planar: bool,
        model_bytes: int,
        sensitivity: Sensitivity,
    ) -> Problem:
        window, y = fused.window, fused.y
        height, breadth = (typical(n, sizes) for n in y.shape[2:] or (1, 1))
        with np.errstate(all="ignore"):
            is_finite = bool(np.isfinite(fused.lead.inputs[1].array.sum(dtype=np.float32)))
        if sensitivity and _has_blind_taps(fused.lead.inputs[1].array):
            sensitivity = Sensitivity.TIES  # even the smallest tile mixes in what they ignore
        return cls(
            window,
            width(fused.x) // window.groups,
            width(y) // window.groups,
            typical(y.shape[0], sizes),
            height,
            breadth,
            is_planar,
            bool(fused.prologue),
            _density(fused.core[0].inputs[0]),
            is_finite and not is_planar and window.groups == 1,
            6 if model_bytes > _CACHED_MODEL else 20,
            sensitivity,
            fused.lead.inputs[1].dtype,
        )

    @property
    def pixels(self) -> int:
        return self.images * self.height * self.width

    @property
    def taps(self) -> int:
        return self.window.kernel[0] * self.window.kernel[1]

    @property
    def spacing(self) -> int:
        """The pixels of the input to each of the result."""
        return self.window.stride[0] * self.window.stride[1]

    @property
    def inside(self) -> float:
        """About the share of its taps that fall on the image, and not on the padding."""
        kernel, stride, pads = self.window[:3]
        axes = zip(kernel, stride, pads, (self.height, self.width), strict=True)
        lost = (sum(p * (p + 1) / 2 for p in sides) / (k * s * n) for k, s, sides, n in axes)
        return max(1 - sum(lost), 0.5)

    def with_weights(self, cycles: float, floats: float) -> float:
        """Weights are fetched ahead, so their time mostly overlaps that of the arithmetic."""
        fetching = 4 * floats / self.bandwidth
        return max(cycles, fetching) + 0.3 * min(cycles, fetching)


def _has_blind_taps(weight: Array) -> bool:
    """Whether some filter ignores a part of its window, as a hand-made one may."""
    seen = weight.any(axis=1).reshape(len(weight), -1)
    return bool((seen.any(axis=1) & ~seen.all(axis=1)).any())


def _density(value: Value, depth: int = 64) -> float:
    """The share of its elements that is taken not to be zero."""
    node = value.node
    match node.op:
        case ops.ReLU(slope=0) | ops.Clip(low=0) | ops.Saturate():
            return _RECTIFIED
        case ops.MaxPool(kernel=kernel) if depth and kernel != (1, 1):
            return max(_density(node.inputs[0], depth - 1), _POOLED)
        case op if depth and (op.has(Trait.MOVES) or isinstance(op, ops.MaxPool)):
            whole = max(node.inputs, key=lambda x: x.type.size == value.type.size)
            return _density(whole, depth - 1)
    return 1


def is_product(fused: Fused) -> bool:
    """Whether the group is a convolution that mixes channels, and so has a choice of engines."""
    if fused.kind == Kind.DEPTHWISE:
        return width(fused.y) != width(fused.x)
    return fused.kind in (Kind.CONV, Kind.LINEAR)


def suits_integers(layer: Node[Op]) -> bool:
    """Whether this float32 Conv or Linear has a kernel of bytes that is faster."""
    x, weight = layer.inputs[0], layer.inputs[1].array
    if x.rank > 4 or weight[0].size > _LONGEST_INTEGER_SUM:
        return False
    if isinstance(layer.op, ops.Conv) and layer.op.groups == width(x) == len(weight) > 1:
        rows, reach = weight.shape[2], layer.op.reach(layer.inputs[1].type)[-1]
        return reach * ceil_div(rows, 4) <= _DEPTHWISE_WORDS
    return True


def ranked(problem: Problem, *, is_whole: bool) -> list[Engine]:
    """The engines by cost, with those last whose noise the network would magnify.

    `is_whole` says that the one window of an image covers all of it.
    """
    costs = dict([_direct(problem, 4 if problem.dtype == DType.INT8 else 1)])
    if problem.dtype != DType.INT8:
        costs |= dict([*_sparse(problem), *_winograd(problem)])
    if is_whole and problem.may_skip and not problem.has_prologue:
        costs[Engine("linear")] = _linear(problem)
    if _suits_bf16_dot(problem):
        dot, cycles = _direct(problem, 2)
        choice = (("bf16_pixels", dict(dot.config)["pixels"]),)
        slower = [x for x in costs if x.name != "linear" and costs[x] > cycles]
        # Each is what runs where the processor lacks the dot product, and breaks the tie.
        costs |= {x._replace(config=x.config + choice): cycles + 1e-6 * costs[x] for x in slower}
    return sorted(costs, key=lambda engine: (_is_too_noisy(engine, problem), costs[engine]))


def _suits_bf16_dot(p: Problem) -> bool:
    """Whether a processor with that dot product could run it, on pairs of channels."""
    is_paired = p.window.groups == 1 or p.channels % 2 == 0
    return p.dtype == DType.BFLOAT16 and is_paired and not p.is_planar


def _is_too_noisy(engine: Engine, p: Problem) -> bool:
    """Winograd's tile spreads the rounding errors of its largest values over all of its results.

    F(2x2, 3x3) does not: each result is computed from its own window alone, and a flat window from
    one product. So zeros stay zeros and flat areas flat, though other ties may be lost.
    """
    if engine.name != "winograd" or p.sensitivity == Sensitivity.NONE:
        return False
    is_local = (dict(engine.config)["tile"], p.window.kernel, p.spacing) == (2, (3, 3), 1)
    return p.sensitivity == Sensitivity.TIES or not is_local


def band_pixels(floats: float, least: int = 48) -> int:
    """How many pixels make a band, when each keeps so many floats in the cache."""
    return max(int(_BAND_BYTES / (4 * floats)) // 24 * 24, least)


def _product_cycles(rows: int, depth: int, filters: int) -> float:
    vectors = ceil_div(filters, 8)
    step = 0.68 if vectors == 1 else 0.51 * vectors  # for one row and one element of the depth
    rows = rows if rows > 3 else 4 * rows  # a tile of one row waits for its own sums
    return rows * (depth * step + 2 * vectors + 2) + 20 * vectors


def _direct(p: Problem, per_word: int) -> tuple[Engine, float]:
    """A step takes one word, which holds so many channels."""
    words = ceil_div(p.channels, per_word)
    depth = p.taps * words
    cycles = _product_cycles(p.pixels, depth, p.filters) + p.pixels * p.spacing * p.channels / 8
    floats = (words * p.spacing + p.filters / 2 / (4 if per_word == 4 else 1)) * p.window.groups
    engine = Engine("direct", (("pixels", band_pixels(floats)),))
    return engine, p.with_weights(cycles, depth * p.filters)


def _sparse(p: Problem) -> Iterator[tuple[Engine, float]]:
    if not p.may_skip or p.filters <= 32:
        return
    nonzeros = p.channels * p.density * p.inside
    block = p.taps * (nonzeros * 4.4 + 40 * ceil_div(p.channels, 64)) + 25
    masking = p.spacing * p.channels * 0.2
    pixels = max(p.pixels, 2)  # one alone waits for each slice of the weights
    cycles = pixels * (ceil_div(p.filters, 64) * block + masking) + p.taps * p.filters
    engine = Engine("sparse", (("pixels", band_pixels(p.channels * p.spacing * 0.5 + 64, 200)),))
    yield engine, p.with_weights(cycles, p.taps * p.channels * p.filters)


def _winograd(p: Problem) -> Iterator[tuple[Engine, float]]:
    (size, other_size), (fold, other_stride) = p.window.kernel, p.window.stride
    if (size, fold, p.window.dilation) != (other_size, other_stride, (1, 1)):
        return
    if fold > 1 and not p.is_planar:
        return
    size, channels = ceil_div(size, fold), p.channels * fold * fold
    if fold > 1 and p.window.groups > 1:
        return
    for points in (points for points in _POINTS if points > size >= 2):
        side, area = points - size + 1, points * points
        tiles = p.images * ceil_div(p.height, side) * ceil_div(p.width, side)
        vectors = ceil_div(channels, 8) * 1.1 + ceil_div(p.filters, 8)
        transforms = tiles * area * vectors * (1.4 + points / 5)
        staging = p.pixels * channels * (1.5 if p.is_planar else 0.25 * p.has_prologue)
        cycles = area * _product_cycles(tiles, channels, p.filters) + transforms + staging
        at_once = band_pixels(area * (channels + min(p.filters, 64)) / 2, 24)
        if area * channels * p.filters * 4 > _CACHED_MODEL / 4:  # so the weights pass only once
            at_once = max(at_once, 72)
        config = (("tile", side), ("pixels", at_once * side * side))
        yield Engine("winograd", config), p.with_weights(cycles, area * channels * p.filters)


def _linear(p: Problem) -> float:
    rows = p.taps * p.channels * p.density
    cycles = p.images * (rows * ceil_div(p.filters, 8) * 0.7 + 2 * p.taps * p.channels)
    words = rows * p.filters / {DType.INT8: 4, DType.BFLOAT16: 2}.get(p.dtype, 1)
    return p.with_weights(cycles, words * ceil_div(p.images, 8))
