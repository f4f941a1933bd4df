"""The C gives the IR's numbers on Windows, on 32-bit Arm and as WebAssembly, and builds for macOS.

zig takes minutes to build each C runtime, so its other targets run only with ALL_PLATFORMS=1.
"""

import os

import pytest
from support import conv
from targets.c.platforms import PLATFORMS, ForeignProgram, compile_with, zig
from targets.c.sweep import sweep
from targets.c.test_c_kernels import ANY_SIZE, SIZES, assert_all_close, assert_same_bits, swept
from targets.c.test_c_narrow import assert_as_interpreted, pictures, quantised

import netc

NAMES = [x for x in PLATFORMS if "ALL_PLATFORMS" in os.environ or not x.endswith("clang")]


@pytest.fixture(scope="module")
def in_int8(tmp_path_factory):
    """A short sweep, with a further layer on each result so that those have 8 bits too."""
    folder = tmp_path_factory.mktemp("int8")
    (path := folder / "net.prototxt").write_text(text := sweep(7, layers=20))
    tops = netc.compile(path, target="ir", opt=0).outputs
    probes = (conv(f"p{x}", x, 5, "kernel_size: 1") for x in tops if len(tops[x]) == 4)
    path.write_text(text + "".join(probes))
    return quantised(path, folder, input_shapes=ANY_SIZE)


@pytest.mark.parametrize("name", NAMES)
def test_float32(model, tmp_path, name):
    compiled, samples, expected = swept(model, 0, SIZES[1:3])
    program = ForeignProgram(compiled, tmp_path, PLATFORMS[name])
    assert_all_close(alone := program(samples), expected)
    assert_same_bits(program(samples, threads=3), alone)
    if name == "arm32-gcc":  # the same program, on a processor without NEON
        older = "qemu-arm", "-cpu", "cortex-a9,neon=off"
        program.platform = program.platform._replace(emulator=older, isa="portable")
        assert_all_close(program(samples[:1]), expected[:1])


@pytest.mark.parametrize("name", NAMES)
def test_int8(in_int8, tmp_path, name):
    samples = pictures(in_int8, SIZES[:2])
    program = ForeignProgram(in_int8, tmp_path, PLATFORMS[name])
    assert len(assert_as_interpreted(in_int8, program(samples, threads=2), samples)) > 5


@pytest.mark.parametrize("target", ["aarch64-macos", "x86_64-macos", "x86_64-windows-gnu"])
def test_it_compiles_with_clang_for(in_int8, tmp_path, target):
    source, *_ = in_int8.save(tmp_path / "m.c")
    compile_with(zig(target), "-O0", "-c", source, "-o", tmp_path / "m.o")
