"""`netc run`."""

from __future__ import annotations

import argparse
import math
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from netc.cli import flags
from netc.cli.console import Console
from netc.cli.table import format_table
from netc.support import files
from netc.support.diagnostics import NetcError, error, printable
from netc.support.names import Namer

if TYPE_CHECKING:
    from netc.driver.compiler import Compiled
    from netc.driver.samples import Sample
    from netc.ir import Array

_DRAWN_SCORE = 0.3


def configure(parser: argparse.ArgumentParser) -> None:
    flags.add_inputs(parser)
    flags.add_output(parser, "FILE.npz", "save the outputs; without it, print a digest of them")
    parser.add_argument(
        "--labels", type=Path, metavar="FILE", help="the classes: one a line, or SSD's label map"
    )
    parser.add_argument("--draw", metavar="FILE.png", help="save the image with its boxes")
    parser.add_argument(
        "--min-score",
        type=float,
        metavar="X",
        help=f"leave out weaker boxes (default: print all, draw from {_DRAWN_SCORE})",
    )
    flags.add_model(parser)
    flags.add_optimisation(parser)


def main(args: argparse.Namespace, console: Console) -> int:
    from netc.driver.compiler import build
    from netc.driver.job import Job

    session = _Session(build(Job(flags.options(args, target="ir"), console)), args, console)
    for done, sample in enumerate(session.samples):
        console.progress(sample.name, done, len(session.samples))
        session.run(sample)
    return 0


class _Session:
    def __init__(self, compiled: Compiled, args: argparse.Namespace, console: Console) -> None:
        from netc.driver.samples import Samples
        from netc.tools.run.labels import read_labels
        from netc.tools.verify.tasks import tasks_of

        self.compiled, self.args, self.console = compiled, args, console
        self.samples = Samples(args.inputs, compiled.model, compiled.job.options, console)
        tasks = tasks_of(compiled.model.graph)
        self.tasks = {task.name: task for task in tasks}
        self.detectors = [task.name for task in tasks if task.kind == "detector"]
        self.labels = read_labels(args.labels, tasks) if args.labels else {}
        self.stems = Namer(separator="-")
        self.inputs: set[Path] = set()
        if (args.draw is not None or args.min_score is not None) and not self.detectors:
            message = "`--draw` and `--min-score` need the boxes of a `DetectionOutput` layer"
            raise error("bad-option", message)
        for given in (args.output, args.draw):
            if given is not None and len(self.samples) > 1 and not _names_folder(given):
                message = f"`--input` gives {len(self.samples):,} samples, but `{given}` holds one"
                raise error("bad-option", message, help="name a folder, with a slash at its end")

    def run(self, sample: Sample) -> None:
        from netc.driver.arrays import npz
        from netc.tools.run.digest import boxes_in

        args, outputs = self.args, self._outputs(sample)
        self.console.flush()
        pictures = (self.samples.picture(path) for path in sample.paths.values())
        picture = next((x for x in pictures if x is not None), None) if self.detectors else None
        stem = self._stem(sample)
        contents: dict[Path, Iterable[files.Chunk]] = {}
        if args.output is not None:
            contents[files.output_path(args.output, f"{stem}.npz")] = npz(outputs)
        elif args.draw != "-":
            if len(self.samples) > 1:
                print(printable(f"{sample.name}:"))
            print(*self._digest(outputs, picture), sep="\n", flush=True)
        if args.draw is not None:
            if picture is None:
                raise error("bad-option", f"`{sample.name}` is no image, so it cannot be drawn on")
            from netc.tools.run import drawing

            least = _DRAWN_SCORE if args.min_score is None else args.min_score
            for name in self.detectors:
                drawing.draw(picture, boxes_in(outputs[name], least), self.labels.get(name, {}))
            path = files.output_path(args.draw, f"{stem}.png")
            files.check_distinct([*contents, path])
            contents[path] = [drawing.encode(picture, path)]
        if contents:
            self._save(contents)

    def _outputs(self, sample: Sample) -> dict[str, Array]:
        from netc.driver.samples import check_inputs
        from netc.ir import interpreter
        from netc.tools.verify.examiner import on

        graph = self.compiled.graph
        try:
            return interpreter.run(graph, check_inputs(graph, sample.arrays))
        except NetcError as failure:
            if len(self.samples) == 1:
                raise
            raise NetcError(*(on(sample.name, found) for found in failure.diagnostics)) from None

    def _stem(self, sample: Sample) -> str:
        """Of the files that go into a folder: the sample's where there are several."""
        if len(self.samples) == 1:
            return self.compiled.job.options.reading.model.stem
        return self.stems(Path(sample.name).stem)

    def _digest(self, outputs: Mapping[str, Array], picture: Array | None) -> Iterator[str]:
        from netc.ir.types import describe
        from netc.tools.run import digest
        from netc.tools.verify.tasks.classes import Choice

        least = -math.inf if self.args.min_score is None else self.args.min_score
        for name, array in outputs.items():
            task, names = self.tasks.get(name), self.labels.get(name, {})
            lines: Iterable[str]
            if name in self.detectors:
                rows = list(digest.box_rows(digest.boxes_in(array, least), names, picture))
                lines = format_table(rows, right=range(7)).split("\n") if rows[1:] else ["no boxes"]
            elif names and isinstance(task, Choice):
                lines = digest.named_classes(task, array, names)
            else:
                lines = digest.largest_values(array)
            yield printable(f"{name} ({describe(array.shape)})")
            yield from (printable(f"  {line}") for line in lines)

    def _save(self, contents: files.Files) -> None:
        from netc.driver.images import SUFFIXES

        args = self.args
        # Only the samples that would be hit are named, or each save would look at them all.
        self.inputs = self.inputs or {path.resolve() for path in self.samples.files}
        hit = self.inputs & {path.resolve() for path in contents}
        sources = [*self.compiled.model.files, *hit, *([args.labels] if args.labels else [])]
        typed = [*files.typed(args.output, ".npz"), *files.typed(args.draw, *SUFFIXES)]
        files.save(contents, sources=sources, typed=typed, force=args.force)


def _names_folder(given: str) -> bool:
    return files.output_path(given, "a") != files.output_path(given, "b")
