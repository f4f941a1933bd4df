"""Caffe2 checks no input's size. These operators stop a net on inputs that it is not right for."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from netc.formats.caffe2.netdef import CHECKED_SHAPE, describe_checked
from netc.ir import Expr, Graph, Node, Op, Shape, Value, ops
from netc.ir.dims import symbol
from netc.ir.requirements import Requirement
from netc.targets.caffe2.builder import Builder, argument
from netc.targets.caffe2.layers import pins_image
from netc.targets.free_sizes import FreeSizes, free_sizes


def write_guards(net: Builder, graph: Graph) -> None:
    if any(map(_expands_operand, graph.operations)):
        shapes, equalities = FreeSizes([x.shape for x in graph.inputs.values()], [])
    else:
        shapes, equalities = free_sizes(graph, pins_image)
    repeats: list[Requirement] = []
    for x, shape in zip(graph.inputs.values(), shapes, strict=True):
        net.begin(x.node)
        _check_fixed_sizes(net, x, shape)
        repeats += _bind_symbols(net, x, shape)
    for each in dict.fromkeys([*repeats, *graph.requirements, *equalities]):
        left, right = net.vector(each.left), net.vector(each.right)
        _assert(net, net("EQ" if each.is_equality else "GE", left, right), str(each))


def _expands_operand(node: Node[Op]) -> bool:
    """These do not broadcast in Caffe2, so a smaller operand is expanded to the size built for."""
    if not isinstance(node.op, ops.Where | ops.Max | ops.Min):
        return False
    is_clip = not isinstance(node.op, ops.Where) and not node.inputs[1].rank
    return not is_clip and any(x.shape != node.output.shape for x in node.inputs)


def _check_fixed_sizes(net: Builder, x: Value, shape: Shape) -> None:
    wanted = tuple(dim if isinstance(dim, int) else 0 for dim in shape)
    net.fills[x.name].arg.append(argument(CHECKED_SHAPE, wanted))
    is_convolved = all(isinstance(user.op, ops.Conv) for user in x.users)
    if is_convolved and not any(wanted[:1] + wanted[2:]):
        return  # a convolution checks the rank and the channels
    sizes = net("Shape", x)
    if not all(wanted):
        sizes = net("Mul", sizes, np.array(wanted, bool).astype(np.int64))
    spelled = describe_checked(wanted)
    message = f"`{x.name}` must be {spelled}; for other sizes, build with `netc --dynamic`"
    _assert(net, net("EQ", sizes, np.array(wanted, np.int64)), message)


def _bind_symbols(net: Builder, x: Value, shape: Shape) -> Iterator[Requirement]:
    """A symbol is read from the first axis that has it, which any other must then equal."""
    for axis, dim in enumerate(shape):
        name = dim.name if isinstance(dim, Expr) else None
        if name and net.sources.setdefault(name, (x, axis)) != (x, axis):
            net.sources[repeat := f"{x.name}.shape[{axis}]"] = x, axis
            yield Requirement(symbol(repeat), dim, True, x.node.origin)


def _assert(net: Builder, condition: str, message: str) -> None:
    net.several((), "Assert", condition, error_msg=message.encode())
