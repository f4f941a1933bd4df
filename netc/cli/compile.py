"""`netc compile`."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from netc.cli import flags, verify
from netc.cli.console import Console
from netc.cli.depfile import depfile
from netc.driver.options import Options
from netc.support import files
from netc.support.diagnostics import counted, error
from netc.targets import implied_by, target_class

if TYPE_CHECKING:
    from netc.driver.job import Watcher
    from netc.ir import Graph
    from netc.passes.manager import Step

_STDOUT = Path("-")


class _Product(NamedTuple):
    contents: files.Files
    sources: list[Path]
    rows: list[tuple[str, str]]  # of the summary


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        metavar="PATH",
        help="`-` is standard output (default: the model's stem)",
    )
    flags.add_model(parser, nargs="?")
    flags.add_target(parser)
    group = parser.add_argument_group("as a build step")
    group.add_argument("--depfile", type=Path, metavar="FILE", help="list the files that were read")
    group.add_argument(
        "--manifest", type=Path, metavar="FILE", help="record the version, options and hashes"
    )
    group.add_argument(
        "--verify", action="store_true", help="write nothing unless `netc verify` would pass"
    )
    verify.add_trial(parser)
    group = parser.add_argument_group("watching the passes")
    group.add_argument("--list-passes", action="store_true", help="list them and stop")
    group.add_argument(
        "--print-after",
        nargs="?",
        const="all",
        metavar="A,B",
        help="print the IR after these, or after each change",
    )
    group.add_argument("--time-passes", action="store_true", help="print the time of each")
    group.add_argument("--remarks", action="store_true", help="say why a rewrite was skipped")


def main(args: argparse.Namespace, console: Console) -> int:
    if args.list_passes:
        _list_passes()
        return 0
    _check_usage(args)
    implied = args.output and implied_by(args.output.suffix)
    options = flags.options(args, target=args.target or implied)
    is_drawing = any(target_class(name).draws for name in (options.target, implied) if name)
    console.progress(f"reading {options.reading.model}")
    product = (_draw if is_drawing else _compile)(options, args, console)
    console.flush()

    from netc.cli import summary

    sizes = _write(_with_records(product, options, args), product.sources, console)
    console.say(*summary.lines(product.rows + summary.file_rows(sizes)))
    return 0


def _list_passes() -> None:
    from netc.passes import manager

    for name, purpose in manager.catalogue().items():
        print(f"{name:18}{purpose}")


def _check_usage(args: argparse.Namespace) -> None:
    if args.model is None:
        args.usage_error("the following arguments are required: MODEL")
    if (args.inputs or args.against or args.tolerance) and not args.verify:
        args.usage_error("--input, --against and --tolerance need --verify")
    if args.output == _STDOUT and (args.depfile or args.manifest):
        args.usage_error("--depfile and --manifest describe files, so -o cannot be -")


def _compile(options: Options, args: argparse.Namespace, console: Console) -> _Product:
    from netc.cli import summary
    from netc.driver.compiler import build
    from netc.driver.job import Job

    compiled = build(Job(options, console, _watcher(args, console)))
    product = _Product(
        compiled.emit(args.output or compiled.default_path),
        [*compiled.sources],
        summary.model_rows(compiled),
    )
    if args.verify:
        trial = verify.trial(args)
        comparisons = trial.verify(compiled)
        verify.conclude(comparisons, console)
        product.sources.extend(trial.files)
        product.rows.extend(("verified", verify.verdict(each)) for each in comparisons)
    return product


def _draw(options: Options, args: argparse.Namespace, console: Console) -> _Product:
    """The graph that the target gets, or else the source's layers. Neither needs the weights."""
    from netc.driver.job import Job
    from netc.driver.outline import Outline
    from netc.targets.dot.figures import draw_graph

    if args.verify:
        args.usage_error("a drawing cannot be verified")
    job = Job(options, console, _watcher(args, console))
    outline = Outline.read(options)
    console.extend(outline.remarks)
    console.stop_on_errors()
    if outline.is_whole:
        graph = job.optimise(outline.model.graph)
        drawing, subject = draw_graph(graph), counted(len(graph.operations), "node")
    else:
        layers = counted(len(outline.model.layers), "layer")
        drawing, subject = outline.drawing(), f"{layers} as the source has them"
    console.progress("drawing")
    contents = drawing.files(args.output or Path(f"{options.reading.model.stem}.dot"))
    return _Product(contents, outline.model.files, [("drew", subject)])


def _with_records(product: _Product, options: Options, args: argparse.Namespace) -> files.Files:
    """The outputs, with the depfile and the manifest that were asked for."""
    contents, sources = product.contents, [*dict.fromkeys(product.sources)]
    files.check_distinct([*contents, *filter(None, (args.manifest, args.depfile))])
    if args.manifest:
        from netc.cli.manifest import with_manifest

        contents = with_manifest(contents, args.manifest, options, sources)
    if args.depfile:
        contents = {**contents, args.depfile: depfile(next(iter(contents)), sources)}
    return contents


def _write(contents: files.Files, sources: list[Path], console: Console) -> dict[Path, int]:
    """Gives the size of each file."""
    if _STDOUT in contents:
        if len(contents) > 1:
            raise error("bad-option", "this target writes several files, so `-o` cannot be `-`")
        sys.stdout.buffer.writelines(contents[_STDOUT])
        sys.stdout.flush()
        return {}
    sizes = dict.fromkeys(contents, 0)

    def measured(path: Path) -> Iterator[files.Chunk]:
        for chunk in contents[path]:
            console.progress(f"writing {path}, {sizes[path] // 10**6:,} MB so far")
            sizes[path] += memoryview(chunk).nbytes
            yield chunk

    files.save({path: measured(path) for path in contents}, sources=sources)
    return sizes


def _watcher(args: argparse.Namespace, console: Console) -> Watcher:
    from netc.passes import manager

    printed = (args.print_after or "").split(",")
    for name in sorted(set(printed) - {"", "all"}):
        manager.find(name)

    def watch(step: Step, graph: Graph) -> None:
        console.watch(step, graph)
        if step.name in printed or (step.changed and "all" in printed):
            console.write(f"# after {step.name}\n{graph}")
        if args.time_passes:
            console.write(f"{step.seconds * 1000:9.1f} ms  {step.name}")
        for origin, reason in step.declined if args.remarks else ():
            console.note("skipped", f"`{step.name}` left {origin} alone: {reason}", origin.span)

    return watch
