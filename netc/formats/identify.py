"""Tells which format a model is in, and names the files that people bring by mistake."""

from __future__ import annotations

import os
import re
from pathlib import Path

from netc.support import files
from netc.support.diagnostics import error

HDF5_MAGIC = b"\x89HDF\r\n\x1a\n"

_HEAD = 1 << 16
_RAW_FILE = "download the raw file, not the page that shows it"
_UNPACK = "unpack it first"
_AGAIN = "download the file again"
_DARKNET_WEIGHTS = rb"\0{4}[\1\2]\0{3}"  # versions 0.1 and 0.2
_NET_TAGS = b"\x0a\x12\x1a\xa2"  # of `name`, `layers`, `input` and `layer`

# How a file begins, what it then is, and what to do.
_IMPOSTORS = (
    (
        rb"version https://\S*git-lfs",
        "a Git LFS pointer, not the file that it points to",
        "fetch the file with `git lfs pull`",
    ),
    (
        rb"(\.\./)*\.git/annex/|/annex/objects/",
        "a git-annex pointer",
        "fetch the file with `git annex get`",
    ),
    (
        rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|html|head|body|!--|\?xml|meta|script)",
        "an HTML or XML page",
        _RAW_FILE,
    ),
    (rb'(\xef\xbb\xbf)?\s*\{\s*"\w+"\s*:', "JSON", _RAW_FILE),
    (
        rb"40[0-9]:? [A-Z]\w+|Not Found\s*$|Entry not found",
        "a server's error message",
        _AGAIN,
    ),
    (rb"\{\\rtf", "rich text", "save it as plain text"),
    (
        rb"\xff\xfe|\xfe\xff|\0\0\xfe\xff|([\t-~]\0){8}|(\0[\t-~]){8}",
        "text in UTF-16 or UTF-32",
        "save it as UTF-8",
    ),
    (
        rb"PK\x03\x04",
        "a zip archive or a PyTorch checkpoint",
        "if it is an archive, unpack it first; save a module with `safetensors.torch.save_model`",
    ),
    (
        rb"\x1f\x8b\x08|BZh[1-9]1AY|\xfd7zXZ|7z\xbc\xaf|Rar!\x1a|\x28\xb5\x2f\xfd",
        "compressed",
        _UNPACK,
    ),
    (rb"(?s).{257}ustar[\0 ]", "a tar archive", _UNPACK),
    (rb"\x89PNG|\xff\xd8\xff", "an image", ""),
    (rb"\x93NUMPY", "a NumPy array", ""),
    (
        rb'(?s).{3}\0{5}\{"',
        "safetensors, which holds weights but no network",
        "give the prototxt as the model, and this with `-w`",
    ),
    (rb"\x80[\x02-\x05]", "a pickle, which netc does not read", ""),
    (rb"\0{64}", "all zeros at its start, as an unfinished download is", _AGAIN),
    (rb"[.\w-]*(/[.\w-]+)+\n?\Z", "a symbolic link, saved as text", "use the file that it names"),
    (rb"[IWEF]\d{4} \d\d:\d\d:\d\d", "a log of Caffe", "use the prototxt that it names"),
    (rb'syntax = "proto', "a protobuf schema, not a network", "netc needs no caffe.proto"),
)
_OTHER_SUFFIXES = {
    ".onnx": "an ONNX model, which netc writes but does not read",
    ".solverstate": "a solver's state; the weights are in the caffemodel that was saved with it",
    ".binaryproto": "a single blob, such as a mean image; pass that with `--mean`",
}


