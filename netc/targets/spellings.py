"""The table in which a target says how it writes each op."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeVar

from netc.ir import Node, Op

Write = TypeVar("Write", bound=Callable[..., Any])
Kinds = type[Op] | Iterable[type[Op]]


class Spelling(NamedTuple):
    """`write(writer, op, *operands)` serves the nodes for which `fits(op, *operands)` holds.

    The writer and the result of `write` are the target's own. A target made of layers also says
    which `type` of layer does the work, and that its result may take the blob of an operand at one
    of the positions in `in_place`.
    """

    type: str
    write: Callable[..., Any]
    fits: Callable[..., bool]
    in_place: tuple[int, ...]


class Spellings:
    """Of an op's spellings, the first that fits a node writes it."""

    def __init__(self) -> None:
        self._by_op: dict[type[Op], list[Spelling]] = {}

    def __call__(
        self,
        kinds: Kinds,
        type: str = "",
        fits: Callable[..., bool] = lambda *_: True,
        in_place: tuple[int, ...] = (),
    ) -> Callable[[Write], Write]:
        """Registers the function that it decorates, for one kind of op or for several."""

        def register(write: Write) -> Write:
            for kind in kinds if isinstance(kinds, Iterable) else (kinds,):
                self._by_op.setdefault(kind, []).append(Spelling(type, write, fits, in_place))
            return write

        return register

    def __contains__(self, kind: type[Op]) -> bool:
        return kind in self._by_op

    def find(self, node: Node[Op]) -> Spelling | None:
        choices = self._by_op.get(type(node.op), ())
        return next((each for each in choices if each.fits(node.op, *node.inputs)), None)

    def covers(self, node: Node[Op]) -> bool:
        """The answer to `Target.spells`."""
        return self.find(node) is not None

    def write(self, writer: Any, node: Node[Op]) -> Any:
        """What the node's spelling gives. `expand` has left no node without one."""
        found = self.find(node)
        assert found, f"`expand` left {node}"
        return found.write(writer, node.op, *node.inputs)
