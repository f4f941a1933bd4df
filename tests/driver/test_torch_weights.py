"""The way back: weights that a generated PyTorch module saved, compiled for other targets."""

import re

import numpy as np
import pytest
from support import (
    WEIGHTS,
    assert_close,
    batch_norm,
    conv,
    data,
    inner_product,
    layer,
    oracle,
    random_inputs,
    refusal,
    scale,
)

import netc

torch = pytest.importorskip("torch")
safetensors = pytest.importorskip("safetensors.torch")

NORMALISED = (
    data(),
    conv("conv/1", "data"),
    batch_norm("train", "conv/1", tops="conv/1"),
    scale("scale", "conv/1", tops="conv/1"),
    layer("act", "PReLU", "conv/1", "prelu_param { channel_shared: true }"),
    inner_product("1st", "act"),
)
TIED = (
    data(),
    conv("z", "data", 3, extra='param { name: "w" }'),
    conv("a", "z", 3, extra='param { name: "w" }'),
)
RECURRENT = (
    data(3, 2, 4),
    data(3, 2, name="cont"),
    data(2, 5, name="static"),
    layer("lstm", "LSTM", "data cont static", f"recurrent_param {{ num_output: 3 {WEIGHTS} }}"),
)


def trained(compiled, path, steps=2):
    """Trains the module a little and saves it. Gives inputs, and its outputs for them."""
    module, inputs = compiled.load().train(), random_inputs(compiled)
    tensors = list(map(torch.from_numpy, inputs.values()))
    optimiser = torch.optim.SGD(module.parameters(), lr=0.05)
    for _ in range(steps):
        optimiser.zero_grad()
        (module(*tensors) - 1).square().mean().backward()
        optimiser.step()
    safetensors.save_model(module, path)
    (name,) = compiled.outputs
    return inputs, {name: module.eval()(*tensors).detach().numpy()}


@pytest.fixture
def tuned(tmp_path):
    return tmp_path / "tuned.safetensors"


@pytest.mark.parametrize("target", ["onnx", "caffe"])
def test_lenet_with_a_new_head(lenet, tuned, target, monkeypatch):
    if target == "caffe":
        monkeypatch.setenv("CAFFE_PYTHON", oracle("CAFFE_PYTHON"))
    lenet.write_text(
        lenet.read_text()
        .replace("num_output: 10\n", "num_output: 3\n")
        .replace("num_output: 10 ", "num_output: 3 ")
    )
    fresh = netc.compile(lenet, target="torch", reinit="ip2")
    assert not fresh.diagnostics
    inputs, expected = trained(fresh, tuned)
    assert expected["prob"].shape == (1, 3)
    back = netc.compile(lenet, tuned, target=target, opt=2)
    assert not back.diagnostics
    assert not back.graph.is_untrained
    assert back.sources == [lenet, tuned]
    assert_close(back.run(inputs), expected)


@pytest.mark.parametrize("opt", [0, 1])
@pytest.mark.parametrize("layers", [NORMALISED, TIED, RECURRENT])
def test_every_arrangement_of_tensors_comes_back(model, tuned, layers, opt):
    path = model(*layers)
    inputs, expected = trained(netc.compile(path, target="torch", opt=opt), tuned)
    assert_close(netc.compile(path, tuned, target="ir", opt=2).run(inputs), expected)


def test_other_options_and_netc_load_take_it(model, tuned):
    path = model(*NORMALISED)
    inputs, expected = trained(netc.compile(path, target="torch", mean=[1, 2, 3]), tuned)
    back = netc.compile(path, tuned, target="ir", mean=[1, 2, 3], dynamic=True)
    assert_close(back.run(inputs), expected)
    assert netc.compile(path, tuned, target="ir", outputs=["act"])
    assert "data.bias" in refusal(path, weights=tuned)[0].message

    inputs, expected = trained(netc.compile(path, tuned, target="torch", outputs=["1st"]), tuned)
    loaded = netc.load(path, tuned)(torch.from_numpy(inputs["data"]))
    assert_close({"1st": loaded.detach().numpy()}, expected)


def test_verify_golden_and_dump_take_it(model, tuned, cli):
    path = model(*NORMALISED)
    trained(netc.compile(path, target="torch"), tuned)
    assert cli("verify", path, "-w", tuned)[0] == 0
    assert cli("golden", "record", path, "-w", tuned, "-o", "set")[0] == 0
    assert cli("golden", "check", "set")[0] == 0
    flags = "--backward", "--format=binaryproto"
    assert cli("dump", path, "-w", tuned, *flags, "-o", "blobs")[0] == 0


@pytest.mark.parametrize("target", ["onnx", "c", "torch", "caffe", "caffe2"])
def test_it_reaches_each_target(model, tuned, target):
    if target.startswith("caffe"):
        oracle(f"{target.upper()}_PYTHON")
    path = model(*NORMALISED)
    inputs, expected = trained(netc.compile(path, target="torch"), tuned)
    assert_close(netc.compile(path, tuned, target=target).run(inputs), expected)


