"""Right builds pass where rounding is magnified, and wrong ones still fail there."""

import json

import numpy as np
import onnx
import pytest
from support import blob, conv, data, layer, pool

from netc.tools.verify.runtimes import RUNTIMES


def blur(monkeypatch, size, *, probe_too=True):
    """Rounds the input another way, as any runtime may."""
    load = RUNTIMES["onnxruntime"]

    def blurred(path):
        session = load(path)

        def run(feed, names):
            random = np.random.RandomState(0 if probe_too else len(names))
            x = feed["data"]
            nudged = x * random.uniform(1 - size, 1 + size, x.shape)
            return session.run({"data": nudged.astype(x.dtype)}, names)

        return session._replace(run=run)

    monkeypatch.setitem(RUNTIMES, "onnxruntime", blurred)


def hide_layers(path):
    model = onnx.load(path)
    onnx.save(onnx.compose.add_prefix(model, "x", rename_inputs=False, rename_outputs=False), path)


@pytest.fixture
def logits(model):
    """Writes a net whose two logits are sums that all but cancel on `zero.npy`."""
    random = np.random.RandomState(0)
    weights, x = random.normal(size=(2, 64)), random.normal(size=(1, 64))
    np.save("zero.npy", x)

    def write(name="net.prototxt", fault=0.0, tail=""):
        bias = [2e-4, -1e-4] - (x @ weights.T)[0] + fault
        blobs = "inner_product_param { num_output: 2 }" + blob(weights) + blob(bias)
        return model(data(1, 64), layer("y", "InnerProduct", "data", blobs), tail, name=name)

    return write


@pytest.mark.parametrize("tail", ["", layer("z", "Softmax", "y"), layer("z", "ArgMax", "y")])
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_logits_near_zero(cli, logits, monkeypatch, tail, dtype):
    blur(monkeypatch, 3e-7)
    status, _, err = cli("verify", logits(tail=tail), "--dtype", dtype, "--input", "zero.npy")
    assert status == 0 and "rounding explains" in err


@pytest.mark.parametrize(("dtype", "fault"), [("float32", 1e-3), ("float16", 0.5)])
def test_a_wrong_bias_beside_logits_near_zero(cli, logits, dtype, fault):
    assert cli(logits("other.prototxt", fault), "--dtype", dtype, "-o", "other.onnx")[0] == 0
    status, _, err = cli("verify", logits(), "--built", "other.onnx", "--input", "zero.npy")
    assert status == 1 and "layer `y` is the first that differs" in err


def test_a_map_that_float16_spoils_still_fails(cli, model):
    np.save("x.npy", np.random.RandomState(0).uniform(999, 1001, (2, 3, 8, 8)))
    path = model(data(), layer("y", "Bias", "data", blob([-1000] * 3)))
    status, _, err = cli("verify", path, "--dtype", "float16", "--input", "x.npy")
    assert status == 1 and "float16 is too coarse" in err


@pytest.fixture
def segnet(model):
    """Writes a SegNet. The upper half of `sky.npy` is flat, so each window there is a tie."""
    x = np.random.RandomState(0).rand(1, 3, 32, 32)
    x[:, :, :16] = 1
    np.save("sky.npy", x)

    def write(name="net.prototxt", gain=1.0, tail=""):
        window = "pooling_param { pool: MAX kernel_size: 2 stride: 2 }"
        return model(
            data(1, 3, 32, 32),
            conv("encoded", "data", 8, "kernel_size: 3 pad: 1"),
            layer("pool", "Pooling", "encoded", window, tops="pool mask"),
            layer("gain", "Scale", "pool", blob([1] * 7 + [gain])),
            layer("up", "Upsample", "gain mask", "upsample_param { scale: 2 }"),
            conv("scores", "up", 5, "kernel_size: 3 pad: 1"),
            tail,
            name=name,
        )

    return write


BEST = layer("best", "ArgMax", "scores", "argmax_param { axis: 1 }")


@pytest.mark.parametrize("tail", ["", layer("prob", "Softmax", "scores"), BEST])
@pytest.mark.parametrize("shows", ["layers", "layers of another run", "outputs"])
def test_ties_in_a_pooling_mask(cli, segnet, monkeypatch, tail, shows):
    blur(monkeypatch, 3e-7, probe_too=shows == "layers")
    assert cli(segnet(tail=tail), "-o", "net.onnx")[0] == 0
    if shows == "outputs":
        hide_layers("net.onnx")
    words = "--built", "net.onnx", "--input", "sky.npy", "--json"
    status, out, err = cli("verify", "net.prototxt", *words)
    (task,) = json.loads(out)["comparisons"]["onnx"]["tasks"]
    assert status == 0 and task["near_ties"] > 50 and "warning[rounding]" in err


@pytest.mark.parametrize(("tail", "gain"), [("", 1.01), (BEST, 1.5)])
@pytest.mark.parametrize("shows", ["layers", "outputs"])
def test_a_fault_behind_those_ties(cli, segnet, monkeypatch, tail, gain, shows):
    blur(monkeypatch, 3e-7)
    assert cli(segnet("other.prototxt", gain, tail), "-o", "other.onnx")[0] == 0
    if shows == "outputs":
        hide_layers("other.onnx")
    status, _, err = cli("verify", segnet(tail=tail), "--built", "other.onnx", "--input", "sky.npy")
    assert status == 1 and ("layer `gain` is the first" in err) == (shows == "layers")


def test_noise_in_exact_zeros_is_not_rounding(cli, model, monkeypatch):
    x = np.random.RandomState(0).rand(2, 3, 8, 8)
    x[..., 4:] = 0
    np.save("x.npy", x)
    path = model(data(), pool("max", "data"), layer("y", "Threshold", "max"))
    assert cli(path, "-o", "net.onnx")[0] == 0
    hide_layers("net.onnx")
    load = RUNTIMES["onnxruntime"]

    def leaky(path):
        session = load(path)
        return session._replace(run=lambda x, y: session.run({"data": x["data"] + 1e-7}, y))

    monkeypatch.setitem(RUNTIMES, "onnxruntime", leaky)
    assert cli("verify", path, "--built", "net.onnx", "--input", "x.npy")[0] == 1


@pytest.mark.parametrize(
    "words", [["-O0"], ["-O2"], ["-O2", "--detections=boxes"], ["-O2", "--outputs=priors,scores"]]
)
def test_float16_does_not_hide_a_wrong_variance(cli, ssd, photos, words):
    right, wrong = ssd(), ssd("other.prototxt")
    wrong.write_text(wrong.read_text().replace("0.2, 0.2", "0.22, 0.22"))
    for path, status in ((right, 0), (wrong, 1)):
        assert cli(path, *words, "--dtype", "float16", "-o", "built.onnx")[0] == 0
        assert cli("verify", right, *words, "--built", "built.onnx", "--input", photos)[0] == status
        hide_layers("built.onnx")
        if len(words) == 1:
            assert cli("verify", right, "--built", "built.onnx", "--input", photos)[0] == status
