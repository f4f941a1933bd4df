"""TopK with ties in their order. The standard asks for that, but OpenVINO does not keep it."""

from __future__ import annotations

from netc.ir import Dim, DType, Value
from netc.targets.onnx.builder import Builder

_EXACT_IN_FLOAT32 = 2**24


def stable_top_k(onnx: Builder, x: Value, k: Dim) -> tuple[str, str]:
    axis, count = x.rank - 1, x.shape[-1]
    if k == 1:
        first = onnx("ArgMax", x, axis=axis)
        return onnx("GatherElements", x, first, axis=axis), first

    # More runtimes can sort floats than integers.
    is_small = isinstance(keys := k * count, int) and keys <= _EXACT_IN_FLOAT32
    dtype = DType.FLOAT32 if is_small else DType.INT64

    def key(whole: str) -> str:
        return onnx.cast(whole, dtype)

    def best(keys: str | Value) -> list[str]:
        return onnx.several(2, "TopK", keys, onnx.vector(k), axis=axis)

    def along(rows: str, places: str) -> str:
        return onnx("Gather", rows, places, axis=axis)

    values, indices = best(x)
    if k != count:  # of those that tie with the last value, the earliest make the cut
        end = onnx.vector(k - 1)
        last = along(values, end)
        _, earliest = best(onnx("Mul", key(onnx("Equal", x, last)), key(onnx.range(count, 0, -1))))
        # onnxruntime takes a falling Range before a Gather for an empty slice.
        from_the_end = along(earliest, onnx("Sub", end, onnx.range(0, k)))
        indices = onnx("Where", onnx("Equal", values, last), from_the_end, indices)

    # Sort again: by the run of equal values, and within a run by the index.
    previous = along(values, onnx("Concat", onnx.vector(0), onnx.range(0, k - 1), axis=0))
    starts = onnx.cast(onnx("Greater", previous, values), DType.FLOAT32)
    runs = key(onnx("CumSum", starts, onnx.constant(axis)))
    _, order = best(onnx("Sub", onnx("Mul", runs, key(onnx.vector(-count))), key(indices)))
    return values, onnx("GatherElements", indices, order, axis=axis)
