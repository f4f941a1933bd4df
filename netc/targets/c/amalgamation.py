"""Joins files of the C library into one text, by inlining their `#include "..."` lines."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path

LIBRARY = Path(__file__).resolve().with_name("library")

_INCLUDE = re.compile(
    r'^#define SIMD_SOURCE "(?P<simd>.+)"\n#include "(?:\.\./)?each_isa\.h"\n'
    r'|^#include "(?P<name>.+)"\n',
    re.MULTILINE,
)


def amalgamate(names: Iterable[str]) -> str:
    """These files and all that they include, each once, with the source of each header."""
    return re.sub(r"\n{3,}", "\n\n", "\n".join(_linked(names, {})))


def inline(names: Iterable[str]) -> str:
    """These files and all that they include, as one translation unit."""
    seen: dict[Path, None] = {}
    return "\n".join(_inlined(LIBRARY / name, seen) for name in names)


def needed_sources(names: Iterable[str]) -> list[str]:
    """The `.c` files that `amalgamate` would take."""
    seen: dict[Path, None] = {}
    _linked(names, seen)
    return [path.relative_to(LIBRARY).as_posix() for path in seen if path.suffix == ".c"]


def for_each_isa(code: str) -> str:
    """Repeats vector code for each instruction set, as `each_isa.h` does with a file."""
    lines = re.findall(r"^#if NETC_.*?^#endif\n", _read(LIBRARY / "each_isa.h"), re.M | re.S)
    return "".join(lines).replace("#include SIMD_SOURCE", code.strip())


def _linked(names: Iterable[str], seen: dict[Path, None]) -> list[str]:
    texts = [_inlined(LIBRARY / name, seen) for name in names]
    while unlinked := [
        x for path in seen if (x := path.with_suffix(".c")) not in seen and x.exists()
    ]:
        texts += (_inlined(source, seen) for source in unlinked)
    return texts


def _inlined(path: Path, seen: dict[Path, None]) -> str:
    if path in seen:
        return ""
    seen[path] = None

    def included(line: re.Match[str]) -> str:
        if line["simd"]:
            return for_each_isa(_vector_code(LIBRARY / line["simd"]))
        if "simd/" in line["name"]:
            return _vector_code(path.parent / line["name"])
        return _inlined((path.parent / line["name"]).resolve(), seen)

    return _INCLUDE.sub(included, _read(path)) + "\n"


def _vector_code(path: Path) -> str:
    """A file of `simd/`, which may come many times, without what lets it compile alone."""
    return re.sub(r'(?m)^#include ".*"\n', "", _read(path))


def _read(path: Path) -> str:
    return path.read_text(encoding="utf-8")
