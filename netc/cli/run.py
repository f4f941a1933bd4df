"""`netc run`."""

from __future__ import annotations

import argparse
from pathlib import Path

from netc.cli import flags
from netc.cli.console import Console
from netc.support import files
from netc.support.diagnostics import printable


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
        help="leave out weaker boxes (default: print all, draw from 0.3)",
    )
    flags.add_model(parser)
    flags.add_target(parser)


def main(args: argparse.Namespace, console: Console) -> int:
    from netc.driver.compiler import Compiled
    from netc.driver.job import Job
    from netc.passes.edits.detections import DARKNET_THRESHOLDS, lacks_rows
    from netc.tools.run.session import Request, Session

    if not args.force:
        files.check_format(args.output, ".npz")
    options = flags.options(args, target=args.target or "ir")
    job = Job(options, console)
    model = job.prepare()
    if (args.labels, args.draw, args.min_score) != (None, None, None) and lacks_rows(model.graph):
        lowers_score = args.min_score is not None and model.region_thresholds
        thresholds = (min(max(args.min_score, 0), 1), DARKNET_THRESHOLDS[1]) if lowers_score else ()
        job = Job(options.replace(detections="all", thresholds=thresholds), console)
        model = job.prepare()
    compiled = Compiled.of(job, model)
    request = Request(args.inputs, args.output, args.labels, args.draw, args.min_score, args.force)
    session = Session(compiled, request)
    for done, sample in enumerate(session.samples):
        console.progress(sample.name, done, len(session.samples))
        result = session.run(sample)
        console.flush()
        session.save(result, done)
        if args.output is None and args.draw != "-":
            print(*map(printable, session.digest(result)), sep="\n", flush=True)
    return 0
