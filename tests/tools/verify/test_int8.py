"""Builds of 8 bits, which are judged over all their samples together."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from support import conv, data, inner_product, layer

from netc.passes.quantize.filters import Filters
from netc.tools.verify.runtimes import RUNTIMES

INT8 = "--dtype", "int8", "--calibrate", "calibration"


@pytest.fixture
def samples():
    def write(*shape, scale=1):
        random = np.random.RandomState(0)
        for folder, count in (("calibration", 16), ("others", 6)):
            Path(folder).mkdir()
            for index in range(count):
                np.save(f"{folder}/{index}.npy", random.rand(*shape).astype("f") * scale)

    return write


@pytest.fixture
def net(model, samples):
    samples(1, 3, 16, 16)
    return model(
        data(1, 3, 16, 16),
        conv("first", "data", 16),
        layer("relu", "ReLU", "first"),
        conv("second", "relu", 12),
        layer("squash", "TanH", "second"),
        inner_product("scores", "squash", 10),
    )


def rescale(path, layer_name, factor):
    """Multiplies the scale of one layer's weights."""
    model = onnx.load(path)
    stored = {tensor.name: tensor for tensor in model.graph.initializer}
    nodes = (x for x in model.graph.node if x.op_type == "DequantizeLinear")
    node = next(x for x in nodes if x.input[0] in stored and x.input[0].startswith(layer_name))
    scale = stored[node.input[1]]
    scale.raw_data = (onnx.numpy_helper.to_array(scale) * np.float32(factor)).tobytes()
    onnx.save(model, path)


@pytest.mark.parametrize("target", ["onnx", "ir"])
@pytest.mark.parametrize("words", [["--input", "others"], ["--input", "others/0.npy"], []])
def test_a_right_build_passes(cli, net, target, words):
    status, out, err = cli("verify", net, *INT8, "--target", target, *words, "--json")
    found = json.loads(out)
    assert status == 0 and found["precision"] == "int8" and "in relative L2 error" in err
    assert 1e-3 < found["comparisons"][target]["blobs"][-1]["error"] < 0.05


def test_a_target_must_be_about_as_good_as_the_interpreter(cli, net, monkeypatch):
    load = RUNTIMES["onnxruntime"]

    def shifted(path):
        session = load(path)
        return session._replace(run=lambda x, y: session.run({"data": x["data"] + 0.1}, y))

    monkeypatch.setitem(RUNTIMES, "onnxruntime", shifted)
    status, out, err = cli("verify", net, *INT8, "--input", "others", "--json")
    result = json.loads(out)["comparisons"]["onnx"]
    assert status == 1 and "so it is the generated model or its runtime" in err
    assert result["blobs"][-1]["error"] < result["tolerance"]


def test_a_fault_of_the_quantiser_fails(cli, net, monkeypatch):
    assert cli(net, *INT8, "--save-calibration", "net.calibration")[0] == 0
    right = Filters.of
    faulty = lambda layer, scales, *more: right(layer, scales * 1.5, *more)  # noqa: E731
    monkeypatch.setattr(Filters, "of", faulty)
    words = "--dtype", "int8", "--calibrate", "net.calibration", "--input", "others"
    status, _, err = cli("verify", net, *words)
    assert status == 1 and "FAILED: onnx differs from the source over 6 samples" in err


@pytest.mark.parametrize("words", [[], ["--dtype", "int8"], INT8])
def test_an_existing_file(cli, net, words):
    assert cli(net, *INT8, "-o", "net.onnx")[0] == 0
    check = "verify", net, "--built", "net.onnx", "--input", "others", *words
    assert json.loads(cli(*check, "--json")[1])["precision"] == "int8"
    assert cli(*check)[0] == 0
    rescale("net.onnx", "second", 1.15)
    status, _, err = cli(*check)
    assert status == 1 and "layer `second` is the first" in err and "times what" in err


@pytest.mark.parametrize("words", [INT8, ["--dtype", "bfloat16"]])
def test_existing_c_states_its_precision(cli, net, words):
    assert cli(net, *words, "-o", "net.c")[0] == 0
    check = "verify", net, "--built", "net.c", "--input", "others"
    found = json.loads(cli(*check, "--json")[1])
    assert found["passed"] and found["precision"] == words[1]
    assert cli(*check, "--seed", 1)[0] == 1


def test_a_second_stage_is_compared_on_the_builds_own_regions(cli, model, samples):
    samples(1, 3, 32, 32)
    anchors = "feat_stride: 4 ratio: 1 scale: [1, 2] min_size: 2 pre_nms_topn: 60 post_nms_topn: 20"
    info = "dummy_data_param { shape { dim: [1, 3] } data_filler { value: 32 } }"
    pooling = "roi_pooling_param { pooled_h: 2 pooled_w: 2 spatial_scale: 0.25 }"
    path = model(
        data(1, 3, 32, 32),
        conv("features", "data", 16, "kernel_size: 4 stride: 4"),
        conv("objectness", "features", 4, "kernel_size: 1"),
        conv("deltas", "features", 8, "kernel_size: 1"),
        layer("info", "DummyData", "", info),
        layer("rois", "Proposal", "objectness deltas info", f"proposal_param {{ {anchors} }}"),
        layer("pooled", "ROIPooling", "features rois", pooling),
        inner_product("scores", "pooled", 5),
    )
    status, _, err = cli("verify", path, *INT8, "--input", "others")
    assert status == 0 and "rois: " in err
    assert cli(path, *INT8, "-o", "net.onnx")[0] == 0
    rescale("net.onnx", "scores", 2)
    status, _, err = cli("verify", path, "--built", "net.onnx", "--input", "others")
    assert status == 1 and "layer `scores`" in err

    hidden = onnx.load("net.onnx")
    hidden = onnx.compose.add_prefix(hidden, "x", rename_inputs=False, rename_outputs=False)
    onnx.save(hidden, "net.onnx")
    status, _, err = cli("verify", path, "--built", "net.onnx", "--input", "others")
    assert status == 1 and "no output can be compared" in err


def test_noise_is_no_sample(cli, net):
    assert cli(net, *INT8, "-o", "net.onnx")[0] == 0
    status, _, err = cli("verify", net, "--built", "net.onnx")
    assert status == 1 and "pass some with `--input`" in err


@pytest.mark.parametrize("is_foreign", [False, True])
def test_a_detector(cli, ssd, samples, is_foreign):
    samples(1, 3, 32, 48, scale=255)
    for fault, status in (({}, 0), ({"least": 0.4, "more": "background_label_id: 1"}, 1)):
        assert cli(ssd("built.prototxt", **fault), *INT8, "-o", "built.onnx")[0] == 0
        if is_foreign:
            model = onnx.load("built.onnx")
            model.producer_name = "another quantiser"
            onnx.save(model, "built.onnx")
        found, _, err = cli("verify", ssd(), "--built", "built.onnx", "--input", "others")
        assert found == status and "boxes match" in err


def test_a_golden_set(cli, net):
    assert cli("golden", "record", net, *INT8, "--input", "others")[0] == 0
    assert Path("net.golden/onnx-O1-int8.txt").exists()
    assert cli("golden", "check")[0] == 0
