"""`netc.dnn`, by itself and beside OpenCV 4 where OPENCV4_PYTHON names a Python that has it."""

import json
import subprocess
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from frontends.t7 import torch7
from support import (
    ROOT,
    assert_close,
    batch_norm,
    conv,
    data,
    inner_product,
    layer,
    oracle,
    pool,
    scale,
)
from tools.dnn import enet, program

import netc
from netc import dnn
from netc.tools.standin.runtimes import Runtime

LENET = [str(ROOT / f"examples/lenet/lenet.{suffix}") for suffix in ("prototxt", "caffemodel")]
BRANCHES = (
    data(1, 3, 9, 9),
    conv("conv", "data"),
    layer("relu", "ReLU", "conv", tops="conv"),
    layer("halves", "Slice", "conv", "slice_param { slice_point: 2 }", "left right"),
    layer("relu", "TanH", "left", tops="squashed"),
    pool("pool", "right"),
    layer("row", "Reshape", "pool", "reshape_param { shape { dim: -1 } }"),
)
RENAMED = (
    data(1, 3, 9, 9),
    conv("first", "data", 3, "kernel_size: 1").replace('top: "first"', 'top: "features"'),
    conv("features", "data features").replace('top: "features"', 'top: "left" top: "right"'),
)
TABLE = (
    data(1, 3, 6, 6),
    conv("conv", "data"),
    batch_norm("bn", "conv", tops="conv"),
    scale("scale", "conv", tops="conv"),
)
UNSAVED = (
    layer("table", "Convolution", "conv", "convolution_param { num_output: 2 kernel_size: 1 }"),
    layer("quiet", "Silence", "table", tops=""),
)
PRIORS = "prior_box_param { min_size: 6 clip: false variance: [0.1, 0.1, 0.2, 0.2] }"
DETECTIONS = """detection_output_param { num_classes: 4 code_type: CENTER_SIZE keep_top_k: 40
    share_location: true background_label_id: 0
    confidence_threshold: 0.6 nms_param { nms_threshold: 0.4 top_k: 100 } }"""
DETECTOR = (
    data(1, 3, 16, 16),
    *(
        conv(name, "data", filters, "kernel_size: 4 stride: 4")
        + layer(f"{name}_t", "Permute", name, "permute_param { order: [0, 2, 3, 1] }")
        + layer(f"{name}_f", "Flatten", f"{name}_t")
        for name, filters in (("loc", 4), ("conf", 4))
    ),
    layer("scores", "Sigmoid", "conf_f"),
    layer("priors", "PriorBox", "loc data", PRIORS),
    layer("found", "DetectionOutput", "loc_f scores priors", DETECTIONS),
)

# The kit's trained models, with the shapes to feed.
PUBLIC = {
    "t7/enet-cityscapes.net": [[1, 3, 64, 128], [1, 3, 96, 72]],
    **{
        f"trained/{name}.prototxt": [[1, channels, *first], [2, channels, *second]]
        for name, channels, first, second in (
            ("cifar10-quick", 3, (32, 32), (32, 32)),
            ("landmark106", 3, (112, 112), (112, 112)),
            ("lenet-mnist", 1, (28, 28), (27, 27)),
            ("lenet-mnist-2014", 1, (28, 28), (27, 27)),
            ("libfacedetection-yunet-v1", 3, (240, 320), (128, 96)),
            ("mtcnn-det1", 3, (12, 12), (45, 60)),
            ("mtcnn-det2", 3, (24, 24), (24, 24)),
            ("mtcnn-det3", 3, (48, 48), (48, 48)),
            ("retinaface-mnet25", 3, (128, 128), (96, 160)),
            ("samplenet-cifar10", 3, (32, 32), (32, 32)),
            ("ultraface-rfb320", 3, (240, 320), (128, 96)),
            ("vdsr", 1, (24, 24), (17, 30)),
            ("wechat-qr-detect", 1, (384, 384), (160, 224)),
            ("wechat-qr-sr", 1, (48, 48), (31, 40)),
            ("yoloface-50k", 3, (56, 56), (64, 96)),
        )
    },
}


