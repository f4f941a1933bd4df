"""Each test checks the numbers against the unoptimised IR, and then what is left of the graph."""

import numpy as np
import pytest
from support import (
    assert_keeps_numbers,
    batch_norm,
    blob,
    conv,
    data,
    inner_product,
    kinds,
    layer,
    pool,
    scale,
)

import netc
from netc.ir import ops


@pytest.fixture
def left(model):
    """The kinds of op that are left after optimising these layers."""

    def optimise(*layers, opt=2, **options):
        return kinds(assert_keeps_numbers(model(data(2, 4, 8, 8), *layers), opt=opt, **options))

    return optimise


def power(name, bottom, settings="scale: 2 shift: 3"):
    return layer(name, "Power", bottom, f"power_param {{ {settings} }}")


def reshape(name, bottom, dims):
    return layer(name, "Reshape", bottom, f"reshape_param {{ shape {{ dim: {dims} }} }}")


def permute(name, bottom, order):
    return layer(name, "Permute", bottom, f"permute_param {{ order: {order} }}")


BIAS = layer("b", "Bias", "s", 'bias_param { filler { type: "gaussian" } }')


@pytest.mark.parametrize(
    ("first", "expected"),
    [
        (conv("c", "data"), ["Conv"]),
        (conv("c", "data", 4, "kernel_size: 3 group: 2 bias_term: false"), ["Conv"]),
        (conv("c", "data", 4, "kernel_size: 3 stride: 2", type="Deconvolution"), ["Deconv"]),
        (conv("c", "data", 4, "kernel_size: 2 group: 2", type="Deconvolution"), ["Deconv"]),
        (inner_product("c", "data", 4), ["Reshape", "Linear"]),
        (inner_product("c", "data", 4, "transpose: true"), ["Reshape", "Linear"]),
    ],
)
def test_affine_layers_fold_into_the_weights_before_them(left, first, expected):
    assert left(first, batch_norm("n", "c"), scale("s", "n"), BIAS, power("p", "b")) == expected


def test_nothing_folds_into_a_blob_that_is_also_read_as_it_is(left):
    assert left(conv("c", "data"), scale("s", "c"), layer("t", "TanH", "c")) == [
        "Conv",
        "Scale",
        "Tanh",
    ]


def test_nothing_folds_into_an_output(left):
    assert left(conv("c", "data"), scale("s", "c"), outputs=["c", "s"]) == ["Conv", "Scale"]


@pytest.mark.parametrize(
    ("after", "kind"),
    [
        (layer("s", "Scale", "c", 'scale_param { axis: 2 filler { type: "gaussian" } }'), "Scale"),
        (power("p", "c", "power: 2 scale: 2"), "Power"),
    ],
)
def test_only_a_linear_map_of_whole_filters_folds(left, after, kind):
    assert left(conv("c", "data"), after) == ["Conv", kind]


def test_a_fold_leaves_a_shared_weight_alone(left):
    shared = 'param { name: "w" } param { name: "b" }'
    twins = conv("c", "data", extra=shared), conv("d", "data", extra=shared)
    assert left(*twins, scale("s", "c")) == ["Conv", "Conv"]


def test_an_infinite_gain_is_not_folded(model):
    statistics = blob([0] * 4) + blob([0, 1, 1, 1]) + blob([1])
    norm = layer("n", "BatchNorm", "c", f"batch_norm_param {{ eps: 0 }} {statistics}")
    compiled = netc.compile(model(data(), conv("c", "data"), norm), target="ir", opt=2)
    assert kinds(compiled) == ["Conv", "BatchNorm"]


def test_a_lone_batch_norm_and_scale_become_one_affine_op(left):
    assert left(batch_norm("n", "data"), scale("s", "n"), power("p", "s")) == ["Scale"]


def test_maps_along_different_axes_stay_apart(left):
    rows = layer("r", "Scale", "s", 'scale_param { axis: 2 filler { type: "gaussian" } }')
    assert left(scale("s", "data"), rows) == ["Scale", "Scale"]


