"""The statements at the head of `forward`, which let in only inputs that it is right for."""

from __future__ import annotations

from collections.abc import Sequence

from netc.ir import Expr, Graph, Node, Op, ops
from netc.targets.free_sizes import free_sizes
from netc.targets.python import windows
from netc.targets.python.checks import requirement_checks
from netc.targets.python.helpers import Uses


def checks(graph: Graph, names: Sequence[str], uses: Uses) -> list[str]:
    """The statements that check the inputs' sizes. `names` are the inputs' variables."""
    shapes, equalities = free_sizes(graph, _pins_image)
    statements, sizes = [], dict[str, str]()
    for name, shape in zip(names, shapes, strict=True):
        wanted = []
        for axis, dim in enumerate(shape):
            if isinstance(dim, Expr) and dim.name:
                wanted.append(sizes.get(dim.name, "None"))
                sizes.setdefault(dim.name, f"{name}.shape[{axis}]")
            else:
                wanted.append(str(dim) if isinstance(dim, int) else "None")
        statements.append(uses.call("expect_shape", name, *wanted))
    requirements = dict.fromkeys([*graph.requirements, *equalities])
    return statements + requirement_checks(requirements, uses, sizes.__getitem__)


def _pins_image(node: Node[Op]) -> bool:
    return isinstance(node.op, ops.Pool) and windows.can_overshoot(node.op)
