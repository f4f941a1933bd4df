"""Convolution, pooling, padding and resizing."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import wraps

from netc.frontends.t7.module import Module, lowers
from netc.frontends.windows import adjusted_deconvolution, divided, pad_with_own_cells
from netc.ir import Ints, ShapeError, Value, ops
from netc.ir.dims import ceil_div, differ
from netc.ir.ops import Role
from netc.ir.ops.windows import Pads
from netc.ir.types import describe, expect_rank
from netc.support import limits


def on_images(lowering: Callable[..., Value]) -> Callable[..., Value]:
    """Lets a lowering that is written for a batch serve one image without a batch as well."""

    @wraps(lowering)
    def either_rank(module: Module, *inputs: Value) -> Value:
        if all(x.rank == 3 for x in inputs):
            y = lowering(module, *(x.reshape(1, *x.shape) for x in inputs))
            return y.reshape(*y.shape[1:])
        for x in inputs:
            expect_rank(x.shape, 4)
        return lowering(module, *inputs)

    return either_rank


@lowers("SpatialConvolution", "SpatialConvolutionMM", label="Convolution")
@lowers("SpatialDilatedConvolution", label="Convolution")
@on_images
def convolution(module: Module, x: Value) -> Value:
    inputs, outputs, groups = _planes(module)
    weight = module.parameter("weight", Role.WEIGHT, (outputs, inputs // groups, *module.pair("k")))
    op = ops.Conv(module.pair("d", 1), _pads(module), module.pair("dilation", 1), groups)
    return op(x, weight, *module.bias(outputs))


@lowers("SpatialFullConvolution", label="Deconvolution")
@on_images
def deconvolution(module: Module, x: Value) -> Value:
    inputs, outputs, groups = _planes(module)
    weight = module.parameter("weight", Role.WEIGHT, (inputs, outputs // groups, *module.pair("k")))
    stride, extra = module.pair("d", 1), module.pair("adj", 0, least=0)
    if any(cells >= step for cells, step in zip(extra, stride, strict=True)):
        raise module.error("needs `adjW` and `adjH` to be below the stride")
    bias, pads = module.bias(outputs), _pads(module)
    return adjusted_deconvolution(
        x, weight, *bias, stride=stride, pads=pads, extra=extra, groups=groups
    )


def _planes(module: Module) -> Ints:
    """The channels of the input and of the output, and the number of groups."""
    inputs, outputs = (module.integer(name, least=1) for name in ("nInputPlane", "nOutputPlane"))
    groups = module.integer("groups", 1, least=1) if module.is_cudnn else 1
    if inputs % groups or outputs % groups:
        raise module.error(f"cannot divide {inputs} and {outputs} planes into {groups} groups")
    return inputs, outputs, groups


def _pads(module: Module) -> Pads:
    if module.has("padding"):
        return ((module.integer("padding", least=0),) * 2,) * 2
    return tuple((cells, cells) for cells in module.pair("pad", 0, least=0))


@lowers("SpatialMaxPooling", label="Pooling")
@on_images
def max_pooling(module: Module, x: Value) -> Value:
    return _pooled(module, ops.MaxPool(*_window(module)), x)


@lowers("SpatialAveragePooling", label="Pooling")
@on_images
def average_pooling(module: Module, x: Value) -> Value:
    op = ops.AvgPool(*_window(module), module.is_cudnn or module.flag("count_include_pad", True))
    y = _pooled(module, op, x)
    is_mean = module.is_cudnn or module.flag("divide")  # before March 2015 it summed
    return y if is_mean else ops.Power(scale=float(math.prod(op.kernel)))(y)


def _window(module: Module) -> tuple[Ints, Ints, Pads, bool]:
    kernel, pads = module.pair("k"), _pads(module)
    if math.prod(kernel) > limits.WINDOW_CELLS:
        raise module.error(f"has a window of over {limits.WINDOW_CELLS:,} cells", code="limit")
    if any(2 * cells > size for (cells, _), size in zip(pads, kernel, strict=True)):
        raise module.error("has a pad of more than half its window, which Torch7 refuses")
    return kernel, module.pair("d"), pads, module.flag("ceil_mode")


def _pooled(module: Module, op: ops.Pool, x: Value) -> Value:
    """Applies a pooling. Refuses cudnn's last window of padding alone, which nn drops."""
    y = op(x)
    if module.is_cudnn and op.ceil:
        axes = zip(x.shape[2:], op.pads, op.kernel, op.stride, y.shape[2:], strict=True)
        if any(differ(ceil_div(n + sum(pad) - k, s) + 1, steps) for n, pad, k, s, steps in axes):
            raise ShapeError(f"its last window on {describe(x.shape)} holds only padding")
    return y


