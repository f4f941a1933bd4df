"""8-bit graphs in the QDQ form: float operators between DequantizeLinear and QuantizeLinear.

A runtime matches each such group with one of its integer kernels.
"""

from __future__ import annotations

import numpy as np

from netc.ir import Array, DType, Node, Op, Trait, Value, ops
from netc.targets.onnx.builder import Builder, Operand
from netc.targets.onnx.spellings import spells, window

OPS = ops.Quantize | ops.Dequantize | ops.IntegerConv | ops.IntegerLinear


def write(onnx: Builder, node: Node[Op]) -> str | None:
    """Spells a node of the 8-bit part of a graph, and gives None for any other."""
    match node.op:
        case ops.Quantize() | ops.Dequantize():
            return _linear(onnx, f"{node.op.kind}Linear", *node.inputs)
        case ops.Add() if _scales_sums(node.inputs[0].node):
            return _layer(onnx, node)
    if _is_integer_layer(node) or _scales_sums(node):
        return onnx.name(node.inputs[0])  # the Add that follows spells all three
    if isinstance(node.op, ops.Convolution | ops.Linear) and _is_dequantized(x := node.inputs[0]):
        # onnxruntime would round the weights of a float layer that reads a DequantizeLinear.
        with onnx.reading({x: onnx("Max", x, x)}):
            return str(spells.write(onnx, node))
    # A Concat takes the bytes as they are. OpenVINO can crash on a QuantizeLinear after one.
    if not any(map(_quantizer, node.outputs)) or isinstance(node.op, ops.Concat):
        return None
    with onnx.reading({q: _dequantized(onnx, q) for q in node.inputs}):  # it only moves them
        moved = spells.write(onnx, node)
    return _linear(onnx, "QuantizeLinear", moved, *_grid(node.output))


def _layer(onnx: Builder, add: Node[Op]) -> str:
    """An integer layer, the Mul by its filters' steps, and the Add of its bias."""
    multiply = add.inputs[0].node
    node = multiply.inputs[0].node
    q, weight, _ = node.inputs
    steps, bias = (each.inputs[1].array.ravel() for each in (multiply, add))
    operands = (
        _dequantized(onnx, q),
        _by_filter(onnx, onnx.name(weight), steps / _grid(q)[0].array, DType.INT8),
        _by_filter(onnx, onnx.constant(np.rint(bias / steps), DType.INT32), steps, DType.INT32),
    )
    if not isinstance(node.op, ops.Conv):
        return onnx("Gemm", *operands, transB=1)
    y = onnx("Conv", *operands, **window(node.op, weight))
    # onnxruntime fuses a Relu only where the zero point is 0. Rounding first changes nothing.
    rounding = _only_reader(_only_reader(add, ops.ReLU()), ops.Quantize())
    if rounding and rounding.inputs[2].array:
        for op_type in ("QuantizeLinear", "DequantizeLinear"):
            y = _linear(onnx, op_type, y, *rounding.inputs[1:])
    return y


def _only_reader(node: Node[Op] | None, op: Op) -> Node[Op] | None:
    readers = list(node.output.users) if node else []
    return readers[0] if [reader.op for reader in readers] == [op] else None


def _linear(onnx: Builder, op_type: str, x: Operand, scale: Value, zero: Value) -> str:
    # OpenVINO widens a zero point in place to the channels of one reader, so none is shared.
    own = onnx.initializer(f"{onnx.name(x)}.zero", zero.array)
    return onnx(op_type, x, onnx.constant(scale.array, scale.dtype), own)


def _dequantized(onnx: Builder, q: Value) -> str:
    return _linear(onnx, "DequantizeLinear", q, *_grid(q))


def _by_filter(onnx: Builder, levels: str, steps: Array, dtype: DType) -> str:
    # With `x64quantprecision` set, onnxruntime fails on a zero point that weights share.
    zeros = onnx.initializer(f"{levels}.zero", np.zeros(len(steps), dtype.numpy))
    return onnx("DequantizeLinear", levels, onnx.constant(steps, DType.FLOAT32), zeros, axis=0)


def _is_integer_layer(node: Node[Op]) -> bool:
    return isinstance(node.op, ops.IntegerConv | ops.IntegerLinear)


def _scales_sums(node: Node[Op]) -> bool:
    return isinstance(node.op, ops.Mul) and _is_integer_layer(node.inputs[0].node)


def _is_dequantized(x: Value) -> bool:
    while x.node.op.has(Trait.MOVES) or isinstance(x.node.op, ops.MaxPool):
        x = x.node.inputs[0]
    return isinstance(x.node.op, ops.Dequantize)


def _quantizer(q: Value) -> Node[Op] | None:
    """The node that rounded these bytes, or the first part of them. A uint8 input has none."""
    while q.dtype == DType.UINT8 and q.node.inputs:
        if isinstance(q.node.op, ops.Quantize):
            return q.node
        q = q.node.inputs[0]
    return None


def _grid(q: Value) -> tuple[Value, Value]:
    quantizer = _quantizer(q)
    assert quantizer
    return quantizer.inputs[1], quantizer.inputs[2]
