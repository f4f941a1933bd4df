"""A table of how each op is written, for the targets that have several ways to write some."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from netc.ir import Node, Op

Write = TypeVar("Write", bound=Callable[..., Any])


class Spelling(NamedTuple):
    """`write(net, op, *operands)` serves the nodes for which `fits(op, *operands)` holds.

    `type` is the operator or layer that does the work. Its result may take the blob of an operand
    at one of the positions in `in_place`.
    """

    type: str
    write: Callable[..., Any]
    fits: Callable[..., bool]
    in_place: tuple[int, ...]


class Spellings:
    def __init__(self) -> None:
        self._by_op: dict[type[Op], list[Spelling]] = {}

    def __call__(
        self,
        kind: type[Op],
        type: str,
        fits: Callable[..., bool] = lambda *_: True,
        in_place: tuple[int, ...] = (),
    ) -> Callable[[Write], Write]:
        """Registers the function that it decorates."""

        def register(write: Write) -> Write:
            self._by_op.setdefault(kind, []).append(Spelling(type, write, fits, in_place))
            return write

        return register

    def find(self, node: Node[Op]) -> Spelling | None:
        """The first that fits."""
        choices = self._by_op.get(type(node.op), ())
        return next((each for each in choices if each.fits(node.op, *node.inputs)), None)
