import catalogue
import cv2
import numpy as np
import onnx
import pytest
from support import (
    ROOT,
    assert_close,
    assert_keeps_numbers,
    blob,
    conv,
    data,
    inner_product,
    layer,
    pool,
    random_inputs,
    refusal,
)

import netc
from netc.formats.onnx.schema import IR_VERSIONS
from netc.frontends.caffe.registry import Registry
from netc.targets.onnx import model as writer

LENET = ROOT / "examples/lenet/lenet.prototxt"


def saved(compiled, folder):
    path, *_ = compiled.save(folder / "model.onnx")
    onnx.checker.check_model(path, full_check=True)
    return onnx.load(path)


def in_opencv(compiled, inputs, folder):
    (path,) = compiled.save(folder / "model.onnx")
    net = cv2.dnn.readNetFromONNX(str(path))
    for name, array in inputs.items():
        net.setInput(array, name)
    return dict(zip(compiled.outputs, net.forward(list(compiled.outputs)), strict=True))


@pytest.mark.parametrize("opset", IR_VERSIONS)
def test_each_opset_passes_the_checker(opset, tmp_path):
    if opset > onnx.defs.onnx_opset_version():
        pytest.skip("newer than this release of onnx")
    proto = saved(netc.compile(LENET, opt=2, opset=opset), tmp_path)
    assert [(each.domain, each.version) for each in proto.opset_import] == [("", opset)]
    assert [each.name for each in (*proto.graph.input, *proto.graph.output)] == ["data", "prob"]


@pytest.mark.parametrize("kind", sorted(Registry()))
def test_each_layer_passes_the_checker(kind, tmp_path):
    assert saved(catalogue.compile_sample(kind, tmp_path, opt=2), tmp_path).graph.output


@pytest.mark.parametrize("method", ["MAX", "AVE"])
@pytest.mark.parametrize(("size", "stride", "pad"), [(3, 2, 0), (3, 2, 1), (2, 2, 1), (2, 3, 0)])
def test_one_file_rounds_as_caffe_does_at_every_size(model, method, size, stride, pad):
    settings = f"pool: {method} kernel_size: {size} stride: {stride} pad: {pad}"
    path = model(data(), pool("p", "data", settings), layer("f", "Flatten", "p"))
    session = netc.compile(path, opt=2, input_shapes={"data": ("N", 3, "H", "W")}).load()
    for height in range(3, 10):
        fixed = netc.compile(path, target="ir", input_shapes={"data": (2, 3, height, height + 4)})
        inputs = random_inputs(fixed)
        np.testing.assert_allclose(session.run(None, inputs)[0], fixed.run(inputs)["f"], atol=1e-6)


def test_a_symbolic_fcn_and_its_priors_serve_other_sizes_in_both_runtimes(model, tmp_path):
    path = model(
        data(),
        conv("c", "data", 4, "kernel_size: 3 pad: 5"),
        layer("n", "LRN", "c"),
        pool("p", "n"),
        conv("up", "p", 2, "kernel_size: 4 stride: 2", type="Deconvolution"),
        layer("crop", "Crop", "up data", "crop_param { offset: 3 }"),
        layer("priors", "PriorBox", "p data", "prior_box_param { min_size: 3 aspect_ratio: 2 }"),
    )
    compiled = netc.compile(path, opt=2, input_shapes={"data": ("N", 3, "H", "W")})
    for shape in [(1, 3, 9, 12), (2, 3, 16, 7)]:
        fixed = netc.compile(path, target="ir", opt=0, input_shapes={"data": shape})
        inputs = random_inputs(fixed)
        assert_close(compiled.run(inputs), fixed.run(inputs))
        assert_close(in_opencv(compiled, inputs, tmp_path), fixed.run(inputs))


