"""A model's bytes. They are held from loading on, since its files may go before it first runs."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from netc.driver.compiler import Compiled, build
from netc.driver.job import Job
from netc.driver.options import Options
from netc.driver.outline import Outline
from netc.formats.identify import is_text, read_checked
from netc.frontends.model import Model
from netc.ir import Array
from netc.support import files
from netc.support.diagnostics import NetcError, Report, error, listing

FileOrBuffer: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview | Array

_OPTIONS = (
    *("plugins", "ignore_fields", "implied_crop", "bn_blob", "proposal"),
    *("allow_missing_weights", "deploy", "stages", "level"),
)
# Other faults wait for `forward`, which may not need their layer or may come after blobs are set.
_UNREADABLE = ("cannot-read", "wrong-file", "damaged", "syntax")


def is_given(file: FileOrBuffer) -> bool:
    return isinstance(file, os.PathLike) or len(file) > 0


@dataclass(frozen=True)
class Source:
    options: Options
    contents: Mapping[Path, bytes]

    @classmethod
    def of(
        cls, model: FileOrBuffer | None, weights: FileOrBuffer | None, options: Mapping[str, Any]
    ) -> Source:
        if model is None or not is_given(model):
            raise error("bad-option", "no model was given")
        given = [model, weights] if weights is not None and is_given(weights) else [model]
        return cls._of_held([_held(file, i) for i, file in enumerate(given, 1)], options)

    @classmethod
    def of_either(cls, given: Sequence[FileOrBuffer], options: Mapping[str, Any]) -> Source:
        """The one that is text is the model."""
        held = [_held(file, i) for i, file in enumerate(given, 1)]
        return cls._of_held(sorted(held, key=lambda file: not is_text(file[1])), options)

    @classmethod
    def _of_held(cls, held: list[tuple[Path, bytes]], options: Mapping[str, Any]) -> Source:
        if unknown := [name for name in options if name not in _OPTIONS]:
            message = f"`netc.dnn` does not take {listing(unknown)}"
            raise error("bad-option", message, help=f"it takes {listing(_OPTIONS, 20)}")
        (model, data), *weights = held
        if not weights:  # under its own name, a caffemodel beside it would be read unasked
            model = Path(f"<{model.name.strip('<>')}>")
        chosen = Options.of(model=model, weights=weights[0][0] if weights else None, **options)
        return cls(chosen.replace(opt=2), {model: data, **dict(weights)})

    def outline(self) -> Model:
        """Every layer, whether or not it can be lowered."""
        with files.in_memory(self.contents):
            try:
                outline = Outline.read(self.options)
            except NetcError as failure:
                if failure.diagnostics[-1].code != "missing-shape":
                    raise
                outline = Outline.read(self.options.replace(input_shapes={"input": [*"NCHW"]}))
        if fatal := [found for found in outline.diagnostics if found.code in _UNREADABLE]:
            raise NetcError(*fatal)
        return outline.model

    def compile(self, **options: Any) -> Compiled:
        with files.in_memory(self.contents):
            return build(Job(self.options.replace(**options), Report()))


def _held(file: FileOrBuffer, number: int) -> tuple[Path, bytes]:
    if isinstance(file, str | os.PathLike):
        return Path(file), bytes(read_checked(Path(file)))
    return Path(f"<buffer {number}>"), bytes(file)
