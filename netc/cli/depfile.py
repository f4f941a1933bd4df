"""The list of files that a build read, in the syntax that Make and Ninja share."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path

from netc.support.diagnostics import NetcError, error

# Make would read these as a recipe, an assignment, a wildcard, an archive, a home or a directive,
# and it has no escape for them that Ninja understands too.
_UNWRITABLE = re.compile(r"[\0-\x1f;=|*?\\]|\)$|^~|^\.[A-Z_]+$")


def depfile(output: Path, sources: Sequence[Path]) -> list[bytes]:
    """Each source also gets an empty rule, so that deleting one does not stop Make."""
    if "%" in output.as_posix():  # which would make it a pattern rule
        raise _refusal(output, "%")
    names = [*map(_escaped, sources)]
    rule = " \\\n  ".join([f"{_escaped(output)}:", *names])
    empty_rules = (f"\n{name}:\n" for name in names if "%" not in name)
    return [os.fsencode(f"{rule}\n" + "".join(empty_rules))]


def _escaped(path: Path) -> str:
    if found := _UNWRITABLE.search(path.as_posix()):
        raise _refusal(path, found[0])
    return re.sub(r"[ #:]", r"\\\g<0>", path.as_posix()).replace("$", "$$")


def _refusal(path: Path, part: str) -> NetcError:
    message = f"a depfile cannot name `{path}`, since Make gives `{part}` a meaning"
    return error("bad-option", message, help="rename the file, or link to it under a plain name")
