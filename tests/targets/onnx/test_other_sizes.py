"""At a size that it was not built for, a file gives Caffe's numbers or an error.

NETC_RANDOM_NETS=400 tries that many random networks in each runtime.
"""

import os
import random

import numpy as np
import pytest
from frontends.caffe.random_nets import random_net
from support import assert_close, conv, data, inner_product, layer, pool

import netc
from netc.ir import ops

SEEDS = range(int(os.environ.get("NETC_RANDOM_NETS", 12)))


def ones(**shapes):
    return {name: np.ones(shape, np.float32) for name, shape in shapes.items()}


def other_shapes(shape, source):
    """The second keeps the area, and the third as many elements as it can."""
    n, c, h, w = shape
    larger = n + source.randint(0, 1), c, h + source.randint(1, 9), w + source.randint(0, 9)
    smaller = n, c, source.randint(1, h), source.randint(1, w - 1)
    return [(n + 1, c, h, w), (n, c, w, h), (2 * n, c, h // 2, w), larger, smaller]


def caffe_at(shape, path, declared):
    """The reference for that shape, or None where the layers or their weights do not fit it."""

    def weights(compiled):
        return [node.output.shape for node in compiled.graph.find(ops.Parameter)]

    try:
        resized = netc.compile(path, target="ir", opt=0, input_shapes={"data": shape})
    except netc.NetcError:
        return None
    return resized if weights(resized) == weights(declared) else None


def is_built_for(shape, compiled):
    pairs = list(zip(compiled.inputs["data"], shape, strict=True))
    sizes = {built: given for built, given in pairs if isinstance(built, str)}
    fits = all(sizes.get(built, built) == given for built, given in pairs)
    return fits and all(each.holds(sizes) for each in compiled.graph.requirements)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_net_never_gives_other_numbers(model, runtime, seed):
    path, source = model(random_net(70_000 + seed, forks=True)), random.Random(seed)
    declared = netc.compile(path, target="ir", opt=0)
    shapes = [declared.inputs["data"], *other_shapes(declared.inputs["data"], source)]
    source.shuffle(shapes)  # a runtime may plan for the first that it sees
    numbers = np.random.default_rng(seed)
    feeds = [{"data": numbers.normal(size=shape).astype(np.float32)} for shape in shapes]
    for dynamic in (False, True):
        compiled = netc.compile(path, opt=seed % 3, dynamic=dynamic)
        results = runtime.attempts(compiled, *feeds)
        for shape, inputs, got in zip(shapes, feeds, results, strict=True):
            if not isinstance(got, str):
                reference = caffe_at(shape, path, declared)
                assert reference, f"Caffe refuses {shape}"
                assert_close(got, reference.run(inputs))
            elif is_built_for(shape, compiled):
                assert not caffe_at(shape, path, declared), f"{shape}: {got}"


@pytest.mark.parametrize("shape", [(1, 3, 6, 8), (1, 3, 4, 12), (2, 3, 4, 6), (2, 3, 8, 6)])
def test_equal_area_is_not_enough(model, runtime, shape):
    compiled = netc.compile(model(data(1, 3, 8, 6), inner_product("fc", "data")), opt=2)
    right, wrong = runtime.attempts(compiled, ones(data=(1, 3, 8, 6)), ones(data=shape))
    assert (type(right), type(wrong)) == (dict, str)


def test_sizes_that_must_be_equal_do_not_broadcast(model, runtime):
    path = model(data(name="a"), data(name="b"), layer("sum", "Eltwise", "a b"))
    compiled = netc.compile(path, input_shapes={"a": ("N", 3, 8, 8), "b": ("M", 3, 8, 8)})
    feeds = [ones(a=(2, 3, 8, 8), b=(batch, 3, 8, 8)) for batch in (2, 1)]
    right, wrong = runtime.attempts(compiled, *feeds)
    assert (type(right), type(wrong)) == (dict, str)
    with pytest.raises(Exception, match="`sum` needs"):
        compiled.load().run(None, feeds[1])


@pytest.mark.parametrize(
    "window",
    [conv("y", "data", 4, "kernel_size: 5"), pool("y", "data", "kernel_size: 5")],
    ids=["convolution", "pooling"],
)
def test_a_window_that_does_not_fit_gives_no_empty_blob(model, runtime, window):
    compiled = netc.compile(model(data(), window), dynamic=True)
    feeds = [ones(data=(1, 3, height, 8)) for height in (5, 4)]
    right, wrong = runtime.attempts(compiled, *feeds)
    assert (type(right), type(wrong)) == (dict, str)
    with pytest.raises(Exception, match="`y` needs H to be at least 5"):
        compiled.load().run(None, feeds[1])


def test_an_input_that_gives_only_its_size_is_checked_too(model, runtime):
    path = model(data(), data(2, 3, 4, 4, name="like"), layer("y", "Crop", "data like"))
    compiled = netc.compile(path, input_shapes={"like": (2, 3, "H", 4)})
    feeds = [ones(data=(2, 3, 8, 8), like=(2, 3, height, 4)) for height in (8, 9)]
    right, wrong = runtime.attempts(compiled, *feeds)
    assert (type(right), type(wrong)) == (dict, str)
    with pytest.raises(Exception, match="`y` needs"):
        compiled.load().run(None, feeds[1])
