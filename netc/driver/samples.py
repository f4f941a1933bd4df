"""The one parser of `--input`: the samples that a model is run on."""

from __future__ import annotations

import os
import re
import stat
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from netc.driver import arrays as array_files
from netc.driver import images, pixels
from netc.driver.options import Options
from netc.frontends.model import Model
from netc.ir import Array, Graph
from netc.ir.types import agree, describe
from netc.support import files
from netc.support.diagnostics import Report, counted, error, listing, suggest

_T7IOS_SAMPLES = ".t7iosb"
_SUFFIXES = (*array_files.SUFFIXES, *images.SUFFIXES, _T7IOS_SAMPLES)


class Sample(NamedTuple):
    """Values for those of the model's inputs that `--input` names."""

    name: str  # for a person; empty where nothing was given
    arrays: dict[str, Array]
    paths: dict[str, Path]


class Samples:
    """A sequence that reads each sample when it is asked for, and keeps none.

    The files of several inputs pair up in order, and an input with one file has it in every
    sample. With no `--input` at all there is one sample, which is empty.
    """

    def __init__(
        self, specs: Iterable[str], model: Model, options: Options, report: Report
    ) -> None:
        self._inputs = model.graph.inputs
        self._paths: dict[str, list[Path]] = {}
        self._places: dict[str, list[Path]] = {}  # the files and folders as they were given
        for spec in specs:
            name, path = _parse(spec, list(self._inputs), options)
            self._places.setdefault(name, []).append(path)
            self._paths.setdefault(name, []).extend(_files_at(path, report))
        self._given = [path for paths in self._paths.values() for path in paths]
        for name in [name for name in self._paths if name not in self._inputs]:
            del self._paths[name]
            report.note("unused-input", f"`{name}` has no part in what `--outputs` asks for")
        self._check_counts()
        self._images = {
            name: images.ImageInput(name, model, options, report) for name in self._paths
        }
        self._piped: dict[Path, memoryview] = {}  # a pipe can be read only once

    def __len__(self) -> int:
        return max(map(len, self._paths.values()), default=1)

    def __iter__(self) -> Iterator[Sample]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: int) -> Sample:
        paths = {name: each[index if len(each) > 1 else 0] for name, each in self._paths.items()}
        own = [path for name, path in paths.items() if len(self._paths[name]) == len(self)]
        arrays = {name: self._read(name, path) for name, path in paths.items()}
        return Sample(", ".join(map(str, own)), arrays, paths)

    def only(self, command: str) -> Sample:
        """Returns the only sample; fails if there are several."""
        if len(self) > 1:
            message = f"`--input` gives {len(self):,} samples, but `{command}` takes one"
            raise error("bad-option", message, help="give one file for each input")
        return self[0]

    @property
    def files(self) -> list[Path]:
        """The samples' files, without pipes, and the mean images that were read for them."""
        given = (path for path in self._given if not _is_pipe(path))
        means = (path for image in self._images.values() for path in image.files)
        return list(dict.fromkeys([*given, *means]))

    def relative_paths(self) -> list[Path]:
        """Each sample's file, relative to the deepest folder that holds all that was given.

        The list is empty unless `--input` gives a folder or several files.
        """
        choices = []
        for name, paths in self._paths.items():
            if len(paths) == len(self) and (len(paths) > 1 or paths != self._places[name]):
                folders = [_parts(x if x.is_dir() else x.parent) for x in self._places[name]]
                depth = len(os.path.commonprefix(folders))  # noqa: RUF071 (of lists)
                choices.append([Path(*_parts(path)[depth:]) for path in paths])
        return max(choices, key=lambda paths: len(set(paths)), default=[])

    def picture(self, path: Path) -> Array | None:
        """Decodes one of a sample's `paths` as `cv2.imread` does; None if it holds an array."""
        data = self._data(path)
        is_image = path.suffix.lower() != _T7IOS_SAMPLES and not array_files.holds_array(path, data)
        return pixels.decode(path, data) if is_image else None

    def _check_counts(self) -> None:
        several = {name: len(paths) for name, paths in self._paths.items() if len(paths) > 1}
        if len(set(several.values())) > 1:
            counts = ", ".join(f"{count:,} for `{name}`" for name, count in several.items())
            advice = "give each input as many files as the others, or one for all samples"
            raise error("bad-option", f"the files do not pair up: {counts}", help=advice)

    def _read(self, name: str, path: Path) -> Array:
        value = self._inputs[name]
        if path.suffix.lower() == _T7IOS_SAMPLES:
            from netc.frontends.t7ios import read_samples

            return read_samples(path, value.shape)
        data = self._data(path)
        if not array_files.holds_array(path, data):
            return self._images[name].read(path, data)
        array = array_files.decode_array(path, data)
        # A legacy blob has four axes whatever it holds, and a saved image often lacks the batch.
        while array.ndim > value.rank and len(array) == 1:
            array = array[0]
        return array[None] if array.ndim + 1 == value.rank else array

    def _data(self, path: Path) -> memoryview:
        if not _is_pipe(path):
            return files.view(path)
        if path not in self._piped:
            is_stdin = path == files.STANDARD_STREAM
            self._piped[path] = (
                memoryview(sys.stdin.buffer.read()) if is_stdin else files.view(path)
            )
        return self._piped[path]


