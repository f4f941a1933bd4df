"""Where a stand-in's programs run: in netc's own C, or in onnxruntime."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable, Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Protocol
from weakref import WeakSet

from netc.driver.job import Job
from netc.driver.options import Options
from netc.ir import Array, Graph
from netc.support import extras
from netc.support.diagnostics import Report, error, listing
from netc.targets.c import native
from netc.targets.onnx.session import open_session
from netc.targets.timing import Part
from netc.tools.standin.messages import warn

_NAMES = ("c", "onnxruntime")
_CUDA = "CUDAExecutionProvider"


class Program(Protocol):
    def __call__(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        """Returns the outputs by name, as arrays of the caller's own."""

    def steps(self) -> list[Part]:
        """Returns the layers and the seconds of each step of the last call."""


class Runtime:
    """Loads graphs as programs. `count_threads` is asked before each forward; 0 means all cores."""

    _has_warned = False

    def __init__(self, name: str | None, count_threads: Callable[[], int]) -> None:
        name = name or os.environ.get("NETC_RUNTIME")
        if name and name not in _NAMES:
            raise error("bad-option", f"the runtime is one of {listing(_NAMES)}, not {name!r}")
        self._chosen, self._count_threads = name, count_threads
        self._wants_cuda = False
        self._threads, self._had_cuda = count_threads(), False  # as of the last `refresh`
        self._pool: native.ThreadPool | None = None

    @property
    def name(self) -> str:
        if self._wants_cuda:
            return "onnxruntime"
        return self._chosen or ("c" if self._pool or native.has_compiler() else "onnxruntime")

    def prefer_cuda(self, is_wanted: bool) -> None:
        """Uses CUDA where onnxruntime has it. Otherwise warns, once in a process."""
        self._wants_cuda = is_wanted and self._chosen != "c" and _has_cuda()
        if is_wanted and not self._wants_cuda and not Runtime._has_warned:
            Runtime._has_warned = True
            warn("netc runs this net on the CPU: it reaches CUDA only through onnxruntime-gpu")

    def refresh(self) -> bool:
        """Follows the caller's settings. Returns whether loaded programs are now out of date."""
        threads = self._count_threads()
        if threads == self._threads and self._wants_cuda == self._had_cuda:
            return False
        is_stale = self._pool is None or self._wants_cuda or self._had_cuda
        self._threads, self._had_cuda = threads, self._wants_cuda
        if self._pool:
            self._pool.resize(threads)
        return is_stale

    def load(self, graph: Graph) -> Program:
        if self.name == "onnxruntime":
            return _Session(graph, self._threads, self._wants_cuda)
        self._pool = self._pool or native.ThreadPool(self._threads)
        program = native.NativeNet.of(_job("c").optimise(graph), self._pool)
        program.time_steps()
        return program


def threads_in_environment() -> int:
    """Returns the count that a BLAS, and so Caffe, would take from the environment, or 0."""
    given = (os.environ.get(f"{name}_NUM_THREADS", "") for name in ("OPENBLAS", "MKL", "OMP"))
    return next((int(text) for text in given if text.isdecimal()), 0)


def _has_cuda() -> bool:
    """Imports only a build with CUDA, since onnxruntime's import can hang a forked child's exit."""
    if "onnxruntime" not in sys.modules:
        spec = find_spec("onnxruntime")
        if not (spec and spec.origin and any(Path(spec.origin).parent.glob("capi/*_cuda.*"))):
            return False
    import onnxruntime

    return _CUDA in onnxruntime.get_available_providers()


def _job(target: str) -> Job:
    return Job(Options.of(target=target, opt=2), Report())


class _Session:
    def __init__(self, graph: Graph, threads: int, uses_cuda: bool) -> None:
        extras.require("running a net without a C compiler", "onnxruntime")
        job = _job("onnx")
        model, *external = job.target.emit(job.optimise(graph), Path("model.onnx")).values()
        if external:
            message = "the weights are over the limit of 2 GiB for a model in memory"
            raise error("limit", message, help="compile it to a file")
        # TF32 would lose Caffe's numbers.
        providers: list[Any] = [*[(_CUDA, {"use_tf32": 0})] * uses_cuda, "CPUExecutionProvider"]
        self._session = open_session(b"".join(model), threads, providers)
        self._outputs, self._last_layer = list(graph.outputs), graph.nodes[-1].origin.layer
        self._seconds = 0.0
        _sessions.add(self)

    def __call__(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        start = time.perf_counter()
        try:
            results = self._session.run(self._outputs, inputs)
        except Exception as fault:  # its exceptions share no base class
            raise error("runtime-failed", f"onnxruntime failed: {fault}") from None
        self._seconds = time.perf_counter() - start
        return dict(zip(self._outputs, results, strict=True))

    def steps(self) -> list[Part]:
        return [Part(self._last_layer, "", self._seconds)]


# A forked child keeps its parent's sessions: closing one waits for threads that it does not have.
_sessions: WeakSet[_Session] = WeakSet()
_inherited: list[_Session] = []
if sys.platform != "win32":
    os.register_at_fork(after_in_child=lambda: _inherited.extend(_sessions))
