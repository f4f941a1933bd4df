"""The passes that end -O2 for ONNX."""

import pytest
from support import assert_keeps_numbers, conv, data, inner_product, kinds, layer, pool, scale

from netc.ir import ops

SYMBOLIC = {"input_shapes": {"data": ("N", 4, "H", "W")}, "sizes": {"N": 3, "H": 11, "W": 14}}


@pytest.fixture(params=[{}, SYMBOLIC], ids=["fixed", "symbolic"])
def tuned(model, request):
    def build(*layers, **options):
        path = model(data(2, 4, 9, 10), *layers)
        return assert_keeps_numbers(path, target="onnx", opt=2, **request.param, **options)

    return build


def strides(compiled):
    return {node.origin.layer: node.op.stride[0] for node in compiled.graph.find(ops.Conv)}


@pytest.mark.parametrize("settings", ["local_size: 3", "local_size: 7 k: 2", "beta: 0.6"])
def test_lrn_becomes_a_convolution(tuned, settings):
    left = kinds(tuned(layer("n", "LRN", "data", f"lrn_param {{ alpha: 2 {settings} }}")))
    assert "Conv" in left
    assert "LRN" not in left


def test_lrn_stays_at_float16(tuned):
    assert "LRN" in kinds(tuned(layer("n", "LRN", "data"), dtype="float16", tolerance=1e-2))


BLOCK = (
    conv("wide", "data", 4, "kernel_size: 3 pad: 1"),
    layer("relu", "PReLU", "wide"),
    conv("narrow", "relu", 4, "kernel_size: 1"),
    layer("sum", "Eltwise", "narrow data"),
    scale("s", "sum"),
    layer("out", "ReLU", "s"),
    conv("a", "out", 4, "kernel_size: 1 stride: 2"),
)


def test_a_stride_moves_up_through_a_residual_block(tuned):
    compiled = tuned(*BLOCK, conv("b", "out", 4, "kernel_size: 1 stride: 2"))
    assert strides(compiled) == {"wide": 2, "narrow": 1, "a": 1, "b": 1}


def test_strides_in_a_row_multiply(tuned):
    compiled = tuned(*BLOCK, conv("b", "a", 4, "kernel_size: 1 stride: 3"))
    assert strides(compiled) == {"wide": 6, "narrow": 1, "a": 1, "b": 1}


@pytest.mark.parametrize(
    "reader",
    [
        conv("b", "out", 4, "kernel_size: 1 stride: 3"),
        conv("b", "out", 4, "kernel_size: 3 stride: 2"),
        conv("b", "out", 4, "kernel_size: 1 stride: 2 pad: 1"),
        layer("b", "TanH", "out"),
    ],
)
def test_a_stride_stays_where_other_pixels_are_read(tuned, reader):
    assert strides(tuned(*BLOCK, reader))["a"] == 2


def test_a_stride_stays_where_no_convolution_would_gain(tuned):
    assert kinds(tuned(layer("out", "ReLU", "data"), BLOCK[-1])) == ["ReLU", "Conv"]


@pytest.mark.parametrize(
    "settings", ["kernel_size: 2 stride: 2", "kernel_size: 3 stride: 2", "global_pooling: true"]
)
def test_an_average_moves_ahead_of_a_pointwise_convolution(tuned, settings):
    left = kinds(
        tuned(conv("c", "data", 2, "kernel_size: 1"), pool("p", "c", f"pool: AVE {settings}"))
    )
    assert left[-1] == "Conv"


@pytest.mark.parametrize(
    ("kernel", "settings"),
    [
        (3, "pool: AVE kernel_size: 2 stride: 2"),
        (1, "pool: AVE kernel_size: 3 pad: 1"),
        (1, "pool: MAX kernel_size: 2 stride: 2"),
    ],
)
def test_other_pools_stay_behind(tuned, kernel, settings):
    left = kinds(tuned(conv("c", "data", 2, f"kernel_size: {kernel}"), pool("p", "c", settings)))
    assert left[0] == "Conv"


def test_a_flattened_global_average_is_one_mean(tuned):
    average = pool("p", "data", "pool: AVE global_pooling: true")
    *means, last = kinds(tuned(average, inner_product("f", "p")))
    assert ({*means}, last) == ({"ReduceMean"}, "Linear")  # a plane of any size takes two
    assert "Reshape" in kinds(tuned(average, inner_product("f", "p"), outputs=["p", "f"]))
