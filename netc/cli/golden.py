"""`netc golden record` and `netc golden check`."""

from __future__ import annotations

import argparse
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from netc.cli import console as messages
from netc.cli import flags, verify
from netc.cli.console import Console
from netc.support.diagnostics import listing, printable

if TYPE_CHECKING:
    from netc.tools.golden.outcome import Drift


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(required=True, metavar="ACTION")

    purpose = "start a golden set for a model, or add a target to one"
    record = actions.add_parser("record", help=purpose, description=purpose, allow_abbrev=False)
    record.set_defaults(action=_record)
    record.add_argument(
        "-o", "--output", type=Path, metavar="FOLDER", help="the set (default: STEM.golden)"
    )
    flags.add_force(record)
    verify.add_trial(record)
    verify.add_built(record, "pin this file in place of a fresh build")
    flags.add_model(record)
    flags.add_target(record)

    purpose = "compare models with their golden sets"
    check = actions.add_parser("check", help=purpose, description=purpose, allow_abbrev=False)
    check.set_defaults(action=_check)
    check.add_argument(
        "paths",
        nargs="*",
        type=Path,
        default=[Path()],
        metavar="PATH",
        help="a set, a folder that has sets under it, or a model (default: this folder)",
    )
    how = check.add_mutually_exclusive_group()
    how.add_argument("--update", action="store_true", help="accept what has changed")
    how.add_argument(
        "--numbers-only", action="store_true", help="pass a changed text if the numbers hold"
    )
    messages.add_flags(check)


def main(args: argparse.Namespace, console: Console) -> int:
    status: int = args.action(args, console)
    return status


def _record(args: argparse.Namespace, console: Console) -> int:
    from netc.tools.golden.actions import record

    if args.output == Path("-"):
        args.usage_error("a golden set is a folder, so -o cannot be -")
    folder = args.output or Path(f"{args.model.stem}.golden")
    options, trial = verify.build_options(args, console), verify.trial(args)
    outcome = record(
        options, folder, trial, console, console.flush, built=args.built, force=args.force
    )
    if drifts := [*outcome.changes, *outcome.faults]:
        _show(drifts, console)
        console.say(f"nothing was recorded in {folder}")
        return 1
    names = [*outcome.contents, *([str(args.built)] if args.built else [])]
    console.say(f"recorded {listing(names)} in {folder}")
    return 0


def _check(args: argparse.Namespace, console: Console) -> int:
    from netc.tools.golden.actions import check
    from netc.tools.golden.golden_set import find_sets

    failed = False
    for folder in dict.fromkeys(folder for path in args.paths for folder in find_sets(path)):
        outcome = check(folder, console, update=args.update, numbers_only=args.numbers_only)
        console.extend(outcome.notes)
        console.show()
        if outcome.faults or (outcome.changes and not args.update):
            _show([*outcome.changes, *outcome.faults], console)
            advice = "" if outcome.faults else "; if the change is meant, `--update` accepts it"
            result, failed = f"FAILED{advice}", True
        else:
            result = f"updated {listing(outcome.contents)}" if outcome.contents else "ok"
        if result != "ok" or not console.quiet:
            print(printable(f"{folder}: {result}"), flush=True)
    return int(failed)


def _show(drifts: Iterable[Drift], console: Console) -> None:
    for drift in drifts:
        console.print(drift.diagnostic)
        if drift.diff:
            print(drift.diff, end="\n\n", flush=True)
