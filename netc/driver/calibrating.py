"""Reads what `--calibrate` names: a folder of samples, or a saved calibration."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from netc.driver.options import Options
from netc.driver.samples import Samples, check_inputs
from netc.frontends.model import Model
from netc.ir import Array, Graph
from netc.passes.context import Context
from netc.passes.quantize.calibration import Calibration
from netc.support.diagnostics import NetcError, Report, counted, error, listing

_FEWEST = 8
_HELD_OUT_SHARE, _MOST_HELD_OUT = 4, 32  # one in four


def read_calibration(path: Path, model: Model, options: Options, context: Context) -> list[Path]:
    """Gives the pass `quantize` what it needs, and returns the files that it read."""
    if not path.is_dir():
        context.calibration = Calibration.read(path)
        return [path]
    report, graph = context.report, model.graph
    samples = Samples(_specs(path, graph), model, options, report)
    distinct = _distinct(samples, graph, report)
    if len(distinct) < _FEWEST:
        kind = "sample" if len(distinct) == len(samples) else "different sample"
        message = f"`{path}` has {counted(len(distinct), kind)}, and calibrating takes {_FEWEST}"
        advice = "give two dozen or more, like those that the model will see"
        raise error("too-few-samples", message, help=advice)
    stride = max(_HELD_OUT_SHARE, len(distinct) // _MOST_HELD_OUT)
    held_out = distinct[stride - 1 :: stride]
    del distinct[stride - 1 :: stride]
    context.samples = (
        _Subset(samples, distinct, graph, report),
        _Subset(samples, held_out, graph, report),
    )
    return samples.files


def _specs(folder: Path, graph: Graph) -> list[str]:
    """Each of several inputs has a folder of its name, or one `.npy` for all samples."""
    if len(graph.inputs) == 1:
        return [f"{name}={folder}" for name in graph.inputs]
    entries = {entry.name.removesuffix(".npy"): entry for entry in sorted(folder.iterdir())}
    found = {name: entries.get(name.replace("/", "_")) for name in graph.inputs}
    if missing := [name for name, entry in found.items() if entry is None]:
        message = f"the model has several inputs, and `{folder}` has nothing for {listing(missing)}"
        advice = "give each input a folder or a `.npy` of its name in there"
        raise error("missing-input", message, help=advice)
    return [f"{name}={entry}" for name, entry in found.items()]


def _distinct(samples: Samples, graph: Graph, report: Report) -> list[int]:
    """Checks every sample, and leaves out copies, which could not count as held out."""
    first: dict[bytes, int] = {}
    for index in range(len(samples)):
        report.progress("reading the samples", index, len(samples))
        digest = hashlib.sha256()
        name, arrays = _read(samples, index, graph)
        for array in arrays.values():
            if not np.isfinite(array).all():
                raise error("bad-calibration", f"the sample `{name}` has infinities or NaNs")
            digest.update(array.data)
        first.setdefault(digest.digest(), index)
    return list(first.values())


def _read(samples: Samples, index: int, graph: Graph) -> tuple[str, dict[str, Array]]:
    sample = samples[index]
    try:
        return sample.name, check_inputs(graph, sample.arrays)
    except NetcError as failure:
        found = (
            x._replace(message=f"in `{sample.name}`, {x.message}") for x in failure.diagnostics
        )
        raise NetcError(*found) from None


class _Subset:
    """Some of the samples, read anew for each walk over them."""

    def __init__(
        self, samples: Samples, indices: Sequence[int], graph: Graph, report: Report
    ) -> None:
        self._samples, self._indices, self._graph, self._report = samples, indices, graph, report

    def __len__(self) -> int:
        return len(self._indices)

    def runs(self, task: str) -> Iterator[tuple[str, Mapping[str, Array]]]:
        """A picture comes repeated over a fixed batch, so several of those share a run."""
        names, batch, filled = [], dict[str, Array](), 0
        for done, index in enumerate(self._indices):
            self._report.progress(task, done, len(self))
            name, arrays = _read(self._samples, index, self._graph)
            if not (size := self._repeats(arrays)):
                yield name, arrays
                continue
            names.append(name)
            batch = batch or {key: array.copy() for key, array in arrays.items()}
            for key, array in arrays.items():
                batch[key][filled] = array[0]
            if (filled := filled + 1) == size:
                yield ", ".join(names), batch
                names, batch, filled = [], {}, 0
        if batch:
            yield ", ".join(names), {k: np.resize(x[:filled], x.shape) for k, x in batch.items()}

    def _repeats(self, arrays: Mapping[str, Array]) -> int:
        """The size of the batch, if it and all other sizes are fixed and its items are equal."""
        if any(x.shape != arrays[name].shape for name, x in self._graph.inputs.items()):
            return 0
        first, *others = (x.shape[0] if x.ndim else 0 for x in arrays.values())
        is_batch = first > 1 and all(size == first for size in others)
        return first if is_batch and all((x == x[0]).all() for x in arrays.values()) else 0
