"""The table of how each op is written as Caffe2 operators."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from netc.ir import Node, Op

Write: TypeAlias = Callable[..., str | Sequence[str]]


class Spelling(NamedTuple):
    """`write(net, op, *operands)` serves the nodes for which `fits(op, *operands)` holds.

    `type` is the operator that does the work. Its output may be the blob of an operand at one of
    the positions in `in_place`.
    """

    type: str
    write: Write
    fits: Callable[..., bool]
    in_place: tuple[int, ...]


_SPELLINGS: dict[type[Op], list[Spelling]] = {}


def spells(
    kind: type[Op],
    type: str,
    fits: Callable[..., bool] = lambda *_: True,
    in_place: tuple[int, ...] = (),
) -> Callable[[Write], Write]:
    """Of the spellings of one op, the first that fits is used."""

    def register(write: Write) -> Write:
        _SPELLINGS.setdefault(kind, []).append(Spelling(type, write, fits, in_place))
        return write

    return register


def spelling(node: Node[Op]) -> Spelling | None:
    choices = _SPELLINGS.get(type(node.op), ())
    return next((each for each in choices if each.fits(node.op, *node.inputs)), None)
