"""Plain forms of the ops that select by index or by rank. Every index is checked."""

from __future__ import annotations

from netc.ir import Dim, DType, Expr, Value, ops
from netc.ir.dims import product
from netc.targets.c import text
from netc.targets.c.plain.table import PlainStep, spells
from netc.targets.c.views import View


def _indexed(step: PlainStep, access: str, extent: Dim, stride: Dim, **views: View) -> None:
    """Runs `access`, in which `at` is the offset that the current element of `index` names."""
    lines = (
        f"if (index[{{index}}] < 0 || index[{{index}}] >= {step.size(extent)}) return 0;",
        f"Int at = index[{{index}}] * {step.size(stride)};",
        access,
    )
    complaint = f"{step.node.origin} was given an index that is out of range"
    step.loops(step.node.op.kind.lower(), "\n".join(lines), complaint, **views)


@spells(ops.Take)
def take(step: PlainStep, op: ops.Take, x: Value, indices: Value) -> None:
    y, table, index = step.y(), step.view(x), step.view(indices)
    before, after = table.strides[: op.axis], table.strides[op.axis + 1 :]
    _indexed(
        step,
        "y[{y}] = x[{x} + at];",
        x.shape[op.axis],
        table.strides[op.axis],
        y=y,
        x=table.over(y.shape, (*before, *[0] * indices.rank, *after)),
        index=index.over(y.shape, (*[0] * len(before), *index.strides, *[0] * len(after))),
    )


@spells(ops.Gather)
def gather(step: PlainStep, op: ops.Gather, x: Value, indices: Value) -> None:
    y, table = step.y(), step.view(x)
    rows = table.over(y.shape, (*table.strides[:-1], 0))
    views = {"y": y, "x": rows, "index": step.view(indices)}
    _indexed(step, "y[{y}] = x[{x} + at];", x.shape[-1], table.strides[-1], **views)


@spells(ops.Scatter)
def scatter(step: PlainStep, op: ops.Scatter, x: Value, indices: Value, updates: Value) -> None:
    y = step.y()
    step.copy(y, step.view(x))
    rows = y.over(updates.shape, (*y.strides[:-1], 0))
    views = {"y": rows, "x": step.view(updates), "index": step.view(indices)}
    _indexed(step, "y[{y} + at] = x[{x}];", x.shape[-1], y.strides[-1], **views)


@spells(ops.TopK, fits=lambda op, x: x.dtype != DType.INT64)
def top_k(step: PlainStep, op: ops.TopK, x: Value) -> None:
    step.unit.sources.add("loops/top_k.h")
    source, rows = step.dense(step.view(x)), product(x.shape[:-1])
    step.call("top_k", step.dense_y(0), step.dense_y(1), source, rows, x.shape[-1], op.k)


@spells(ops.NonZero)
def non_zero(step: PlainStep, op: ops.NonZero, mask: Value) -> None:
    assert isinstance(op.count, Expr) and op.count.name
    step.unit.sources.add("loops/scalars.h")
    source = step.dense(step.view(mask))
    step.add(
        f"{step.size(op.count)} = {step.expression('find_true', 'NULL', source, *mask.shape)};"
    )
    step.call("find_true", step.y(), source, *mask.shape)


@spells(ops.NonMaxSuppression)
def suppress(step: PlainStep, op: ops.NonMaxSuppression, boxes: Value, candidates: Value) -> None:
    step.unit.sources.add("loops/suppress.h")
    sets, length = candidates.shape
    operands = step.dense(step.view(boxes)), step.dense(step.view(candidates))
    limits = text.number(op.threshold), length if op.limit is None else op.limit
    chosen = step.temporary((length,), "int64_t")
    step.call("suppress", step.dense_y(), *operands, sets, length, *limits, chosen)


@spells(ops.RoiMaxPool)
def pool_regions(step: PlainStep, op: ops.RoiMaxPool, x: Value, regions: Value) -> None:
    step.unit.sources.add("loops/regions.h")
    y, source, boxes = step.y(), step.view(x), step.dense(step.view(regions))
    strides = (text.braces(map(step.size, view.strides)) for view in (source, y))
    settings = text.braces((*map(step.size, x.shape), *strides, *op.bins, text.number(op.scale)))
    call = step.expression("pool_regions", f"&(Regions){settings}", y, source, boxes, y.shape[0])
    complaint = f"{step.node.origin} was given a region that lies in no image of the batch"
    step.require(call, "BAD_VALUE", complaint)
