"""Sums over a large frame with bars and flat areas agree with float64, in every target."""

import numpy as np
import pytest
from support import assert_close, data, inner_product, kinds, layer, oracle, pool

import netc

HEIGHT, WIDTH = 1080, 1920
PRIME = 262_147
SUMMING = 'inner_product_param { num_output: 2 weight_filler { type: "constant" value: 0.25 } }'
ANY_SIZE = [
    layer("mvn", "MVN", "data"),
    layer("batch", "BatchNorm", "data", "batch_norm_param { use_global_stats: false }"),
    layer("sum", "Reduction", "data", "reduction_param { axis: 2 }"),
    pool("mean", "data", "pool: AVE global_pooling: true"),
    pool("bands", "data", "pool: AVE kernel_h: 540 kernel_w: 1000 stride_h: 540 stride_w: 1000"),
    layer("unit", "Normalize", "data", "norm_param { across_spatial: true }"),
    layer("flat", "Flatten", "data"),
    layer("flat_mean", "Reduction", "flat", "reduction_param { operation: MEAN axis: 1 }"),
    layer("half", "Power", "data", "power_param { scale: 0.5 }"),
    layer("loss", "EuclideanLoss", "data half"),
]
ONE_SIZE = [
    layer("product", "InnerProduct", "data", SUMMING),
    layer("logits", "Power", "flat", "power_param { scale: 0.01 }"),
    layer("softmax", "Softmax", "logits"),
    layer("pairs", "Reshape", "logits", "reshape_param { shape { dim: 1 dim: -1 dim: 2 } }"),
    layer("strided_softmax", "Softmax", "pairs"),
]


def softmax(x):
    return np.exp(x) / np.exp(x).sum(1, keepdims=True)


@pytest.fixture(scope="module")
def frame():
    """Noise between black bars and a nearly blank page, and what each layer makes of them."""
    x = np.random.default_rng(0).uniform(-104, 151, (1, 2, HEIGHT, WIDTH)).astype(np.float32)
    x[:, 0, :135] = x[:, 0, -135:] = -103.939
    x[:, 1, 100:] = 140.3
    exact = x.astype(float)
    mean = exact.mean((2, 3), keepdims=True)
    standard = (exact - mean) / exact.std((2, 3), keepdims=True)
    halves = exact.reshape(1, 2, 2, 540, WIDTH).mean(3)
    return x, {
        "mvn": standard,
        "batch": standard,
        "sum": exact.sum((2, 3)),
        "mean": mean,
        "bands": np.stack([halves[..., :1000].mean(3), halves[..., 1000:].mean(3)], 3),
        "unit": exact / np.linalg.norm(exact),
        "flat_mean": exact.mean().reshape(1),
        "loss": np.asarray(np.square(exact).sum() / 8),
        "product": np.full((1, 2), exact.sum() / 4),
        "softmax": softmax(exact.reshape(1, -1) / 100),
        "strided_softmax": softmax(exact.reshape(1, -1, 2) / 100),
    }


def check(compiled, frame):
    x, expected = frame
    errors = {
        name: abs(y - expected[name]).max() / abs(expected[name]).max()
        for name, y in compiled.run({"data": x}).items()
    }
    assert {name: error for name, error in errors.items() if not error < 5e-5} == {}


@pytest.mark.parametrize("target", ["ir", "c", "onnx", "torch", "caffe2"])
def test_a_large_frame(model, frame, target):
    if target == "caffe2":
        oracle("CAFFE2_PYTHON")
    path = model(data(1, 2, HEIGHT, WIDTH), *ANY_SIZE, *ONE_SIZE)
    check(netc.compile(path, target=target, opt=2), frame)


@pytest.mark.parametrize("target", ["c", "onnx"])
def test_a_large_frame_of_a_symbolic_size(model, frame, target):
    path = model(data(1, 2, HEIGHT, WIDTH), *ANY_SIZE)
    check(netc.compile(path, target=target, input_shapes={"data": ("N", 2, "H", "W")}), frame)


@pytest.mark.parametrize("target", ["c", "onnx", "torch"])
def test_a_length_that_no_block_divides(model, target):
    mean = layer("mean", "Reduction", "data", "reduction_param { operation: MEAN axis: 1 }")
    path = model(data(2, PRIME), layer("product", "InnerProduct", "data", SUMMING), mean)
    got = netc.compile(path, target=target).run({"data": np.full((2, PRIME), 0.7, np.float32)})
    assert_close(got, {"product": np.full((2, 2), PRIME * 0.7 / 4), "mean": np.full(2, 0.7)}, 5e-5)


def test_a_product_with_weights_of_one_sign_is_split_early(model):
    path = model(data(1, 200_000), layer("product", "InnerProduct", "data", SUMMING))
    got = netc.compile(path, target="c").run({"data": np.full((1, 200_000), 0.7, np.float32)})
    assert_close(got, {"product": np.full((1, 2), 35_000.0)}, 5e-5)


@pytest.mark.parametrize("target", ["ir", "c"])
def test_a_flat_frame_is_its_own_mean(model, target):
    path = model(data(1, 70, 37, 53), layer("y", "MVN", "data"))
    x = np.linspace(-104, 151, 70, dtype=np.float32).reshape(70, 1, 1) * np.ones(
        (1, 1, 37, 53), "f"
    )
    assert not netc.compile(path, target=target, opt=2).run({"data": x})["y"].any()


def test_the_sum_of_a_long_float16_softmax_does_not_overflow(model):
    path = model(data(1, 1 << 17), layer("y", "Softmax", "data"))
    compiled = netc.compile(path, target="onnx", dtype="float16")
    assert (compiled.run({"data": np.zeros((1, 1 << 17), np.float32)})["y"] == 2**-17).all()


def test_tritons_kernel_adds_a_large_plane_in_float64(model):
    pytest.importorskip("triton.language")
    mean = pool("mean", "data", "pool: AVE global_pooling: true")
    compiled = netc.compile(model(data(1, 1, 540, 512), mean), target="triton", opt=2)
    x = np.full((1, 1, 540, 512), 151.061, np.float32)
    assert_close(compiled.run({"data": x}), {"mean": x[..., :1, :1]}, 2e-7)


def test_short_sums_stay_whole(model):
    layers = [
        pool("mean", "data", "pool: AVE global_pooling: true"),
        pool("window", "data", "pool: AVE kernel_size: 60"),
        layer("sum", "Reduction", "data", "reduction_param { axis: 2 }"),
        inner_product("product", "data"),
    ]
    compiled = netc.compile(model(data(1, 8, 64, 64), *layers), target="onnx")
    assert {*kinds(compiled)} == {"GlobalAvgPool", "AvgPool", "ReduceSum", "Reshape", "Linear"}
    assert len(kinds(compiled)) == 5
