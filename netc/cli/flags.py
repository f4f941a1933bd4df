"""The flags that commands share. They follow from the fields of the groups of options."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

from netc.cli import console
from netc.driver.options import DECLARED, NETWORK_GROUPS, TARGET_GROUPS, Options, declared_in
from netc.passes import Build
from netc.passes.edits import Edits
from netc.support.settings import Settings


def add_model(parser: argparse.ArgumentParser, **model: Any) -> None:
    """Adds the model, the options that say how to read it, and those for messages."""
    parser.add_argument("model", **DECLARED["model"].parser, **model)
    parser.add_argument(
        "weights", nargs="?", type=Path, action=Once, metavar="WEIGHTS", help="the same as -w"
    )
    for group in NETWORK_GROUPS:
        _add(parser, group)
    console.add_flags(parser)


def add_target(parser: argparse.ArgumentParser) -> None:
    _add(parser, Build)
    _add(parser, *TARGET_GROUPS)


def add_output(parser: argparse.ArgumentParser, metavar: str, help: str) -> None:
    """Adds `-o` and `--force`. The path stays text, since a final slash matters."""
    parser.add_argument("-o", "--output", type=_not_empty, metavar=metavar, help=help)
    add_force(parser)


def add_force(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--force", action="store_true", help="replace files that netc did not write"
    )


def add_inputs(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--input",
        dest="inputs",
        action="append",
        default=[],
        metavar="NAME=FILE",
        help=".npy, binaryproto, .t7iosb, an image or a folder of them; repeatable",
    )


def options(args: argparse.Namespace, **overrides: Any) -> Options:
    given = {name: getattr(args, name, None) for name in DECLARED} | overrides
    return Options.of(**{name: value for name, value in given.items() if value is not None})


def _not_empty(path: str) -> str:
    """Refuses an empty path, as from an unset shell variable, which would mean this folder."""
    if not path:
        raise argparse.ArgumentTypeError("the path is empty")
    return path


def _add(parser: argparse.ArgumentParser, *groups: type[Settings]) -> None:
    section = parser.add_argument_group(groups[0].title)
    for name, declared in declared_in(*groups).items():
        if declared.flags:
            # A second `-O` overrides the first, but a second file or edit asks for both.
            is_single = declared.holds_paths or Edits in groups
            keywords = {"action": Once if is_single else "store", **declared.parser}
            section.add_argument(*declared.flags, dest=name, default=None, **keywords)


class Once(argparse.Action):
    """Refuses a second value, where argparse would drop the first without a word."""

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        values: Any,
        option_string: str | None = None,
    ) -> None:
        earlier = getattr(namespace, self.dest)
        if earlier is None:
            setattr(namespace, self.dest, values)
        elif values not in (None, earlier):
            flag = option_string or DECLARED[self.dest].flags[0]
            parser.error(f"{flag} takes one value, but both {earlier} and {values} were given")
