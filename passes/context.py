"""What a pass may know besides its graph."""

from __future__ import annotations

from dataclasses import dataclass, field

from netc.driver.options import Options
from netc.ir import Array, Origin
from netc.support.diagnostics import Report
from netc.targets import Target, find_target


@dataclass
class Context:
    options: Options
    target: Target
    report: Report
    mean: Array | None = None  # `options.mean`, read from its file if it names one
    declined: list[tuple[Origin, str]] = field(default_factory=list)  # in the current pass

    @classmethod
    def of(cls, options: Options, report: Report) -> Context:
        """With the target that the options name."""
        return cls(options, find_target(options, report), report)
