"""What a file that netc wrote says about the options that it was built with."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from netc.driver.options import DECLARED
from netc.support import files
from netc.support.diagnostics import Report, error
from netc.tools.verify.difference import TOLERANCES
from netc.tools.verify.onnx_file import OnnxFile

_NARROW_FLOATS = ("float16", "bfloat16")


def stated_options(
    path: Path, target: str, given: Mapping[str, Any], report: Report
) -> dict[str, Any]:
    """The options that the file states, but for those `given`."""
    if target == "onnx":
        return _preprocessing(path, given, report)
    if target == "c" and "dtype" not in given and (dtype := c_precision(path)) in _NARROW_FLOATS:
        return {"dtype": dtype}
    return {}


def c_precision(path: Path) -> str | None:
    stated = re.search(rb'^#define \w+_PRECISION "(\w+)"', files.view(path), re.MULTILINE)
    precision = stated[1].decode() if stated else None
    return precision if precision in TOLERANCES else None


def _preprocessing(path: Path, given: Mapping[str, Any], report: Report) -> dict[str, Any]:
    file = OnnxFile(path)
    if file.producer != "netc" or "preprocessing" not in file.metadata:
        return {}
    try:
        images = json.loads(file.metadata["preprocessing"])["inputs"]
        steps = {name: _steps(x, name in file.byte_inputs) for name, x in images.items()}
    except (ValueError, LookupError, TypeError, AttributeError):
        raise error("damaged", f"`{path}` has damaged `preprocessing` metadata") from None
    edited = [name for name in steps if steps[name]]
    if not edited:
        return {}
    stated: dict[str, Any] = steps[edited[0]] | ({"image_inputs": edited} if len(steps) > 1 else {})
    taken = {name: value for name, value in stated.items() if name not in given}
    if isinstance(taken.get("mean"), str):
        taken["mean"] = _mean_file(taken["mean"], path, given["model"])
    if taken:
        flags = " ".join(f"{DECLARED[name].flags[0]} {_text(x)}" for name, x in taken.items())
        message = f"`{path}` states its preprocessing, so the source gets it too: `{flags}`"
        report.note("built-in-preprocessing", message)
    return taken


def _steps(image: Mapping[str, Any], takes_bytes: bool) -> dict[str, Any]:
    """The options of one input that differ from their default."""
    steps = {
        "input_layout": image["layout"],
        "input_order": image["channel_order"].replace("as trained", ""),
        "input_dtype": takes_bytes and "uint8",
        **{name: image["built_in"].get(name) for name in ("mean", "scale")},
    }
    return {name: x for name, x in steps.items() if x and x != DECLARED[name].default}


def _mean_file(name: str, built: Path, model: Path) -> Path:
    """Finds the mean image, of which the metadata has only the name."""
    for folder in (model.parent, built.parent, Path()):
        if (path := folder / Path(name).name).is_file():
            return path
    message = f"`{built}` has the mean image `{name}` built in, which is not beside it or the model"
    raise error("missing-input", message, help="pass `--mean FILE`")


def _text(value: object) -> str:
    if not isinstance(value, list):
        return str(value)
    return ",".join(f"{x:g}" if isinstance(x, float) else str(x) for x in value)
