"""Renders a verification's results as one HTML page, which loads and runs nothing."""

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


def render(results: Mapping[str, Any], comparisons: Sequence[Comparison]) -> bytes:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_legible,
    )
    page = environment.get_template("page.html").render(
        results,
        plot=plot.plot(results["comparisons"]),
        layers=plot.layers(results["comparisons"]),
        pictures={
            each.title: [pictures.of(x, each.is_rgb) for x in each.worst] for each in comparisons
        },
    )
    return page.encode()


def _legible(value: object) -> object:
    """Escapes control characters, and bytes that are not UTF-8, which a name may hold."""
    return printable(value) if type(value) is str else value
