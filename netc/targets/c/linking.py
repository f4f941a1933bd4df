"""Builds shared libraries through the cache, and loads them.

Each source of the C library is compiled once for a machine, for its one instruction set. A model's
shared library is its own code, linked with those objects that it needs.
"""

from __future__ import annotations

import ctypes
import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cache as memoized
from pathlib import Path

from netc.support.diagnostics import error
from netc.targets.c import cache, toolchain
from netc.targets.c.amalgamation import LIBRARY, amalgamate, inline, needed_sources

_PRIVATE = "-fvisibility=hidden"
# By the best instruction set of the machine. AVX-512 leaves narrow layers to AVX2.
_LEFT_OUT = {
    "avx512": ("PORTABLE",),
    "avx2": ("AVX512", "PORTABLE"),
    "neon": ("PORTABLE",),
    "portable": ("AVX512", "AVX2", "NEON"),
}


def host_library() -> ctypes.CDLL:
    """What all models share: the test of the processor, and the pools of threads."""
    return _host_library(toolchain.environment())


def model_library(code: str, files: Iterable[str]) -> ctypes.CDLL:
    """Links a model's own code with the `files` of the C library that it names."""
    files = ["bindings/model.h", *sorted(files)]
    flags = [_PRIVATE, *_instruction_set_flags()]

    def build(compiler: toolchain.Compiler) -> bytes:
        from concurrent.futures import ThreadPoolExecutor

        own = inline(name for name in files if name.endswith(".h")) + code
        sources = sorted((inline([name]) for name in needed_sources(files)), key=len, reverse=True)
        with ThreadPoolExecutor(os.cpu_count()) as workers:
            model = workers.submit(compiler.compile, own.encode(), flags)
            objects = [*workers.map(lambda x: _object(compiler, x, flags), sources), model.result()]
        return compiler.link({f"{i}.o": data for i, data in enumerate(objects)})

    return _library(_key(_library_digest(), flags, files, code), build)


def file_library(source: Path) -> ctypes.CDLL:
    """Builds a generated C file as it is, with only the kernels that this machine would use."""
    try:
        code, flags = source.read_bytes(), _instruction_set_flags()
    except OSError as failure:
        raise error("cannot-read", f"cannot read `{source}`: {failure.strerror}") from None
    return _library(_key(cache.digest(code), flags), lambda cc: cc.link({"model.c": code}, flags))


@memoized
def _host_library(environment: tuple[str, ...]) -> ctypes.CDLL:
    def build(compiler: toolchain.Compiler) -> bytes:
        return compiler.link({"host.c": amalgamate(["bindings/host.c"]).encode()}, [_PRIVATE])

    library = _library(_key(_library_digest(), "host"), build)
    library.best_isa_name.restype = ctypes.c_char_p
    return library


def _instruction_set_flags() -> list[str]:
    left_out = _LEFT_OUT.get(host_library().best_isa_name().decode(), ())
    return [flag for name in left_out for flag in (f"-UNETC_{name}", f"-DNETC_{name}=0")]


def _library(key: str, build: Callable[[toolchain.Compiler], bytes]) -> ctypes.CDLL:
    if path := cache.find(key):
        with suppress(OSError):  # another process has just evicted it
            return ctypes.CDLL(str(path))
    path = cache.store(key, build(toolchain.find_compiler()), toolchain.LIBRARY_SUFFIX)
    try:
        return ctypes.CDLL(str(path))
    except OSError as failure:
        advice = "if programs may not run from that folder, name another in `NETC_CACHE_DIR`"
        raise error("no-runtime", f"cannot load the built C: {failure}", help=advice) from None


def _object(compiler: toolchain.Compiler, source: str, flags: Sequence[str]) -> bytes:
    if path := cache.find(key := _key(compiler.version, flags, source)):
        with suppress(OSError):
            return path.read_bytes()
    cache.store(key, data := compiler.compile(source.encode(), flags), ".o")
    return data


def _key(*parts: object) -> str:
    return cache.digest(repr((toolchain.environment(), parts)).encode())


@memoized
def _library_digest() -> str:
    return cache.digest(b"".join(map(Path.read_bytes, sorted(LIBRARY.rglob("*.[ch]")))))
