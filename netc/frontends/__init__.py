"""From files to the IR. A front end is a module with `read(options, report) -> Model`."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

from netc.formats.identify import identify

if TYPE_CHECKING:
    from netc.frontends.model import Model
    from netc.frontends.reading import Reading
    from netc.support.diagnostics import Report


def read_model(options: Reading, report: Report) -> Model:
    """Lowers what can be lowered. The faults of single layers go to `report` and are not raised."""
    model: Model = import_module(f"netc.frontends.{identify(options.model, options.weights)}").read(
        options, report
    )
    return model
