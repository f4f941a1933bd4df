"""The whole of OpenCV 4's interface: its stubs, its `Model` classes, and `install`."""

import ast
import inspect
import json
import pickle
import subprocess
import sys

import numpy as np
import pytest
from frontends.t7 import torch7
from support import assert_close, batch_norm, conv, data, inner_product, layer, oracle, pool, scale
from tools.dnn import calls
from tools.dnn.test_dnn import BRANCHES, DETECTOR, LENET, assert_same, files, forward, image

import netc
from netc import dnn
from netc.tools.standin.runtimes import Runtime

cv2 = pytest.importorskip("cv2")
__all__ = ["files"]  # a fixture

EDGES = (
    data(1, 3, 16, 16),
    conv("conv", "data", 2, "kernel_size: 3 pad: 3"),
    layer(
        "crop",
        "Crop",
        "conv data",
        "crop_param { axis: 2 offset: 0 offset: 1 } own_param { by: 0.5 }",
    ),
    layer("edges", "Sigmoid", "crop"),
)
ASSORTED = (
    data(1, 3, 12, 10),
    conv("conv", "data"),
    batch_norm("bn", "conv"),
    scale("scale", "bn"),
    conv("grouped", "scale", 4, "kernel_size: 1 group: 2"),
    layer("prelu", "PReLU", "grouped"),
    layer("lrn", "LRN", "prelu", "lrn_param { alpha: 0.1 }"),
    layer("elu", "ELU", "lrn"),
    layer("power", "Power", "elu", "power_param { power: 2 }"),
    layer("sum", "Eltwise", "power lrn"),
    pool("max", "sum"),
    conv("up", "max", 3, "kernel_size: 2 stride: 2", type="Deconvolution"),
    pool("mean", "up", "pool: AVE kernel_size: 2"),
    layer("tanh", "TanH", "mean"),
    pool("global", "tanh", "pool: AVE global_pooling: true"),
    inner_product("fc", "global"),
    layer("prob", "Softmax", "fc"),
)
YOLO = """[net]\nwidth=32\nheight=32\nchannels=3
[convolutional]\nfilters=16\nsize=4\nstride=4\nactivation=linear
[region]\nanchors=3,4,5,3\nclasses=3\nnum=2\nsoftmax=1\nthresh=0.1\n"""

LEFT_OUT = {
    # Building a net, or running one layer, by hand.
    *("Net.addLayer", "Net.addLayerToPrev", "Net.connect", "Net.registerOutput"),
    *("Layer.finalize", "Layer.run"),
    # OpenCV's quantisation, other back ends, and its own formats.
    *("Net.quantize", "Net.getInputDetails", "Net.getOutputDetails", "shrinkCaffeModel"),
    *("Net.forwardAsync", "Net.readFromModelOptimizer", "Net.setHalideScheduler"),
    "Net.dumpToPbtxt",
    # TensorFlow.
    *("readNetFromTensorflow", "writeTextGraph"),
}


def test_a_script_sees_the_same_as_in_opencv_4(files, tmp_path):
    (cfg := tmp_path / "yolo.cfg").write_text(YOLO)
    values = np.random.default_rng(0).normal(0, 0.2, 16 + 16 * 48).astype("<f4")
    cfg.with_suffix(".weights").write_bytes(np.int32([0, 2, 0, 0, 0]).tobytes() + values.tobytes())
    jobs = {
        "edges": files("edges", EDGES),
        "branches": files("branches", BRANCHES),
        "assorted": files("assorted", ASSORTED),
        "detector": files("detector", DETECTOR),
        "yolo": [str(cfg), str(cfg.with_suffix(".weights"))],
    }
    (asked := tmp_path / "jobs.json").write_text(json.dumps(jobs))
    pythons = {"theirs": [oracle("OPENCV4_PYTHON")], "ours": [sys.executable, "-m", "netc.dnn"]}
    for name, python in pythons.items():
        subprocess.run([*python, calls.__file__, asked, tmp_path / name], check=True)
    ours, theirs = (dict(np.load(tmp_path / f"{name}.npz")) for name in ("ours", "theirs"))
    assert_same(ours, theirs)
    assert len(theirs["yolo: boxes True"]) < len(theirs["yolo: boxes False"])


def test_a_cfg_without_a_size_takes_that_of_the_input():
    values = np.random.default_rng(0).normal(0, 0.2, 16 + 16 * 48).astype("<f4")
    weights = np.int32([0, 2, 0, 0, 0]).tobytes() + values.tobytes()
    texts = YOLO, YOLO.replace("width=32\nheight=32\n", "")
    nets = (dnn.readNetFromDarknet(x.encode(), weights, runtime="onnxruntime") for x in texts)
    assert np.array_equal(*(forward(net, image(1, 3, 8, 12)) for net in nets))


def test_every_function_of_opencv_4s_stubs_is_there_with_its_keywords():
    code = "import cv2.dnn as d; print(open(d.__path__[0] + '/__init__.pyi').read())"
    stubs = ast.parse(subprocess.check_output([oracle("OPENCV4_PYTHON"), "-c", code]))
    functions = [("", dnn, node) for node in stubs.body]
    for cls in (x for x in stubs.body if isinstance(x, ast.ClassDef) and x.name in dnn.__all__):
        functions += [(f"{cls.name}.", getattr(dnn, cls.name), node) for node in cls.body]
    missing = set()
    for prefix, owner, node in functions:
        if isinstance(node, ast.AnnAssign) and owner is dnn:
            assert hasattr(dnn, node.target.id)
        elif not isinstance(node, ast.FunctionDef) or node.name in ("__init__", "name", "type"):
            continue
        elif not hasattr(owner, node.name):
            missing.add(prefix + node.name)
        elif inspect.isfunction(ours := getattr(owner, node.name)):
            inspect.signature(ours).bind(**{argument.arg: 0 for argument in node.args.args})
    assert missing == {name for name in LEFT_OUT if not hasattr(cv2.dnn, name)}


