"""`netc.caffe`, by itself and beside real pycaffe where CAFFE_PYTHON names a Python that has it."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
from google.protobuf import text_format
from PIL import Image
from support import assert_close, conv, data, inner_product, layer, oracle, pool
from tools.dnn.test_dnn import DETECTOR, LENET, assert_same
from tools.pycaffe import program

import netc
from netc import caffe
from netc.tools.standin.runtimes import Runtime

pb2 = caffe.proto.caffe_pb2
DIGIT = program.noise(1, 1, 28, 28) * 100
GAIN = layer("gain", "Python", "data", 'python_param { module: "own_layers" layer: "Gain" }')
GAIN = GAIN.replace('"Gain"', '"Gain" param_str: "2"')


@pytest.fixture
def installed(monkeypatch):
    """Calls `install` for one test, with `own_layers` on the path."""
    before = set(sys.modules)
    caffe.install()
    yield
    for name in set(sys.modules) - before:
        if name.partition(".")[0] in ("caffe", "own_layers"):
            del sys.modules[name]


@pytest.fixture
def compilations(monkeypatch):
    calls, load = [], Runtime.load
    monkeypatch.setattr(Runtime, "load", lambda *a: calls.append(list(a[1].outputs)) or load(*a))
    return calls


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pycaffe")
    (folder / "own_layers.py").write_text(program.LAYERS)
    environment = os.environ | {"GLOG_minloglevel": "2", "PYTHONPATH": ""}
    command = [oracle("CAFFE_PYTHON"), program.__file__]
    subprocess.run(command, check=True, cwd=folder, env=environment)
    return folder


@pytest.mark.parametrize("scenario", program.SCENARIOS)
def test_one_program_sees_the_same_in_real_pycaffe(scenario, recorded, installed, monkeypatch):
    if scenario in (program.backwards, program.losses, program.python_layers):
        pytest.importorskip("torch")
    monkeypatch.chdir(recorded)
    monkeypatch.syspath_prepend(recorded)
    ours, theirs = program.observe(caffe, scenario), np.load("theirs.npz")
    assert_same(ours, {x: theirs[x] for x in theirs if x.startswith(f"{scenario.__name__}:")})


def test_a_blob_is_computed_from_its_forwards_input_and_then_compiled_in_once(compilations):
    net = caffe.Net(*LENET, caffe.TEST)
    reference = netc.compile(*LENET, target="ir", outputs=["ip1", "conv2", "prob"])
    for step in range(12):
        results = net.forward(data=DIGIT + step)
        net.blobs["data"].data[...] = 0
        found = {name: net.blobs[name].data for name in ("ip1", "conv2")} | results
        assert_close(found, reference.run({"data": DIGIT + step}))
    assert compilations == [["prob"], ["conv2", "ip1", "prob"]]


def test_a_summary_of_the_blobs_does_not_slow_later_forwards(compilations):
    net = caffe.Net(*LENET, caffe.TEST)
    assert [blob.data.shape for blob in net.blobs.values()][-1] == (1, 10)
    assert [blobs[0].data.ndim for blobs in net.params.values()] == [4, 4, 2, 2]
    net.forward()
    net.forward()
    assert compilations == [["prob"]]
    assert all(blob.data.size for blob in net.blobs.values())
    for _ in range(12):
        net.forward()
    assert len(compilations) == 2
    assert net.blobs["conv1"].memory.pending


def test_surgery_is_saved_and_loaded(tmp_path):
    net = caffe.Net(*LENET, caffe.TEST)
    bias = net.params["ip2"][1].data
    for digit in (3, 5):
        bias[digit] = 100 * digit
        assert net.forward(data=DIGIT)["prob"].argmax() == digit
    net.save(tmp_path / "new.caffemodel")
    net.save_hdf5(tmp_path / "new.h5")
    for name in ("new.caffemodel", "new.h5"):
        again = caffe.Net(LENET[0], caffe.TEST)
        again.copy_from(tmp_path / name)
        assert_close(again.forward(data=DIGIT), net.forward())
    again.share_with(net)
    bias[8] = 1000
    assert again.forward()["prob"].argmax() == 8


def test_a_layer_that_the_weights_lack_keeps_its_filler_with_a_warning(model):
    path = model(data(1, 1, 8, 8), conv("conv1", "data", 8, "kernel_size: 5"), conv("new", "conv1"))
    with pytest.warns(UserWarning, match="lacks `new`") as warned:
        net = caffe.Net(path, LENET[1], caffe.TEST)
    assert warned[0].filename == __file__
    assert_close(
        {"y": net.forward(end="conv1")["conv1"][0, :, 0, 0]}, {"y": net.params["conv1"][1].data}
    )
    assert net.params["new"][0].data.any()
    with pytest.warns(UserWarning, match="no weights were loaded for `conv1` and `new`"):
        caffe.Net(path, caffe.TEST).forward()


def test_an_ssd_demo_needs_no_fork(model):
    text = "".join(DETECTOR).replace(
        "keep_top_k", 'save_output_param { output_format: "VOC" } keep_top_k'
    )
    edited = text_format.Merge(text, pb2.NetParameter())
    assert edited.layer[-1].detection_output_param.code_type == pb2.PriorBoxParameter.CENTER_SIZE
    labels = text_format.Merge('item { label: 1 display_name: "cat" }', pb2.LabelMap())
    assert pickle.loads(pickle.dumps(labels)).item[0].display_name == "cat"
    net, x = caffe.Net(path := model(str(edited)), caffe.TEST), program.noise(1, 3, 16, 16)
    assert net.blobs["found"].shape == [1, 1, 1, 7]
    with pytest.warns(UserWarning, match="fillers"):
        found = net.forward(data=x)
    assert found["found"].shape[2] > 1
    assert_close(found, netc.compile(path, target="ir").run({"data": x}))


def test_a_faster_rcnn_demo_needs_no_fork(model):
    anchors = "python_param { module: 'rpn.proposal_layer' layer: 'ProposalLayer' "
    path = model(
        data(1, 3, 64, 64),
        data(1, 3, name="im_info"),
        conv("features", "data", 4, "kernel_size: 16 stride: 16"),
        conv("scores", "features", 18, "kernel_size: 1"),
        conv("deltas", "features", 36, "kernel_size: 1"),
        layer(
            "rois",
            "Python",
            "scores deltas im_info",
            anchors + "param_str: \"'feat_stride': 16\" }",
        ),
        layer(
            "pooled",
            "ROIPooling",
            "features rois",
            "roi_pooling_param { pooled_h: 2 pooled_w: 2 spatial_scale: 0.0625 }",
        ),
        inner_product("boxes", "pooled"),
    )
    options = {"proposal": {"post_nms_topn": 20}}
    net = caffe.Net(path, caffe.TEST, **options)
    inputs = {"data": program.noise(1, 3, 96, 160) / 4, "im_info": np.float32([[96, 160, 1]])}
    net.blobs["data"].reshape(*inputs["data"].shape)
    with pytest.warns(UserWarning, match="fillers"):
        net.forward(**inputs)
    names, shapes = ["rois", "pooled", "boxes"], {"data": inputs["data"].shape}
    expected = netc.compile(path, target="ir", outputs=names, input_shapes=shapes, **options)
    assert_close({name: net.blobs[name].data for name in names}, expected.run(inputs))


def test_a_python_layer_runs_only_from_a_module_that_the_caller_imported(
    model, installed, monkeypatch
):
    path = model(data(1, 2), GAIN)
    (path.parent / "own_layers.py").write_text(program.LAYERS)
    monkeypatch.syspath_prepend(path.parent)
    with pytest.raises(RuntimeError, match="import the module"):
        caffe.Net(path, caffe.TEST)
    assert "own_layers" not in sys.modules
    __import__("own_layers")
    assert caffe.Net(path, caffe.TEST).forward(data=np.array([[1, 2]]))["gain"].tolist() == [[3, 6]]


def test_a_script_runs_unchanged(model):
    folder = model(data(1, 2), GAIN, "colour: 1").parent
    (folder / "own_layers.py").write_text(program.LAYERS)
    (folder / "demo.py").write_text(
        "import sys, caffe.io, numpy\nfrom caffe.proto import caffe_pb2\n"
        "from caffe import layers as L\nnet = caffe.Net(sys.argv[1], caffe_pb2.TEST)\n"
        "print(__name__, sys.argv[2:], net.forward(data=numpy.ones((1, 2)))['gain'])"
    )
    words = ["--import", "own_layers", folder / "demo.py", folder / "net.prototxt", "--help"]
    words[:0] = "--ignore-field", "colour"
    done = subprocess.run([sys.executable, "-m", "netc.caffe", *words], capture_output=True)
    assert done.stdout.decode().strip() == "__main__ ['--help'] [[3. 3.]]", done.stderr


def test_a_worker_that_an_unchanged_script_spawns_has_the_stand_in(model):
    folder = model(data(1, 2), GAIN).parent
    (folder / "own_layers.py").write_text(program.LAYERS)
    (folder / "demo.py").write_text(
        "import caffe, multiprocessing, pickle, sys\n"
        "def work(): print(caffe.Net(sys.argv[1], caffe.TEST).outputs)\n"
        "if __name__ == '__main__':\n"
        "    assert b'netc' not in pickle.dumps(sys.argv)\n"
        "    (worker := multiprocessing.get_context('spawn').Process(target=work)).start()\n"
        "    worker.join()"
    )
    words = ["--import", "own_layers", "demo.py", "net.prototxt"]
    command = [sys.executable, "-m", "netc.caffe", *words]
    done = subprocess.run(command, capture_output=True, cwd=folder)
    assert done.stdout.decode().strip() == "['gain']", done.stderr


def test_a_net_is_drawn_in_one_phase(tmp_path):
    text = data(1, 2) + layer("learning", "ReLU", "data", "include { phase: TRAIN }")
    net = text_format.Merge(text + layer("always", "TanH", "data"), pb2.NetParameter())
    caffe.draw.draw_net_to_file(net, path := tmp_path / "net.dot", "TB", caffe.TRAIN)
    drawings = path.read_bytes(), caffe.draw.draw_net(net, "LR", "dot")
    assert [(b"always" in x, b"learning" in x) for x in drawings] == [(True, True), (True, False)]


def test_a_data_layer_is_never_run_on_zeros(model):
    source = "data_param { batch_size: 1 } transform_param { crop_size: 4 }"
    net = caffe.Net(model(layer("data", "Data", "", source), pool("pool", "data")), caffe.TEST)
    with pytest.raises(RuntimeError, match="does not read the data"):
        net.forward()
    net.blobs["data"].data[...] = 3
    assert (net.forward(start="pool")["pool"] == 3).all()


def test_a_layer_that_computes_its_top_is_no_data_layer(model):
    body = "continuation_indicator_param { time_step: 3 batch_size: 1 }"
    net = caffe.Net(model(layer("cont", "ContinuationIndicator", "", body)), caffe.TEST)
    assert net.forward()["cont"].tolist() == [[0], [1], [1]]


def reshaped(net):
    net.blobs["data"].reshape(np.int64(1), 1, 40, 40)
    return net


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        (lambda _: caffe.Net(LENET[0], "absent", caffe.TEST), RuntimeError, "cannot read"),
        (lambda net: reshaped(net).forward(), netc.NetcError, "layer `ip1` needs blob 0"),
        (lambda net: reshaped(net).reshape(), RuntimeError, "layer `ip1` needs blob 0"),
        (lambda net: net.forward(end="ip22"), ValueError, "did you mean `ip2`"),
        (lambda net: net.forward(image=DIGIT), Exception, "^Input blob arguments do not match"),
        (
            lambda net: net.forward(data=np.r_[DIGIT, DIGIT]),
            Exception,
            "^Input is not batch sized$",
        ),
        (lambda net: setattr(net.blobs["data"], "data", DIGIT), AttributeError, "data"),
        (lambda net: net.params["ip2"].__setitem__(1, net.params["ip1"][1]), RuntimeError, "share"),
        (lambda _: caffe.SGDSolver("solver.prototxt"), RuntimeError, "does not train"),
    ],
)
def test_refusals(call, kind, words):
    with pytest.raises(kind, match=words):
        call(caffe.Net(*LENET, caffe.TEST))


def test_weights_of_another_shape_are_refused(model):
    path = model(data(1, 1, 8, 8), conv("conv1", "data", 8))
    for load in (
        lambda: caffe.Net(path, LENET[1], 1),
        lambda: caffe.Net(path, 1).copy_from(LENET[1]),
    ):
        with pytest.raises(RuntimeError, match="needs blob 0 in shape 8x1x3x3"):
            load()


@pytest.mark.parametrize(
    ("pixel", "dtype", "rgb"),
    [([255, 0, 51, 9], "u1", [1, 0, 0.2]), (51, "u1", [0.2] * 3), (13107, "u2", [0.2] * 3)],
)
def test_an_image_loads_as_rgb_from_0_to_1(pixel, dtype, rgb, tmp_path):
    Image.fromarray(np.array([[pixel] * 3] * 2, dtype)).save(path := tmp_path / "image.png")
    colour, grey = caffe.io.load_image(path), caffe.io.load_image(path, color=False)
    luminance = np.dot(rgb, [0.2125, 0.7154, 0.0721])
    expected = {"colour": np.tile(rgb, (2, 3, 1)), "grey": np.full((2, 3, 1), luminance)}
    assert_close({"colour": colour, "grey": grey}, expected)


def test_a_classifier_takes_the_centre_or_the_mean_of_ten_crops():
    net = caffe.Classifier(*LENET, image_dims=(31, 30), raw_scale=100)
    image = program.noise(31, 30, 1)
    crops = caffe.io.oversample([image], (28, 28)).transpose(0, 3, 1, 2) * 100
    assert np.array_equal(crops[4, 0], image[1:29, 1:29, 0] * 100)
    each = net.forward_all(data=crops)["prob"]
    found = {"mean": net.predict([image]), "centre": net.predict([image], oversample=False)}
    assert_close(found, {"mean": each.mean(0)[None], "centre": each[4:5]})