def check_inputs(graph: Graph, arrays: Mapping[str, Array]) -> dict[str, Array]:
    """Checks that `arrays` fit the graph's inputs, and returns them in its order and types."""
    inputs, checked = graph.inputs, {}
    if missing := [name for name in inputs if name not in arrays]:
        message = f"no value was given for {listing(missing)}"
        raise error("missing-input", message, help=f"pass `--input {missing[0]}=FILE`")
    for name, value in inputs.items():
        array = _numbers(name, arrays[name])
        if not agree(array.shape, value.shape) or not array.size:
            given, taken = describe(array.shape), describe(value.shape)
            message = f"the value for `{name}` is {given}, but the model takes {taken}"
            sizes = ",".join(map(str, array.shape))
            advice = f"to resize the model, pass `--input-shape {name}={sizes}`"
            raise error("shape-mismatch", message, help=advice if array.ndim == value.rank else "")
        checked[name] = _converted(name, array, value.dtype.numpy)
    return checked


def _numbers(name: str, given: object) -> Array:
    with suppress(ValueError):  # lists of unequal length
        if np.can_cast((array := np.asarray(given)).dtype, np.float64, "same_kind"):
            return array
    raise error("bad-value", f"the value for `{name}` is no array of real numbers")


def _converted(name: str, array: Array, dtype: np.dtype[Any]) -> Array:
    """Converts to `dtype`, and fails where NumPy would wrap or truncate a value."""
    with np.errstate(invalid="ignore"):
        converted: Array = np.require(array, dtype, ("C", "A"))
    if dtype.kind in "iub" and (lost := array[converted != array]).size:
        message = f"the value for `{name}` has {lost[0]:g}, which the input's `{dtype}` cannot hold"
        raise error("bad-value", message, help="give the pixels as they are, from 0 to 255")
    return converted


def _parse(spec: str, inputs: list[str], options: Options) -> tuple[str, Path]:
    """Splits `NAME=FILE`, or takes `FILE` for the only input. Either part may hold a `=`."""
    name = _name_in(spec, inputs)
    is_file = len(inputs) == 1 and ("=" not in spec or os.path.lexists(spec))
    if name is None and not is_file and options.reading.outputs:
        name = _name_in(spec, _uncut_inputs(options))
    if name is not None:
        path = spec[len(name) + 1 :]
    elif is_file:
        name, path = inputs[0], spec
    else:
        known = f"the inputs are {listing(inputs)}" if inputs else "there is none"
        advice = suggest(spec.partition("=")[0], inputs) or known
        raise error("unknown-blob", f"`--input {spec}` names no input of the model", help=advice)
    if not path:  # as from an empty shell variable; `Path` would make it the current folder
        raise error("bad-option", f"`--input {spec}` names no file")
    return name, Path(path)


def _name_in(spec: str, inputs: Iterable[str]) -> str | None:
    return max((name for name in inputs if spec.startswith(f"{name}=")), key=len, default=None)


def _uncut_inputs(options: Options) -> list[str]:
    """The inputs that the model has without `--outputs`, which may cut some off."""
    from netc.driver.outline import Outline

    model = Outline.read(options.replace(outputs=())).model
    fed = (top.name for layer in model.layers if not layer.bottoms for top in layer.tops)
    return [*model.graph.inputs, *fed]


def _files_at(path: Path, report: Report) -> list[Path]:
    """The path itself, or the samples in and under a folder, by name. Hidden files are none."""
    try:
        if path == files.STANDARD_STREAM or not stat.S_ISDIR(path.stat().st_mode):
            return [path]
        found = sorted(_walk(path))
    except OSError as fault:
        raise error("cannot-read", f"cannot read `{fault.filename}`: {fault.strerror}") from None
    if others := [str(file) for file in found if file.suffix.lower() not in _SUFFIXES]:
        count = counted(len(others), "file")
        message = f"`{path}` has {count} without the suffix of an image or an array"
        report.note("not-a-sample", f"{message}: {listing(others, 3)}")
    if len(others) == len(found):
        raise error("missing-input", f"the folder `{path}` holds no image or array")
    return [file for file in found if file.suffix.lower() in _SUFFIXES]


def _walk(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    if (real := folder.resolve()) in above:  # a link that leads back up
        return
    for entry in folder.iterdir():
        if not entry.name.startswith("."):
            yield from _walk(entry, (*above, real)) if entry.is_dir() else [entry]


def _parts(path: Path) -> list[str]:
    """The names from the root down to `path`, with a drive's letter as the first."""
    whole = Path(os.path.abspath(path))  # noqa: PTH100 (`resolve` would follow links)
    return [*re.findall(r"\w+", whole.drive), *whole.parts[1:]]


def _is_pipe(path: Path) -> bool:
    return path == files.STANDARD_STREAM or not path.is_file()
