"""`--dynamic`: which sizes become symbols, and that the numbers hold at other sizes."""

import numpy as np
import pytest
from support import assert_close, conv, data, inner_product, layer, pool, random_inputs

import netc
from netc.frontends.reading import Reading


def loosened(path, **options):
    return netc.compile(path, target="ir", dynamic=True, **options)


def test_a_convolutional_net_takes_any_batch_and_image(model):
    path = model(data(1, 3, 8, 8) + conv("conv", "data") + pool("pool", "conv"))
    compiled = loosened(path)
    assert compiled.inputs == {"data": ("N", 3, "H", "W")}
    assert compiled.model.declared_sizes == {"N": 1, "H": 8, "W": 8}
    assert compiled.model.kept_fixed == []
    fixed = netc.compile(path, target="ir", input_shapes={"data": (2, 3, 11, 14)})
    inputs = random_inputs(fixed)
    assert_close(compiled.run(inputs), fixed.run(inputs))


def test_an_inner_product_pins_the_image_and_is_named(model):
    compiled = loosened(model(data(1, 3, 8, 8) + inner_product("fc", "data")))
    assert compiled.inputs == {"data": ("N", 3, 8, 8)}
    assert compiled.model.kept_fixed == [
        "height and width of data: pinned by `InnerProduct` layer `fc`"
    ]


def test_one_side_can_be_free_alone(model):
    turn = layer("turn", "Permute", "data", "permute_param { order: [0, 3, 1, 2] }")
    path = model(data(1, 3, 8, 20) + turn + inner_product("fc", "turn", settings="axis: 2"))
    assert loosened(path).inputs == {"data": ("N", 3, 8, "W")}


def test_a_reshape_to_numbers_pins_every_size(model):
    reshape = layer("flat", "Reshape", "data", "reshape_param { shape { dim: [2, 192] } }")
    assert loosened(model(data(2, 3, 8, 8) + reshape)).inputs == {"data": (2, 3, 8, 8)}


def test_inputs_share_a_symbol_only_where_a_layer_needs_it(model):
    inputs = data(name="a") + data(name="b") + data(name="c")
    path = model(inputs + layer("sum", "Eltwise", "a b") + layer("relu", "ReLU", "c"))
    shapes = loosened(path).inputs
    assert shapes["a"] == shapes["b"] == ("N", 3, "H", "W")
    assert shapes["c"] == ("N_3", 3, "H_3", "W_3")


def test_a_given_shape_sets_the_sizes_that_stay(model):
    path = model(data(1, 3, 8, 8) + inner_product("fc", "data"))
    assert loosened(path, input_shapes={"data": ("B", 3, 4, 4)}).inputs == {"data": ("B", 3, 4, 4)}


def test_a_mean_image_pins_the_image(model, tmp_path):
    np.save(tmp_path / "mean.npy", np.ones((3, 8, 8), np.float32))
    compiled = loosened(model(data() + conv("conv", "data")), mean=tmp_path / "mean.npy")
    assert compiled.inputs == {"data": ("N", 3, 8, 8)}
    assert "mean image" in compiled.model.kept_fixed[0]


def test_a_size_that_only_a_fixed_build_takes_stays(model):
    path = model(data(1, 3, 2, 2) + conv("conv", "data", settings="kernel_size: 3 stride: 2"))
    assert loosened(path).inputs == {"data": ("N", 3, 2, 2)}


@pytest.mark.parametrize(
    ("text", "dims"),
    [
        ("1x3x224x224", [1, 3, 224, 224]),
        ("Nx3xHxW", ["N", 3, "H", "W"]),
        ("nx3", ["n", 3]),
        ("boxes,5", ["boxes", 5]),
        ("boxes", ["boxes"]),
        ("64", [64]),
    ],
)
def test_a_shape_may_be_typed_as_netc_prints_it(text, dims):
    assert Reading.declared()["input_shapes"].parser["type"](f"data={text}") == ("data", dims)
