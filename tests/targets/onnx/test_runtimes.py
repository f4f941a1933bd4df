"""Each layer in each runtime, and the forms that one of them gets wrong."""

import catalogue
import numpy as np
import pytest
from support import (
    ROOT,
    assert_close,
    batch_norm,
    blob,
    conv,
    data,
    inner_product,
    layer,
    pool,
    random_inputs,
)

import netc
from netc.frontends.caffe.registry import Registry

REFUSED = {"opencv": {"ROIPooling"}, "openvino": set()}  # as docs/onnx.md says

_SHARING = 'param { name: "weight" } param { name: "bias" }'
PITFALLS = {
    "a padded 1x1 convolution": [conv("y", "data", 4, "kernel_size: 1 pad: 1")],
    "a padded and strided 1x1 convolution": [
        layer("r", "ReLU", "data"),
        conv("y", "r", 4, "kernel_size: 1 pad: 1 stride: 2"),
    ],
    **{
        f"a BatchNorm after {kind}": [
            conv("c", "data"),
            layer("a", kind, "c"),
            batch_norm("y", "a"),
        ]
        for kind in ("Sigmoid", "TanH", "ELU", "Swish")
    },
    **{
        f"a falling {kind} after a pool": [
            conv("c", "data"),
            pool("p", "c", "kernel_size: 2 stride: 2"),
            layer("y", kind, "p", body),
        ]
        for kind, body in {
            "AbsVal": "",
            "ReLU": "relu_param { negative_slope: -0.5 }",
            "ELU": "elu_param { alpha: -1 }",
            "PReLU": blob([-1]) + "prelu_param { channel_shared: true }",
            "Swish": "swish_param { beta: 3 }",
        }.items()
    },
    "TanH of large numbers": [
        layer("large", "Power", "data", "power_param { scale: 100 }"),
        layer("y", "TanH", "large"),
    ],
    **{
        f"Interp of one {line}": [
            conv("c", "data", 14, f"kernel_h: {height} kernel_w: {width}"),
            layer("y", "Interp", "c", "interp_param { height: 4 width: 7 }"),
        ]
        for line, height, width in [("row", 8, 1), ("column", 1, 10), ("pixel", 8, 10)]
    },
    "an LRN straight after the guards": [layer("n", "LRN", "data"), conv("y", "n")],
    "a sum to a scalar": [layer("y", "Reduction", "data")],
    "an LRN whose k has a fraction": [layer("y", "LRN", "data", "lrn_param { alpha: 1 k: 2.5 }")],
    "a BatchNorm after shared weights": [
        conv("first", "data", extra=_SHARING),
        batch_norm("normal", "first"),
        conv("y", "normal", extra=_SHARING),
    ],
    "a BatchNorm before shared weights": [
        conv("c", "data", 4, "kernel_size: 1"),
        layer("relu", "ReLU", "c"),
        batch_norm("normal", "relu"),
        conv("first", "normal", 4, "kernel_size: 1", extra=_SHARING),
        conv("y", "first", 4, "kernel_size: 1", extra=_SHARING),
    ],
    "two reshapes in a row": [
        inner_product("fc", "data", 5, "axis: 3"),
        layer("y", "Tile", "fc", "tile_param { tiles: 2 }"),
    ],
    "a window that hangs over its padding": [
        pool("y", "data", "pool: AVE kernel_size: 3 stride: 2 pad: 1")
    ],
}


@pytest.mark.parametrize("kind", sorted(Registry()))
def test_each_layer_gives_the_right_numbers_or_is_known_to_be_refused(runtime, kind, tmp_path):
    compiled = catalogue.compile_sample(kind, tmp_path, opt=2)
    inputs = catalogue.sample_inputs(compiled)
    (got,) = runtime.attempts(compiled, inputs)
    assert isinstance(got, str) == (kind in REFUSED[runtime.name]), got
    if not isinstance(got, str):
        assert_close(got, compiled.run(inputs))


@pytest.mark.parametrize("name", PITFALLS)
def test_a_pitfall(model, runtime, name):
    path = model(data(2, 4, 8, 10), *PITFALLS[name])
    reference = netc.compile(path, target="ir", opt=0)
    inputs = random_inputs(reference)
    for options in ({}, {"dynamic": True}, {"opt": 2}):
        assert_close(runtime.run(netc.compile(path, **options), inputs), reference.run(inputs))


@pytest.mark.parametrize("top_k", [1, 7, 40])
def test_ties_keep_their_order(model, runtime, top_k):
    settings = f"argmax_param {{ axis: 1 top_k: {top_k} }}"
    path = model(data(3, 40), layer("y", "ArgMax", "data", settings))
    inputs = {"data": np.random.default_rng(0).integers(0, 3, (3, 40)).astype(np.float32)}
    expected = netc.compile(path, target="ir", opt=0).run(inputs)
    assert_close(runtime.run(netc.compile(path), inputs), expected)


def test_prelu_in_float16(model, runtime):
    path = model(data(), conv("c", "data"), layer("y", "PReLU", "c", blob([0.1, 0.2, -1, 2])))
    reference = netc.compile(path, target="ir", opt=0)
    inputs = random_inputs(reference)
    got = runtime.run(netc.compile(path, dtype="float16", float32_io=True), inputs)
    assert_close(got, reference.run(inputs), 1e-2)


def test_a_decoded_image_goes_in_as_it_is(model, runtime):
    path = model(data(), conv("y", "data", 4, "kernel_size: 3 pad: 1"))
    form = {"input_dtype": "uint8", "input_layout": "nhwc", "input_order": "rgb"}
    compiled = netc.compile(path, opt=2, mean=[104, 117, 123], **form)
    pixels = np.random.default_rng(0).integers(0, 256, (2, 8, 8, 3), np.uint8)
    planes = (pixels[..., ::-1] - np.float32([104, 117, 123])).transpose(0, 3, 1, 2)
    expected = netc.compile(path, target="ir", opt=0).run({"data": planes})
    assert_close(runtime.run(compiled, {"data": pixels}), expected)


@pytest.mark.parametrize("form", [None, "boxes", 30])
@pytest.mark.parametrize("dynamic", [False, True], ids=["fixed", "dynamic"])
def test_each_form_of_a_detector(runtime, form, dynamic):
    path = ROOT / "examples/ssd/ssd.prototxt"
    reference = netc.compile(path, target="ir", opt=0, detections=form)
    inputs = random_inputs(reference)
    compiled = netc.compile(path, opt=2, detections=form, dynamic=dynamic)
    assert_close(runtime.run(compiled, inputs), reference.run(inputs))
