"""Builds generated C into a program of its own, for other processors and for the sanitizers."""

import io
import math
import platform
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

HERE = Path(__file__).parent
STRICT = ("-Wall", "-Wextra", "-Werror")
SETS = ("avx512", "avx2", "neon", "portable")
SANITIZE = ("-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all")

_IS_X86 = platform.machine() == "x86_64"
_CPU = Path("/proc/cpuinfo").read_text().split() if Path("/proc/cpuinfo").exists() else []
_WITHOUT_AVX512 = {
    'target("avx512f,avx512bw,': 'target("',
    "(b & avx512) == avx512 && (saved & ZMM_STATE) == ZMM_STATE": "1",
    '"+v"(value)': '"+m"(value)',
    "#include <immintrin.h>": '#include "avx512_in_c.h"',
}
NATIVE = "avx2" if "avx2" in _CPU else "portable" if _IS_X86 else "neon"
WIDEST = "avx512" if "avx512f" in _CPU else NATIVE


def only(name):
    """Flags that leave out the other instruction sets. AVX-512 leaves narrow layers to AVX2."""
    kept = {name, "avx2"} if name == "avx512" else {name}
    foreign = ("neon",) if name != "neon" and _IS_X86 else ("avx512", "avx2")
    return [f"-DNETC_{x.upper()}={int(x in kept)}" for x in SETS if x not in foreign]


def run(*command, **settings):
    if not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is not installed")
    done = subprocess.run([*map(str, command)], capture_output=True, **settings)
    assert done.returncode == 0, done.stderr.decode(errors="replace")[-3000:]
    return done


class Program:
    """Call it with a list of inputs by name, and it gives a list of outputs by name."""

    def __init__(self, compiled, folder, isa=NATIVE, flags=("-O2",), compiler="cc", main="drive.c"):
        self.compiled, self.folder, self.isa, self.emulator = compiled, folder, isa, []
        source, *_ = compiled.save(folder / "model.c")
        if isa.startswith("avx") and "avx2" not in _CPU:
            pytest.skip("the processor has no AVX2")
        if isa == "neon" and _IS_X86:
            compiler, flags = "aarch64-linux-gnu-gcc", (*flags, "-static")
            self.emulator = ["qemu-aarch64"]
        if isa == "avx512" and "avx512f" not in _CPU:
            text, source, flags = (
                source.read_text(),
                folder / "emulated.c",
                (*flags, "-Wno-psabi", "-DNETC_DOT=0"),
            )
            for old, new in _WITHOUT_AVX512.items():
                assert old in text
                text = text.replace(old, new)
            source.write_text(text)
        flags = (*flags, *STRICT, *only(isa), f"-I{folder}", f"-I{HERE}")
        run(compiler, *flags, source, HERE / main, "-o", folder / "drive", "-lm", "-pthread")

    def __call__(self, samples, threads=1):
        arrays = [sample[name] for sample in samples for name in self.compiled.inputs]
        given = b"".join(np.int64([x.ndim, *x.shape]).tobytes() + x.tobytes() for x in arrays)
        stream = io.BytesIO(self.output(given, threads))
        return [{name: _read(stream) for name in self.compiled.outputs} for _ in samples]

    def output(self, given, threads):
        done = run(*self.emulator, self.folder / "drive", threads, input=given, cwd=self.folder)
        assert done.stderr.decode() == self.isa
        return done.stdout


def assert_same_bits(got, expected):
    for each, wanted in zip(got, expected, strict=True):
        assert [name for name in wanted if each[name].tobytes() != wanted[name].tobytes()] == []


def _read(stream):
    (rank,) = np.frombuffer(stream.read(8), np.int64)
    shape = np.frombuffer(stream.read(8 * rank), np.int64)
    return np.frombuffer(stream.read(4 * math.prod(shape)), np.float32).reshape(shape)
