"""Each op as standard ONNX operators, in forms that the common runtimes all get right."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from netc.ir import Dim, DType, Node, Op, Shape, Value, ops
from netc.ir.dims import product, symbols
from netc.ir.ops.normalization import are_per_channel
from netc.ir.ops.windows import starts_then_ends
from netc.targets.onnx.builder import Builder, Operand
from netc.targets.onnx.top_k import stable_top_k
from netc.targets.spellings import Spellings

spells = Spellings()

_TO_THE_END = 2**31 - 1  # of an axis, for a Slice

# pnnx loses the axis of a ReduceSum, so Normalize gets a ReduceSumSquare, which does the squaring.


def _is_summed_square(y: Value) -> bool:
    square = y.produced_by(ops.Mul)
    is_summed = all(isinstance(user.op, ops.ReduceSum) for user in y.users)
    return square is not None and square.inputs[0] is square.inputs[1] and is_summed


@spells(ops.Mul)
def _multiply(onnx: Builder, op: ops.Mul, a: Value, b: Value) -> str:
    return onnx.name(a) if _is_summed_square(onnx.results[0]) else onnx("Mul", a, b)


# Operators that take the op's own operands


@spells((ops.Add, ops.Sub, ops.Div, ops.Pow, ops.Max, ops.Min, ops.MatMul))
@spells((ops.Neg, ops.Abs, ops.Exp, ops.Log, ops.Sqrt, ops.Floor, ops.Sigmoid))
@spells((ops.And, ops.Or, ops.Not, ops.Greater, ops.Equal, ops.Where))
def _namesake(onnx: Builder, op: Op, *operands: Value) -> str:
    return onnx(op.kind, *operands)


@spells((ops.Concat, ops.Softmax, ops.LogSoftmax))
def _along_axis(onnx: Builder, op: ops.Concat | ops.Softmax, *operands: Value) -> str:
    return onnx(op.kind, *operands, axis=op.axis)


@spells(ops.Transpose)
def _transpose(onnx: Builder, op: ops.Transpose, x: Value) -> str:
    return onnx("Transpose", x, perm=op.order)


@spells(ops.Take)
def _take(onnx: Builder, op: ops.Take, x: Value, indices: Value) -> str:
    if op.axis == 1 and indices.is_constant and indices.array.tolist() == [2, 1, 0]:
        # The swap of `--input-order rgb`. pnnx reads only the first index of a Gather.
        planes = [_slice(onnx, ops.Slice(1, i, i + 1), x) for i in (2, 1, 0)]
        return onnx("Concat", *planes, axis=1)
    return onnx("Gather", x, indices, axis=op.axis)


@spells((ops.GlobalAvgPool, ops.GlobalMaxPool))
def _global_pool(onnx: Builder, op: Op, x: Value) -> str:
    return onnx("GlobalAveragePool" if isinstance(op, ops.GlobalAvgPool) else "GlobalMaxPool", x)


# Layers with weights


@spells((ops.Conv, ops.Deconv))
def _convolution(onnx: Builder, op: ops.Convolution, x: Value, weight: Value, *bias: Value) -> str:
    data: Operand = x
    if isinstance(op, ops.Conv) and set(weight.shape[2:]) == {1}:
        data, op = _cells_read(onnx, op, x)
    neighbours = x.node, *onnx.results[0].users
    is_scaled = any(isinstance(each.op, ops.BatchNorm | ops.Scale) for each in neighbours)
    # OpenCV 5.0 folds a BatchNormalization into the weights in place, whoever else reads them.
    parameters = [_unshared(onnx, each) if is_scaled else each for each in (weight, *bias)]
    op_type = "Conv" if isinstance(op, ops.Conv) else "ConvTranspose"
    return onnx(op_type, data, *parameters, **window(op, weight))


def window(op: ops.Convolution, weight: Value) -> dict[str, Any]:
    """The attributes of a convolution."""
    return {
        "kernel_shape": weight.shape[2:],
        "strides": op.stride,
        "pads": starts_then_ends(op.pads),
        "dilations": op.dilation,
        "group": op.groups,
    }


def _cells_read(onnx: Builder, op: ops.Conv, x: Value) -> tuple[Operand, ops.Conv]:
    """Takes the padding out of a 1x1 convolution, and with it the stride.

    OpenCV 5.0 gives garbage for the padding, and OpenVINO moves the stride to before it.
    """
    is_padded, rank = any(map(any, op.pads)), len(op.stride)
    if not (is_padded or x.produced_by(ops.Pad)):
        return x, op
    cells: Operand = _pad(onnx, ops.Pad(op.pads), x) if is_padded else x
    if max(op.stride) > 1:
        bounds = (0,) * rank, (_TO_THE_END,) * rank, range(2, 2 + rank), op.stride
        cells = onnx("Slice", cells, *(onnx.vector(*each) for each in bounds))
    return cells, replace(op, pads=((0, 0),) * rank, stride=(1,) * rank)


def _unshared(onnx: Builder, x: Value) -> Operand:
    return onnx.stored(x, x.array.shape) if x.is_stored and len(x.users) > 1 else x


@spells(ops.Linear)
def _linear(onnx: Builder, op: ops.Linear, x: Value, weight: Value, *bias: Value) -> str:
    *outer, features = x.shape
    rows, outputs = product(outer), weight.shape[0]
    matrix = _reshaped(onnx, x, x.shape, (rows, features))
    y = onnx("Gemm", matrix, weight, *bias, transB=1)
    return _reshaped(onnx, y, (rows, outputs), (*outer, outputs))


def _is_batch_norm(op: Op, x: Value, *operands: Value) -> bool:
    """OpenCV 5.0 folds a BatchNormalization into the convolution ahead of a smooth activation."""
    swish = x.produced_by(ops.Mul)
    smooth = ops.Sigmoid | ops.Tanh | ops.ELU
    is_activated = any(isinstance(y.node.op, smooth) for y in (swish.inputs if swish else [x]))
    return are_per_channel(x, *operands) and not is_activated


@spells(ops.BatchNorm, fits=_is_batch_norm)
def _batch_norm(
    onnx: Builder, op: ops.BatchNorm, x: Value, mean: Value, variance: Value, *affine: Value
) -> str:
    neutral = (_filled(onnx, mean, value) for value in (1, 0)[len(affine) :])
    return onnx("BatchNormalization", x, *affine, *neutral, mean, variance, epsilon=float(op.eps))


def _is_frozen_affine(op: ops.Scale, x: Value, *operands: Value) -> bool:
    frozen = all(each.is_constant for each in operands)
    is_plain = (op.axis, x.rank, len(operands)) == (1, 4, 2)
    return is_plain and frozen and _is_batch_norm(op, x, *operands)


@spells(ops.Scale, fits=_is_frozen_affine)
def _scale(onnx: Builder, op: ops.Scale, x: Value, scale: Value, bias: Value) -> str:
    # onnxruntime keeps this in its blocked layout and fuses the ReLU, unlike Mul and Add.
    statistics = _filled(onnx, scale, 0), _filled(onnx, scale, 1)
    return onnx("BatchNormalization", x, scale, bias, *statistics, epsilon=0.0)


def _filled(onnx: Builder, like: Value, number: float) -> str:
    return onnx.constant(np.full(like.array.shape, number), like.dtype)


# Activations and normalisation


@spells(ops.ReLU)
def _relu(onnx: Builder, op: ops.ReLU, x: Value) -> str:
    return onnx("LeakyRelu", x, alpha=float(op.slope)) if op.slope else onnx("Relu", x)


@spells(ops.PReLU, fits=lambda op, x, slope: slope.is_stored)
def _prelu(onnx: Builder, op: ops.PReLU, x: Value, slope: Value) -> str:
    shape = (-1, *[1] * (x.rank - 2))
    if x.dtype == DType.FLOAT32:
        return onnx("PRelu", x, onnx.stored(slope, shape))
    # OpenCV 5.1 reads a 16-bit slope as if it were float32.
    wide = onnx.constant(slope.array.reshape(shape), DType.FLOAT32)
    return onnx.cast(onnx("PRelu", onnx.cast(x, DType.FLOAT32), wide), x.dtype)


@spells(ops.ELU)
def _elu(onnx: Builder, op: ops.ELU, x: Value) -> str:
    return onnx("Elu", x, alpha=float(op.alpha))


@spells(ops.Tanh)
def _tanh(onnx: Builder, op: ops.Tanh, x: Value) -> str:
    # OpenCV 5.0 gives NaN for a large operand. From 10 on, the result rounds to 1 anyway.
    return onnx("Tanh", _clip(onnx, ops.Clip(-10.0, 10.0), x))


@spells(ops.Clip)
def _clip(onnx: Builder, op: ops.Clip, x: Value) -> str:
    return onnx("Clip", x, *(_number(onnx, bound, x.dtype) for bound in (op.low, op.high)))


# onnxruntime asserts that alpha and beta are positive, and OpenVINO drops the fraction of k.
@spells(ops.LRN, fits=lambda op, x: op.alpha > 0 and op.beta > 0 and op.k % 1 == 0)
def _lrn(onnx: Builder, op: ops.LRN, x: Value) -> str:
    numbers = {"alpha": float(op.alpha), "beta": float(op.beta), "bias": float(op.k)}
    return onnx("LRN", x, size=op.size, **numbers)


@spells((ops.ReduceSum, ops.ReduceMean, ops.ReduceMax))
def _reduce(onnx: Builder, op: ops.Reduce, x: Value) -> str:
    is_total = len(op.axes) == x.rank and not op.keep  # OpenCV 5.0 cannot reduce to a scalar
    keep = int(op.keep or is_total)
    kind = "ReduceSumSquare" if _is_summed_square(x) else op.kind
    if onnx.opset >= 18 or kind == "ReduceSum":
        y = onnx(kind, x, onnx.constant(op.axes), keepdims=keep)
    else:
        y = onnx(kind, x, axes=op.axes, keepdims=keep)
    return onnx("Reshape", y, onnx.vector()) if is_total else y


def _number(onnx: Builder, number: float, dtype: DType) -> str:
    with np.errstate(over="ignore"):  # the lowest float32 becomes the lowest of a narrower type
        return onnx.constant(number, dtype)


# Pooling and resampling. Runtimes disagree on `ceil_mode`, so its overhang is written as padding.


def _divides_evenly(op: ops.AvgPool, x: Value) -> bool:
    """ONNX's divisor counts all of the padding or none of it."""
    counts_a_part = op.count_pads and op.is_padded and any(op.overhang(x.shape))
    return op.windows_touch_data(x.shape) and not counts_a_part


