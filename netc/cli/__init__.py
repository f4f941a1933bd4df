"""The command line. A command is a module here with `configure(parser)` and `main(args, console)`.

Only the chosen command is imported, and it imports NumPy no earlier than in its `main`.
"""

from __future__ import annotations

import argparse
import gc
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

import netc
from netc.cli import truncation
from netc.cli.console import Console
from netc.cli.help import Parser
from netc.support import files
from netc.support.diagnostics import NetcError, error

COMMANDS = {
    "compile": "compile a model; `netc MODEL` is short for this",
    "run": "run a model on images or arrays",
    "dump": "save every blob of a forward pass, and its gradients",
    "verify": "compare a compiled model with its source, layer by layer",
    "info": "list layers, shapes, parameters, FLOPs and memory",
    "golden": "record golden files for a model, or check it against them",
    "bench": "time a compiled model and each of its layers",
    "completion": "print the completion script for a shell",
}


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    if "_ARGCOMPLETE" in os.environ:
        import_module("netc.cli.completion").answer()
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name need not fit its encoding, such as cp1252
        sys.stdout.reconfigure(errors="backslashreplace")
    if not words or words[0] in ("-h", "--help", "--version"):
        _overview().parse_args(words)
    command = words.pop(0) if words[0] in COMMANDS else "compile"
    args = _parse(command_parser(command), words)
    console = Console(args)
    if argv is None:  # the process is netc's own
        truncation.report_bus_errors(console)
    gc.set_threshold(100_000)  # a graph is many small objects that stay alive
    try:
        status = _run(command, args, console)
        sys.stdout.flush()
    except NetcError as failure:
        return console.fail(failure)
    except MemoryError:
        return console.fail(error("out-of-memory", "the model needs more memory than there is"))
    except KeyboardInterrupt:
        console.write("netc: interrupted")
        return 130
    except OSError as fault:
        # Python would flush standard output again at exit, and complain again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(fault, BrokenPipeError):
            return 1
        return console.fail(
            error("cannot-write", f"{fault.filename or 'the output'}: {fault.strerror}")
        )
    return status


def _parse(parser: argparse.ArgumentParser, words: list[str]) -> argparse.Namespace:
    args, rest = parser.parse_known_args(words)
    # argparse gives up on an optional positional once a flag follows the one before it.
    if len(rest) == 1 and not rest[0].startswith("-") and getattr(args, "weights", "") is None:
        args.weights = Path(rest.pop())
    if rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    return args


def _run(command: str, args: argparse.Namespace, console: Console) -> int:
    files.forget_mappings()
    try:
        status: int = import_module(f"netc.cli.{command}").main(args, console)
    except Exception:
        files.check_unchanged(files.mapped())  # whatever failed, this would be the cause
        raise
    console.flush()
    return status


def command_parser(command: str) -> argparse.ArgumentParser:
    parser = Parser(prog=f"netc {command}", description=COMMANDS[command], allow_abbrev=False)
    import_module(f"netc.cli.{command}").configure(parser)
    parser.set_defaults(usage_error=parser.error)
    return parser


def _overview() -> argparse.ArgumentParser:
    commands = "\n".join(f"  {name:12}{purpose}" for name, purpose in COMMANDS.items())
    parser = argparse.ArgumentParser(
        "netc",
        usage="netc [COMMAND] MODEL [WEIGHTS] [options]",
        description=f"{netc.__doc__}\n\n  netc deploy.prototxt net.caffemodel -O2 --target=onnx",
        epilog=f"commands:\n{commands}\n\n`netc COMMAND --help` shows its usual options.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"netc {netc.__version__}")
    parser.add_argument("MODEL", help=argparse.SUPPRESS)
    return parser
