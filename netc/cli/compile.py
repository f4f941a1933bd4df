"""`netc compile`."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from netc.cli import build_step, flags, verify, watching
from netc.cli.console import Console
from netc.driver.destination import Destination
from netc.driver.options import Options
from netc.support import files
from netc.support.diagnostics import counted, error
from netc.targets import implied_by, settings_of, target_class


class _Product(NamedTuple):
    contents: files.Files
    sources: list[Path]
    rows: list[tuple[str, str]]  # of the summary


def configure(parser: argparse.ArgumentParser) -> None:
    flags.add_output(
        parser, "PATH", "a file, a FOLDER/ or `-` for standard output (default: the model's stem)"
    )
    flags.add_model(parser, nargs="?")
    flags.add_target(parser)
    build_step.add_flags(parser)
    verify.add_trial(parser.add_argument_group("with --verify"))
    watching.add_flags(parser)


def main(args: argparse.Namespace, console: Console) -> int:
    if args.list_passes:
        watching.list_passes()
        return 0
    _check_usage(args)
    suffix = files.named_suffix(args.output)
    implied = implied_by(suffix)
    options = flags.options(args, target=args.target or implied)
    # A picture's suffix asks for a drawing of what any other target would get.
    drawer = next((x for x in (options.target, implied) if x and target_class(x).draws), None)
    suffixes = settings_of(drawer).suffixes if drawer else options.settings.suffixes
    destination = Destination.choose(args.output, options, suffixes, force=args.force)
    if suffix and not (implied or args.target or args.force):
        message = f"no target writes `{suffix}` files, so `-o {args.output}` chooses none"
        advice = "name it `.onnx`, `.c`, `.py` or `.prototxt`, or choose with `--target`"
        raise error("bad-option", message, help=advice)
    console.progress(f"reading {options.reading.model}")
    product = (_draw if drawer else _compile)(options, destination, args, console)
    console.flush()

    from netc.cli import summary

    sizes = _write(product, destination, options, args, console)
    console.say(*summary.lines(product.rows + summary.file_rows(sizes)))
    return 0


def _check_usage(args: argparse.Namespace) -> None:
    if args.model is None:
        args.usage_error("the following arguments are required: MODEL")
    if (args.inputs or args.against or args.tolerance) and not args.verify:
        args.usage_error("--input, --against and --tolerance need --verify")
    build_step.check_usage(args)


def _compile(
    options: Options, destination: Destination, args: argparse.Namespace, console: Console
) -> _Product:
    from netc.cli import summary
    from netc.driver.compiler import build
    from netc.driver.job import Job

    compiled = build(Job(options, console, watching.watcher(args, console)))
    product = _Product(
        compiled.emit(compiled.default_path if args.output is None else destination.path),
        [*compiled.sources],
        summary.model_rows(compiled),
    )
    if args.save_calibration:
        files.check_distinct([*product.contents, args.save_calibration])
        contents = {**product.contents, **compiled.emit_calibration(args.save_calibration)}
        product = product._replace(contents=contents)
    if args.verify:
        trial = verify.trial(args)
        comparisons = trial.verify(compiled)
        verify.conclude(comparisons, console)
        product.sources.extend(trial.files)
        product.rows.extend(("verified", verify.verdict(each)) for each in comparisons)
    return product


def _draw(
    options: Options, destination: Destination, args: argparse.Namespace, console: Console
) -> _Product:
    """Draws the graph that the target gets, or else the source's layers, without weights."""
    from netc.driver.job import Job
    from netc.driver.outline import Outline
    from netc.targets.dot.figures import draw_graph

    if args.verify:
        args.usage_error("a drawing cannot be verified")
    if args.save_calibration:
        args.usage_error("a drawing saves no calibration")
    job = Job(options, console, watching.watcher(args, console))
    outline = Outline.read(options)
    console.extend(outline.remarks)
    console.stop_on_errors()
    if outline.is_whole:
        is_int8 = job.target.dtype == "int8"  # the values decide which layers stay in float
        graph = job.compile(job.prepare() if is_int8 else outline.model)
        drawing, subject = draw_graph(graph), counted(len(graph.operations), "node")
    else:
        layers = counted(len(outline.model.layers), "layer")
        drawing, subject = outline.drawing(), f"{layers} as the source has them"
    console.progress("drawing")
    contents = drawing.files(destination.path)
    return _Product(contents, outline.model.files, [("drew", subject)])


def _write(
    product: _Product,
    destination: Destination,
    options: Options,
    args: argparse.Namespace,
    console: Console,
) -> dict[Path, int]:
    """Saves the product, and returns the size of each file."""
    files.check_room(destination.path, product.contents)
    sources = [*dict.fromkeys(product.sources)]
    contents = build_step.with_records(product.contents, sources, options, args)
    sizes = dict.fromkeys(contents, 0)

    def measured(path: Path) -> Iterator[files.Chunk]:
        for chunk in contents[path]:
            console.progress(f"writing {path}, {sizes[path] // 10**6:,} MB so far")
            sizes[path] += memoryview(chunk).nbytes
            yield chunk

    is_printed = files.STANDARD_STREAM in contents
    earlier = build_step.earlier_outputs(args, contents)
    files.save(
        contents if is_printed else {path: measured(path) for path in contents},
        sources=sources,
        typed=[*destination.typed, *build_step.typed(args), *earlier],
        force=args.force,
    )
    return {} if is_printed else sizes