def _geometry(op: ops.Pool, x: Value) -> dict[str, Any]:
    pads = starts_then_ends(op.floor_pads(x.shape))
    return {"kernel_shape": op.kernel, "strides": op.stride, "pads": pads}


@spells(ops.MaxPool, fits=lambda op, x: op.windows_touch_data(x.shape))
def _max_pool(onnx: Builder, op: ops.MaxPool, x: Value) -> str:
    y = onnx("MaxPool", x, **_geometry(op, x))
    # OpenVINO swaps the pool with the activation after it, which is right only for a rising one.
    return onnx("Max", y, y) if any(map(_may_fall, onnx.results[0].users)) else y


def _may_fall(activation: Node[Op]) -> bool:
    match activation.op:
        case ops.ReLU(slope=factor) | ops.ELU(alpha=factor):
            return factor < 0
        case ops.PReLU():  # OpenVINO leaves alone one with a slope for each channel
            return activation.inputs[1].type.size == 1
        case ops.Mul():  # Swish and Mish
            return any(isinstance(x.node.op, ops.Sigmoid | ops.Tanh) for x in activation.inputs)
    return isinstance(activation.op, ops.Abs)


@spells(ops.AvgPool, fits=_divides_evenly)
def _average_pool(onnx: Builder, op: ops.AvgPool, x: Value) -> str:
    counts_pads = op.count_pads and op.is_padded
    return onnx("AveragePool", x, **_geometry(op, x), count_include_pad=int(counts_pads))


