"""Where and how a node runs. Passes decide these; targets and the text form read them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple


class Engine(NamedTuple):
    """An implementation, such as `triton` or `CUDNN`, with its tuning."""

    name: str
    config: tuple[tuple[str, int], ...] = ()

    def __str__(self) -> str:
        settings = ", ".join(f"{key}={value}" for key, value in self.config)
        return f"{self.name}({settings})" if settings else self.name


@dataclass(eq=False)
class Group:
    """Nodes that run as one step. They stand next to each other and hold this same object.

    The step's engine is that of the one member that has an engine.
    """

    kind: str

    def __str__(self) -> str:
        return self.kind
