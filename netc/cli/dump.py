"""`netc dump`."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from netc.cli import flags
from netc.cli.console import Console
from netc.support import files
from netc.support.diagnostics import counted, listing

if TYPE_CHECKING:
    from netc.ir import Array, Graph


def configure(parser: argparse.ArgumentParser) -> None:
    flags.add_inputs(parser)
    parser.add_argument(
        "--backward", action="store_true", help="also save the gradients of the net's loss"
    )
    parser.add_argument(
        "--format",
        dest="dump_format",
        choices=("npz", "binaryproto"),
        default="npz",
        help="binaryproto is a file for each blob, as Caffe's dump_network wrote (default: npz)",
    )
    parser.add_argument(
        "-o",
        "--output",
        metavar="FILE.npz|PREFIX",
        help="the file, or the prefix or folder of the files (default: from the model's stem)",
    )
    flags.add_model(parser)


def main(args: argparse.Namespace, console: Console) -> int:
    from netc.driver import samples
    from netc.driver.job import Job
    from netc.tools.dump import binaryproto
    from netc.tools.dump.snapshot import Snapshot

    options = flags.options(args, target="ir")
    model = Job(options, console).prepare()
    graph = model.graph
    given = samples.read_inputs(args.inputs, graph, options, console)
    inputs = samples.check_inputs(graph, given | _zeros_for_missing(graph, given, console))
    if args.backward and not graph.loss_weights:
        advice = "add a loss layer, or give a layer a `loss_weight`"
        console.warn("no-loss", "the net has no loss, so every gradient is zero", help=advice)
    console.flush()

    snapshot = Snapshot(model, inputs, backward=args.backward)
    contents: files.Files
    if args.dump_format == "npz":
        output = args.output or f"{options.reading.model.stem}.npz"
        contents = {Path(output): samples.npz(dict(snapshot.named()))}
    else:
        output = args.output or f"{options.reading.model.stem}.dump/"
        contents = binaryproto.contents(snapshot, output, options.reading)
    sources = [*model.files, *(Path(spec.rpartition("=")[2]) for spec in args.inputs)]
    files.save(contents, sources=sources)
    what = counted(len(snapshot.versions), "blob") + " and their gradients" * args.backward
    console.say(f"saved {what} to {output}" + f" ({len(contents):,} files)" * (len(contents) > 1))
    return 0


def _zeros_for_missing(graph: Graph, given: dict[str, Array], console: Console) -> dict[str, Array]:
    """As in Caffe, an input that nobody fills holds zeros. One of unknown size stays missing."""
    import numpy as np

    zeros = {
        name: np.zeros(shape, np.float32)
        for name, value in graph.inputs.items()
        if name not in given
        and len(shape := [dim for dim in value.shape if isinstance(dim, int)]) == value.rank
    }
    if zeros:
        message = f"no value was given for {listing(zeros)}, so the dump is of zeros there"
        console.warn("zero-input", message, help=f"pass `--input {next(iter(zeros))}=FILE`")
    return zeros
