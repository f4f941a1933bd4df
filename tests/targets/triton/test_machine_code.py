"""What Triton makes of the kernels for real cards. It compiles them without one.

NETC_SHAPE_STRIDE=1 takes every shape of the benchmark networks at both batch sizes.
"""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support import conv, data, layer, pool
from targets.triton import benchmark_shapes
from targets.triton.test_kernels import EVERY_KIND

import netc
from netc.targets.triton import costs

WIDE_LOAD = r"cp\.async\.cg\.shared\.global[^;]*, (0x10|16)\b|ld\.global\S*\.v4\.b32"
NARROW_LOAD = r"ld\.global(?:\.v2)?\.b(?:16|32)|cp\.async\.ca\.shared\.global"


def machine_code(path, *words, **options):
    compiled = netc.compile(path, target="triton", opt=2, engines="triton", **options)
    module = compiled.save(path.with_suffix(".py"))[0]
    environment = {key: value for key, value in os.environ.items() if key != "TRITON_INTERPRET"}
    words = [sys.executable, Path(__file__).with_name("compile_offline.py"), module, *words]
    done = subprocess.run(words, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_float16_compiles_to_tensor_cores_for_sm80_and_sm90(model, force_tile):
    force_tile(64, 32, 32, 2, 4, 3)
    kernels = machine_code(model(*EVERY_KIND), "80", "90", dtype="float16")
    assert len(kernels) == 16
    for kernel in kernels:
        is_hopper = kernel["capability"] == 90
        assert kernel["shared"] <= costs.PORTABLE_SHARED_BYTES
        assert ("griddepcontrol.wait" in kernel["ptx"]) == is_hopper
        if re.search("conv|linear", kernel["name"]):
            instruction = "wgmma.mma_async" if is_hopper else "mma.sync"
            assert re.search(rf"{instruction}\S*\.f32\.f16\.f16", kernel["ptx"])
        if "conv" in kernel["name"]:
            assert "cp.async" in kernel["ptx"]


@pytest.mark.parametrize(
    ("options", "operands"),
    [({"dtype": "bfloat16"}, "bf16"), ({}, "tf32"), ({"tf32": True}, "tf32")],
)
def test_other_types_compile_to_tensor_cores(model, options, operands):
    path = model(data(1, 64, 28, 28), layer("r", "ReLU", "data"), conv("y", "r", 64))
    (kernel,) = machine_code(path, "90", **options)
    assert f".f32.{operands}.{operands}" in kernel["ptx"]
    assert kernel["stack"] == 0


def test_a_new_size_compiles_nothing(model):
    mean = pool("g", "c", "pool: AVE global_pooling: true")
    path = model(data(1, 8, 8, 8), conv("c", "data", 8), mean, layer("y", "Threshold", "g"))
    sizes = ["--sizes", "1", "3", "3", "--sizes", "16", "18", "32", "--sizes", "5", "7", "9"]
    kernels = machine_code(path, "90", *sizes, input_shapes={"data": ("N", 8, "H", "W")})
    assert [kernel["layers"][0] for kernel in kernels] == ["c", "g"]
    assert "div.rn" in kernels[1]["ptx"]


def faults(kernel):
    ptx, settings = kernel["ptx"], kernel["settings"]
    if kernel["stack"]:
        yield "spills"
    if kernel["shared"] > 227 * 1024:
        yield "needs too much shared memory"
    if "conv" in kernel["name"] and not re.search(r"(wgmma\.mma_async|mma\.sync)\S*\.f16", ptx):
        yield "uses no tensor cores"
    # An image has 8 bytes to a pixel. Outside the loop are the bias and the residual.
    if settings.get("CHANNELS") != 4 and "pack" not in kernel["name"]:
        if not re.search(WIDE_LOAD, ptx):
            yield "has no 16-byte load"
        if narrow := re.findall(NARROW_LOAD, loop(ptx)):
            yield f"loads by {narrow[0]}"


def loop(ptx):
    """From the first label that a later branch leads back to, to that branch."""
    found = re.search(r"^(\$L__BB\w+):.*bra(\.uni)?\s+\1;", ptx, re.M | re.S)
    return found[0] if found else ""


@pytest.mark.parametrize("batch", [1, 32])
def test_the_benchmark_shapes_load_vectors_use_tensor_cores_and_do_not_spill(model, batch):
    stride = int(os.environ.get("NETC_SHAPE_STRIDE", 8))
    shapes = benchmark_shapes.SHAPES[batch // 7 % stride :: stride]
    shapes += [shape for shape in benchmark_shapes.resnet50() if shape.kernel == 3]
    shapes.append(benchmark_shapes.Shape(64, 56, 16, 1))  # at batch 1 it gets a very small tile
    path = model(*(benchmark_shapes.layers(shape, batch) for shape in dict.fromkeys(shapes)))
    kernels = machine_code(path, "90", dtype="float16")
    assert len(kernels) >= len(set(shapes))
    assert [(kernel["layers"], fault) for kernel in kernels for fault in faults(kernel)] == []
