"""`netc run`."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from netc.cli import flags
from netc.cli.console import Console
from netc.support import files
from netc.support.diagnostics import printable

if TYPE_CHECKING:
    from netc.ir import Array

_SHOWN = 5


def configure(parser: argparse.ArgumentParser) -> None:
    flags.add_inputs(parser)
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        metavar="FILE.npz",
        help="save the outputs; without it, print their largest values",
    )
    flags.add_model(parser)
    flags.add_optimisation(parser)


def main(args: argparse.Namespace, console: Console) -> int:
    from netc.driver import samples
    from netc.driver.compiler import build
    from netc.driver.job import Job
    from netc.ir import interpreter

    options = flags.options(args, target="ir")
    compiled = build(Job(options, console))
    given = samples.read_inputs(args.inputs, compiled.graph, options, console)
    outputs = interpreter.run(compiled.graph, samples.check_inputs(compiled.graph, given))
    console.flush()
    if args.output is None:
        for name, array in outputs.items():
            print(printable(name), _digest(array))
    else:
        sources = [*compiled.model.files, *(Path(spec.rpartition("=")[2]) for spec in args.inputs)]
        files.save({args.output: samples.npz(outputs)}, sources=sources)
    return 0


def _digest(array: Array) -> str:
    """The shape, and the largest values with their positions."""
    import numpy as np

    from netc.ir.types import describe

    values = np.atleast_1d(array.squeeze()).astype(np.float64)
    lines = [f"({describe(array.shape)})"]
    for flat in np.argsort(-values, axis=None, kind="stable")[:_SHOWN]:
        position = ",".join(map(str, np.unravel_index(flat, values.shape)))
        lines.append(f"  {position:>4}  {values.flat[flat]:.4g}")
    return "\n".join(lines)
