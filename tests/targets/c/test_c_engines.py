"""The cost model takes the engine that suits a layer, and each of Winograd's tiles is right."""

import re

import pytest
from support import assert_keeps_numbers, conv, data, inner_product, layer

import netc
from netc.targets.c import engines


def engine_of_last(model, shape, activation, last):
    first = conv("x", "data", 256, "kernel_size: 1")
    path = model(data(*shape), first, layer("r", activation, "x"), last)
    return re.findall("|".join(engines.CHOSEN), netc.compile(path, target="c", opt=2).ir)[-1]


@pytest.mark.parametrize(
    ("activation", "filters", "kernel", "engine"),
    [
        ("ReLU", 256, 1, "sparse"),
        ("TanH", 256, 1, "direct"),
        ("ReLU", 32, 1, "direct"),
        ("ReLU", 64, 3, "winograd"),
    ],
)
def test_the_engine_of_a_convolution(model, activation, filters, kernel, engine):
    last = conv("y", "r", filters, f"kernel_size: {kernel}")
    assert engine_of_last(model, (1, 3, 28, 28), activation, last) == engine


@pytest.mark.parametrize("activation", ["ReLU", "TanH"])
def test_one_image_reads_the_rows_of_an_inner_product(model, activation):
    assert engine_of_last(model, (1, 3, 3, 3), activation, inner_product("y", "r", 256)) == "linear"


@pytest.mark.parametrize("points", engines._POINTS)
def test_every_tile_of_so_many_points(model, monkeypatch, points):
    monkeypatch.setattr(engines, "_POINTS", (points,))
    kernels = range(2, points)
    layers = [conv(f"k{k}", "x", 20, f"kernel_size: {k} pad: 1") for k in kernels]
    path = model(data(2, 3, 17, 23), conv("x", "data", 24, "kernel_size: 1"), *layers)
    compiled = assert_keeps_numbers(path, target="c", opt=2, engines=["winograd"])
    assert {*map(int, re.findall(r"tile=(\d)", compiled.ir))} == {points + 1 - k for k in kernels}
