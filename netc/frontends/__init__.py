"""From files to the IR. A front end is a module with `read(options, report) -> Model`."""

from __future__ import annotations

from dataclasses import replace
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from netc.frontends.model import Model
    from netc.frontends.reading import Reading
    from netc.support.diagnostics import Report


def read_model(options: Reading, report: Report) -> Model:
    """Lowers what can be lowered. The faults of single layers go to `report` and are not raised.

    Weights in safetensors are left for the driver, which alone knows the names of their tensors.
    """
    # Every group of options is imported for `netc --help`, which starts without NumPy.
    from netc.formats.identify import identify
    from netc.formats.safetensors import is_safetensors
    from netc.frontends.set_blobs import put_into

    weights = None if options.weights and is_safetensors(options.weights) else options.weights
    name = identify(options.model, weights)
    read = import_module(f"netc.frontends.{name}").read
    if name == "caffe":  # it needs set blobs as it lowers, and must not look for other weights
        model: Model = read(options, report)
    else:
        if options.part:
            options = replace(options, outputs=[blob.name for blob in options.part.ends])
        # Darknet, too, must see that weights were given.
        model = read(options if name == "darknet" else replace(options, weights=weights), report)
        if not report.has_errors:
            put_into(model, options, report)
    return model
