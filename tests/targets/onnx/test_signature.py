"""What a caller sees of the file: the order and types of its outputs, and its metadata."""

import json

import cv2
import numpy as np
import pytest
from support import ROOT, assert_close, conv, data, layer, random_inputs

import netc

LENET = ROOT / "examples/lenet/lenet.prototxt"
TWO_HEADS = data(), conv("first", "data", 2), conv("last", "data", 5)


def metadata(compiled):
    return compiled.load().get_modelmeta().custom_metadata_map


def preprocessing(compiled):
    said = json.loads(metadata(compiled)["preprocessing"])
    assert said["version"] == 1
    return said["inputs"]


@pytest.mark.parametrize("opt", [0, 1, 2])
@pytest.mark.parametrize("tail", ["", layer("drop", "Dropout", "first", tops="first")])
def test_a_bare_forward_gives_the_last_layer_as_in_opencv_4(model, opt, tail):
    compiled = netc.compile(model(*TWO_HEADS, tail), opt=opt)
    inputs = random_inputs(compiled)
    artifact = compiled.artifact()
    net = cv2.dnn.readNetFromONNX(str(artifact.path))
    net.setInput(inputs["data"])
    name = "first" if tail else "last"
    assert_close({name: net.forward()}, {name: compiled.run(inputs)[name]})


def test_an_order_that_was_given_stays(model):
    session = netc.compile(model(*TWO_HEADS), outputs=["first", "last"]).load()
    assert [y.name for y in session.get_outputs()] == ["first", "last"]


def test_float16_inside_a_float32_signature():
    compiled = netc.compile(LENET, opt=2, dtype="float16", float32_io=True)
    session, inputs = compiled.load(), random_inputs(compiled)
    assert {x.type for x in session.get_inputs() + session.get_outputs()} == {"tensor(float)"}
    weights = [node.output for node in compiled.graph.nodes if node.op.kind == "Constant"]
    assert {weight.array.dtype for weight in weights} == {np.dtype("float16")}
    expected = netc.compile(LENET, target="ir").run(inputs)
    assert_close({"prob": session.run(None, inputs)[0]}, expected, 1e-2)


def test_the_metadata_parts_what_is_built_in_from_what_is_left_to_do(model):
    transform = "transform_param { crop_size: 8 mean_value: [1, 2, 3] scale: 0.5 }"
    path = model(layer("data", "Data", "", f"data_param {{ batch_size: 1 }} {transform}"))
    compiled = netc.compile(path, outputs=["data"], scale=0.5, input_order="rgb")
    assert preprocessing(compiled)["data"] == {
        "layout": "nchw",
        "channel_order": "rgb",
        "built_in": {"scale": [0.5]},
        "not_built_in": {"mean": [1, 2, 3]},
    }


def test_the_metadata_names_a_mean_file_without_its_folder(model, tmp_path):
    np.save(tmp_path / "mean.npy", np.ones((3, 8, 8)))
    path = model(data(), data(name="other"), layer("sum", "Eltwise", "data other"))
    said = preprocessing(netc.compile(path, mean=tmp_path / "mean.npy", image_inputs="other"))
    assert (said["data"]["built_in"], said["other"]["built_in"]) == ({}, {"mean": "mean.npy"})


def test_only_fillers_are_marked_untrained(model):
    assert metadata(netc.compile(model(*TWO_HEADS), opt=2))["weights"] == "untrained"
    assert "weights" not in metadata(netc.compile(LENET, opt=2))