@pytest.fixture
def files(model, tmp_path):
    """A prototxt, and a caffemodel that has all its layers but those that are `unsaved`."""

    def write(name, layers, unsaved=()):
        source = model(*layers, name=f"{name}.prototxt")
        lenient = {"allow_missing_weights": True, "ignore_fields": "own_param"}
        compiled = netc.compile(source, target="caffe", opt=0, **lenient)
        compiled.graph.is_untrained = False
        _, weights = compiled.save(tmp_path / "saved" / source.name)
        return str(model(*layers, *unsaved, name=source.name)), str(weights)

    return write


@pytest.fixture
def t7(tmp_path):
    modules = torch7.conv(3), torch7.nn("ReLU", inplace=True), torch7.conv(), torch7.nn("Tanh")
    # `serialise` writes a table backwards, and OpenCV goes by the order in the file.
    root = torch7.nn("Sequential", modules=dict(reversed([*enumerate(modules, 1)])))
    (tmp_path / "net.t7").write_bytes(torch7.serialise(root))
    return tmp_path / "net.t7"


@pytest.fixture
def compilations(monkeypatch):
    calls, load = [], Runtime.load
    monkeypatch.setattr(Runtime, "load", lambda *a: calls.append(a) or load(*a))
    return calls


def image(*shape):
    return np.random.default_rng(0).random(shape, np.float32)


def forward(net, x, *names):
    net.setInput(x)
    return net.forward(*names)


def compared(jobs, folder):
    """Runs the program on both modules, asserts that it sees the same, and gives what it saw."""
    (asked := folder / "jobs.json").write_text(json.dumps(jobs))
    command = [oracle("OPENCV4_PYTHON"), program.__file__, "cv2.dnn", asked, folder / "cv4.npz"]
    subprocess.run(command, check=True)
    pytest.importorskip("onnxruntime")
    with mock.patch.dict("os.environ", NETC_RUNTIME="onnxruntime"):  # for a hundred programs
        theirs, ours = dict(np.load(folder / "cv4.npz")), program.observe_all(dnn, jobs)
    assert_same(ours, theirs)
    return theirs


def assert_same(ours, theirs):
    assert list(ours) == list(theirs)
    for what, expected in theirs.items():
        assert ours[what].dtype.char == expected.dtype.char, what
        if expected.dtype.kind == "f":
            assert_close({what: ours[what]}, {what: expected})
        else:
            assert ours[what].tolist() == expected.tolist(), what


def test_one_program_sees_the_same_in_opencv_4(files, t7, tmp_path):
    sizes = [[1, 3, 16, 16], [2, 3, 20, 28]]
    (small_enet := tmp_path / "enet.net").write_bytes(torch7.serialise(enet.network()))
    jobs = {
        "lenet": {"files": LENET[::-1], "shapes": [[1, 1, 28, 28], [3, 1, 27, 27]], "scale": 255},
        "branches": {"files": files("branches", BRANCHES), "shapes": sizes},
        "detector": {"files": files("detector", DETECTOR), "shapes": sizes, "every": 4},
        "torch7": {"files": [str(t7)], "shapes": sizes},
        "enet": {  # OpenCV cannot unpool a batch
            "files": [str(small_enet)],
            "shapes": [[1, 3, 16, 16], [1, 3, 24, 32]],
            "every": 9,
        },
        "renamed": {
            "files": files("renamed", RENAMED),
            "shapes": sizes,
            "blobs": {"features": [[3, 3, 1, 1], [3]]},
        },
        "table": {
            "files": files("table", TABLE, UNSAVED),
            "shapes": sizes,
            "blobs": {"table": [[2, 4, 1, 1]], "conv": [[4, 3, 3, 3]]},
        },
    }
    seen = compared(jobs, tmp_path)
    assert 0 < np.count_nonzero(seen["detector: `` at [1, 3, 16, 16]"][..., 2]) < 40


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_model_is_the_same_in_opencv_4(name, tmp_path):
    path = Path(oracle("CONFORMANCE_CASES"), name)
    files = [path, path.with_suffix(".caffemodel")] if path.suffix == ".prototxt" else [path]
    job = {"files": [*map(str, files)], "shapes": PUBLIC[name]}
    job["every"] = len(dnn.readNet(*files).getLayerNames()) // 2
    compared({name: job}, tmp_path)


