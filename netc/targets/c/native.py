"""Calls compiled C from Python: a graph through the cache, or the very file that was written."""

from __future__ import annotations

import ctypes
import math
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache, partial
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import numpy as np

from netc.ir import Array, DType, Graph
from netc.support.diagnostics import NetcError, error, listing
from netc.targets.c import linking, text, toolchain
from netc.targets.c.amalgamation import for_each_isa
from netc.targets.c.network import Network
from netc.targets.c.thread_pool import ThreadPool, Turns, finalize
from netc.targets.c.weights import Tensor, weights_paths
from netc.targets.timing import Part

__all__ = ["BuiltNet", "NativeNet", "ThreadPool", "has_compiler"]

# The diagnostic for each status that is the input's fault.
_CODES = {2: "out-of-memory", 7: "shape-mismatch", 8: "bad-index"}
_Fetch = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("rank", ctypes.c_int),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
    )


def has_compiler() -> bool:
    """Whether C can be built here. With a warm cache, no compiler runs to find that out."""
    try:
        return bool(toolchain.candidates() and linking.host_library())
    except NetcError:
        return False


class _OpenNet:
    """Call it with arrays by name, and it gives the outputs by name."""

    def __init__(
        self,
        inputs: Mapping[str, type[np.generic]],
        outputs: Iterable[str],
        turns: Turns,
        run: Callable[..., int],
        last_error: Callable[[], bytes],
    ) -> None:
        self.inputs, self.outputs = list(inputs), list(outputs)
        given, found = (_Tensor * len(self.inputs))(), (_Tensor * len(self.outputs))()
        self._ports = list(zip(inputs.items(), given, strict=True))
        self._turns, self._run, self._last_error = turns, partial(run, given, found), last_error
        self._found = found
        # The views of the outputs hold for as long as this memory has these bytes.
        self._views: list[tuple[str, Array]] = []
        self._layout: list[Any] = [found]
        self._layout_bytes = b""

    def __call__(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        with self._turns.take():
            arrays = []  # which must live through the run
            for (name, dtype), tensor in self._ports:
                if name not in inputs:
                    missing = [name for name in self.inputs if name not in inputs]
                    raise error("missing-input", f"no value was given for {listing(missing)}")
                if dtype is np.uint8 and (given := np.asarray(inputs[name]).dtype) != dtype:
                    message = f"`{name}` was built with `--input-dtype uint8`, but is given {given}"
                    raise error("bad-value", message)
                arrays.append(x := np.asarray(inputs[name], dtype, "C"))
                tensor.data, tensor.rank, tensor.shape = x.ctypes.data, x.ndim, _extents(x.shape)
            if status := self._run():
                raise _failure(status, self._last_error())
            if b"".join(self._layout) != self._layout_bytes:
                self._view_outputs()
            return {name: view.copy() for name, view in self._views}

    def _view_outputs(self) -> None:
        self._views = list(zip(self.outputs, map(_view, self._found), strict=True))
        self._layout[1:] = (
            (ctypes.c_int64 * y.rank).from_address(ctypes.addressof(y.shape.contents))
            for y in self._found
        )
        self._layout_bytes = b"".join(self._layout)


class NativeNet(_OpenNet):
    """A graph that runs on the cached C library. It keeps no reference to the graph's weights."""

    def __init__(self, network: Network, pool: ThreadPool) -> None:
        graph, weights, maps = network.graph, network.unit.weights, network.maps()
        code = f"{for_each_isa(maps) if maps else ''}\n{network.definitions()}\nEXPORT_MODEL\n"
        self.pool, self._library = pool, linking.model_library(code, network.unit.sources)
        self._stages = [(stage.layers, stage.engine) for stage in network.stages]
        self._net = net = ctypes.c_void_p()
        finalize(self, self._library.close_model, net)
        self._open([*weights.stored, *weights.matrices])
        super().__init__(
            {
                k: np.uint8 if x.dtype == DType.UINT8 else np.float32
                for k, x in graph.inputs.items()
            },
            graph.outputs,
            pool,
            partial(self._library.run_model, net, pool.pointer),
            partial(_function(self._library, "complaint_of", ctypes.c_char_p), net),
        )

    @classmethod
    def of(cls, graph: Graph, pool: ThreadPool) -> NativeNet:
        """Opens a graph that was compiled for the target `c`."""
        return cls(Network(graph), pool)

    @property
    def instruction_set(self) -> str:
        return str(linking.host_library().best_isa_name().decode())

    def time_steps(self) -> None:
        """Has later calls timed, which costs two readings of the clock for each step."""
        self._library.time_steps(self._net)

    def steps(self) -> list[Part]:
        """The layers, the engine and the seconds of each step in the last call that was timed."""
        seconds = _function(self._library, "seconds_of", ctypes.POINTER(ctypes.c_double))(self._net)
        return [Part(*stage, seconds[i]) for i, stage in enumerate(self._stages)]

    def _open(self, tensors: Sequence[Tensor]) -> None:
        """The library asks for each tensor in turn, and it is written where the library says."""
        left, faults = list(reversed(tensors)), list[BaseException]()

        def fetch(address: int) -> None:
            try:
                if not faults:
                    words = (ctypes.c_uint64 * (left[-1].bytes // 8)).from_address(address)
                    left[-1].write(np.ctypeslib.as_array(words))
                    left.pop()
            except BaseException as fault:  # ctypes would print it and go on
                faults.append(fault)

        status = self._library.open_model(
            ctypes.byref(self._net), self._library.exported_model, _Fetch(fetch)
        )
        if faults:
            raise faults[0]
        if status:
            raise _failure(status, _function(self._library, "text_of", ctypes.c_char_p)(status))
        if left:
            raise KeyboardInterrupt  # it came before the `try`


class BuiltNet(_OpenNet):
    """A generated C file and its weights, opened through the public interface."""

    def __init__(self, source: Path, threads: int = 1) -> None:
        self._library, self._prefix = linking.file_library(source), text.identifier(source.stem)
        self._net = net = ctypes.c_void_p()
        finalize(self, self._function("close"), net)
        usual, other = weights_paths(source)
        self._open(other if other.exists() else usual, threads)
        super().__init__(
            {name: self._type(i) for i, name in enumerate(self._names("input"))},
            self._names("output"),
            Turns(),
            partial(self._function("run"), net),
            partial(self._function("last_error", ctypes.c_char_p), net),
        )

    @property
    def instruction_set(self) -> str:
        return str(self._function("instruction_set", ctypes.c_char_p)(self._net).decode())

    def _open(self, weights: Path, threads: int) -> None:
        open_net, net = self._function("open"), ctypes.byref(self._net)
        # Embedded weights come first: a file beside them is left over from another build.
        if open_net(net, None, threads) and (
            status := open_net(net, os.fsencode(weights), threads)
        ):
            reason = self._function("error", ctypes.c_char_p)(status).decode()
            reason = reason if weights.exists() else "there is no such file"
            raise error("cannot-read", f"cannot open the net with `{weights}`: {reason}")

    def _function(self, name: str, result: Any = ctypes.c_int) -> Any:
        return _function(self._library, f"{self._prefix}_{name}", result)

    def _type(self, number: int) -> type[np.generic]:
        """Of an input. A file from netc 0.2 has no such table, and takes floats."""
        table = getattr(self._library, f"{self._prefix}_input_is_uint8", None)
        is_bytes = table and ctypes.cast(table, ctypes.POINTER(ctypes.c_uint8))[number]
        return np.uint8 if is_bytes else np.float32

    def _names(self, kind: str) -> list[str]:
        first = ctypes.c_char_p.in_dll(self._library, f"{self._prefix}_{kind}_names")
        table = ctypes.pointer(first)
        names = takewhile(lambda name: name is not None, (table[i] for i in count()))
        return [name.decode() for name in names]


def _function(library: ctypes.CDLL, name: str, result: Any) -> Any:
    function = getattr(library, name)
    function.restype = result
    return function


def _failure(status: int, reason: bytes) -> NetcError:
    return error(_CODES.get(status, "runtime-failed"), reason.decode(errors="replace"))


@lru_cache(64)
def _extents(shape: tuple[int, ...]) -> ctypes.Array[ctypes.c_int64]:
    return (ctypes.c_int64 * len(shape))(*shape)


def _view(tensor: _Tensor) -> Array:
    shape = tensor.shape[: tensor.rank]
    memory = (ctypes.c_float * math.prod(shape)).from_address(tensor.data)
    return np.ndarray(shape, np.float32, memoryview(memory))
