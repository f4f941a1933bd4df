"""What a pass may know besides its graph."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from netc.diagnostics import Report
from netc.ir import Array, Origin
from netc.options import Options

if TYPE_CHECKING:
    from netc.targets import Target


@dataclass
class Context:
    options: Options
    target: Target
    report: Report
    mean: Array | None = None  # `options.mean`, read from its file if it names one
    declined: list[tuple[Origin, str]] = field(default_factory=list)  # in the current pass
