"""`python -m netc.dnn SCRIPT` and `python -m netc.caffe SCRIPT`."""

from __future__ import annotations

import argparse
import runpy
import sys
from collections.abc import Callable
from importlib import import_module
from pathlib import Path

from netc.driver.options import DECLARED
from netc.tools.standin.source import KEYWORDS


def run_script(module: str, install: Callable[..., None]) -> None:
    """Calls `install`, then runs the script on the command line as `python SCRIPT ARGS` would."""
    about = f"Runs an unchanged Python script with {module} installed."
    parser = argparse.ArgumentParser(f"python -m {module}", description=about, allow_abbrev=False)
    parser.add_argument(
        "--import",
        dest="modules",
        metavar="MODULE",
        action="append",
        default=[],
        help="import this first, such as a module of Python layers",
    )
    for name in KEYWORDS:
        option = DECLARED[name]
        parser.add_argument(*option.flags, dest=name, default=argparse.SUPPRESS, **option.parser)
    parser.add_argument("script", type=Path)
    parser.add_argument("arguments", nargs=argparse.REMAINDER)
    args = parser.parse_args()
    if not args.script.exists():
        parser.error(f"there is no file `{args.script}`")
    install(**{name: value for name, value in vars(args).items() if name in KEYWORDS})
    # argparse drops a `--` that directly follows the script.
    sys.argv = sys.argv[[*map(Path, sys.argv)].index(args.script, 1) :]
    sys.path.insert(0, str(args.script.resolve().parent))
    for name in args.modules:
        import_module(name)
    runpy.run_path(str(args.script), run_name="__main__")
