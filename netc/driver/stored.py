"""Options as JSON, for golden sets and manifests. Paths are relative to where it lies."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from netc.driver.options import DECLARED, Options
from netc.support.settings import StrPath


def relative(path: StrPath, folder: Path) -> str:
    # A folder may be a link, where `..` is not what it seems. A file that is one stays as named.
    located = Path(path).parent.resolve() / Path(path).name
    return Path(os.path.relpath(located, folder.resolve())).as_posix()


def options_to_json(options: Options, folder: Path, *, defaults: bool = False) -> dict[str, Any]:
    """The options that differ from their default, or with `defaults` all of them."""
    chosen, stored = options.keywords(), {}
    for name, declared in DECLARED.items():
        value = chosen.get(name, declared.default)
        if declared.holds_paths and isinstance(value, str | os.PathLike):
            value = relative(value, folder)
        elif name == "plugins":
            value = [_plugin_to_json(plugin, folder) for plugin in value]
        if defaults or _plain(value) != _plain(declared.default):
            stored[name] = _plain(value)
    return stored


def options_from_json(stored: Mapping[str, Any], folder: Path) -> Options:
    def located(path: str) -> Path:
        whole = folder / path
        return whole.parent.resolve().joinpath(whole.name) if ".." in whole.parts else whole

    values = dict(stored)
    for name, declared in DECLARED.items():
        if declared.holds_paths and isinstance(values.get(name), str):
            values[name] = _short(located(values[name]))
    values["plugins"] = [
        located(name) if "/" in name else name for name in values.get("plugins", ())
    ]
    return Options.of(**values)


def _plugin_to_json(plugin: StrPath, folder: Path) -> str:
    """A file is told from a module by its slash."""
    is_file = str(plugin).endswith(".py") or Path(plugin).is_file()
    return f"./{relative(plugin, folder)}" if is_file else str(plugin)


def _short(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def _plain(value: object) -> Any:
    return json.loads(json.dumps(value, default=str))