def test_a_model_class_leaves_an_onnx_net_to_opencv(lenet, tmp_path):
    (path,) = netc.compile(lenet).save(tmp_path / "lenet.onnx")
    models = dnn.ClassificationModel(str(path)), dnn.ClassificationModel(*LENET)
    assert [type(each).__module__ for each in models] == ["cv2.dnn", "netc.tools.dnn.models"]
    digit = cv2.imread(LENET[0].replace("lenet.prototxt", "digit.png"), cv2.IMREAD_GRAYSCALE)
    assert [each.classify(digit)[0] for each in models] == [7, 7]


def test_a_fault_is_a_cv2_error_that_names_keywords(model):
    net = dnn.readNetFromCaffe(model(data(1, 2), layer("y", "ReLU", "data", "colour: 1")))
    with pytest.raises(cv2.error, match='ignore_fields="colour"') as raised:
        forward(net, image(1, 2))
    again = pickle.loads(pickle.dumps(raised.value))
    assert isinstance(again, netc.NetcError)
    assert "--" not in again.diagnostics[0].help
    with pytest.raises(cv2.error, match="the net is empty"):
        dnn.Net().forward()


def test_a_custom_layer_that_breaks_its_promise_is_refused(model):
    class Wrong(calls.CentredCrop):
        def forward(self, inputs):
            return inputs[:1]

    net = dnn.readNetFromCaffe(model(*EDGES), allow_missing_weights=True)
    dnn.registerLayer("Crop", Wrong)
    try:
        with pytest.raises(netc.NetcError, match=r"promised 1x2x16x16 .* gave 1x2x20x20"):
            forward(net, image(1, 3, 16, 16))
    finally:
        dnn.unregisterLayer("Crop")


def test_a_request_for_cuda_without_it_warns_once(monkeypatch):
    monkeypatch.setattr(Runtime, "_has_warned", False)
    monkeypatch.setattr("netc.tools.standin.runtimes._has_cuda", lambda: False)
    net = dnn.readNet(*LENET)
    with pytest.warns(UserWarning, match="on the CPU") as warned:
        net.setPreferableBackend(dnn.DNN_BACKEND_CUDA)
        net.setPreferableTarget(dnn.DNN_TARGET_CUDA)
    assert len(warned) == 1


def test_a_torch7_tensor(tmp_path):
    (path := tmp_path / "blob.t7").write_bytes(torch7.serialise(values := image(2, 3, 4)))
    assert np.array_equal(dnn.readTorchBlob(path), values)


def test_the_runtime_is_the_c_unless_there_is_no_compiler_or_the_caller_chooses(monkeypatch):
    pytest.importorskip("onnxruntime")
    nets = [dnn.readNet(*LENET), dnn.readNet(*LENET, runtime="onnxruntime")]
    results = [{"y": forward(net, image(1, 1, 28, 28) * 255)} for net in nets]
    assert_close(*results)
    monkeypatch.setattr("netc.targets.c.native.has_compiler", lambda: False)
    nets.append(dnn.readNet(*LENET))
    assert [net.runtime for net in nets] == ["c", "onnxruntime", "onnxruntime"]


def test_each_layer_has_its_time_and_a_fused_one_none():
    forward(net := dnn.readNet(*LENET), image(1, 1, 28, 28))
    total, each = net.getPerfProfile()
    ticks = dict(zip(net.getLayerNames(), each, strict=True))
    assert total == each.sum()
    assert [ticks[name] > 0 for name in ("conv2", "relu2", "ip1", "prob")] == [1, 0, 1, 1]


@pytest.mark.skipif(sys.platform != "linux", reason="it counts threads in /proc")
def test_all_programs_share_one_pool_that_follows_opencv_and_survives_a_fork():
    code = f"""if True:
        import os, sys, cv2, numpy
        from netc import dnn
        count, net = lambda: len(os.listdir("/proc/self/task")), dnn.readNet(*{LENET})
        net.setInput(numpy.ones((64, 1, 28, 28)))
        net.setPreferableTarget(dnn.DNN_TARGET_CUDA)
        before = count()
        for threads in (3, 1, 2):
            cv2.setNumThreads(threads)
            results = [net.forward(name) for name in ("ip1", "prob")]
            print(count() - before, flush=True)
        if not os.fork():
            sys.exit(not numpy.array_equal(net.forward(), results[1]))
        print(os.wait()[1], "onnxruntime" in sys.modules)"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, timeout=120)
    assert done.stdout.split() == [b"2", b"0", b"1", b"0", b"False"], done.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="it forks")
def test_a_forked_worker_replaces_a_net_that_ran_in_onnxruntime():
    pytest.importorskip("onnxruntime")
    code = f"""if True:
        import multiprocessing, time, cv2, numpy
        from netc import dnn
        def job():
            global net
            net = dnn.readNet(*{LENET}, runtime="onnxruntime")
            net.setInput(numpy.ones((1, 1, 28, 28)))
            return net.forward().tolist()
        cv2.setNumThreads(4)
        first = job()
        time.sleep(0.5)  # until its threads have gone to sleep
        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert pool.apply_async(job).get(60) == first"""
    subprocess.run([sys.executable, "-c", code], check=True, timeout=120)
