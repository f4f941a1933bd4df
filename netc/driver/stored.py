"""Options as JSON, for golden sets and manifests. Paths are relative to where it lies."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from netc.driver.options import DECLARED, Options
from netc.support.diagnostics import error
from netc.support.settings import StrPath


def relative(path: StrPath, folder: Path) -> str:
    """The way from `folder` to `path`, or the whole path if it is on another drive."""
    # A folder may be a link, where `..` is not what it seems. A file that is one stays as named.
    located = Path(path).parent.resolve() / Path(path).name
    if located.drive.lower() != folder.resolve().drive.lower():
        return located.as_posix()
    return Path(os.path.relpath(located, folder.resolve())).as_posix()


def options_to_json(options: Options, folder: Path, *, defaults: bool = False) -> dict[str, Any]:
    """The options that differ from their default, or with `defaults` all of them."""
    chosen, stored = options.keywords(), {}
    for name, declared in DECLARED.items():
        value = chosen.get(name, declared.default)
        if declared.holds_paths:
            value = _with_paths(value, lambda path: relative(path, folder))
        elif name == "plugins":
            value = [_plugin_to_json(plugin, folder) for plugin in value]
        if defaults or _plain(value) != _plain(declared.default):
            stored[name] = _plain(value)
    return stored


def located(path: StrPath, folder: Path) -> Path:
    """The inverse of `relative`."""
    whole = folder / path
    return _short(whole.parent.resolve().joinpath(whole.name) if ".." in whole.parts else whole)


def options_from_json(stored: Mapping[str, Any], folder: Path) -> Options:
    values = dict(stored)
    for name, declared in DECLARED.items():
        if declared.holds_paths and name in values:
            values[name] = _with_paths(values[name], lambda path: located(path, folder))
    values["plugins"] = [
        located(name, folder) if "/" in name else name for name in values.get("plugins", ())
    ]
    return Options.of(**values)


def _with_paths(value: Any, change: Callable[[StrPath], object]) -> Any:
    """Applies `change` to an option's path, or to each path among the values of its mapping."""
    if not isinstance(value, Mapping):
        return change(value) if isinstance(value, str | os.PathLike) else value
    for key, each in value.items():
        if not isinstance(each, str | os.PathLike):
            message = f"the value for `{key}` can be recorded only as a file"
            raise error("bad-option", message, help="save it as a `.npy`, and give its path")
    return {key: change(path) for key, path in value.items()}


def _plugin_to_json(plugin: StrPath, folder: Path) -> str:
    """A module's name, or a file's path, which always has a slash."""
    is_file = str(plugin).endswith(".py") or Path(plugin).is_file()
    return os.path.join("./", relative(plugin, folder)) if is_file else str(plugin)  # noqa: PTH118


def _short(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def _plain(value: object) -> Any:
    return json.loads(json.dumps(value, default=str))
