"""What a model is tried on, and how closely it has to agree."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from netc.driver import samples
from netc.driver.compiler import Compiled
from netc.driver.options import Options
from netc.ir import Graph
from netc.support.diagnostics import Report, listing
from netc.tools.verify.comparison import Comparison, verify, verify_saved
from netc.tools.verify.difference import FLOAT32_TOLERANCE, default_tolerance
from netc.tools.verify.dumps import Dump
from netc.tools.verify.made_up import complete_inputs
from netc.tools.verify.reference import Reference

_OTHER_MEANING = "unless the weights or inputs differ, its writer computes this layer another way"


@dataclass
class Trial:
    inputs: Sequence[str] = ()  # as `--input` takes them
    against: Path | None = None
    tolerance: float | None = None
    files: list[Path] = field(default_factory=list)  # all that was read

    def reference(
        self, graph: Graph, options: Options, report: Report
    ) -> tuple[Reference, Dump | None]:
        """Runs the unoptimised IR on what was given, or else on the dump's or made-up inputs."""
        given = samples.read_inputs(self.inputs, graph, options, report)
        self.files += [path for spec in self.inputs if (path := _file_of(spec))]
        dump = None
        if self.against is not None:
            dump = Dump(self.against, graph)
            given = dump.inputs(graph, given)
            self.files += dump.files
        reference = Reference(graph, complete_inputs(graph, given, options), report)

        advice = "pass a real sample with `--input`" * (len(given) < len(graph.inputs))
        if blind := [name for name, x in reference.outputs.items() if not np.isfinite(x).all()]:
            message = f"these inputs put NaN or infinity into {listing(blind)}, which hides faults"
            report.warn("not-finite", message, help=advice)
        if advice and any(node.op.defines for node in graph.nodes):
            message = "the inputs are made up, and what picks boxes or rows may find none in noise"
            report.note("made-up-inputs", message, help=advice)
        return reference, dump

    def verify(self, compiled: Compiled) -> list[Comparison]:
        """The dump against the source, if there is one, and the source against the build."""
        options = compiled.job.options
        reference, dump = self.reference(compiled.model.graph, options, compiled.job.report)
        comparisons = []
        if dump is not None:
            tolerance = self.tolerance or FLOAT32_TOLERANCE
            found = dump.beside(reference)
            comparisons.append(verify_saved(found, reference, tolerance, "dump", _OTHER_MEANING))
        return [
            *comparisons,
            verify(compiled, reference, self.tolerance or default_tolerance(options)),
        ]


def _file_of(spec: str) -> Path | None:
    """Both a blob's name and a file's may hold a `=`."""
    tails = [spec[i + 1 :] for i, letter in enumerate(spec) if letter == "="]
    return next((Path(text) for text in (*tails, spec) if Path(text).is_file()), None)