def identify(path: Path, weights_path: Path | None) -> str:
    """The name of the front end that reads these files."""
    model = bytes(open_model_file(path)[:_HEAD])
    if path.suffix == ".t7ios":
        return "t7ios"
    if is_torch7(model) or (path.suffix == ".t7" and not is_text(model)):
        return "t7"
    if weights_path and _holds_torch7(weights_path):
        message = f"`{weights_path}` is a Torch7 file, which holds its own network"
        raise error("wrong-file", message, help="give it alone, as the model")
    if is_text(model):
        bare = re.sub(rb"#[^\r\n]*", b"", model)
        if _is_cfg(bare, path):
            return "darknet"
        is_netdef = re.search(rb"\bop\s*:?\s*[{<]", bare) and not mentions_layers(bare)
        return "caffe2" if is_netdef else "caffe"
    if path.suffix.lower() == ".pb":
        return "caffe2"
    if weights_path and len(weights := open_model_file(weights_path)) and is_text(weights):
        message = f"the model `{path}` is binary"
        message += f" and the weights `{weights_path}` are text"
        raise error("wrong-file", message, help="swap the two arguments")
    if model.startswith(HDF5_MAGIC):
        message = f"`{path}` is HDF5, which holds weights but no network"
        advice = "give the prototxt as the model, and this with `-w`"
        raise error("wrong-file", message, help=advice)
    if re.match(_DARKNET_WEIGHTS, model):
        message = f"`{path}` is Darknet's weights, which hold no network"
        raise error("wrong-file", message, help="give the cfg as the model, and this with `-w`")
    return "caffe"


def _is_cfg(text: bytes, path: Path) -> bool:
    has_section = re.search(rb"(?:^|[\r\n]|\xef\xbb\xbf)[ \t]*\[ *(?:net|conv)\w* *\]", text)
    return bool(has_section or path.suffix.lower() == ".cfg") and not mentions_layers(text)


def is_torch7(data: bytes | memoryview) -> bool:
    """Whether data starts as a Torch7 file does: with a table or an instance whose id is 1."""
    return bool(re.match(rb"[\x03\x04]\0\0\0\x01\0\0\0|[34]\r?\n1\r?\n", data))


def _holds_torch7(path: Path) -> bool:
    return os.path.isfile(path) and is_torch7(files.view(path))  # noqa: PTH113 (never raises)


def is_text(data: bytes | memoryview) -> bool:
    """Whether data is text and not binary protobuf.

    Binary protobuf has control bytes from its start. Text may have a stray, or end in zeros.
    """
    head = bytes(data[:_HEAD]).rstrip(b"\0")
    bare = re.sub(rb"(?<![\0-\x08\x0e-\x1f])#[^\0\r\n]*|\x1b\[[\d;]*m", b"", head)[:1024]
    is_plain = len(re.findall(rb"[^\s!-~]", bare)) <= len(bare) // 256
    return is_plain or not re.search(rb"[\0-\x08\x0e-\x1f]", bare)


def mentions_layers(text: bytes | memoryview) -> bool:
    return bool(re.search(rb"(?i)\blayers?\s*:?\s*[{<\[]", text))


def open_model_file(path: Path) -> memoryview:
    """Returns a file's bytes. Refuses one that is plainly no model and no weights."""
    data = read_checked(path)
    if path.suffix in _OTHER_SUFFIXES and not is_text(data) and data[0] not in _NET_TAGS:
        raise error("wrong-file", f"`{path}` is {_OTHER_SUFFIXES[path.suffix]}")
    return data


def read_checked(path: Path) -> memoryview:
    """Returns a file's bytes. Refuses a web page, an LFS pointer, an archive and the like."""
    if os.path.isdir(path):  # noqa: PTH112 (never raises)
        raise error("cannot-read", f"`{path}` is a folder", help="name the file in it")
    if os.path.exists(path) and not path.is_file():  # noqa: PTH110
        raise error("cannot-read", f"`{path}` is not a regular file", help="save it to one first")
    data = files.view(path)
    head = bytes(data[:_HEAD])
    for pattern, what, advice in _IMPOSTORS:
        if re.match(pattern, head):
            raise error("wrong-file", f"`{path}` is {what}", help=advice)
    return data
