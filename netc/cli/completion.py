"""`netc completion`, and the answers to Tab that its script asks netc for."""

from __future__ import annotations

import argparse
import os

from netc import cli
from netc.cli import console as messages
from netc.cli.console import Console


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", choices=("bash", "zsh", "fish"), help="the shell's name")
    messages.add_flags(parser)


def main(args: argparse.Namespace, console: Console) -> int:
    from argcomplete.shell_integration import shellcode

    print(shellcode(["netc"], shell=args.shell))
    return 0


def answer() -> None:
    """Gives the shell the words that may follow on the line being typed, and ends the process."""
    import argcomplete
    from argcomplete.completers import FilesCompleter

    *typed, _ = f"{os.environ['COMP_LINE'][: int(os.environ['COMP_POINT'])]}.".split()
    command = next(iter(typed[1:]), "")
    parser = cli.command_parser(command if command in cli.COMMANDS else "compile")
    if command in cli.COMMANDS:
        os.environ["_ARGCOMPLETE"] = "2"  # how many words come before the parser's own
    files, commands = FilesCompleter(), [] if command else [*cli.COMMANDS]
    argcomplete.autocomplete(
        parser,
        always_complete_options=False,
        default_completer=lambda **state: [*commands, *files(**state)],  # type: ignore[arg-type]
    )