@pytest.mark.parametrize(("field", "column"), [("", 2), ("group_by_classes: 1", 1)])
def test_a_detectors_rows_are_sorted_by_score_or_grouped_by_class(files, field, column):
    text, weights = files("detector", DETECTOR)
    text = Path(text).read_text().replace("keep_top_k", f"{field} keep_top_k").encode()
    rows = forward(dnn.readNetFromCaffe(text, weights), image(2, 3, 16, 16))[0, 0]
    found = rows[rows[:, 2] > 0].tolist()
    assert len({(row[0], row[1]) for row in found}) > 2
    assert found == sorted(found, key=lambda row: (row[0], row[1] if column == 1 else -row[2]))


def test_a_convolution_goes_by_its_top_and_by_its_name(files):
    net = dnn.readNetFromCaffe(*files("renamed", RENAMED))
    assert net.getLayerNames() == ("features", "left", "right")
    assert [net.getLayerId(name) for name in ("first", "features", "left")] == [1, 1, 2]
    net.getLayer("features").blobs = [np.zeros((3, 3, 1, 1)), np.ones(3)]
    assert (forward(net, image(1, 3, 9, 9), "first") == 1).all()


def test_names_and_values_are_those_of_layers(files):
    net = dnn.readNetFromCaffe(*files("branches", BRANCHES))
    assert net.getLayerNames() == ("conv", "relu", "halves", "relu_1", "pool", "row")
    assert net.getUnconnectedOutLayersNames() == ("relu_1", "row")
    after, before, again = forward(net, image(1, 3, 9, 9), ["relu", "conv", "relu"])
    assert before.min() < 0
    assert_close({"a": after, "b": again}, dict.fromkeys("ab", np.maximum(before, 0)))
    (halves,) = net.forwardAndRetrieve(["halves"])
    assert_close({"whole": np.concatenate(halves, 1)}, {"whole": after})
    assert net.forward().shape == (18, 1)


def test_a_set_of_outputs_is_compiled_for_its_first_size_and_once_for_all_others(
    files, compilations
):
    net = dnn.readNetFromCaffe(*files("branches", BRANCHES))
    for shape in ((1, 3, 9, 9), (2, 3, 20, 11), (1, 3, 9, 9), (3, 3, 12, 14)):
        forward(net, image(*shape))
        net.forward(["conv", "pool"])
        net.forward(["pool", "conv"])
        assert net.getLayer("conv").blobs[0].shape == (4, 3, 3, 3)
    assert len(compilations) == 4


def test_a_size_that_the_weights_cannot_take_is_refused(files):
    net = dnn.readNetFromCaffe(*files("fc", (data(1, 3, 4, 4), inner_product("fc", "data"))))
    assert forward(net, image(2, 3, 4, 4)).shape == forward(net, image(2, 3, 2, 8)).shape == (2, 5)
    with pytest.raises(netc.NetcError, match="layer `fc`"):
        forward(net, image(1, 3, 5, 5))


def test_buffers_and_files_that_have_gone(lenet, t7, tmp_path, monkeypatch):
    weights, x = lenet.with_suffix(".caffemodel"), image(1, 1, 28, 28) * 255
    expected = netc.compile(lenet, target="ir").run({"data": x})
    text, binary = lenet.read_bytes(), np.fromfile(weights, np.uint8)
    nets = [dnn.readNet(weights, lenet), dnn.readNetFromCaffe(text, binary)]
    nets += [dnn.readNet("caffe", binary, text), dnn.readNet(lenet, weights, "caffe")]
    torch_nets = dnn.readNetFromTorch(t7), dnn.readNetFromTorch(t7.read_bytes())
    for path in (lenet, weights, t7):
        path.unlink()
    monkeypatch.chdir(tmp_path)
    for net in nets:
        assert_close({"prob": forward(net, x)}, expected)
    assert np.array_equal(*(forward(net, image(1, 3, 5, 5)) for net in torch_nets))
    assert not list(tmp_path.iterdir())


