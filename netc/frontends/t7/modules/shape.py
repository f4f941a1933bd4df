"""Modules that join, pad and reshape."""

from __future__ import annotations

import math

from netc.frontends.t7.module import Module, lowers
from netc.ir import Dim, Shape, ShapeError, Value, ops
from netc.ir.dims import differ, falls_short, product, substitute, symbols
from netc.ir.types import describe, expect_rank, pinned

_LARGE = 1 << 12  # a size of image at which branches are compared, where it is symbolic


@lowers("Concat", "JoinTable", label="torchMerge", takes_list=True)
def join(module: Module, x: Value, *more: Value) -> Value:
    dimension = module.integer("dimension")
    if dimension < 0:
        dimension += x.rank + 1
    elif module.has("nInputDims") and x.rank == module.integer("nInputDims") + 1:
        dimension += 1
    return ops.Concat(module.axis(x, dimension))(x, *more)


@lowers("Parallel", label="torchMerge", takes_list=True)
def join_parallel(module: Module, x: Value, *more: Value) -> Value:
    return ops.Concat(module.axis(x, module.integer("outputDimension")))(x, *more)


def select(index: int, count: int, module: Module, x: Value) -> Value:
    """The slice that Parallel gives to one of its `count` children."""
    axis = module.axis(x, module.integer("inputDimension"))
    if x.rank < 2 or differ(x.shape[axis], count):
        raise ShapeError(f"{describe(x.shape)} has no slice for each of {count} modules")
    return x.slice(axis, index, index + 1).reshape(*x.shape[:axis], *x.shape[axis + 1 :])


def stack(module: Module, *slices: Value) -> Value:
    """Puts the slices that Parallel took together again."""
    axis = module.integer("inputDimension") - 1
    return ops.Concat(axis)(*(x.reshape(*x.shape[:axis], 1, *x.shape[axis:]) for x in slices))


@lowers("DepthConcat", label="torchMerge", takes_list=True)
def depth_concat(module: Module, *parts: Value) -> Value:
    """Centres each part in the largest extent of every other axis. The odd cell goes after it."""
    for x in parts:
        expect_rank(x.shape, parts[0].rank, "each branch")
    axis = module.axis(parts[0], module.integer("dimension"))
    extents = zip(*(x.type.resized(axis, 0).shape for x in parts), strict=True)
    largest = [_largest(each) for each in extents]
    centred = []
    for x in parts:
        spare = [a - b for a, b in zip(largest, x.type.resized(axis, 0).shape, strict=True)]
        pads = tuple((cells // 2, cells - cells // 2) for cells in spare)
        centred.append(ops.Pad(pads)(x) if any(map(any, pads)) else x)
    return ops.Concat(axis)(*centred)


def _largest(extents: Shape) -> Dim:
    sizes = dict.fromkeys(symbols(extents), _LARGE)
    largest = max(extents, key=lambda extent: pinned(substitute(extent, sizes), "a size"))
    for extent in extents:
        falls_short(largest, extent)  # which leaves the other sizes to a check at run time
    return largest


@lowers("Padding")
def padding(module: Module, x: Value) -> Value:
    has_batch = module.has("nInputDim") and x.rank != module.integer("nInputDim")
    axis = module.axis(x, module.integer("dim") + has_batch)
    cells, inset = module.integer("pad"), module.integer("index", 1, least=1) - 1
    extent, rest = x.shape[axis], ((0, 0),) * (x.rank - 1 - axis)
    cut = extent - inset if cells > 0 else inset
    if cut == 0:
        return ops.Pad(((abs(cells), 0), *rest), module.number("value", 0))(x)
    head = ops.Pad(((0, abs(cells)), *rest), module.number("value", 0))(x.slice(axis, 0, cut))
    return head if cut == extent else ops.Concat(axis)(head, x.slice(axis, cut, extent))


@lowers("View", label="Reshape", is_view=True)
def view(module: Module, x: Value) -> Value:
    size = module.sizes("size")
    if size.count(-1) > 1 or min(size) < -1 or 0 in size:
        raise module.error(f"cannot have the size {list(size)}")
    aside = max(x.rank - module.integer("numInputDims", x.rank, least=1), 0)
    batch = product(x.shape[:aside])
    leftover = product(x.shape[aside:]) // abs(math.prod(size))
    if -1 in size:
        item = tuple(leftover if extent == -1 else extent for extent in size)
    else:
        item, batch = size, batch * leftover
    if aside or batch != 1:
        return x.reshape(batch, *item)
    return x.reshape(*item) if -1 in size[:-1] else _one_item(module, x, item)


@lowers("Reshape", is_view=True)
def reshape(module: Module, x: Value) -> Value:
    if min(size := module.sizes("size")) < 1:
        raise module.error(f"cannot have the size {list(size)}")
    is_one_item = x.type.size == math.prod(size) and x.shape[0] != 1
    if module.flag("batchMode", not is_one_item):
        return x.reshape(x.shape[0], *size)
    return _one_item(module, x, size)


def _one_item(module: Module, x: Value, shape: Shape) -> Value:
    """Reshapes to one item. A batch of one keeps its axis, which Torch7 would drop."""
    if x.rank in (2, 4) and x.shape[0] == 1 and len(shape) in (1, 3):
        module.network.kept_batch = True
        return x.reshape(1, *shape)
    return x.reshape(*shape)
