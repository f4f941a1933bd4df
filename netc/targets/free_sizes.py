"""Which input sizes of a fixed build may change, for targets whose ops find their own sizes.

Most layers serve any batch and image. But an offset, a shape or a divisor that was worked out for
one size gives wrong numbers for another, without a word. So the graph is typed again with symbols
for its input sizes, which works only if no op holds a size that follows from them.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import fields, replace
from typing import NamedTuple

from netc.ir import Graph, Node, Op, Shape, ShapeError, Value, ops
from netc.ir.dims import product, symbol, symbols
from netc.ir.ops.windows import is_even
from netc.ir.requirements import Requirement, requirements_of
from netc.support.names import Namer

# Layers that read a size, and whose ops need not show it: at one size they may do nothing at all.
_READS_SHAPE = re.compile("Reshape|View")
_READS_IMAGE = re.compile("Crop|Interp|Resize|Adaptive|Narrow")
_TO_PLANES = ops.Transpose((0, 3, 1, 2))


class FreeSizes(NamedTuple):
    shapes: list[Shape]  # of the inputs, with a symbol for each size that may change
    equalities: list[Requirement]  # of sizes that a runtime might broadcast


def free_sizes(graph: Graph, pins_image: Callable[[Node[Op]], bool]) -> FreeSizes:
    """`pins_image` tells the nodes that the target writes in a form for one image size."""
    fixed = [x.shape for x in graph.inputs.values()]
    may_free_image = not any(map(pins_image, graph.operations))
    for batch, image in ((True, True), (True, False), (False, True)):
        shapes = list(_shapes(graph, batch=batch, image=image))
        if shapes == fixed or (image and not may_free_image):
            continue
        # A pass drops a layer that does nothing at this size, so the source has a say too.
        source = _retyped(graph.source, shapes, frees_image=image)
        if source and _retyped(graph, shapes, frees_image=image):
            return FreeSizes(shapes, _equalities(source))
    return FreeSizes(fixed, [])


def _shapes(graph: Graph, *, batch: bool, image: bool) -> Iterator[Shape]:
    fresh = Namer(graph.symbol_sources())
    for name, x in graph.inputs.items():
        channels = 3 if any(user.op == _TO_PLANES for user in x.users) else 1
        yield tuple(
            symbol(fresh(f"{name}.shape[{axis}]"))
            if isinstance(dim, int) and (image and axis != channels if axis else batch)
            else dim
            for axis, dim in enumerate(x.shape)
        )


def _equalities(graph: Graph) -> list[Requirement]:
    """No runtime broadcasts in a product or a concatenation."""
    strict = {n.origin for n in graph.nodes if isinstance(n.op, ops.Linear | ops.Concat)}
    return [r for r in requirements_of(graph) if r.is_equality and r.origin not in strict]


def _retyped(graph: Graph, shapes: list[Shape], *, frees_image: bool) -> Graph | None:
    """The same ops on inputs of these shapes, unless one of them holds for its own size only."""
    twin, values, given = Graph(), dict[Value, Value](), iter(shapes)
    for node in graph.nodes:
        operands = [values[x] for x in node.inputs]
        if isinstance(node.op, ops.Input):
            op: Op | None = replace(node.op, type=node.output.type.shaped(*next(given)))
        elif _READS_SHAPE.search(node.origin.type) or (frees_image and _holds_image_size(node)):
            return None
        else:
            op = _general(node, operands)
        if op is None:
            return None
        try:
            with twin.at(*node.origins):
                values.update(zip(node.outputs, twin.add(op, *operands).outputs, strict=True))
        except ShapeError:
            return None
    return twin


def _holds_image_size(node: Node[Op]) -> bool:
    if _READS_IMAGE.search(node.origin.type):
        return True
    match op := node.op:
        case ops.Reshape() | ops.Slice() | ops.TopK() | ops.NonZero():
            return False  # `_general` sees which axes they work on
        case ops.Convolution():
            return not is_even(op.pads)
        case ops.MaxPoolMask():
            return op.kernel == node.inputs[0].shape[2:]
    return any(re.search(r"\b(Dim|Shape)\b", str(field.type)) for field in fields(op))


def _general(node: Node[Op], operands: list[Value]) -> Op | None:
    """The op for these operands, whose sizes may have become symbols."""
    before, after = (xs[0].shape if xs else () for xs in (node.inputs, operands))
    freed = {axis for axis, dim in enumerate(after) if dim != before[axis]}
    match op := node.op:
        case ops.Reshape() if freed:
            shape = _reshaped(before, op.shape, after)
            return None if shape is None else ops.Reshape(shape)
        case ops.Slice():
            is_sized = op.axis in freed
        case ops.Take():
            is_sized = op.axis in freed and node.inputs[1].is_constant
        case ops.TopK():
            is_sized = len(after) - 1 in freed
        case ops.ReduceSum():  # a constant may divide it by its count
            is_sized = not freed.isdisjoint(op.axes)
        case ops.Output():
            is_sized = node.inputs[0].is_constant
        case _:
            is_sized = isinstance(op, ops.Expand) or not (node.inputs or isinstance(op, ops.Stored))
    return None if is_sized else op


def _reshaped(before: Shape, after: Shape, freed: Shape) -> Shape | None:
    """What `after` is when `before` becomes `freed`, where that is plain. The batch stays first."""
    if not after or after[0] != before[0]:
        return None
    if freed[1:] == before[1:]:
        return None if symbols(after[1:]) else (freed[0], *after[1:])
    if len(after) == 2:
        return freed[0], product(freed[1:])
    return None
