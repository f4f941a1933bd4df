"""The C gives the IR's numbers on Windows, on 32-bit Arm and as WebAssembly."""

import pytest
from targets.c.platforms import PLATFORMS, ForeignProgram
from targets.c.test_c_kernels import SIZES, assert_all_close, assert_same_bits, swept


@pytest.mark.parametrize("name", PLATFORMS)
def test_a_platform(model, tmp_path, name):
    compiled, samples, expected = swept(model, 0, SIZES[1:3])
    program = ForeignProgram(compiled, tmp_path, PLATFORMS[name])
    assert_all_close(alone := program(samples), expected)
    assert_same_bits(program(samples, threads=3), alone)
