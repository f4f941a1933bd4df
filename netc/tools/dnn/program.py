"""One set of outputs, compiled for as many input sizes as the net allows, in onnxruntime."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from netc.driver.compiler import Compiled
from netc.ir import Array
from netc.ir.types import plain_shape
from netc.support import extras
from netc.support.diagnostics import error, listing
from netc.tools.dnn.source import Source


class Program:
    def __init__(
        self,
        source: Source,
        outputs: Sequence[str],
        inputs: Mapping[str, Array],
        blobs: Mapping[str, Array],
    ) -> None:
        """The sizes that the net pins are those of `inputs`."""
        shapes = {name: array.shape for name, array in inputs.items()}
        compiled = source.compile(
            outputs=outputs, input_shapes=shapes, set_blobs=blobs, dynamic=True
        )
        _check(compiled, inputs)
        self.outputs = outputs
        self._shapes = {name: plain_shape(x.shape) for name, x in compiled.graph.inputs.items()}
        self._requirements = compiled.graph.requirements
        self._names = list(compiled.graph.outputs)
        self._session = _session(compiled)

    def takes(self, inputs: Mapping[str, Array]) -> bool:
        sizes: dict[str, int] = {}
        for name, shape in self._shapes.items():
            if len(given := inputs[name].shape) != len(shape):
                return False
            for dim, size in zip(shape, given, strict=True):
                if size != (sizes.setdefault(dim, size) if isinstance(dim, str) else dim):
                    return False
        return all(requirement.holds(sizes) for requirement in self._requirements)

    def run(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        results = self._session.run(self._names, {name: inputs[name] for name in self._shapes})
        return dict(zip(self.outputs, results, strict=True))


def _check(compiled: Compiled, inputs: Mapping[str, Array]) -> None:
    if unset := [name for name in compiled.inputs if name not in inputs]:
        message = f"no value was given for {listing(unset)}"
        raise error("missing-input", message, help="call `setInput` before `forward`")
    if compiled.graph.is_untrained and not compiled.job.options.reading.allow_missing_weights:
        advice = "load it with its caffemodel, or set `getLayer(name).blobs`"
        raise error("missing-weights", "the net has layers without weights", help=advice)
    for diagnostic in compiled.diagnostics:
        if diagnostic.severity == "warning":
            warnings.warn(str(diagnostic), stacklevel=6)


def _session(compiled: Compiled) -> Any:
    extras.require("`netc.dnn`", "onnxruntime")
    import onnxruntime

    model, *external = compiled.emit(Path("model.onnx")).values()
    if external:
        message = "the weights are over the limit of 2 GiB for a model in memory"
        raise error("limit", message, help="compile it to a file")
    settings = onnxruntime.SessionOptions()
    settings.log_severity_level = 4  # it raises what matters
    if cv2 := sys.modules.get("cv2"):  # so that `cv2.setNumThreads` still counts
        settings.intra_op_num_threads = max(cv2.getNumThreads(), 1)
    return onnxruntime.InferenceSession(b"".join(model), settings, ["CPUExecutionProvider"])
