import json
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, conv, data, inner_product, layer, pool


@pytest.fixture
def info(cli):
    def read(*words):
        status, out, err = cli("info", *words, "--json")
        assert status == 0, err
        document = json.loads(out)
        return document | {"layers": {each["name"]: each for each in document["layers"]}}

    return read


def figures(entry):
    return entry["parameters"], entry["flops"], entry["memory"]


def test_figures_by_hand(info, model):
    found = info(
        model(
            data(2, 4, 8, 8),
            conv("conv", "data", 6, "kernel_size: 3 group: 2"),
            layer("relu", "ReLU", "conv", tops="conv"),
            pool("pool", "conv", "pool: MAX kernel_size: 2 stride: 2"),
            conv(
                "up", "pool", 5, "kernel_size: 2 stride: 2 bias_term: false", type="Deconvolution"
            ),
            inner_product("fc", "up", 7),
        )
    )
    layers = found["layers"]
    assert layers["conv"]["shapes"] == [[2, 6, 6, 6]]
    assert figures(layers["conv"]) == (6 * 18 + 6, 432 * (2 * 18 + 1), 432 * 4)
    assert figures(layers["relu"]) == (0, 432, 0)
    assert figures(layers["pool"]) == (0, 108 * 4, 108 * 4)
    assert figures(layers["up"]) == (6 * 20, 2 * 108 * 20, 360 * 4)
    assert figures(layers["fc"]) == (7 * 181, 14 * (2 * 180 + 1), 14 * 4)
    assert figures(found["total"]) == tuple(np.sum([*map(figures, layers.values())], axis=0))


def test_the_same_with_and_without_weights(cli, lenet):
    _, trained, _ = cli("info", "lenet.prototxt")
    lenet.with_suffix(".caffemodel").unlink()
    assert cli("info", lenet, "--werror") == (0, trained.replace("lenet.caffemodel", "none"), "")
    assert "parameters  16,250" in trained


def test_a_shared_parameter_counts_once(info, model):
    shared = 'param { name: "w" } param { name: "b" }'
    found = info(model(data(), conv("a", "data", extra=shared), conv("b", "data", extra=shared)))
    assert [found["layers"][name]["parameters"] for name in "ab"] == [112, 0]


def test_a_composite_costs_its_parts(info):
    layers = info(ROOT / "golden/recurrent/net.prototxt")["layers"].values()
    lstm = next(each for each in layers if each["type"] == "LSTM")
    steps, batch, hidden = lstm["shapes"][0]
    products = 2 * steps * batch * (lstm["parameters"] - 4 * hidden)
    assert products < lstm["flops"] < 1.5 * products


def test_symbolic_sizes(cli, info, model):
    path = model(data(1, 3, 8, 8), conv("conv", "data"))
    batched = info(path, "--input-shape", "data=N,3,8,8")
    assert batched["assumed"] == {"N": 1} and batched["total"] == info(path)["total"]
    free = info(path, "--input-shape", "data=1,3,H,W")
    assert free["outputs"] == {"conv": [1, 4, "H - 2", "W - 2"]}
    assert figures(free["total"]) == (112, None, None)
    assert "give numbers in `--input-shape`" in cli("info", path, "--input-shape=data=1,3,H,W")[1]


def test_unsupported_layers_are_marked(cli, info, model):
    path = model(data(), conv("a", "data"), layer("odd", "Mystery", "a"), conv("b", "odd"))
    status, out, err = cli("info", path)
    assert status == 0 and "warning[unknown-layer]" in err
    assert [line.split()[0] for line in out.splitlines() if "UNSUPPORTED" in line] == ["odd"]
    assert "not counted  2 layers" in out
    layers = info(path)["layers"]
    assert [each["supported"] for each in layers.values()] == [True, True, False, True]
    assert layers["a"]["shapes"] == [[2, 4, 6, 6]] and layers["b"]["shapes"] == [None]
    assert cli("info", path, "--werror")[0] == 1


def test_a_refused_setting_is_marked(info, model):
    random = layer("drop", "Dropout", "data", "dropout_param { sample_weights_test: true }")
    layers = info(model(data(), random, layer("relu", "ReLU", "drop")))["layers"]
    assert [each["supported"] for each in layers.values()] == [True, False, True]


def test_a_broken_model_is_listed_and_fails(cli, model):
    status, out, err = cli("info", model(data(), conv("big", "data", 4, "kernel_size: 99")))
    assert status == 1 and "2x3x8x8" in out and "error[shape-mismatch]" in err
    assert "UNSUPPORTED" not in out


def test_names_cannot_reach_the_terminal_as_controls(cli, model):
    out = cli("info", model(data(), layer(r"a\033[2J\nb", "ReLU", "data")))[1]
    assert r"a\x1b[2J\nb" in out and "\x1b" not in out


def test_a_netdef_with_and_without_its_init_net(cli, info, lenet):
    assert cli(lenet, "-O0", "--target", "caffe2")[0] == 0
    assert info("lenet/predict_net.pb")["total"]["parameters"] == 16_250
    Path("lenet/init_net.pb").unlink()
    assert info("lenet/predict_net.pb")["layers"]["conv2"]["type"] == "Conv"
    status, _, err = cli("info", "lenet/predict_net.pb", "--werror")
    assert status == 0 and "no shapes without its init net" in err


def test_t7ios_shows_what_the_c_reader_prints(cli, info):
    def integers(*numbers):
        return np.array(numbers, "<i4").tobytes()

    weights = integers(1, 6) + np.full(6, 0.25, "<f4").tobytes()
    bias = integers(1, 3) + np.full(3, -1.5, "<f4").tobytes()
    Path("m.t7ios").write_bytes(integers(2, 1, 2, 3) + weights + bias + integers(5, 3, 3))
    out = cli("info", "m.t7ios")[1]
    for line in ("Linear(2, 3)", "6 x float32, first 0.250000", "first -1.500000", "Tanh(3, 3)"):
        assert line in out
    assert info("m.t7ios")["records"][0]["bias"] == {"type": "float32", "size": 3, "first": -1.5}