@pytest.mark.parametrize("side", [2, 3, 9])
def test_a_symbolic_detector_cuts_to_top_k_only_where_it_has_more_boxes(model, side, tmp_path):
    def head(name, filters):
        return (
            conv(name, "data", filters, "kernel_size: 1")
            + layer(f"{name}_t", "Permute", name, "permute_param { order: [0, 2, 3, 1] }")
            + layer(f"{name}_flat", "Flatten", f"{name}_t")
        )

    cuts = "num_classes: 3 code_type: CENTER_SIZE keep_top_k: 10 nms_param { top_k: 9 }"
    path = model(
        data(1, 3, side, side),
        head("loc", 4) + head("conf", 3),
        layer("priors", "PriorBox", "data data", "prior_box_param { min_size: 1 }"),
        layer(
            "out",
            "DetectionOutput",
            "loc_flat conf_flat priors",
            f"detection_output_param {{ {cuts} }}",
        ),
    )
    fixed = netc.compile(path, target="ir", opt=0)
    compiled = netc.compile(path, opt=2, input_shapes={"data": (1, 3, "H", "W")})
    inputs = random_inputs(fixed)
    assert_close(compiled.run(inputs), fixed.run(inputs))
    assert_close(in_opencv(compiled, inputs, tmp_path), fixed.run(inputs))


def test_a_layer_that_pins_a_size_is_named(model):
    path = model(data(), inner_product("fc", "data"))
    (fault,) = refusal(path, input_shapes={"data": (1, 3, "H", 8)})
    assert (fault.code, fault.span.position[0]) == ("pinned-size", 2)


def test_large_weights_go_to_a_file_beside_the_model(monkeypatch, tmp_path):
    monkeypatch.setattr(writer, "MOST_BYTES", 10_000)
    compiled = assert_keeps_numbers(LENET, target="onnx", opt=2)
    paths = compiled.save(tmp_path / "m.onnx")
    assert [path.name for path in paths] == ["m.onnx", "m.onnx.data"]
    assert paths[0].stat().st_size < 10_000
    onnx.checker.check_model(paths[0], full_check=True)


def test_an_output_may_be_an_input_or_stand_twice(model, tmp_path):
    path = model(data(), layer("twins", "Split", "data", tops="a b"))
    compiled = assert_keeps_numbers(path, target="onnx", opt=2, outputs=["a", "b", "data"])
    assert [x.name for x in saved(compiled, tmp_path).graph.output] == ["a", "b", "data_out"]


def test_float16_reaches_the_signature_and_the_weights(tmp_path):
    compiled = assert_keeps_numbers(LENET, target="onnx", opt=2, dtype="float16", tolerance=1e-2)
    graph = saved(compiled, tmp_path).graph
    types = {x.type.tensor_type.elem_type for x in (*graph.input, *graph.output)}
    types |= {weight.data_type for weight in graph.initializer if len(weight.dims) > 1}
    assert types == {onnx.TensorProto.FLOAT16}


def test_float16_leaves_sums_of_squares_in_float32(model):
    large = layer("p", "Power", "data", "power_param { scale: 3000 }")
    path = model(data(), large, layer("n", "Normalize", "p"), layer("m", "MVN", "p"))
    assert_keeps_numbers(path, target="onnx", dtype="float16", tolerance=1e-2)


def test_float16_refuses_a_weight_that_it_cannot_hold(model):
    path = model(data(), layer("s", "Scale", "data", blob([1, 1, 1e6])))
    assert [fault.code for fault in refusal(path, dtype="float16")] == ["overflow"]


def test_bfloat16_asks_for_its_opset(tmp_path):
    (fault,) = refusal(LENET, target="onnx", dtype="bfloat16")
    assert fault.help == "add `--opset 22`"
    assert saved(netc.compile(LENET, dtype="bfloat16", opset=22), tmp_path).graph.node


def test_an_opset_in_which_onnxruntime_lacks_roi_pooling_is_warned_of(tmp_path):
    compiled = catalogue.compile_sample("ROIPooling", tmp_path, opset=22)
    saved(compiled, tmp_path)
    assert "runtime-support" in [found.code for found in compiled.diagnostics]