def test_blobs_are_set_or_edited_in_place(files):
    net, x = dnn.readNetFromCaffe(*files("table", TABLE, UNSAVED)), image(1, 3, 6, 6)
    features = forward(net, x, "scale")
    with pytest.raises(netc.NetcError, match="lacks `table`"):
        net.forward()
    net.getLayer(net.getLayerId("table")).blobs = [np.eye(2, 4)]
    assert_close({"y": net.forward()}, {"y": features[:, :2]})
    (table := net.getLayer("table").blobs[0])[:] *= 2
    assert_close({"y": net.forward()}, {"y": 2 * features[:, :2]})
    table[1] = 0
    assert_close({"y": net.forward()}, {"y": features[:, :2] * [[[2]], [[0]]]})


def test_setting_the_same_blobs_again_compiles_nothing(files, compilations):
    net = dnn.readNetFromCaffe(*files("table", TABLE, UNSAVED))
    for gain in (1, 1, 2, 2):
        net.getLayer("table").blobs = [gain * np.eye(2, 4)]
        forward(net, image(1, 3, 6, 6))
    assert len(compilations) == 2


def test_a_blob_of_a_torch7_layer(t7):
    net = dnn.readNetFromTorch(t7)
    _, relu, second, _ = net.getLayerNames()
    rectified = forward(net, image(1, 3, 5, 5), relu)
    net.setParam(second, 0, np.zeros((4, 4, 3, 3)))
    assert_close({"y": net.forward(second)[0, :, :1, 0]}, {"y": net.getParam(second, 1)})
    assert np.array_equal(net.forward(relu), rectified)


def test_inputs_by_name_with_a_scale_and_a_mean(model):
    inputs = data(1, 2, name="a"), data(1, 2, name="b")
    net = dnn.readNetFromCaffe(model(*inputs, layer("sum", "Eltwise", "a b")))
    net.setInput(np.uint8([[10, 20]]), "b", 0.5, (2, 4))
    with pytest.raises(netc.NetcError, match="given for `a`"):
        net.forward()
    net.setInput(first := np.float32([[1, 2]]))
    first[:] = 0
    assert net.forward().tolist() == [[5, 10]]


def test_a_prototxt_alone_never_runs_on_fillers(lenet):
    with pytest.raises(netc.NetcError, match="weights"):
        forward(dnn.readNetFromCaffe(lenet), image(1, 1, 28, 28))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: dnn.readNetFromCaffe(LENET[0], "absent.caffemodel"), "cannot read"),
        (lambda: dnn.readNetFromCaffe(LENET[0], b"<html>"), "HTML"),
        (lambda: dnn.readNetFromCaffe(*LENET, opt=0), "does not take `opt`"),
        (lambda: dnn.readNet(3), "a path or a buffer"),
        (lambda: dnn.readNet(*LENET).setInput(None), "array of numbers"),
        (lambda: dnn.readNet(*LENET).getLayersShapes(3), "list of numbers"),
        (lambda: dnn.readNet(*LENET).forward(), "setInput"),
        (lambda: dnn.readNet(*LENET).forward("ip22"), "did you mean `ip2`"),
        (lambda: dnn.readNet(*LENET).setInput(image(1), "dtaa"), "the inputs are `data`"),
    ],
)
def test_refusals(call, words):
    with pytest.raises(netc.NetcError, match=words):
        call()


def test_the_module_can_stand_in_for_opencvs(monkeypatch):
    cv2 = pytest.importorskip("cv2")
    monkeypatch.setattr(cv2, "dnn", dnn)
    assert cv2.dnn.blobFromImage(np.zeros((4, 5, 3), np.uint8)).shape == (1, 3, 4, 5)


def test_the_rest_of_the_module_is_opencvs(lenet, tmp_path):
    cv2 = pytest.importorskip("cv2")
    assert dnn.blobFromImage is cv2.dnn.blobFromImage
    (path,) = netc.compile(lenet).save(tmp_path / "lenet.onnx")
    assert isinstance(dnn.readNet(str(path)), cv2.dnn.Net)
