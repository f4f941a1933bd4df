"""The list of files that a build read, in the syntax that Make and Ninja share."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path

from netc.support.diagnostics import error

READERS = ("make", "ninja")

# What neither has an escape for. To Make these are a recipe, an assignment, an archive, a home or
# a directive. Ninja ends a name at any sign that compilers do not write.
_UNREADABLE = {
    "make": r"[\0-\x1f;=|\\]|\)$|^~|^\.[A-Z_]+$",
    "ninja": r"""[\0-\x1f\x7f;|\\*?&'"^<>`]""",
}
_WILDCARD = r"[*?\[]"  # Make has an escape for these, which Ninja takes for part of the name


def depfile(output: Path, sources: Sequence[Path], reader: str | None = None) -> list[bytes]:
    """Returns the rule for `output`, and an empty one for each source, in case it is deleted."""
    names = [_escaped(_readable(source, reader), reader) for source in sources]
    rule = " \\\n  ".join([f"{_escaped(output, reader, is_target=True)}:", *names])
    empty_rules = (f"\n{name}:\n" for name in names if "%" not in name)
    return [os.fsencode(f"{rule}\n" + "".join(empty_rules))]


def _readable(source: Path, reader: str | None) -> Path:
    """Makes a path relative if it would be misread: the cause is often a folder further up."""
    if source.is_absolute() and _misread(source, reader):
        from netc.driver.stored import relative

        return Path(relative(source, Path()))
    return source


def _misread(path: Path, reader: str | None, *, is_target: bool = False) -> tuple[str, str] | None:
    """A tool that cannot read the name, and the part that it stumbles on."""
    patterns = [(tool, _UNREADABLE[tool]) for tool in READERS if reader in (tool, None)]
    if reader is None:
        patterns.append(("make", _WILDCARD))
    if is_target and reader != "ninja":
        patterns.append(("make", "%"))  # it would make a pattern rule
    for tool, pattern in patterns:
        if found := re.search(pattern, path.as_posix()):
            return tool, found[0]
    return None


def _escaped(path: Path, reader: str | None, *, is_target: bool = False) -> str:
    if fault := _misread(path, reader, is_target=is_target):
        tool, part = fault
        message = f"a depfile cannot name `{path}`, since {tool.title()} would misread `{part}`"
        advice = "rename the file, or link to it under a plain name"
        for other in READERS:
            if not _misread(path, other, is_target=is_target):
                advice += f"; for {other.title()} alone, pass `--depfile-for {other}`"
        raise error("bad-option", message, help=advice)
    special = f"[ #:]|{_WILDCARD}" if reader == "make" else "[ #:]"
    return re.sub(special, r"\\\g<0>", path.as_posix()).replace("$", "$$")
