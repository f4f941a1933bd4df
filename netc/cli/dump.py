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
    flags.add_output(
        parser,
        "FILE.npz|PREFIX",
        "the file, or the prefix or FOLDER/ of the files (default: from the model's stem)",
    )
    flags.add_model(parser)


def main(args: argparse.Namespace, console: Console) -> int:
    from netc.driver.arrays import npz
    from netc.driver.job import Job
    from netc.driver.samples import Samples, check_inputs
    from netc.tools.dump import binaryproto
    from netc.tools.dump.snapshot import Snapshot

    options = flags.options(args, target="ir")
    if args.dump_format == "npz" and not args.force:
        files.check_format(args.output, ".npz")
    if args.dump_format == "binaryproto" and args.output == "-":
        args.usage_error("--format binaryproto writes a file for each blob, so -o cannot be -")
    model = Job(options, console).prepare()
    graph = model.graph
    samples = Samples(args.inputs, model, options, console)
    given = samples.only("netc dump").arrays
    inputs = check_inputs(graph, given | _zeros_for_missing(graph, given, console))
    if args.backward and not graph.loss_weights:
        advice = "add a loss layer, or give a layer a `loss_weight`"
        console.warn("no-loss", "the net has no loss, so every gradient is zero", help=advice)
    console.flush()

    snapshot = Snapshot(model, inputs, backward=args.backward)
    contents: files.Files
    if args.dump_format == "npz":
        path = files.output_path(args.output, f"{options.reading.model.stem}.npz")
        output, contents = str(path), {path: npz(dict(snapshot.named()))}
    else:
        output = args.output or f"{options.reading.model.stem}.dump/"
        contents = binaryproto.contents(snapshot, output, options.reading)
        files.check_room(Path(output), contents)
    files.save(
        contents,
        sources=[*model.files, *samples.files],
        typed=files.typed(args.output, ".npz"),
        force=args.force,
    )
    what = counted(len(snapshot.versions), "blob")
    if args.backward:
        what += " and their gradients"
    where = f"{output} ({len(contents):,} files)" if len(contents) > 1 else output
    console.say(f"saved {what} to {where}")
    return 0


def _zeros_for_missing(graph: Graph, given: dict[str, Array], console: Console) -> dict[str, Array]:
    """Zeros for each input of a known size that was not given, as in Caffe."""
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
