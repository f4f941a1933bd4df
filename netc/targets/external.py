"""Runs a model in real Caffe or Caffe2, which live in an old Python of their own.

One process serves all runs, since starting it takes longer than most of them.
"""

from __future__ import annotations

import atexit
import json
import os
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

import numpy as np

from netc.ir import Array
from netc.support.diagnostics import error

_SCRIPT = Path(__file__).with_name("external_worker.py")


class _Worker:
    def __init__(self, python: str, framework: str) -> None:
        self.log = TemporaryFile()  # noqa: SIM115 (it lives as long as the process)
        self.process = subprocess.Popen(
            [python, "-B", _SCRIPT, framework],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.log,
            bufsize=0,
        )
        atexit.register(self.process.communicate)

    def ask(self, request: Mapping[str, object]) -> str:
        """What went wrong, if anything. Caffe ends its process at any fault."""
        assert self.process.stdin and self.process.stdout
        with suppress(BrokenPipeError):
            self.process.stdin.write(json.dumps(request).encode() + b"\n")
        if reply := self.process.stdout.readline():
            return str(json.loads(reply))
        self.process.wait()
        self.log.seek(0)
        lines = self.log.read().decode(errors="replace").splitlines()
        fatal = [line for line in lines if line.startswith("F") and "] " in line]
        return (fatal or lines or ["it stopped without a word"])[-1]


_workers: dict[tuple[str, str], _Worker] = {}


def run(
    framework: str, model: Path, inputs: Mapping[str, Array], outputs: Sequence[str]
) -> dict[str, Array]:
    worker = _worker(framework)
    with TemporaryDirectory(prefix="netc-") as folder:
        given, found = Path(folder, "inputs.npz"), Path(folder, "outputs.npz")
        np.savez(given, *(np.asarray(array, np.float32) for array in inputs.values()))
        paths = {"model": str(model.resolve()), "given": str(given), "found": str(found)}
        if fault := worker.ask({**paths, "inputs": [*inputs], "outputs": [*outputs]}):
            raise error("runtime-failed", f"{framework} could not run the model: {fault}")
        with np.load(found) as arrays:
            return {name: arrays[f"arr_{i}"] for i, name in enumerate(outputs)}


def _worker(framework: str) -> _Worker:
    variable = f"{framework.upper()}_PYTHON"
    if not (python := os.environ.get(variable)):
        advice = f"set {variable} to a Python that can import it"
        raise error("no-runtime", f"there is no {framework} to run the model in", help=advice)
    key = python, framework.lower()
    if key not in _workers or _workers[key].process.poll() is not None:
        try:
            _workers[key] = _Worker(*key)
        except OSError as fault:
            message = f"cannot start `{python}`, which {variable} names: {fault.strerror}"
            raise error("runtime-failed", message) from None
    return _workers[key]