def test_o1_merges_batch_norm_and_scale_and_keeps_every_parameter(model):
    path = model(data(), conv("c", "data"), batch_norm("n", "c"), scale("s", "n"))
    merged, plain = assert_keeps_numbers(path, opt=1), netc.compile(path, target="ir", opt=0)
    assert kinds(merged) == ["Conv", "BatchNorm"]
    after, before = (each.graph.find(ops.Parameter) for each in (merged, plain))
    for new, old in zip(after, before, strict=True):
        np.testing.assert_array_equal(new.op.array, old.op.array)


def test_o1_does_not_merge_where_the_unscaled_blob_is_read(left):
    layers = batch_norm("n", "data"), scale("s", "n"), layer("t", "TanH", "n")
    assert left(*layers, opt=1) == ["BatchNorm", "Scale", "Tanh"]


def test_a_shift_folds_into_the_convolution_after_it(left):
    assert left(scale("s", "data"), conv("c", "s", 4, "kernel_size: 3 group: 2")) == ["Conv"]


def test_only_a_pure_gain_folds_into_a_padded_convolution(left):
    padded = conv("c", "p", 4, "kernel_size: 3 pad: 1")
    assert left(power("p", "data"), padded) == ["Power", "Conv"]
    assert left(power("p", "data", "scale: 2"), padded) == ["Conv"]


@pytest.mark.parametrize(
    "idle",
    [
        power("i", "data", "power: 1"),
        pool("i", "data", "kernel_size: 1"),
        reshape("i", "data", [0, 0, 8, -1]),
        layer("i", "ReLU", "data", "relu_param { negative_slope: 1 }"),
        layer("i", "Dropout", "data"),
        layer("i", "Split", "data"),
    ],
)
def test_no_ops_go(left, idle):
    assert left(idle, layer("t", "TanH", "i")) == ["Tanh"]


def test_a_strided_pool_of_one_cell_is_no_identity(left):
    assert left(pool("p", "data", "kernel_size: 1 stride: 2")) == ["MaxPool"]


def test_dropout_stays_for_fine_tuning(left):
    assert left(layer("d", "Dropout", "data"), opt=1) == ["Dropout"]


def test_reshapes_and_transposes_merge(left):
    assert left(reshape("a", "data", [8, -1]), reshape("b", "a", [-1, 4])) == ["Reshape"]
    there = permute("a", "data", [0, 2, 3, 1])
    assert left(there, permute("b", "a", [0, 2, 3, 1])) == ["Transpose"]
    assert left(there, permute("b", "a", [0, 3, 1, 2])) == []


def test_a_relu_absorbs_the_next_but_a_leaky_one_does_not(left):
    leaky = "relu_param { negative_slope: 0.5 }"
    assert left(layer("a", "ReLU", "data"), layer("b", "ReLU", "a", leaky)) == ["ReLU"]
    assert left(layer("a", "ReLU", "data", leaky), layer("b", "ReLU", "a")) == ["ReLU", "ReLU"]


def test_constants_fold_and_parameters_wait_for_o2(left):
    shape = "shape { dim: [2, 4, 8, 8] }"
    rest = layer("t", "TanH", "k"), layer("sum", "Eltwise", "data t")
    dummy = layer(
        "k", "DummyData", "", f"dummy_data_param {{ {shape} data_filler {{ value: 2 }} }}"
    )
    learned = layer("k", "Parameter", "", f"parameter_param {{ {shape} }}")
    assert "Tanh" not in left(dummy, *rest, opt=1)
    assert "Tanh" in left(learned, *rest, opt=1)
    assert "Tanh" not in left(learned, *rest, opt=2)


def test_dead_code_goes_and_an_unread_input_stays(model):
    unread = data(1, name="unread"), conv("c", "data"), layer("s", "Silence", "c unread", tops="")
    compiled = assert_keeps_numbers(model(data(), layer("t", "TanH", "data"), *unread), opt=0)
    assert (kinds(compiled), list(compiled.inputs)) == (["Tanh"], ["data", "unread"])
