"""A model's files, held in memory: they may be gone by the time that a part of it is compiled."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence, Sized
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeAlias

from netc.driver.job import Job
from netc.driver.options import Options
from netc.driver.outline import Outline
from netc.formats.identify import identify, is_text, read_checked
from netc.frontends.model import Model
from netc.frontends.reading import Reading
from netc.ir import Array
from netc.support import files
from netc.support.diagnostics import NetcError, Report, error, listing, suggest

FileOrBuffer: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview | Array

_CHOSEN_BY_CALLS = ("model", "weights", "outputs", "dynamic", "set_blobs")
KEYWORDS = [name for name in Reading.declared() if name not in _CHOSEN_BY_CALLS]
# Other faults wait for `forward`, which may not need their layer or may come after blobs are set.
_UNREADABLE = ("cannot-read", "wrong-file", "damaged", "syntax")

defaults: dict[str, Any] = {}  # keywords for every net, from `install`


def is_given(file: FileOrBuffer | None) -> bool:
    if not isinstance(file, os.PathLike | Sized | None):
        raise error("bad-option", f"a model is a path or a buffer, not {file!r}")
    return file is not None and (isinstance(file, os.PathLike) or len(file) > 0)


@dataclass(frozen=True)
class Source:
    options: Options
    contents: Mapping[Path, bytes]
    runtime: str | None  # the name of the one that the caller chose

    @classmethod
    def of(
        cls,
        given: Sequence[FileOrBuffer | None],
        options: Mapping[str, Any],
        *,
        in_any_order: bool = False,
    ) -> Source:
        """Reads a model and then its weights, if any. `in_any_order`, the model is the text."""
        options = {**defaults, **options}
        runtime = options.pop("runtime", None)
        if unknown := [name for name in options if name not in KEYWORDS]:
            advice = suggest(unknown[0], KEYWORDS) or f"it takes {listing(KEYWORDS, 20)}"
            raise error("bad-option", f"a net does not take {listing(unknown)}", help=advice)
        held = [_held(x, i) for i, x in enumerate(given, 1) if x is not None and is_given(x)]
        if not held or not (in_any_order or is_given(given[0])):
            raise error("bad-option", "no model was given")
        if in_any_order:
            held.sort(key=lambda file: not is_text(file[1]))
        (model, data), *weights = held
        if not weights:  # under its own name, a caffemodel beside it would be read unasked
            model = Path(f"<{model.name.strip('<>')}>")
        path = weights[0][0] if weights else None
        chosen = Options.of(model=model, weights=path, target="ir", **options)
        return cls(chosen, {model: data, **dict(weights)}, runtime)

    def outline(self) -> Outline:
        """Reads every layer, whether or not it can be lowered."""
        with files.in_memory(self.contents):
            try:
                outline = Outline.read(self.options)
            except NetcError as failure:
                if failure.diagnostics[-1].code != "missing-shape":
                    raise
                is_cfg = identify(self.options.reading.model, None) == "darknet"  # or Torch7
                shapes = {"data" if is_cfg else "input": [*"NCHW"]}
                outline = Outline.read(self.options.replace(input_shapes=shapes))
        if fatal := [found for found in outline.diagnostics if found.code in _UNREADABLE]:
            raise NetcError(*fatal)
        return outline

    def lower(self, report: Report, **reading: Any) -> Model:
        """Lowers the model with these fields of `Reading` replaced."""
        options = replace(self.options, reading=replace(self.options.reading, **reading))
        with files.in_memory(self.contents):
            return Job(options, report).prepare(needs_values=options.reading.weights is not None)


def _held(file: FileOrBuffer, number: int) -> tuple[Path, bytes]:
    if isinstance(file, str | os.PathLike):
        return Path(file), bytes(read_checked(Path(file)))
    return Path(f"<buffer {number}>"), bytes(file)
