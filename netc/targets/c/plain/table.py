"""The table of plain forms. Each is `write(step, op, *operands)`, and adds statements to `step`."""

from __future__ import annotations

from netc.ir import Node, Op
from netc.targets.c.body import Body
from netc.targets.c.unit import Unit
from netc.targets.c.views import View
from netc.targets.spellings import Spellings

spells = Spellings()


class PlainStep(Body):
    def __init__(self, unit: Unit, node: Node[Op]) -> None:
        super().__init__(unit)
        self.node = node
        self._pending: list[tuple[View, View]] = []

    def y(self, position: int = 0) -> View:
        return self.result(self.node.outputs[position])

    def dense_y(self, position: int = 0) -> View:
        """Room for a result without gaps. If it belongs elsewhere, it is copied there last."""
        if (y := self.y(position)).is_dense:
            return y
        self._pending.append((y, self.temporary(y.shape, self.unit.memory.element_type(y))))
        return self._pending[-1][1]

    def write(self) -> None:
        spells.write(self, self.node)
        for y, dense in self._pending:
            self.copy(y, dense)
