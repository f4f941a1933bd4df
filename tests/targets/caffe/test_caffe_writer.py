"""The form of the prototxt that the target caffe writes."""

import subprocess

import numpy as np
import pytest
from support import (
    ROOT,
    WEIGHTS,
    assert_close,
    batch_norm,
    blob,
    conv,
    data,
    layer,
    oracle,
    random_inputs,
    scale,
)

import netc
from netc.formats.caffe.schema import SCHEMA
from netc.formats.caffe.weights import read_weights
from netc.formats.proto import text

BLOCK = (
    data(),
    conv("conv", "data"),
    batch_norm("bn", "conv", tops="conv"),
    scale("gain", "conv", tops="conv"),
    layer("relu", "ReLU", "conv", tops="conv"),
)


@pytest.fixture
def written(tmp_path):
    """The layers that a model is written as, once netc has read them back to the same numbers."""

    def write(path, **options):
        compiled = netc.compile(path, target="caffe", **options)
        prototxt, _ = compiled.save(tmp_path / "out.prototxt")
        source = netc.compile(path, target="ir", **options)
        inputs = random_inputs(source)
        assert_close(netc.compile(prototxt, target="ir").run(inputs), source.run(inputs))
        return text.read(SCHEMA["NetParameter"], "", prototxt.read_bytes()).layer

    return write


def outline(layers):
    return [(each.name, each.type, *each.top) for each in layers]


@pytest.mark.parametrize("opt", [0, 1])
def test_layers_keep_their_names_and_stay_in_place(opt, model, written):
    assert outline(written(model(*BLOCK), opt=opt)) == [
        ("data", "Input", "data"),
        ("conv", "Convolution", "conv"),
        ("bn", "BatchNorm", "conv"),
        ("gain", "Scale", "conv"),
        ("relu", "ReLU", "conv"),
    ]


def test_o2_merges_batch_norms(model, written):
    assert [each.type for each in written(model(*BLOCK), opt=2)] == ["Input", "Convolution", "ReLU"]


def test_a_v1_model_is_upgraded_with_its_rates(model, written):
    path = model(
        'input: "data" input_dim: [1, 2, 3, 3] '
        'layers { name: "fc" type: INNER_PRODUCT bottom: "data" top: "fc" blobs_lr: [1, 2] '
        f"weight_decay: [1, 0] inner_product_param {{ num_output: 2 {WEIGHTS} }} }}"
    )
    _, fc = written(path)
    assert (fc.type, fc.inner_product_param.weight_filler.type) == ("InnerProduct", "xavier")
    assert [(spec.lr_mult, spec.decay_mult) for spec in fc.param] == [(1, 1), (2, 0)]


def test_shared_weights_stay_shared(model, written):
    twins = (conv(name, "data", extra='param { name: "w" }') for name in "ab")
    assert [each.param[0].name for each in written(model(data(), *twins))[1:]] == ["w", "w"]


def test_a_slice_stays_one_layer_and_its_spare_top_is_silenced(model, written):
    path = model(data(), layer("cut", "Slice", "data", tops="a b c"))
    _, cut, silence = written(path, outputs=["a", "c"])
    assert (cut.top[::2], silence.bottom) == (["a", "c"], cut.top[1:2])


def test_a_loss_keeps_its_weight(model, written):
    path = model(
        data(), data(name="goal"), layer("l", "EuclideanLoss", "data goal", "loss_weight: 3")
    )
    assert written(path)[-1].loss_weight == [3]


def test_the_caffemodel_is_a_model_by_itself(tmp_path):
    source = ROOT / "examples/lenet/lenet.prototxt"
    _, weights = netc.compile(source, target="caffe").save(tmp_path / "out.prototxt")
    reference = netc.compile(source, target="ir")
    inputs = random_inputs(reference)
    assert_close(netc.compile(weights, target="ir").run(inputs), reference.run(inputs))


def test_a_forks_layer_is_noted(cli, model):
    path = model(data(), layer("p", "Permute", "data", "permute_param { order: [0, 2, 3, 1] }"))
    status, _, err = cli(path, "-o", "out.prototxt")
    assert status == 0
    assert "BVLC Caffe lacks `Permute`" in err


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--input-shape=data=N,3,8,8", "-o", "m.prototxt"], "needs numbers for `N`"),
        (["-o", "m.caffemodel"], "not the format being written"),
        ([], "is an input"),
    ],
)
def test_refusals(cli, model, flags, words):
    status, _, err = cli(model(*BLOCK), "--target=caffe", *flags)
    assert status == 1
    assert words in err


def blobs(*shapes):
    random = np.random.default_rng(0)
    return "".join(blob(random.uniform(1, 2, shape)) for shape in shapes)


