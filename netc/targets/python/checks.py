"""The statements with which generated code refuses input sizes that Caffe would refuse."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from netc.ir.requirements import Requirement
from netc.targets.python.helpers import Uses
from netc.targets.python.source import dimension, infix, literal


def requirement_checks(
    requirements: Iterable[Requirement], uses: Uses, symbol: Callable[[str], str]
) -> list[str]:
    """The statements that check `requirements`. `symbol` gives the source of an input's size."""
    statements = []
    for each in requirements:
        left, right = dimension(each.left, symbol), dimension(each.right, symbol)
        holds = infix(left, "==" if each.is_equality else ">=", right)
        statements.append(uses.call("expect_size", holds, literal(str(each))))
    return statements