@pytest.mark.parametrize("prefix", ["module.", "_orig_mod.", "_orig_mod.module."])
def test_a_module_that_was_saved_in_a_wrapper(model, tuned, prefix):
    path = model(data(), conv("module", "data"))
    inputs, expected = trained(netc.compile(path, target="torch"), tuned)
    assert_close(netc.compile(path, tuned, target="ir").run(inputs), expected)
    wrapped = {prefix + name: x.clone() for name, x in safetensors.load_file(tuned).items()}
    safetensors.save_file(wrapped, tuned)
    assert_close(netc.compile(path, tuned, target="ir").run(inputs), expected)


def test_a_cut_never_gives_a_layer_the_tensors_of_its_namesake(model, tuned):
    path = model(data(), conv("a/b", "data"), conv("a_b", "data"), layer("y", "Eltwise", "a/b a_b"))
    trained(netc.compile(path, target="torch"), tuned)
    assert netc.compile(path, tuned, target="ir", outputs=["a/b"])
    assert "`a/b`" in refusal(path, weights=tuned, outputs=["a_b"])[0].message


def test_a_netdef_takes_it(model, tuned, tmp_path):
    predict, *_ = netc.compile(model(*NORMALISED), target="caffe2").save(tmp_path / "netdef")
    inputs, expected = trained(netc.compile(predict, target="torch"), tuned)
    assert_close(netc.compile(predict, tuned, target="ir").run(inputs), expected)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_other_floats_are_converted(model, tuned, dtype):
    path = model(data(1, 2), inner_product("fc", "data", 1))
    weight, bias = torch.tensor([[1.5, -2]], dtype=dtype), torch.tensor([4], dtype=dtype)
    safetensors.save_file({"fc.weight": weight, "fc.bias": bias}, tuned)
    assert netc.compile(path, tuned, target="ir").run({"data": np.float32([[2, 1]])})["fc"] == 5


@pytest.mark.parametrize(
    ("shapes", "words"),
    [
        ({"fc.weight": (1, 2)}, "lacks `fc.bias`"),
        ({"fc.weight": (3, 2), "fc.bias": (3,)}, "`fc.weight` of"),
        ({"fc.weight": (1, 2), "fc.bias": (1,), "bn.running_mean": (1,)}, "`bn.running_mean`"),
    ],
)
def test_a_file_that_does_not_fit_names_the_tensor(model, tuned, shapes, words):
    safetensors.save_file({name: torch.ones(shape) for name, shape in shapes.items()}, tuned)
    path = model(data(1, 2), inner_product("fc", "data", 1))
    assert words in refusal(path, weights=tuned)[0].message


def test_reinit_and_fillers_cover_what_the_file_lacks(model, tuned):
    trained(netc.compile(model(*NORMALISED), target="torch"), tuned)
    for name in ("1st", "renamed"):
        path = model(*NORMALISED[:-1], inner_product(name, "act", 7))
        assert refusal(path, weights=tuned)
        assert not netc.compile(path, tuned, target="ir", reinit=name).diagnostics
        assert netc.compile(path, tuned, target="ir", allow_missing_weights=True).graph.is_untrained


def test_the_filler_of_a_fork_matters_only_where_it_runs(model, tuned):
    path = model(data(), conv("conv", "data"), inner_product("fc", "conv"))
    inputs, expected = trained(netc.compile(path, target="torch"), tuned)
    path.write_text(
        re.sub(r'(weight_filler \{ type: )"\w+"', r'\1"icnr"', path.read_text(), count=1)
    )
    assert_close(netc.compile(path, tuned, target="ir").run(inputs), expected)
    assert netc.compile(path, tuned, target="ir", reinit="fc")
    assert "icnr" in refusal(path, weights=tuned, reinit="conv")[0].message


def test_a_module_with_folded_weights_is_refused(model, tuned):
    twice = layer("twice", "Power", "conv", "power_param { scale: 2 }")
    path = model(data(), conv("conv", "data"), twice)
    trained(netc.compile(path, target="torch", opt=2), tuned)
    assert "-O2" in refusal(path, weights=tuned)[0].message


def test_weights_packed_for_triton_are_refused(lenet, tmp_path):
    _, packed = netc.compile(lenet, target="triton").save(tmp_path / "kernels.py")
    assert "`triton`" in refusal(lenet, weights=packed)[0].message


def test_a_tuned_file_nearby_and_a_cut_one_are_named(model, tuned):
    path = model(*NORMALISED)
    trained(netc.compile(path, target="torch"), tuned)
    assert "tuned.safetensors" in refusal(path)[0].message
    tuned.write_bytes(tuned.read_bytes()[:-9])
    assert refusal(path, weights=tuned)[0].code == "damaged"
