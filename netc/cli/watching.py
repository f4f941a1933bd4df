"""The flags that show what the passes do."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from netc.cli.console import Console

if TYPE_CHECKING:
    from netc.driver.job import Watcher
    from netc.ir import Graph
    from netc.passes.manager import PassRun


def add_flags(parser: argparse.ArgumentParser) -> None:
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


def list_passes() -> None:
    from netc.passes import manager

    for name, purpose in manager.catalogue().items():
        print(f"{name:18}{purpose}")


def watcher(args: argparse.Namespace, console: Console) -> Watcher:
    from netc.passes import manager

    printed = (args.print_after or "").split(",")
    for name in sorted(set(printed) - {"", "all"}):
        manager.find(name)

    def watch(step: PassRun, graph: Graph) -> None:
        console.watch(step, graph)
        if step.name in printed or (step.changed and "all" in printed):
            console.write(f"# after {step.name}\n{graph}")
        if args.time_passes:
            console.write(f"{step.seconds * 1000:9.1f} ms  {step.name}")
        for origin, reason in step.declined if args.remarks else ():
            console.note("skipped", f"`{step.name}` left {origin} alone: {reason}", origin.span)

    return watch
