"""Builds generated C with the system's compiler, and calls it."""

from __future__ import annotations

import ctypes
import math
import os
import shlex
import shutil
import subprocess
import threading
import weakref
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import count, takewhile
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from netc.ir import Array
from netc.support.diagnostics import error, listing
from netc.targets.c import text

# The diagnostic for each status that is the input's fault.
_CODES = {2: "out-of-memory", 7: "shape-mismatch", 8: "bad-index"}


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("rank", ctypes.c_int),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
    )


class NativeNet:
    """An open net. Call it with arrays by name, and it gives the outputs by name."""

    def __init__(self, source: Path, threads: int = 1, flags: Sequence[str] = ()) -> None:
        self._library, self._prefix = _build(source, flags), text.identifier(source.stem)
        self.inputs, self.outputs = self._names("input"), self._names("output")
        self._net, weights = ctypes.c_void_p(), source.with_suffix(".weights")
        open_net, net = self._function("open"), ctypes.byref(self._net)
        # Embedded weights come first: a file beside them is left over from another build.
        if open_net(net, None, threads) and (status := open_net(net, bytes(weights), threads)):
            reason = self._function("error", ctypes.c_char_p)(status).decode()
            reason = reason if weights.exists() else "there is no such file"
            raise error("cannot-read", f"cannot open the net with `{weights}`: {reason}")
        weakref.finalize(self, self._function("close", None), self._net)
        self._run, self._lock = self._function("run"), threading.Lock()
        self._given, self._found = (_Tensor * len(self.inputs))(), (_Tensor * len(self.outputs))()

    @property
    def instruction_set(self) -> str:
        return str(self._function("instruction_set", ctypes.c_char_p)(self._net).decode())

    def __call__(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        if missing := [name for name in self.inputs if name not in inputs]:
            raise error("missing-input", f"no value was given for {listing(missing)}")
        arrays = [np.asarray(inputs[name], np.float32, order="C") for name in self.inputs]
        with self._lock:
            self._given[:] = [*map(_tensor, arrays)]
            if status := self._run(self._net, self._given, self._found):
                reason = self._function("last_error", ctypes.c_char_p)(self._net)
                raise error(_CODES.get(status, "runtime-failed"), reason.decode(errors="replace"))
            return dict(zip(self.outputs, map(_array, self._found), strict=True))

    def step_seconds(self, steps: int) -> list[float]:
        """Of the last run, in a build with -DNETC_PROFILE."""
        return list(
            self._function("step_seconds", ctypes.POINTER(ctypes.c_double))(self._net)[:steps]
        )

    def _function(self, name: str, result: Any = ctypes.c_int) -> Any:
        function = getattr(self._library, f"{self._prefix}_{name}")
        function.restype = result
        return function

    def _names(self, kind: str) -> list[str]:
        first = ctypes.c_char_p.in_dll(self._library, f"{self._prefix}_{kind}_names")
        table = ctypes.pointer(first)
        names = takewhile(lambda name: name is not None, (table[i] for i in count()))
        return [name.decode() for name in names]


def _build(source: Path, flags: Sequence[str]) -> ctypes.CDLL:
    """Honours CC and CFLAGS."""
    compiler = shlex.split(os.environ.get("CC") or "cc")
    if not shutil.which(compiler[0]):
        message = f"running C needs a compiler, and there is no `{compiler[0]}`"
        raise error("no-runtime", message, help="install GCC or Clang, or name one in CC")
    options = ["-O2", *flags, *shlex.split(os.environ.get("CFLAGS", "")), "-shared", "-fPIC"]
    with TemporaryDirectory(prefix="netc-", ignore_cleanup_errors=True) as folder:
        library = Path(folder, "model.so")
        command = [*compiler, *options, str(source.absolute()), f"-o{library}", "-lm", "-pthread"]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if done.returncode:
            reason = next(
                (line for line in done.stderr.splitlines() if "error" in line), done.stderr
            )
            raise error("runtime-failed", f"`{compiler[0]}` cannot build the C: {reason.strip()}")
        return ctypes.CDLL(str(library))


def _tensor(array: Array) -> _Tensor:
    return _Tensor(array.ctypes.data, array.ndim, _extents(array.shape))


@lru_cache(64)
def _extents(shape: tuple[int, ...]) -> ctypes.Array[ctypes.c_int64]:
    return (ctypes.c_int64 * len(shape))(*shape)


def _array(tensor: _Tensor) -> Array:
    """A copy, since the next run writes over the net's memory."""
    shape = tensor.shape[: tensor.rank]
    memory = (ctypes.c_float * math.prod(shape)).from_address(tensor.data)
    return np.ndarray(shape, np.float32, memoryview(memory)).copy()
