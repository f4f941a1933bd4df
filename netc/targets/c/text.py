"""C source as text. Whatever comes from a model passes through here, and so stays data."""

from __future__ import annotations

import math
import re
import textwrap
from collections.abc import Iterable

import numpy as np

_BYTES = [
    chr(byte) if 32 <= byte < 127 and chr(byte) not in '"\\?' else f"\\{byte:03o}"
    for byte in range(256)
]


def string(data: str | bytes | memoryview) -> str:
    """A literal. `?` is escaped too, since it can begin a trigraph."""
    raw = data.encode(errors="backslashreplace") if isinstance(data, str) else data
    return f'"{"".join(map(_BYTES.__getitem__, raw))}"'


def comment(text: str) -> str:
    harmless = re.sub(r"[^\w ,.:/()'`=+-]", "_", text, flags=re.ASCII)
    return f"/* {textwrap.fill(harmless, 94, subsequent_indent='   ')} */"


def identifier(name: str) -> str:
    word = re.sub(r"\W", "_", name, flags=re.ASCII)
    return word if word[:1].isalpha() else f"net_{word}"


def number(value: float) -> str:
    with np.errstate(over="ignore"):
        single = np.float32(value)
    if math.isfinite(single):
        return f"{single!s}f"
    return "NAN" if math.isnan(single) else "INFINITY" if single > 0 else "-INFINITY"


def braces(items: Iterable[object]) -> str:
    return f"{{{', '.join(map(str, items))}}}"


def designated(**members: object) -> str:
    """An initialiser of the members that are not zero."""
    return braces(f".{name} = {value}" for name, value in members.items() if value)


def indented(lines: Iterable[str]) -> list[str]:
    return [f"    {part}" for line in lines for part in line.split("\n")]


def wrapped(line: str) -> str:
    """A long statement, broken after commas. It must hold no string."""
    glued = re.sub(r"(?<!,) |(?<=\(net,) ", "\0", line)
    filled = textwrap.fill(
        glued, 96, subsequent_indent="    ", break_long_words=False, break_on_hyphens=False
    )
    return filled.replace("\0", " ")


def function(head: str, body: Iterable[str]) -> str:
    return "\n".join([f"{head} {{", *indented(body), "}"])
