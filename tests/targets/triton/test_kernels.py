"""The kernels' numbers under the interpreter, and their machine code for real cards."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support import batch_norm, conv, data, inner_product, layer, pool, scale

import netc
from netc.ir.schedule import Engine
from netc.targets.triton import costs, engines

EVERY_KIND = (
    data(2, 3, 18, 18),
    conv("stem", "data", 32, "kernel_size: 5 stride: 2 pad: 2"),
    layer("relu", "ReLU", "stem"),
    layer("norm", "LRN", "relu"),
    pool("pool", "norm"),
    conv("dw", "pool", 32, "kernel_size: 3 pad: 1 group: 32"),
    batch_norm("bn", "dw", 32) + scale("sc", "bn") + layer("act", "ReLU", "sc"),
    conv("wide", "act", 32, "kernel_size: 3 pad: 1"),
    layer("sum", "Eltwise", "wide dw"),
    pool("mean", "sum", "pool: AVE global_pooling: true"),
    inner_product("fc", "mean", 16),
    layer("prob", "Softmax", "fc"),
)


@pytest.fixture
def force_tile(monkeypatch):
    def force(*sizes):
        tile = Engine("triton", tuple(costs.Tile(*sizes)._asdict().items()))
        ranked = engines.candidates

        def candidates(fused, *args, **settings):
            return [tile] if fused.kind in ("conv", "linear") else ranked(fused, *args, **settings)

        monkeypatch.setattr(engines, "candidates", candidates)

    return force


@pytest.mark.parametrize(
    "settings",
    [
        "kernel_size: 3 pad: 2 dilation: 2",
        "kernel_size: 3 stride: 2 group: 2",
        "kernel_h: 1 kernel_w: 5 pad_h: 0 pad_w: 2 stride_h: 2 stride_w: 1",
        "kernel_size: 1 pad: 1 bias_term: false",
        "kernel_size: 3 pad: 1 stride: 2 group: 32",
        "kernel_size: 5 pad: 2 group: 32",
    ],
)
@pytest.mark.parametrize("filters", [32, 64])
def test_convolutions_run_in_kernels(checked, settings, filters):
    compiled = checked(data(1, 32, 5, 6), conv("y", "data", filters, settings))
    assert " on triton(" in compiled.ir


@pytest.mark.parametrize("split", [2, 3, 16])
def test_a_split_sum_adds_its_bias_once_and_can_run_again(model, checked, force_tile, split):
    import torch

    force_tile(16, 16, 16, split, 4, 3)
    layers = conv("c", "data", 20, "kernel_size: 3 group: 2"), layer("y", "ReLU", "c")
    network = checked(data(1, 10, 5, 5), *layers).load()
    x = torch.randn(1, 10, 5, 5)
    assert torch.equal(network(x), network(x))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"opt": 0},
        {"dtype": "bfloat16", "tolerance": 5e-2},
        {"dtype": "float16", "tolerance": 1e-2},
        {"tf32": True, "tolerance": 1e-2},
    ],
)
def test_every_kind_of_kernel(checked, options):
    assert " on torch" not in checked(*EVERY_KIND, outputs=["fc", "prob"], **options).ir


def test_float32_is_exact_unless_tf32_is_asked_for(model, tmp_path):
    for tf32, precision in ((False, "tf32x3"), (True, "tf32")):
        compiled = netc.compile(model(data(), conv("y", "data")), target="triton", tf32=tf32)
        text = compiled.save(tmp_path / "m.py")[0].read_text()
        assert re.findall(r'input_precision="(\w+)"', text) == [precision]


def test_float16_lrn_squares_in_float32(checked):
    large = layer("big", "Power", "data", "power_param { scale: 1000 }")
    checked(data(1, 8, 3, 3), large, layer("y", "LRN", "big"), dtype="float16", tolerance=1e-2)


def test_a_kernel_touches_only_weights_before_it_waits(model, tmp_path):
    compiled = netc.compile(model(*EVERY_KIND), target="triton", opt=2)
    text = compiled.save(tmp_path / "m.py")[0].read_text()
    kernels = [part for part in text.split("@triton.jit") if "OVERLAP: tl" in part]
    assert len(kernels) == 8
    for kernel in kernels:
        before, _ = kernel.split("gdc_wait()")
        assert set(re.findall(r"tl\.(?:load|store|atomic_add)\(\s*(\w+)", before)) <= {"bias"}


def machine_code(path, folder, dtype, *capabilities):
    module, _ = netc.compile(path, target="triton", opt=2, dtype=dtype).save(folder / "m.py")
    environment = {key: value for key, value in os.environ.items() if key != "TRITON_INTERPRET"}
    words = [sys.executable, Path(__file__).with_name("compile_offline.py"), module, *capabilities]
    done = subprocess.run(words, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_float16_compiles_to_tensor_cores_for_sm80_and_sm90(model, tmp_path, force_tile):
    force_tile(64, 32, 32, 2, 4, 3)
    kernels = machine_code(model(*EVERY_KIND), tmp_path, "float16", "80", "90")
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


@pytest.mark.parametrize(("dtype", "operands"), [("bfloat16", "bf16"), ("float32", "tf32")])
def test_other_types_compile_to_tensor_cores(model, tmp_path, dtype, operands):
    path = model(data(1, 16, 8, 8), layer("r", "ReLU", "data"), conv("y", "r", 16))
    (kernel,) = machine_code(path, tmp_path, dtype, "90")
    assert f".f32.{operands}.{operands}" in kernel["ptx"]
