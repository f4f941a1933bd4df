"""The command line. A command is a module here with `configure(parser)` and `main(args, console)`.

Only the chosen command is imported, and it imports NumPy no earlier than in its `main`.
"""

from __future__ import annotations

import argparse
import gc
import os
import sys
from collections.abc import Sequence
from importlib import import_module

import netc
from netc.cli.console import Console
from netc.support.diagnostics import NetcError, error

COMMANDS = {
    "compile": "compile a model; `netc MODEL` is short for this",
    "run": "run a model in NumPy",
    "dump": "save every blob of a forward pass, and its gradients",
    "verify": "compare a compiled model with its source, layer by layer",
    "info": "list layers, shapes, parameters, FLOPs and memory",
    "golden": "record golden files for a model, or check it against them",
    "bench": "time a compiled model and each of its layers",
    "completion": "print the completion script for a shell",
}


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    if not words or words[0] in ("-h", "--help", "--version"):
        _overview().parse_args(words)
    command = words.pop(0) if words[0] in COMMANDS else "compile"
    args = command_parser(command).parse_args(words)
    console = Console(args)
    gc.set_threshold(100_000)  # a graph is many small objects that stay alive
    try:
        status: int = import_module(f"netc.cli.{command}").main(args, console)
        console.flush()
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


def command_parser(command: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        f"netc {command}", description=COMMANDS[command], allow_abbrev=False
    )
    import_module(f"netc.cli.{command}").configure(parser)
    parser.set_defaults(usage_error=parser.error)
    return parser


def _overview() -> argparse.ArgumentParser:
    commands = "\n".join(f"  {name:12}{purpose}" for name, purpose in COMMANDS.items())
    parser = argparse.ArgumentParser(
        "netc",
        usage="netc [COMMAND] MODEL [options]",
        description=f"{netc.__doc__}\n\n  netc deploy.prototxt -w net.caffemodel -O2 --target=onnx",
        epilog=f"commands:\n{commands}\n\n`netc COMMAND --help` lists the options of each.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"netc {netc.__version__}")
    parser.add_argument("MODEL", help=argparse.SUPPRESS)
    return parser
