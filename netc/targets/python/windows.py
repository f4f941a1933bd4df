"""Which of Caffe's sliding windows PyTorch gets right, and how their settings are spelled."""

from __future__ import annotations

from netc.ir import Ints, Value, ops
from netc.ir.ops.windows import is_even, split_pads


def each(values: Ints, default: int | None = None) -> int | Ints | None:
    """One number where it serves every axis, and None where that is PyTorch's default."""
    if len(set(values)) > 1:
        return values
    return None if values[0] == default else values[0]


def convolution_settings(op: ops.Convolution) -> dict[str, object]:
    return {
        "stride": each(op.stride, 1),
        "padding": each(split_pads(op.pads)[0], 0),
        "dilation": each(op.dilation, 1),
        "groups": each((op.groups,), 1),
    }


def can_overshoot(op: ops.Pool) -> bool:
    """Whether at some size Caffe's last window lies wholly past the end."""
    skips = any(stride > size for size, stride in zip(op.kernel, op.stride, strict=True))
    return skips and op.ceil and not op.is_padded


def pools_alike(op: ops.Pool, x: Value) -> bool:
    """Whether PyTorch's pooling has the same windows as this op.

    It allows half a kernel of padding, and never gives a last window that is empty.
    """
    if not 1 <= len(op.kernel) <= 3 or not is_even(op.pads):
        return False
    if any(2 * pad > size for (pad, _), size in zip(op.pads, op.kernel, strict=True)):
        return False
    if not can_overshoot(op):
        return True
    extents, steps = x.shape[2:], op.infer(x.type).shape[2:]
    return all(
        stride <= size or (isinstance(room := extent - (n - 1) * stride, int) and room > 0)
        for extent, n, size, stride in zip(extents, steps, op.kernel, op.stride, strict=True)
    )


def pool_settings(op: ops.Pool) -> dict[str, object]:
    return {
        "stride": each(op.stride),
        "padding": each(split_pads(op.pads)[0], 0),
        "ceil_mode": (op.ceil and max(op.stride) > 1) or None,
        "count_include_pad": False if op.skips_pads else None,
    }
