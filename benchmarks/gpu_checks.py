"""Checks LeNet and each kind of Triton kernel on the device, against netc's NumPy interpreter."""

from __future__ import annotations

import io
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
import triton
from checkout import ROOT
from networks import Net, inception

import netc
from netc.cli import main as netc_main

DEVICE = "cpu" if triton.knobs.runtime.interpret else "cuda"
TOLERANCES = {"float32": 1e-4, "float16": 1e-2, "bfloat16": 5e-2}  # of the largest value


def lenet() -> str:
    model = str(ROOT / "examples/lenet/lenet.prototxt")
    with redirect_stdout(io.StringIO()) as said, redirect_stderr(said):
        status = netc_main(["verify", model, "-O2", "--target=triton"])
    if status:
        raise RuntimeError(f"`netc verify` ends with {status}:\n{said.getvalue()}")
    return next(line for line in said.getvalue().splitlines() if line.startswith("verified"))


def kernel(
    kind: str,
    build: Callable[[Net], object],
    shape: tuple[int, ...] = (2, 32, 9, 10),
    dtypes: tuple[str, ...] = ("float32", "float16"),
    **options: Any,
) -> str:
    """Checks the layers that `build` adds, whose IR must mention `kind`, in each type."""
    build(net := Net(*shape))
    with TemporaryDirectory() as folder:
        (path := Path(folder, "net.prototxt")).write_text(str(net))
        return compare(path, kind, dtypes, **options)


def compare(
    path: Path, kind: str, dtypes: tuple[str, ...], overlap: bool = False, **options: Any
) -> str:
    reference = netc.compile(path, target="ir", opt=0)
    first, image = np.random.default_rng(0).standard_normal((2, *reference.inputs["data"]), "f")
    expected, errors = reference.run({"data": image}), []
    for dtype in dtypes:
        compiled = netc.compile(path, target="triton", opt=2, dtype=dtype, **options)
        if kind not in compiled.ir:
            raise LookupError(f"there is no `{kind}` in\n{compiled.ir}")
        network = compiled.load()
        network.overlap = (
            overlap and DEVICE == "cuda" and torch.cuda.get_device_capability()[0] >= 9
        )
        network(torch.from_numpy(first))  # this call captures, so the next is the one to judge
        found = network(torch.from_numpy(image))
        pairs = zip(compiled.outputs, found if isinstance(found, tuple) else [found], strict=True)
        error = np.max([_error(y.float().cpu().numpy(), expected[name]) for name, y in pairs])
        if not error <= TOLERANCES["float16" if options.get("tf32") else dtype]:
            raise ArithmeticError(f"{dtype} is off by {error:.2g} in\n{compiled.ir}")
        errors.append(f"{dtype} to {error:.0e}")
    return ", ".join(errors)


def _error(got: np.ndarray, expected: np.ndarray) -> float:
    return abs(got - expected).max() / abs(expected).max()


def residual(net: Net) -> None:
    y = net.conv(net.relu(net.norm("data", in_place=False)), 32, 3)
    net.relu(net.layer("Eltwise", y, "data"))


def windows(net: Net) -> None:
    net.conv(net.conv("data", 48, 3, dilation=2, group=2), 20, 1, stride=2)


def branches(net: Net) -> None:
    net.conv(inception(net, "data", 16, 16, 32, 8, 16, 16), 16)


def head(net: Net) -> None:
    net.linear(net.mean(net.rectified("data", 16, 3)), 10)


_ALL_TYPES = tuple(TOLERANCES)
_ONE_TYPE = ("float32",)
# Each gives a line about what it found, or raises.
CHECKS: dict[str, Callable[[], str]] = {
    "LeNet": lenet,
    "pack": partial(kernel, "group pack", lambda n: n.conv("data", 16, 5, stride=2), (2, 3, 9, 10)),
    "conv": partial(kernel, "on triton", residual, dtypes=_ALL_TYPES, engines="triton"),
    "conv with groups and strides": partial(kernel, "on triton", windows, engines="triton"),
    "conv in TF32": partial(kernel, "on triton", residual, dtypes=_ONE_TYPE, tf32=True),
    "linear": partial(kernel, "group linear", lambda n: n.linear("data", 24), engines="triton"),
    "depthwise": partial(kernel, "group depthwise", lambda n: n.conv("data", 32, 3, group=32)),
    "pool": partial(kernel, "group pool", lambda n: n.pool(n.pool("data"), 3, 1, 1, "AVE")),
    "global-pool": partial(kernel, "group global-pool", lambda n: n.mean("data")),
    "lrn": partial(kernel, "group lrn", lambda n: n.lrn("data", 1)),
    "lrn-pool": partial(kernel, "group lrn-pool", lambda n: n.pool(n.lrn("data", 1))),
    "softmax": partial(kernel, "group softmax", lambda n: n.layer("Softmax", "data")),
    "pointwise": partial(kernel, "group pointwise", lambda n: n.layer("Mish", "data")),
    "view, on streams": partial(kernel, "group view", branches, dtypes=("float16",)),
    "cold": partial(kernel, "group cold", lambda n: n.layer("MVN", "data")),
    "dynamic": partial(compare, ROOT / "examples/ssd/ssd.prototxt", "group dynamic", _ONE_TYPE),
    "cuDNN": partial(kernel, "on cudnn", residual, engines="cudnn"),
    "cuBLAS": partial(kernel, "on cublas", head, engines="InnerProduct=cublas"),
    "symbolic sizes": partial(
        kernel, "[N, 32, H, W]", head, input_shapes={"data": ("N", 32, "H", "W")}
    ),
    "overlap": partial(kernel, "on triton", head, dtypes=("float16",), overlap=True),
}
if DEVICE == "cuda":
    CHECKS["--tune"] = partial(kernel, "group conv", residual, dtypes=("float16",), tune=True)


def run(name: str) -> str:
    return CHECKS[name]()
