"""Winograd's noise stays away from the ops that magnify it, and Winograd stays elsewhere."""

import re

import numpy as np
import pytest
from pictures import pictures
from support import (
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

UNBIASED = "kernel_size: 3 pad: 1 bias_term: false"
MASK = "pooling_param { pool: MAX kernel_size: 2 stride: 2 }"
TRUNK = [
    data(1, 3, 36, 36),
    conv("a", "data", 32, UNBIASED),
    layer("ar", "ReLU", "a"),
    conv("b", "ar", 32, UNBIASED),
    layer("x", "ReLU", "b"),
]
NEAR_ZERO = {
    "normalize": layer("normalize", "Normalize", "x", "norm_param { across_spatial: false }"),
    "threshold": layer("threshold", "Threshold", "x"),
    "root": layer("root", "Power", "x", "power_param { power: 0.25 }"),
    "log": layer("log", "Log", "x", "log_param { shift: 1e-12 }"),
    "mvn": layer("mvn", "MVN", "x"),
    "lrn": layer("lrn", "LRN", "x", "lrn_param { k: 1e-12 beta: 0.5 }"),
    "class": layer("class", "ArgMax", "x", "argmax_param { axis: 1 }"),
}
AT_TIES = {
    "mask": layer("pooled", "Pooling", "x", MASK, tops="pooled mask"),
    "column": layer("column", "ArgMax", "x", "argmax_param { axis: 3 }"),
}
HARMLESS = {
    "softmax": layer("y", "Softmax", "x", "softmax_param { axis: 2 }"),
    "leaky": layer("y", "ReLU", "x", "relu_param { negative_slope: 0.1 }"),
    "lrn": layer("y", "LRN", "x", "lrn_param { norm_region: WITHIN_CHANNEL }"),
    "batch norm": layer("y", "BatchNorm", "x"),
    "pool": pool("y", "x", "pool: AVE kernel_size: 3 stride: 2 pad: 1"),
    "embedding": inner_product("fc", "x") + layer("y", "Normalize", "fc"),
    "before the convolution": layer("y", "Normalize", "data"),
}


def tiles(model, *layers, **options):
    compiled = netc.compile(model(*layers), target="c", opt=2, **options)
    return {*map(int, re.findall(r"tile=(\d)", compiled.ir))}


@pytest.mark.parametrize("name", NEAR_ZERO)
def test_only_the_smallest_tile_feeds_what_is_steep_at_zero(model, name):
    assert tiles(model, *TRUNK, NEAR_ZERO[name]) == {2}


@pytest.mark.parametrize("name", AT_TIES)
def test_no_tile_feeds_what_breaks_ties(model, name):
    assert tiles(model, *TRUNK, AT_TIES[name]) == set()


@pytest.mark.parametrize("name", HARMLESS)
def test_large_tiles_stay_where_they_are_harmless(model, name):
    assert max(tiles(model, *TRUNK, HARMLESS[name])) > 2


def test_the_root_of_a_folded_batch_norm_magnifies_nothing(model):
    assert min(tiles(model, *TRUNK[:4], batch_norm("y", "b", 32))) > 2


def test_a_magnifier_that_is_cut_off_does_not_count(model):
    assert max(tiles(model, *TRUNK, AT_TIES["mask"], outputs=["x"])) > 2


def test_a_filter_that_ignores_part_of_its_window_gets_no_tile(model):
    weight = np.ones((32, 32, 3, 3))
    weight[..., 0] = 0
    blind = conv("x", "data", 32, UNBIASED, extra=blob(weight))
    assert tiles(model, data(1, 32, 36, 36), blind, NEAR_ZERO["threshold"]) == set()


def test_zeros_stay_zeros_and_flat_areas_flat(model):
    path = model(*TRUNK, *NEAR_ZERO.values())
    reference = netc.compile(path, target="ir", opt=0, outputs=["x", "normalize", "threshold"])
    built = netc.compile(path, target="c", opt=2, outputs=["x", "normalize", "threshold"]).load()
    bars, sky, screen = pictures(255 * random_inputs(reference)["data"])
    for x in (bars, sky, screen):
        assert_close(built({"data": x}), reference.run({"data": x}))
    flat = built({"data": sky})["x"][..., 2:16, 2:-2]
    assert (flat == flat[..., :1, :1]).all()


def test_a_mask_takes_the_first_of_a_flat_window(model):
    compiled = netc.compile(model(*TRUNK, AT_TIES["mask"]), target="c", opt=2)
    _, sky, _ = pictures(random_inputs(compiled)["data"])
    corners = np.arange(36 * 36).reshape(36, 36)[::2, ::2]
    assert (compiled.run({"data": sky})["mask"] == corners)[..., 1:8, 1:-1].all()
