"""The files that describe a build: its depfile and its manifest."""

from __future__ import annotations

import argparse
from collections.abc import Iterable, Sequence
from pathlib import Path

from netc.cli import depfile
from netc.driver.options import Options
from netc.passes.quantize import SUFFIX
from netc.support import files


def add_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("as a build step")
    group.add_argument(
        "--depfile", type=_file, metavar="FILE", help="list the files that were read"
    )
    group.add_argument(
        "--depfile-for",
        choices=depfile.READERS,
        help="allow the names that only this tool can read (default: both must)",
    )
    group.add_argument(
        "--manifest", type=_file, metavar="FILE", help="record the version, options and hashes"
    )
    group.add_argument(
        "--save-calibration",
        type=_file,
        metavar="FILE",
        help="int8: save what `--calibrate` takes in place of the samples",
    )
    group.add_argument(
        "--verify", action="store_true", help="write nothing unless `netc verify` would pass"
    )


def _file(given: str) -> Path:
    if given == "-" or files.is_folder(given):
        raise argparse.ArgumentTypeError(f"expected the name of a file, not {given!r}")
    return Path(given)


def check_usage(args: argparse.Namespace) -> None:
    if args.output == "-" and (args.depfile or args.manifest):
        args.usage_error("--depfile and --manifest describe files, so -o cannot be -")
    if args.depfile_for and not args.depfile:
        args.usage_error("--depfile-for needs --depfile")


def with_records(
    outputs: files.Files, sources: Sequence[Path], options: Options, args: argparse.Namespace
) -> files.Files:
    """The outputs, with the depfile and the manifest that were asked for."""
    files.check_distinct([*outputs, *filter(None, (args.manifest, args.depfile))])
    if args.manifest:
        from netc.cli.manifest import with_manifest

        outputs = with_manifest(outputs, args.manifest, options, sources)
    if args.depfile:
        text = depfile.depfile(next(iter(outputs)), sources, args.depfile_for)
        outputs = {**outputs, args.depfile: text}
    return outputs


def typed(args: argparse.Namespace) -> list[Path]:
    return [
        *files.typed(args.depfile, ".d", ".dep"),
        *files.typed(args.manifest, ".json"),
        *files.typed(args.save_calibration, SUFFIX),
    ]


def earlier_outputs(args: argparse.Namespace, outputs: Iterable[Path]) -> list[Path]:
    """The outputs that the earlier manifest shows to be netc's. A copy has lost its stamp."""
    if not args.manifest:
        return []
    from netc.cli.manifest import unchanged_outputs

    return unchanged_outputs(args.manifest, outputs)