@lowers("SpatialMaxUnpooling", label="torchMaxUnpooling")
@on_images
def max_unpooling(module: Module, x: Value, pooled: Value | None = None) -> Value:
    """Lowers unpooling. `pooled` is the input of the pooling that it undoes."""
    if pooled is None:
        raise module.error("needs `pooling` to be a SpatialMaxPooling that runs before it")
    pooling = Module(module.table.fields["pooling"], module.path, module.network)
    return ops.MaxUnpool(pooled.shape[2:])(x, ops.MaxPoolMask(*_window(pooling))(pooled))


@lowers("SpatialUpSamplingNearest", label="Resize")
@on_images
def upsample(module: Module, x: Value) -> Value:
    return ops.UpsampleNearest((module.integer("scale_factor", least=1),) * 2)(x)


@lowers("SpatialUpSamplingBilinear", label="Resize")
@on_images
def interpolate(module: Module, x: Value) -> Value:
    if not module.has("scale_factor"):
        size = module.integer("oheight", least=1), module.integer("owidth", least=1)
        return ops.ResizeBilinear(size)(x)
    factor = module.integer("scale_factor", least=1)
    # Early versions of nn end at the last pixel. The sizes of the module's last run tell.
    short = 0
    if module.has("inputSize") and module.has("outputSize"):
        before, after = module.sizes("inputSize")[-1], module.sizes("outputSize")[-1]
        short = factor - 1 if before > 1 and after == (before - 1) * factor + 1 else 0
    return ops.ResizeBilinear(tuple(n * factor - short for n in x.shape[2:]))(x)


@lowers("PixelShuffle")
@on_images
def pixel_shuffle(module: Module, x: Value) -> Value:
    factor, (batch, channels, height, width) = module.integer("upscaleFactor", least=1), x.shape
    planes = divided(channels, factor**2, "the number of channels")
    cells = x.reshape(batch * planes, factor, factor, height, width).transpose(0, 3, 1, 4, 2)
    return cells.reshape(batch, planes, height * factor, width * factor)


@lowers("SpatialZeroPadding", label="Padding")
@on_images
def zero_padding(module: Module, x: Value) -> Value:
    pads = _sides(module)
    for axis, (before, after) in enumerate(pads, 2):
        x = x.slice(axis, max(-before, 0), x.shape[axis] - max(-after, 0))
    added = tuple((max(before, 0), max(after, 0)) for before, after in pads)
    return ops.Pad(added)(x) if any(map(any, added)) else x


@lowers("SpatialReflectionPadding", "SpatialReplicationPadding", label="Padding")
@on_images
def own_padding(module: Module, x: Value) -> Value:
    """Pads by reflection or replication. The pad is limited, since each cell costs an index."""
    sides = _sides(module)
    if max(map(max, sides)) > limits.WINDOW_CELLS:
        raise module.error(f"pads by more than the limit of {limits.WINDOW_CELLS:,}", code="limit")
    return pad_with_own_cells(x, sides, reflects="Reflection" in module.kind)


def _sides(module: Module) -> Pads:
    return tuple((module.integer(f"pad_{a}"), module.integer(f"pad_{b}")) for a, b in ("tb", "lr"))


@lowers("ShaveImage", label="Slice")
@on_images
def shave(module: Module, x: Value) -> Value:
    size = module.integer("size", least=0)
    return x.slice(2, size, x.shape[2] - size).slice(3, size, x.shape[3] - size)
