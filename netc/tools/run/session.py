"""Runs a model on one sample after another, and prints, saves or draws what it gives."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from netc.driver import images
from netc.driver.arrays import npz
from netc.driver.compiler import Compiled
from netc.driver.samples import Sample, Samples
from netc.ir import Array
from netc.ir.types import describe
from netc.support import files
from netc.support.diagnostics import NetcError, error, listing
from netc.tools.run import digest
from netc.tools.run.labels import read_labels
from netc.tools.verify.examiner import on
from netc.tools.verify.tasks import tasks_of
from netc.tools.verify.tasks.boxes import Box
from netc.tools.verify.tasks.classes import Choice
from netc.tools.verify.tasks.detector import Detector

_DRAWN_SCORE = 0.3


class Request(NamedTuple):
    """The flags of `netc run`."""

    inputs: Sequence[str]
    output: str | None
    labels: Path | None
    draw: str | None
    min_score: float | None
    force: bool


class Result(NamedTuple):
    sample: Sample
    outputs: dict[str, Array]
    picture: Array | None  # the sample's image as it is in its file, for a detector


class Session:
    def __init__(self, compiled: Compiled, request: Request) -> None:
        self.compiled, self.request, job = compiled, request, compiled.job
        self.samples = Samples(request.inputs, compiled.model, job.options, job.report)
        tasks = tasks_of(compiled.model.graph)
        self._tasks = {task.name: task for task in tasks}
        self._detectors = [task for task in tasks if isinstance(task, Detector)]
        self._labels = read_labels(request.labels, tasks) if request.labels else {}
        if (request.draw, request.min_score) != (None, None) and not self._detectors:
            message = "`--draw` and `--min-score` are for boxes, and no output of the model has any"
            raise error("bad-option", message)
        for given in (request.output, request.draw):
            if given is not None and len(self.samples) > 1 and not files.is_folder(given):
                message = f"`--input` gives {len(self.samples):,} samples, but `{given}` holds one"
                raise error("bad-option", message, help="name a folder, with a slash at its end")

    def run(self, sample: Sample) -> Result:
        try:
            outputs = self.compiled.run(sample.arrays)
        except NetcError as failure:
            raise NetcError(*(on(sample.name, found) for found in failure.diagnostics)) from None
        pictures = map(self.samples.picture, sample.paths.values() if self._detectors else ())
        picture = next((x for x in pictures if x is not None), None)
        return Result(sample, outputs, picture)

    def digest(self, result: Result) -> Iterator[str]:
        if len(self.samples) > 1:
            yield f"{result.sample.name}:"
        for name, array in result.outputs.items():
            task, names = self._tasks.get(name), self._labels.get(name, {})
            if isinstance(task, Detector):
                lines = digest.box_table(
                    self._boxes(task, result, -math.inf), names, result.picture
                )
            elif names and isinstance(task, Choice):
                lines = digest.named_classes(task, array, names)
            else:
                lines = digest.largest_values(array)
            yield f"{name} ({describe(array.shape)})"
            yield from (f"  {line}".rstrip() for line in lines)

    def save(self, result: Result, index: int) -> None:
        """Writes the files that were asked for of sample number `index`."""
        request = self.request
        if request.output is None and request.draw is None:
            return
        stem = self._stems[index]
        contents: dict[Path, Iterable[files.Chunk]] = {}
        if request.output is not None:
            contents[files.output_path(request.output, f"{stem}.npz")] = npz(result.outputs)
        if request.draw is not None:
            path = files.output_path(request.draw, f"{stem}.png")
            files.check_distinct([*contents, path])
            contents[path] = [self._drawing(result, path)]
        # Only the samples in the way are named, or each save would look at them all.
        in_the_way = self._sample_files & {path.resolve() for path in contents}
        sources = [*self.compiled.model.files, *in_the_way, *filter(None, [request.labels])]
        typed = files.typed(request.output, ".npz") + files.typed(request.draw, *images.SUFFIXES)
        files.save(contents, sources=sources, typed=typed, force=request.force)

    @cached_property
    def _sample_files(self) -> set[Path]:
        return {path.resolve() for path in self.samples.files}

    @cached_property
    def _stems(self) -> list[Path]:
        """Each sample's result in an output folder, without its suffix.

        That is the sample's path. Where `a.png` lies beside `a.jpg`, both keep their own suffix.
        """
        paths = self.samples.relative_paths()
        if not paths:
            return [Path(self.compiled.job.options.reading.model.stem)]
        stems = [path.with_suffix("") for path in paths]
        # Windows and macOS take names that differ in their capitals for the same.
        uses = Counter(str(name).casefold() for name in (*stems, *paths))
        stems = [
            x if uses[str(x).casefold()] == 1 else y for x, y in zip(stems, paths, strict=True)
        ]
        if twice := [str(stem) for stem, count in Counter(stems).items() if count > 1]:
            message = f"`--input` gives {listing(twice)} twice, so two results would get one name"
            raise error("bad-option", message)
        return stems

    def _boxes(self, task: Detector, result: Result, default_score: float) -> list[Box]:
        least = default_score if self.request.min_score is None else self.request.min_score
        return digest.boxes_in(result.outputs[task.name], task.extent(result.sample.arrays), least)

    def _drawing(self, result: Result, path: Path) -> bytes:
        if result.picture is None:
            message = f"`{result.sample.name}` is no image, so there is nothing to draw on"
            raise error("bad-option", message)
        from netc.tools.run import drawing

        detections = (
            (self._boxes(task, result, _DRAWN_SCORE), self._labels.get(task.name, {}))
            for task in self._detectors
        )
        return drawing.drawn(result.picture, detections, path)
