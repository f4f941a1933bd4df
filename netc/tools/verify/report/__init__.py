"""The facts of a verification as one page, which loads nothing and runs nothing."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from netc.support import extras
from netc.support.diagnostics import printable
from netc.tools.verify.comparison import Comparison
from netc.tools.verify.report import pictures, plot

SUFFIXES = (".html", ".htm")


def require() -> None:
    extras.require("`--report`", "jinja2")


def render(facts: Mapping[str, Any], comparisons: Sequence[Comparison]) -> bytes:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_legible,
    )
    is_rgb = facts["options"].get("input_order") == "rgb"
    page = environment.get_template("page.html").render(
        facts,
        plot=plot.plot(facts["comparisons"]),
        layers=plot.layers(facts["comparisons"]),
        pictures={each.title: [pictures.of(x, is_rgb) for x in each.worst] for each in comparisons},
    )
    return page.encode()


def _legible(value: object) -> object:
    """A name may hold control characters, or bytes that are not UTF-8."""
    return printable(value) if type(value) is str else value