@spells(ops.RoiMaxPool)
def _roi_pool(onnx: Builder, op: ops.RoiMaxPool, x: Value, rois: Value) -> str:
    return onnx("MaxRoiPool", x, rois, pooled_shape=op.bins, spatial_scale=float(op.scale))


@spells(ops.UpsampleNearest)
def _upsample(onnx: Builder, op: ops.UpsampleNearest, x: Value) -> str:
    scales = onnx.constant((1, 1, *op.scales), DType.FLOAT32)
    grid = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    return onnx("Resize", x, "", scales, mode="nearest", **grid)


@spells(ops.ResizeBilinear)
def _resize(onnx: Builder, op: ops.ResizeBilinear, x: Value) -> str:
    sizes = onnx.vector(*x.shape[:2], *op.size)
    grid = {"coordinate_transformation_mode": "align_corners"}
    cells: Operand = x
    if not all(isinstance(extent, int) and extent > 1 for extent in x.shape[2:]):
        # OpenCV 5.0 reads past a single row or column, so that is given twice.
        cells = onnx("Expand", x, onnx("Max", onnx.vector(*x.shape), onnx.vector(1, 1, 2, 2)))
    return onnx("Resize", cells, "", "", sizes, mode="linear", **grid)


# Shapes


@spells(ops.Reshape)
def _reshape(onnx: Builder, op: ops.Reshape, x: Value) -> str:
    if x.is_stored and len(x.users) == 1 and not op.symbols:
        return onnx.stored(x, op.evaluate(x.array).shape)
    return _reshaped(onnx, x, x.shape, op.shape)


