"""Makes an input of the wrong size an error, also in a runtime that ignores the signature.

OpenCV 5 runs a file on whatever it is given, and every runtime broadcasts sizes that Caffe needs
equal. ONNX has no assertion, so each guard is a Reshape that changes nothing or cannot be done.
Those for fixed sizes are constant, and an optimiser that trusts the signature drops them.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from netc.ir import Value
from netc.ir.dims import Expr, symbols
from netc.ir.requirements import Requirement
from netc.targets.onnx.builder import Builder


def guarded(onnx: Builder, x: Value) -> str:
    """The input `x`, for the layers to read."""
    result = onnx.name(x)
    for shape, rule in _checks(onnx, x):
        checked = onnx("Reshape", result, shape)
        onnx.label(rule)  # a runtime's error may quote the name of the node
        result = onnx("Identity", checked)  # or OpenCV drops a Reshape that another follows
        if shape not in onnx.initializers:
            # Shape inference loses track here, and onnxruntime's fast layouts need the channels.
            onnx.stated.update(dict.fromkeys((checked, result), x.type))
    return result


def _checks(onnx: Builder, x: Value) -> Iterator[tuple[str, str]]:
    """Shapes that `x` has only if a rule holds, each with its rule in words."""
    # This one hides the sizes from OpenVINO, so those that state them again come after it.
    if requirements := _requirements_on(x):
        yield _grown_unless_met(onnx, x, requirements), "; ".join(map(str, requirements))
    for axis, size in enumerate(x.shape):
        if isinstance(size, int) or onnx.sources.get(size.name or "") != (x, axis):
            # A 0 copies the size that is there. One Reshape for all would check only the area.
            shape = onnx.vector(*(size if each == axis else 0 for each in range(x.rank)))
            yield shape, f"axis {axis} of `{x.name}` must be {size}"


def _grown_unless_met(onnx: Builder, x: Value, requirements: Sequence[Requirement]) -> str:
    """The shape of `x` if the requirements hold, and a larger one if not."""
    shape = onnx.shape(x)
    least = {r.left: r.right for r in requirements if _is_lower_bound(r, x)}
    if least:
        shape = onnx("Max", shape, onnx.vector(*(least.get(size, 0) for size in x.shape)))
    for each in requirements:
        if not _is_lower_bound(each, x):
            gap = onnx.vector(each.right - each.left)
            # OpenCV 5.0 has no Abs for integers.
            other = onnx.vector(each.left - each.right if each.is_equality else 0)
            shape = onnx("Add", shape, onnx("Max", gap, other))
    return shape


def _is_lower_bound(requirement: Requirement, x: Value) -> bool:
    left, right, is_equality, _ = requirement
    return not is_equality and isinstance(left, Expr) and left in x.shape and isinstance(right, int)


def _requirements_on(x: Value) -> list[Requirement]:
    """OpenVINO drops the guard of an input that gives only its size, so another repeats it."""
    read = [each for each in x.graph.inputs.values() if each.users]
    own, guarded_ones = symbols(x.shape), symbols(tuple(each.shape for each in read))

    def is_checked_here(requirement: Requirement) -> bool:
        named = symbols((requirement.left, requirement.right))
        return bool(named & own) or (x in read[:1] and not named & guarded_ones)

    return list(filter(is_checked_here, x.graph.requirements))
