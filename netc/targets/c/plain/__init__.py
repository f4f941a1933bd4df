"""A plain C form for every primitive, for what no kernel takes. Importing this registers them."""

from netc.targets.c.plain import moves, recurrence, selection, sums  # noqa: F401
from netc.targets.c.plain.table import spells

__all__ = ["spells"]