def _reshaped(onnx: Builder, x: Operand, old: Shape, new: Shape) -> str:
    """Writes 0 (copy) and -1 (the rest) for symbols where it can, so the shape is a constant."""
    if old == new:
        return onnx.name(x)
    dims: list[Dim] = [
        0 if not isinstance(dim, int) and old[axis : axis + 1] == (dim,) else dim
        for axis, dim in enumerate(new)
    ]
    open_axes = [axis for axis, dim in enumerate(dims) if not isinstance(dim, int)]
    if len(open_axes) == 1:
        (axis,) = open_axes
        if not symbols(new[:axis] + new[axis + 1 :]) & onnx.counts:  # which could be zero
            dims[axis], open_axes = -1, []
    if open_axes and symbols(new) & onnx.counts and onnx.opset >= 14:
        return onnx("Reshape", x, onnx.vector(*new), allowzero=1)
    if 0 in dims and onnx.operator_of(x) == "Reshape":
        x = onnx("Identity", x)  # or OpenCV 5.0 drops the first, and copies the wrong sizes
    return onnx("Reshape", x, onnx.vector(*dims))


@spells(ops.Expand)
def _expand(onnx: Builder, op: ops.Expand, x: Value) -> str:
    return onnx("Expand", x, onnx.vector(*op.shape))


@spells(ops.Slice)
def _slice(onnx: Builder, op: ops.Slice, x: Value) -> str:
    return onnx("Slice", x, *map(onnx.vector, (op.start, op.stop, op.axis, op.step)))


@spells(ops.Pad)
def _pad(onnx: Builder, op: ops.Pad, x: Value) -> str:
    starts, ends = zip(*op.all_pads(x.rank), strict=True)
    is_pooled = any(isinstance(user.op, ops.Pool) for y in onnx.results for user in y.users)
    # onnxruntime 1.20 merges zeros into a pool's own padding, which is skipped and not read.
    # It looks at the bytes, so it leaves a negative zero alone.
    value = -0.0 if is_pooled and op.value == 0 else op.value
    return onnx("Pad", x, onnx.vector(*starts, *ends), _number(onnx, value, x.dtype))


@spells(ops.Cast)
def _cast(onnx: Builder, op: ops.Cast, x: Value) -> str:
    return onnx.cast(x, op.dtype)


@spells(ops.Size)
def _size(onnx: Builder, op: ops.Size) -> str:
    return onnx.scalar(op.dim)


@spells(ops.Arange)
def _arange(onnx: Builder, op: ops.Arange) -> str:
    return onnx.range(0, op.stop)


# Selection


@spells(ops.Gather)
def _gather(onnx: Builder, op: ops.Gather, x: Value, indices: Value) -> str:
    return onnx("GatherElements", x, indices, axis=x.rank - 1)


@spells(ops.Scatter)
def _scatter(onnx: Builder, op: ops.Scatter, x: Value, indices: Value, updates: Value) -> str:
    return onnx("ScatterElements", x, indices, updates, axis=x.rank - 1)


@spells(ops.TopK)
def _top_k(onnx: Builder, op: ops.TopK, x: Value) -> tuple[str, str]:
    return stable_top_k(onnx, x, op.k)


@spells(ops.NonZero)
def _non_zero(onnx: Builder, op: ops.NonZero, mask: Value) -> str:
    return onnx("Squeeze", onnx("NonZero", mask), onnx.constant([0]))


@spells(ops.NonMaxSuppression)
def _suppress(onnx: Builder, op: ops.NonMaxSuppression, boxes: Value, candidates: Value) -> str:
    """The boxes are in order already, so their ranks stand in for scores, and no two are tied."""
    (sets, count), real = candidates.shape, DType.FLOAT32
    ranks = onnx.cast(onnx.range(count, 0, -1), real)
    scores = onnx("Mul", onnx.cast(candidates, real), ranks)
    scores = onnx("Unsqueeze", scores, onnx.constant([1]))
    limit = onnx.vector(count if op.limit is None else op.limit)
    thresholds = (onnx.constant([number], real) for number in (min(op.threshold, 1), 0.5))
    chosen = onnx("NonMaxSuppression", boxes, scores, limit, *thresholds)
    zeros = onnx("Expand", onnx.constant(0, real), onnx.vector(sets, 1, count))
    found = onnx("Gather", onnx("Shape", chosen), onnx.constant([0]), axis=0)
    marks = onnx("ScatterND", zeros, chosen, onnx("Expand", onnx.constant(1, real), found))
    return onnx("Greater", onnx("Squeeze", marks, onnx.constant([1])), onnx.constant(0.5, real))
