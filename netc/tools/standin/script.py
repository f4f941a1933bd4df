"""`python -m netc.dnn SCRIPT` and `python -m netc.caffe SCRIPT`."""

from __future__ import annotations

import argparse
import runpy
import sys
from collections.abc import Callable
from functools import partial
from importlib import import_module
from multiprocessing.context import get_spawning_popen
from pathlib import Path
from typing import Any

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
    options = {name: value for name, value in vars(args).items() if name in KEYWORDS}
    # argparse drops a `--` that directly follows the script.
    words = sys.argv[[*map(Path, sys.argv)].index(args.script, 1) :]
    folder = str(args.script.resolve().parent)
    sys.argv = _Arguments(words, partial(install, **options), folder, args.modules)
    runpy.run_path(str(args.script), run_name="__main__")


class _Arguments(list[str]):
    """A `sys.argv` that sets up its process for the script.

    A worker that `multiprocessing` spawns unpickles it before it imports the script again.
    """

    def __init__(
        self, words: list[str], install: Callable[[], None], folder: str, modules: list[str]
    ) -> None:
        super().__init__(words)
        self._setup = install, folder, modules
        install()
        sys.path.insert(0, folder)
        for name in modules:
            import_module(name)

    def __reduce__(self) -> tuple[Any, ...]:
        return (_Arguments, ([*self], *self._setup)) if get_spawning_popen() else (list, ([*self],))
