"""At any other size than it was built for, a net gives Caffe's numbers or an error."""

import os
import random

import numpy as np
import pytest
from frontends.caffe.random_nets import random_net
from support import ROOT, assert_close, conv, data, inner_product, layer, oracle, pool, refusal

import netc
from netc.caffe2 import Net
from netc.targets import external

SEEDS = range(40_000, 40_000 + int(os.environ.get("NETC_RANDOM_NETS", 15)))


def drawn(**shapes):
    source = np.random.default_rng(0)
    return {name: source.normal(size=shape).astype(np.float32) for name, shape in shapes.items()}


def in_caffe2(compiled, folder, inputs):
    oracle("CAFFE2_PYTHON")
    compiled.save(folder / "out")
    return external.run("Caffe2", folder / "out", inputs, [*compiled.outputs])


def in_netc(path, inputs):
    shapes = {name: x.shape for name, x in inputs.items()}
    return netc.compile(path, target="ir", opt=0, input_shapes=shapes).run(inputs)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_networks_at_other_sizes(seed, model, tmp_path):
    path, source = model(random_net(seed)), random.Random(seed)
    compiled = netc.compile(path, target="caffe2", opt=source.randrange(3))
    n, c, h, w = compiled.inputs["data"]
    inputs = drawn(data=(n, c, h, w))
    assert_close(in_caffe2(compiled, tmp_path, inputs), in_netc(path, inputs))
    others = [(n + 1, c, h, w), (1, c, h, w), (n, c, w, h), (n, c, h + 1, w + 3), (n, c, h - 1, w)]
    for shape in [*others, (n, c, 1, h * w), (1, c, n * h, w), (n, c, 2 * h, 2 * w)]:
        inputs = drawn(data=shape)
        try:
            got = in_caffe2(compiled, tmp_path, inputs)
        except netc.NetcError as failure:
            assert failure.diagnostics[0].code == "runtime-failed"
        else:
            assert_close(got, in_netc(path, inputs))


@pytest.mark.parametrize("method", ["MAX", "AVE"])
@pytest.mark.parametrize("shape", [(1, 3, 9, 9), (5, 3, 12, 7)])
def test_a_convolutional_net_takes_any_size(method, shape, model, tmp_path):
    pooled = pool("pool", "conv", f"pool: {method} kernel_size: 2 stride: 2")
    path = model(data(2, 3, 4, 4), conv("conv", "data"), pooled, layer("p", "Softmax", "pool"))
    inputs = drawn(data=shape)
    got = in_caffe2(netc.compile(path, target="caffe2"), tmp_path, inputs)
    assert_close(got, in_netc(path, inputs))


def test_a_classifier_takes_any_batch(model, tmp_path):
    path = model(data(10, 3, 8, 8), conv("conv", "data"), inner_product("fc", "conv"))
    inputs = drawn(data=(1, 3, 8, 8))
    got = in_caffe2(netc.compile(path, target="caffe2", opt=2), tmp_path, inputs)
    assert_close(got, in_netc(path, inputs))


INTERP = layer("y", "Interp", "data", "interp_param { zoom_factor: 2 }")


def test_equal_area_is_not_enough(model, tmp_path):
    compiled = netc.compile(model(data(1, 3, 4, 6), INTERP), target="caffe2")
    with pytest.raises(netc.NetcError, match=r"`data` must be .x3x4x6; .* `netc --dynamic`"):
        in_caffe2(compiled, tmp_path, drawn(data=(1, 3, 6, 4)))


def test_reading_the_net_back_does_not_lift_its_guard(model, tmp_path):
    path, _ = netc.compile(model(data(1, 3, 4, 6), INTERP), target="caffe2").save(tmp_path / "out")
    assert netc.compile(path, input_shapes={"data": (1, 3, 4, 6)}).outputs == {"y": (1, 3, 7, 11)}
    (found,) = refusal(path, input_shapes={"data": (1, 3, 6, 4)})
    assert found.code == "pinned-size"


@pytest.mark.parametrize("other", ["H", "K"])
def test_sizes_that_must_be_equal_do_not_broadcast(other, model, tmp_path):
    product = layer("y", "Eltwise", "a b", "eltwise_param { operation: PROD }")
    path = model(data(name="a"), data(name="b"), product)
    shapes = {"a": (1, 3, "H", 4), "b": (1, 3, other, 4)}
    compiled = netc.compile(path, target="caffe2", input_shapes=shapes)
    inputs = drawn(a=(1, 3, 5, 4), b=(1, 3, 5, 4))
    assert_close(in_caffe2(compiled, tmp_path, inputs), {"y": inputs["a"] * inputs["b"]})
    with pytest.raises(netc.NetcError, match="to equal"):
        in_caffe2(compiled, tmp_path, drawn(a=(1, 3, 5, 4), b=(1, 3, 1, 4)))


def test_a_window_must_fit(model, tmp_path):
    path = model(data(), pool("pool", "data", "kernel_size: 5 stride: 2"))
    compiled = netc.compile(path, target="caffe2", input_shapes={"data": (1, 3, "H", 8)})
    with pytest.raises(netc.NetcError, match="`pool` needs H to be at least 4"):
        in_caffe2(compiled, tmp_path, drawn(data=(1, 3, 3, 8)))


def test_an_untrained_net_says_so_and_stays_so(model, tmp_path):
    paths = netc.compile(model(data(), conv("conv", "data")), target="caffe2").save(tmp_path / "a")
    assert all('name: "untrained"' in str(Net.read(path)) for path in paths)
    back = netc.compile(paths[0])
    assert (back.graph.is_untrained, [d.code for d in back.diagnostics]) == (True, ["untrained"])


def test_a_trained_net_has_no_such_mark(tmp_path):
    paths = netc.compile(ROOT / "examples/lenet/lenet.prototxt", target="caffe2").save(tmp_path)
    assert not any(b"untrained" in path.read_bytes() for path in paths)
