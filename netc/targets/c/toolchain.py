"""Finds a C compiler and runs it: `CC`, else the system's, else that of the `ziglang` package."""

from __future__ import annotations

import ctypes
import os
import platform
import shlex
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from netc.support.diagnostics import NetcError, error

_IS_WINDOWS = os.name == "nt"
LIBRARY_SUFFIX = ".dll" if _IS_WINDOWS else ".so"
_ZIG = "zig.exe" if _IS_WINDOWS else "zig"
_CODE = ("-O2",) if _IS_WINDOWS else ("-O2", "-fPIC", "-pthread")
_LINK = ("-shared",) if _IS_WINDOWS else ("-shared", "-lm")
_TRIAL = b"#include <stdlib.h>\nvoid *trial(void) { return malloc(1); }\n"


class Compiler(NamedTuple):
    command: tuple[str, ...]

    @property
    def version(self) -> str:
        return _version(self)

    def compile(self, source: bytes, flags: Sequence[str] = ()) -> bytes:
        """Returns the object file of a source that includes only the system's headers."""
        return self._run({"source.c": source}, ["-c", *flags], "output.o")

    def link(self, files: Mapping[str, bytes], flags: Sequence[str] = ()) -> bytes:
        """Returns the shared library of sources and objects, which are given by file name."""
        return self._run(files, [*flags, *_LINK], f"output{LIBRARY_SUFFIX}")

    def _run(self, files: Mapping[str, bytes], flags: Sequence[str], output: str) -> bytes:
        command = [*self.command, *_CODE, *_words("CFLAGS"), *files, *flags, "-o", output]
        with TemporaryDirectory(prefix="netc-", ignore_cleanup_errors=True) as folder:
            for name, data in files.items():
                Path(folder, name).write_bytes(data)
            scratch = {"ZIG_LOCAL_CACHE_DIR": folder, "TMP": _short_path(folder)}
            _execute(command, folder, os.environ | scratch)
            if not Path(folder, output).exists():
                raise error("runtime-failed", f"`{command[0]}` wrote no compiled code")
            return Path(folder, output).read_bytes()


def candidates() -> tuple[Compiler, ...]:
    """The compilers that are installed, the preferred one first. It runs none."""
    commands = [_words("CC")]
    if not commands[0]:
        commands = [["cc"], ["gcc"], ["clang"]]
        if (zig := find_spec("ziglang")) and zig.origin:
            commands.append([str(Path(zig.origin).with_name(_ZIG)), "cc"])
    found = ((_program(name), options) for name, *options in commands)
    return tuple(_compiler(path, options) for path, options in found if path)


def find_compiler() -> Compiler:
    if not (found := candidates()):
        reason = f"`CC` names `{cc[0]}`, which is" if (cc := _words("CC")) else "one is"
        advice = "install GCC or Clang, or run `python -m pip install ziglang`"
        message = f"running C needs a compiler, and {reason} not installed"
        raise error("no-runtime", message, help=advice)
    return _first_working(found)


def environment() -> tuple[str, ...]:
    """All that compiled code depends on, besides its source and the compiler's version."""
    words = (*_words("CC"), *_CODE, *_words("CFLAGS"))
    is_for_this_host = any(word.endswith("=native") for word in words)
    return (*_system(), platform.node() if is_for_this_host else "", *words)


@cache
def _system() -> tuple[str, ...]:
    machine = "" if _IS_WINDOWS else platform.machine()  # macOS has one platform for two
    return sysconfig.get_platform(), machine, *platform.libc_ver(), platform.mac_ver()[0]


def _program(name: str) -> Path | None:
    """Finds it, but not in the current folder, where Windows looks first and a model may lie."""
    found = shutil.which(name)
    return Path(found) if found and (Path(found).is_absolute() or Path(name).name != name) else None


def _compiler(program: Path, options: list[str]) -> Compiler:
    if program.stem == "zig" or "ziglang" in options:  # it would build for this very processor
        options = [*options, "-mcpu=baseline", "-g0"]
    return Compiler((str(program.absolute()), *options))


@cache
def _first_working(compilers: tuple[Compiler, ...]) -> Compiler:
    """A system may have a compiler without its headers, or a stub that offers to install one."""
    for compiler in compilers[:-1]:
        try:
            compiler.link({"trial.c": _TRIAL})
        except NetcError:
            continue
        return compiler
    return compilers[-1]


@cache
def _version(compiler: Compiler) -> str:
    return _execute([*compiler.command, "--version"])


def _words(variable: str) -> list[str]:
    """Splits a variable as a shell would. On Windows a backslash is part of a path."""
    value = os.environ.get(variable, "")
    if " " in value and os.path.isfile(value):  # noqa: PTH113, which raises for a long value
        return [value]
    try:
        return shlex.split(value.replace("\\", "\\\\") if _IS_WINDOWS else value)
    except ValueError:
        raise error("bad-option", f"`{variable}` has a quote that is not closed") from None


def _short_path(folder: str) -> str:
    """On Windows, the folder's name in ASCII: MinGW's GCC opens no path outside the code page."""
    if sys.platform == "win32":
        short = ctypes.create_unicode_buffer(1 << 15)
        if ctypes.windll.kernel32.GetShortPathNameW(folder, short, len(short)):
            return short.value
    return folder


def _execute(
    command: list[str], folder: str | None = None, variables: Mapping[str, str] | None = None
) -> str:
    try:
        done = subprocess.run(
            command, cwd=folder, env=variables, input="", capture_output=True, errors="replace"
        )
    except OSError as failure:
        raise error("no-runtime", f"cannot start `{command[0]}`: {failure.strerror}") from None
    if done.returncode:
        faults = (x for x in done.stderr.splitlines() if "error" in x or "undefined" in x)
        reason = next(faults, done.stderr).strip() or f"it ended with status {done.returncode}"
        raise error("runtime-failed", f"`{command[0]}` cannot build the C: {reason}")
    return done.stdout
