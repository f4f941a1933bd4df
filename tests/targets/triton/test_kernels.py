"""The kernels' numbers under the interpreter."""

import re
from dataclasses import replace

import numpy as np
import pytest
from support import (
    batch_norm,
    conv,
    data,
    inner_product,
    layer,
    pool,
    random_inputs,
    refusal,
    scale,
)

import netc
from netc.ir import ops
from netc.passes.schedule.machine import GPU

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


def test_tf32_has_no_bias_on_tensor_cores_that_truncate(model, monkeypatch):
    from triton.runtime.interpreter import InterpreterBuilder, TensorHandle

    def truncating(builder, a, b, *rest, dot=InterpreterBuilder.create_dot):
        cut = (
            TensorHandle((x.data.view(np.int32) & -0x2000).view(np.float32), x.dtype)
            for x in (a, b)
        )
        return dot(builder, *cut, *rest)

    monkeypatch.setattr(InterpreterBuilder, "create_dot", truncating)
    layers = [conv(f"c{i + 1}", f"c{i}", 32, "kernel_size: 1 bias_term: false") for i in range(8)]
    path = model(data(1, 32, 4, 4, name="c0"), *layers)
    exact = netc.compile(path, target="ir")
    inputs = random_inputs(exact)
    inputs["c0"].view(np.int32)[0, 0, 0, 0] = 0x7FFFFFFF  # the NaN that CUDA makes
    got, wanted = (
        c.run(inputs)["c8"] for c in (netc.compile(path, target="triton", tf32=True), exact)
    )
    assert (np.isnan(got) == np.isnan(wanted)).all()
    # Truncating both operands loses 7e-4 in each layer.
    assert abs(np.nansum(got * wanted) / np.nansum(wanted * wanted) - 1) < 3e-4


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


@pytest.mark.parametrize("target", ["torch", "triton"])
@pytest.mark.parametrize("is_claimed", [False, True])
def test_a_primitive_without_a_spelling_is_refused_by_name(
    model, tmp_path, monkeypatch, target, is_claimed
):
    """Also where the machine's table of pointwise ops has learnt it before the kernels have."""

    class Erf(ops.Abs):
        pass

    monkeypatch.setattr(ops, "Erf", Erf, raising=False)
    if is_claimed:
        machine = replace(GPU, pointwise=GPU.pointwise | {Erf})
        monkeypatch.setattr("netc.targets.triton.target.GPU", machine)
    (plugin := tmp_path / "erf.py").write_text(
        "from netc.plugin import lowers, ops\n"
        "@lowers('ErrorFunction')\n"
        "def erf(layer, x): return ops.Erf()(x)\n"
    )
    path = model(data(), conv("c", "data"), layer("y", "ErrorFunction", "c"))
    (fault,) = refusal(path, target=target, opt=2, plugins=[plugin])
    assert fault.code == "unsupported"
    assert "`Erf`" in str(fault)
