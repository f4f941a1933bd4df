"""`netc bench`."""

from __future__ import annotations

import argparse
import json
from collections.abc import Mapping
from typing import TYPE_CHECKING

from netc.cli import flags
from netc.cli.console import Console
from netc.cli.table import format_table
from netc.support.diagnostics import counted, error, listing, printable
from netc.targets import TARGETS, target_class

if TYPE_CHECKING:
    from netc.ir import Array
    from netc.targets.timing import Timing


def configure(parser: argparse.ArgumentParser) -> None:
    flags.add_inputs(parser)
    parser.add_argument(
        "--rounds", type=_positive, default=20, metavar="N", help="calls to time (default: 20)"
    )
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    flags.add_model(parser)
    flags.add_target(parser)


def main(args: argparse.Namespace, console: Console) -> int:
    from netc.driver.compiler import build
    from netc.driver.job import Job
    from netc.driver.samples import Samples
    from netc.tools.verify.made_up import complete_inputs

    # A torch module is moved to its device after it is built.
    options = flags.options(args, device=None if args.target == "torch" else args.device)
    if not target_class(options.target).is_timed():
        timed = [name for name in TARGETS if target_class(name).is_timed()]
        message = f"`netc bench` times the targets {listing(timed)}, not `{options.target}`"
        raise error("bad-option", message)
    compiled = build(Job(options, console, console.watch))
    source = compiled.model.graph
    given = Samples(args.inputs, compiled.model, options, console).only("netc bench").arrays
    inputs = complete_inputs(source, given, options)
    console.flush()
    console.progress("timing")
    timing = compiled.time(inputs, args.rounds, args.device or "cpu")
    console.flush()
    print((_json if args.json else _text)(timing, inputs, args.rounds))
    return 0


def _text(timing: Timing, inputs: Mapping[str, Array], rounds: int) -> str:
    from netc.ir.types import describe

    total = sum(part.seconds for part in timing.parts) or 1
    rows = [
        (f"{seconds * 1000:.3f}", f"{seconds / total:.1%}", operation, name)
        for name, operation, seconds in timing.parts
    ]
    table = format_table([("ms", "share", "operation", "layers"), *rows], right=(0, 1))
    shapes = printable(", ".join(f"{name} {describe(x.shape)}" for name, x in inputs.items()))
    latency = f"{timing.seconds * 1000:.3f} ms a call, the median of {counted(rounds, 'call')}"
    return f"{table}\n\n{latency}\n{timing.runtime}; {shapes or 'no inputs'}"


def _json(timing: Timing, inputs: Mapping[str, Array], rounds: int) -> str:
    document = {
        "runtime": timing.runtime,
        "inputs": {name: x.shape for name, x in inputs.items()},
        "rounds": rounds,
        "seconds": timing.seconds,
        "parts": [part._asdict() for part in timing.parts],
    }
    return json.dumps(document, indent=2)


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a positive whole number, not {text!r}")
    return int(text)
