"""What the path that a user gives for an output means."""

from __future__ import annotations

import os
import sys
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from netc.support.diagnostics import error
from netc.support.settings import StrPath, check_path

STANDARD_STREAM = Path("-")
_fold_case = str.lower if sys.platform in ("win32", "darwin") else str

# Each of these stands for one format. `.pb`, `.bin`, `.txt` and the like say too little.
_KNOWN_SUFFIXES = (
    *(".binaryproto", ".caffemodel", ".prototxt", ".solverstate", ".t7", ".t7ios", ".t7iosb"),
    *(".ckpt", ".engine", ".gguf", ".h5", ".hdf5", ".keras", ".mlmodel", ".mlpackage", ".mnn"),
    *(".onnx", ".ort", ".param", ".pkl", ".plan", ".pt", ".pt2", ".pte", ".pth", ".rknn"),
    *(".safetensors", ".tflite", ".trt", ".weights", ".xml"),
    *(".a", ".c", ".cc", ".cpp", ".cu", ".dll", ".h", ".js", ".o", ".py", ".so", ".wasm"),
    *(".csv", ".html", ".json", ".mat", ".npy", ".npz"),
    *(".bmp", ".dot", ".gif", ".jpeg", ".jpg", ".pdf", ".png", ".svg"),
)


def output_path(given: StrPath | None, default_name: str) -> Path:
    """The path for `-o`. Pass the text as it was typed, since `Path` drops a final slash."""
    if given is None:
        return Path(default_name)
    check_path(given)
    if os.fspath(given) == "/dev/stdout":  # it may lead to a file that the shell holds open
        return STANDARD_STREAM
    if is_folder(given):
        return Path(given, default_name)
    if Path(given) == STANDARD_STREAM and os.fspath(given) != "-":  # `./-` is a file
        return STANDARD_STREAM.absolute()
    return Path(given)


def typed(given: StrPath | None, *suffixes: str) -> list[Path]:
    """The file that `given` allows netc to replace: itself, if it has one of `suffixes`."""
    if given is None or not named_suffix(given):
        return []
    check_path(given)
    names = (Path(given), Path(os.path.realpath(given)))  # writing to a link replaces its target
    suits = all(name.suffix.lower() in suffixes for name in names)
    return [Path(given)] if suits else []


def named_suffix(given: StrPath | None) -> str:
    """The suffix in lower case, or nothing if `given` names no file."""
    return "" if given is None or is_folder(given) else Path(given).suffix.lower()


def check_format(given: StrPath | None, *suffixes: str) -> None:
    """Refuses a name that promises another format than that of `suffixes`."""
    suffix = named_suffix(given)
    if suffix not in suffixes and suffix in _KNOWN_SUFFIXES:
        assert given is not None
        advice = f"name it `{Path(given).with_suffix(suffixes[0])}`"
        if suffix == ".caffemodel":
            advice = "`-w` reads weights, and `-o NAME.prototxt` writes them beside the prototxt"
        message = f"`{given}` is named as a `{suffix}`, which is not the format being written"
        raise error("bad-option", message, help=advice)


def check_distinct(paths: Iterable[Path]) -> None:
    """Refuses two paths that lead to one file."""
    seen = set()
    for path in paths:
        check_path(path)
        if (real := _fold_case(os.path.realpath(path))) in seen:
            raise error("bad-option", f"`{path}` is named for two outputs")
        seen.add(real)


def check_room(path: Path, outputs: Collection[Path]) -> None:
    """Refuses to put files beside a device or a pipe, as in `/dev/null.weights`."""
    with suppress(OSError):  # which saving reports
        if (path.is_fifo() or path.is_char_device()) and set(outputs) != {path}:
            message = f"there are several files to write, so `-o` cannot be the stream `{path}`"
            raise error("bad-option", message)


def is_folder(given: StrPath) -> bool:
    """Whether the path is written as a folder, such as `out/`, whatever is on the disk."""
    return os.path.split(given)[1] in ("", ".", "..")