FORKS_WITH_BLOBS = {
    "SSD": ("Normalize", "norm_param { across_spatial: false channel_shared: false }", [3]),
    "SSD, shared": ("Normalize", "norm_param {}", [()]),
    "SegNet": ("BN", "bn_param { bn_mode: INFERENCE }", [(1, 3, 1, 1)] * 2),
    "SegNet, learning": ("BN", "bn_param { bn_mode: LEARN }", [(1, 3, 1, 1)] * 2),
    "ECO": ("BN", "bn_param { frozen: true }", [(1, 3)] * 4),
    "NVCaffe": ("BatchNorm", "", [3, 3, 1, 3, 3]),
    "Xilinx": ("BatchNorm", "", [(1, 3, 1, 1)] * 4 + [(1, 1, 1, 1)]),
    "batch statistics": ("BatchNorm", "batch_norm_param { use_global_stats: false }", [3, 3, 1]),
}


@pytest.mark.parametrize("opt", [0, 1])
@pytest.mark.parametrize("fork", FORKS_WITH_BLOBS)
def test_the_weights_fit_the_source_prototxt_too(fork, opt, model, written, tmp_path):
    type, block, shapes = FORKS_WITH_BLOBS[fork]
    trained = model(data(), conv("c", "data", 3), layer("y", type, "c", block + blobs(*shapes)))
    written(trained, opt=opt)
    weights = tmp_path / "out.caffemodel"
    source = text.read(SCHEMA["NetParameter"], "", trained.read_bytes()).layer[-1].blobs
    saved = read_weights(weights).layers["y"].values()
    assert [(x.shape.dim, [*x.data]) for x in saved] == [(x.shape.dim, [*x.data]) for x in source]
    bare = model(data(), conv("c", "data", 3), layer("y", type, "c", block), name="bare.prototxt")
    expected = netc.compile(trained, target="ir")
    inputs = random_inputs(expected)
    assert_close(netc.compile(bare, weights, target="ir").run(inputs), expected.run(inputs))


def test_a_folded_layer_is_not_saved_again(model, written, tmp_path):
    bn = layer("y", "BN", "c", blobs(3, 3, 3, 3))
    written(model(data(), conv("c", "data", 3), bn), opt=2)
    assert [*read_weights(tmp_path / "out.caffemodel").layers] == ["c"]


PRIORS = {
    "min_size: 9 max_size: 20 aspect_ratio: [2, 3] variance: [0.1, 0.1, 0.2, 0.2] step: 4": 6,
    "min_size: [9, 6, 4] clip: true variance: 0.1 offset: 0.25": 3,
    "min_size: [4, 9] aspect_ratio: 2 flip: false variance: 0.1": 4,
    "min_size: 9.5 variance: 0.1 offset_h: [0.5, 1] offset_w: [0.5, 0.5]": 2,
}
IN_OPENCV = """import cv2, numpy as np
net = cv2.dnn.readNetFromCaffe("out.prototxt", "out.caffemodel")
net.setInput(np.load("x.npy"))
np.save("y.npy", net.forward())"""


@pytest.mark.parametrize(("priors", "opt"), [*zip(PRIORS, [0, 1, 2, 1], strict=True)])
def test_opencv_4_runs_a_written_ssd(priors, opt, model, written, tmp_path):
    def head(name, each):
        yield conv(name, "norm", each * PRIORS[priors], "kernel_size: 1")
        yield layer(f"{name}_p", "Permute", name, "permute_param { order: [0, 2, 3, 1] }")
        yield layer(f"{name}_f", "Flatten", f"{name}_p")

    nms = "num_classes: 2 nms_param {} confidence_threshold: 0.6 code_type: CENTER_SIZE"
    nms += " group_by_classes: true" * (opt == 2)
    path = model(
        data(1, 3, 16, 16),
        conv("c", "data", 3, "kernel_size: 4 stride: 4"),
        layer("norm", "Normalize", "c", FORKS_WITH_BLOBS["SSD"][1] + blobs(3)),
        *head("loc", 4),
        *head("conf", 2),
        layer("score", "Sigmoid", "conf_f"),
        layer("priors", "PriorBox", "norm data", f"prior_box_param {{ {priors} }}"),
        layer("y", "DetectionOutput", "loc_f score priors", f"detection_output_param {{ {nms} }}"),
    )
    layers = written(path, opt=opt)
    assert ("width" in layers[-2].prior_box_param.given) == ("offset_h" in priors)
    assert layers[-1].detection_output_param.has("group_by_classes") == (opt == 2)
    source = netc.compile(path, target="ir")
    inputs = random_inputs(source)
    np.save(tmp_path / "x.npy", inputs["data"])
    subprocess.run([oracle("OPENCV4_PYTHON"), "-c", IN_OPENCV], cwd=tmp_path, check=True)
    got, expected = np.load(tmp_path / "y.npy")[0, 0], source.run(inputs)["y"][0, 0]
    assert len(expected) > 1
    np.testing.assert_allclose(got[got[:, 2] > 0], expected, atol=1e-5)
