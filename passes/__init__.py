"""IR to IR. A pass is a module with `run(graph, context)`, which says whether it changed anything.

Its name is the module's with hyphens, and the first line of its docstring describes it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from netc.support.settings import Settings, as_tuple, comma_separated, option


@dataclass(frozen=True, kw_only=True)
class Build(Settings):
    """Which of the passes that keep the numbers are run."""

    title = "optimisation"

    opt: int = option(
        1,
        "-O",
        type=int,
        choices=(0, 1, 2),
        help="0 only lowers, 1 keeps every parameter (default), 2 folds and fuses",
    )
    passes: Sequence[str] | None = option(
        None,
        "--passes",
        metavar="A,B",
        type=comma_separated,
        normalise=as_tuple,
        help="run these in place of the level's",
    )
