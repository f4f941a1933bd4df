"""`netc compile`."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from netc import files
from netc.cli import flags
from netc.cli.console import Console
from netc.diagnostics import error

if TYPE_CHECKING:
    from netc.compiler import Watcher
    from netc.ir import Graph
    from netc.passes.pipeline import Step

_TARGETS_BY_SUFFIX = {
    ".onnx": "onnx",
    ".py": "torch",
    ".prototxt": "caffe",
    ".t7ios": "t7ios",
    ".ir": "ir",
    ".dot": "dot",
    ".svg": "dot",
}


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
    from netc.compiler import build
    from netc.passes import pipeline

    if args.list_passes:
        for name, purpose in pipeline.catalogue().items():
            print(f"{name:18}{purpose}")
        return 0
    if args.model is None:
        args.usage_error("the following arguments are required: MODEL")
    target = args.target or (args.output and _TARGETS_BY_SUFFIX.get(args.output.suffix))
    compiled = build(flags.options(args, target=target), console, _watcher(args, console))

    path = args.output or compiled.default_path
    contents = compiled.emit(path)
    console.flush()
    if path != Path("-"):
        files.save(contents, sources=compiled.model.files)
    elif list(contents) == [path]:
        sys.stdout.buffer.writelines(contents[path])
    else:
        raise error("bad-option", "this target writes several files, so `-o` cannot be `-`")
    return 0


def _watcher(args: argparse.Namespace, console: Console) -> Watcher:
    from netc.passes import pipeline

    printed = (args.print_after or "").split(",")
    for name in sorted(set(printed) - {"", "all"}):
        pipeline.find(name)

    def watch(step: Step, graph: Graph) -> None:
        if step.name in printed or (step.changed and "all" in printed):
            print(f"# after {step.name}\n{graph}", file=sys.stderr)
        if args.time_passes:
            print(f"{step.seconds * 1000:9.1f} ms  {step.name}", file=sys.stderr)
        for origin, reason in step.declined if args.remarks else ():
            console.note("skipped", f"`{step.name}` left {origin} alone: {reason}", origin.span)

    return watch
