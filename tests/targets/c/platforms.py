"""Builds generated C for other systems and processors, and runs it in their emulators."""

import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from tempfile import TemporaryFile
from typing import NamedTuple

import pytest
from support import ROOT
from targets.c.programs import HERE, STRICT, WIDEST, Program, run


class Platform(NamedTuple):
    compiler: tuple
    emulator: tuple
    isa: str


def zig(target, *flags):
    return sys.executable, "-m", "ziglang", "cc", "-target", target, "-g0", *flags


_ARMHF = "arm-linux-gnueabihf-gcc", "-static", "-pthread"
# With fast calls, Node 20 crashes if it collects garbage during a WASI call.
_NODE = "node", "--no-warnings", "--no-turbo-fast-api-calls", HERE / "wasi.mjs"
_WEIGHTS = "modèle-重み.weights"  # which no code page of Windows can spell
_PREFIX = ROOT / ".pytest_cache/wine"
_WINE = {
    "WINEPREFIX": str(_PREFIX),
    "LC_ALL": "C.UTF-8",
    "WINEDEBUG": "-all",
    "WINEDLLOVERRIDES": "mscoree,mshtml=",  # or it offers to download them
}
PLATFORMS = {
    "windows-gcc": Platform(("x86_64-w64-mingw32-gcc",), ("wine",), WIDEST),
    "windows-clang": Platform(zig("x86_64-windows-gnu"), ("wine",), WIDEST),
    "arm32-gcc": Platform(_ARMHF, ("qemu-arm", "-cpu", "cortex-a9"), "neon"),
    "arm32-clang": Platform(zig("arm-linux-musleabihf", "-mcpu=cortex_a7"), ("qemu-arm",), "neon"),
    "wasm": Platform(zig("wasm32-wasi", "-msimd128"), _NODE, "wasm"),
}


def compile_with(compiler, *words):
    if "ziglang" in compiler and not find_spec("ziglang"):
        pytest.skip("ziglang is not installed")
    run(*compiler, "-O2", *STRICT, *words)


class ForeignProgram(Program):
    """A `Program` that is built with no flag but `-O2`, as the manual says."""

    def __init__(self, compiled, folder, platform):
        self.compiled, self.folder, self.platform = compiled, folder, platform
        if not shutil.which(platform.emulator[0]):
            pytest.skip(f"{platform.emulator[0]} is not installed")
        source, _, weights = compiled.save(folder / "model.c")
        weights.rename(folder / _WEIGHTS)
        sources = source, HERE / "drive.c", f"-I{folder}", f'-DWEIGHTS="{_WEIGHTS}"'
        compile_with(platform.compiler, *sources, "-o", folder / "drive.exe", "-lm")

    def output(self, given, threads):
        """Through files, since the server that wine starts would keep a pipe open."""
        command = [*self.platform.emulator, "drive.exe", str(threads)]
        with TemporaryFile() as stdin, TemporaryFile() as stdout, TemporaryFile() as stderr:
            stdin.write(given)
            stdin.seek(0)
            streams = {"stdin": stdin, "stdout": stdout, "stderr": stderr}
            _PREFIX.parent.mkdir(exist_ok=True)
            done = subprocess.run(command, cwd=self.folder, env=os.environ | _WINE, **streams)
            stdout.seek(0), stderr.seek(0)
            messages = stderr.read().decode(errors="replace")
            assert done.returncode == 0 and messages.endswith(self.platform.isa), messages
            return stdout.read()
