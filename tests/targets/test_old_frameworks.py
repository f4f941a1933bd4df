"""What the targets caffe and caffe2 write, run in the real frameworks."""

import os
import sys

import catalogue
import pytest
from frontends.caffe.random_nets import random_net
from support import (
    ROOT,
    assert_close,
    assert_keeps_numbers,
    conv,
    data,
    layer,
    oracle,
    pool,
    random_inputs,
)

import netc
from netc.frontends.caffe.registry import Registry

SEEDS = range(30_000, 30_000 + int(os.environ.get("NETC_RANDOM_NETS", 15)))


@pytest.fixture(params=["caffe", "caffe2"])
def target(request):
    oracle(f"{request.param.upper()}_PYTHON")
    return request.param


def run(compiled, inputs, folder):
    """BVLC Caffe cannot run a fork's layer, so netc reads such a net back."""
    path, *_ = compiled.save(folder / f"out{compiled.job.target.suffix}")
    if any(found.code == "needs-fork" for found in compiled.diagnostics):
        return netc.compile(path, target="ir", opt=0, outputs=[*compiled.outputs]).run(inputs)
    return compiled.run(inputs)


@pytest.mark.parametrize("kind", sorted(Registry()))
def test_each_layer(kind, target, tmp_path):
    if target in catalogue.documented_refusals(kind):
        with pytest.raises(netc.NetcError, match=f"cannot express `{kind.partition(':')[0]}`"):
            catalogue.compile_sample(kind, tmp_path, target=target)
        return
    reference = catalogue.compile_sample(kind, tmp_path, target="ir", opt=0)
    inputs = catalogue.sample_inputs(reference)
    for opt in (0, 2):
        compiled = catalogue.compile_sample(kind, tmp_path, target=target, opt=opt)
        assert_close(run(compiled, inputs, tmp_path), reference.run(inputs))


@pytest.mark.parametrize("seed", SEEDS)
def test_random_networks(seed, target, model, tmp_path):
    path = model(random_net(seed))
    for opt in (0, 1, 2):
        assert_keeps_numbers(path, target=target, opt=opt)


@pytest.mark.parametrize("seed", SEEDS)
def test_caffe2_takes_symbolic_sizes(seed, model):
    oracle("CAFFE2_PYTHON")
    path = model(random_net(seed + 5000))
    fixed = netc.compile(path, target="ir", opt=0)
    shapes = {"data": ("N", fixed.inputs["data"][1], "H", "W")}
    try:
        free = netc.compile(path, target="caffe2", opt=2, input_shapes=shapes)
    except netc.NetcError as refusal:
        assert {d.code for d in refusal.diagnostics if d.severity == "error"} == {"pinned-size"}
    else:
        inputs = random_inputs(fixed)
        assert_close(free.run(inputs), fixed.run(inputs))


def test_preprocessing(target, model):
    path = model(data(), conv("conv", "data", settings="kernel_size: 3 pad: 1"))
    for opt in (1, 2):
        assert_keeps_numbers(
            path, target=target, opt=opt, mean=[1, 2, 3], scale=0.5, input_order="rgb"
        )


@pytest.mark.parametrize("method", ["MAX", "AVE"])
def test_pooling_that_rounds_down(method, target, model):
    settings = f"pool: {method} kernel_size: 3 stride: 2 pad: 1 round_mode: FLOOR"
    assert_keeps_numbers(model(data(), pool("pool", "data", settings)), target=target)


def test_outputs_that_are_read_again_or_are_one_value(target, model):
    split = layer("split", "Split", "conv", tops="a b")
    path = model(data(), conv("conv", "data"), split, layer("c", "TanH", "b"))
    assert_keeps_numbers(path, target=target, outputs=["a", "b", "c", "data"])


def test_the_goldens(cli):
    status, out, err = cli("golden", "check", ROOT / "golden/caffe2")
    assert (status, out.count(": ok")) == (0, 3), out + err


def test_without_the_framework_there_is_no_runtime(model, monkeypatch):
    compiled = netc.compile(model(data(), conv("conv", "data")), target="caffe2")
    monkeypatch.delenv("CAFFE2_PYTHON", raising=False)
    with pytest.raises(netc.NetcError, match="set CAFFE2_PYTHON"):
        compiled.run(random_inputs(compiled))


def test_a_python_without_the_framework_is_named(model, monkeypatch):
    compiled = netc.compile(model(data(), conv("conv", "data")), target="caffe")
    monkeypatch.setenv("CAFFE_PYTHON", sys.executable)
    with pytest.raises(netc.NetcError, match="No module named 'caffe'"):
        compiled.run(random_inputs(compiled))
