"""A model read as far as it goes, for what lists, draws or compares it and need not run it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from netc.driver.job import Job
from netc.driver.options import Options
from netc.frontends.model import Model, SourceLayer
from netc.ir import Blob, Shape
from netc.support.diagnostics import Diagnostic, NetcError, Report
from netc.targets.dot.drawing import Drawing
from netc.targets.dot.figures import LayerSketch, draw_layers

# What netc or the user has yet to supply. The model itself may well be sound.
_REFUSALS = ("unsupported", "random-layer", "ambiguous-fork")
_GAPS = (*_REFUSALS, "unknown-layer", "missing-shape")
_OF_A_BARE_NETDEF = ("missing-weights", "missing-shape")


@dataclass
class Outline:
    """`model.layers` has every layer, and `model.graph` those that could be lowered."""

    model: Model
    diagnostics: list[Diagnostic]

    @classmethod
    def read(cls, options: Options) -> Outline:
        """Raises only where not even the layers can be read."""
        report = _Patient()
        try:
            model = Job(options, report).prepare(needs_values=False)
        except NetcError as failure:
            raise NetcError(*report, *failure.diagnostics) from None
        return cls(model, list(report))

    @property
    def is_whole(self) -> bool:
        return all(found.severity != "error" for found in self.diagnostics)

    @property
    def remarks(self) -> list[Diagnostic]:
        """The diagnostics for one who looks at the structure: a gap is no error there."""
        remarks = [found for found in self.diagnostics if found.code != "untrained"]
        if self.model.weights is None and any(found.code == "missing-weights" for found in remarks):
            message = "a NetDef has no shapes without its init net"
            note = Diagnostic("note", "no-shapes", message, help="name that with `-w`")
            remarks = [note, *(d for d in remarks if d.code not in _OF_A_BARE_NETDEF)]
        return [d._replace(severity="warning") if d.code in _GAPS else d for d in remarks]

    @cached_property
    def shapes(self) -> dict[Blob, Shape]:
        values = (value for node in self.model.graph.nodes for value in node.outputs)
        return {value.blob: value.shape for value in values if value.blob}

    def is_supported(self, layer: SourceLayer) -> bool:
        """A layer of a known type may still have a setting that netc refuses."""
        has_failed = all(blob not in self.shapes for blob in layer.tops)
        refusals = (found.message for found in self.diagnostics if found.code in _REFUSALS)
        is_refused = has_failed and any(str(layer.origin) in message for message in refusals)
        return layer.supported and not is_refused

    def drawing(self) -> Drawing:
        layers = (
            LayerSketch(layer.origin, layer.bottoms, layer.tops, self.is_supported(layer))
            for layer in self.model.layers
        )
        return draw_layers(self.model.graph.name, layers, self.shapes)


class _Patient(Report):
    def stop_on_errors(self) -> None:
        pass
