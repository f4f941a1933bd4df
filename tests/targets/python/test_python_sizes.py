"""At any size, a generated module gives Caffe's numbers or an error."""

import numpy as np
import pytest
from frontends.caffe.random_nets import random_net
from support import assert_close, conv, data, inner_product, layer, pool

import netc

torch = pytest.importorskip("torch")

TARGETS = ["torch", "triton"]
TWO = data(2, 3, 4, 4) + data(2, 3, 4, 4, name="other") + layer("y", "Eltwise", "data other")


def loaded(path, target="torch", **options):
    pytest.importorskip(target)
    return netc.compile(path, target=target, **options).load()


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(("batch", "message"), [("M", "layer `y` needs"), ("N", "expected")])
def test_symbols_that_must_be_equal_are_not_broadcast(model, target, batch, message):
    shapes = {"data": ("N", 3, 4, 4), "other": (batch, 3, 4, 4)}
    net = loaded(model(TWO), target, input_shapes=shapes)
    assert (net(torch.ones(3, 3, 4, 4), torch.ones(3, 3, 4, 4)) == 2).all()
    with pytest.raises(ValueError, match=message):
        net(torch.ones(3, 3, 4, 4), torch.ones(1, 3, 4, 4))


@pytest.mark.parametrize("target", TARGETS)
def test_a_crop_that_does_not_fit_gives_no_smaller_blob(model, target):
    crop = layer("y", "Crop", "data like", "crop_param { offset: 2 }")
    path = model(data(1, 1, 6, 6), data(1, 1, 4, 4, name="like"), crop)
    net = loaded(path, target, input_shapes={"data": (1, 1, "H", 6)})
    assert net(torch.ones(1, 1, 7, 6), torch.ones(1, 1, 4, 4)).shape == (1, 1, 4, 4)
    with pytest.raises(ValueError, match="needs H to be at least 6"):
        net(torch.ones(1, 1, 5, 6), torch.ones(1, 1, 4, 4))


@pytest.mark.parametrize("shape", [(1, 3, 5, 6), (3, 3, 1, 6), (3, 1, 5, 6), (3, 5, 6)])
def test_a_fixed_build_broadcasts_nothing(model, shape):
    net = loaded(model(TWO))
    assert net(torch.ones(3, 3, 5, 6), torch.ones(3, 3, 5, 6)).shape == (3, 3, 5, 6)
    with pytest.raises(ValueError, match=r"size|shape"):
        net(torch.ones(3, 3, 5, 6), torch.ones(shape))


@pytest.mark.parametrize(
    ("idle", "other"),
    [
        (
            pool("p", "data", "kernel_size: 2 stride: 2")
            + conv("up", "p", 3, "kernel_size: 2 stride: 2", type="Deconvolution")
            + layer("x", "Crop", "up data"),
            (1, 3, 5, 5),
        ),
        (layer("x", "Interp", "data", "interp_param { height: 4 width: 4 }"), (1, 3, 6, 6)),
        (
            layer("x", "Reshape", "data", "reshape_param { shape { dim: [1, -1, 4, 4] } }"),
            (2, 3, 4, 4),
        ),
        (layer("x", "Reshape", "data", "reshape_param { shape { dim: [1, -1] } }"), (2, 3, 4, 4)),
        (
            conv("c", "data", 3, "kernel_size: 4")
            + layer("x", "Flatten", "c", "flatten_param { axis: 2 }"),
            (1, 3, 5, 5),
        ),
    ],
)
def test_a_layer_whose_work_does_not_show_at_the_built_size(model, idle, other):
    net = loaded(model(data(1, 3, 4, 4), idle, layer("y", "TanH", "x")), opt=2)
    with pytest.raises(ValueError, match="expected the shape"):
        net(torch.ones(other))


def test_a_classifier_takes_any_batch_and_every_image_that_its_head_fits(model):
    path = model(data(1, 3, 9, 9), conv("c", "data"), pool("p", "c"), inner_product("fc", "p"))
    net = loaded(path, input_layout="nhwc", input_order="rgb", mean=[1, 2, 3])
    assert net(torch.ones(4, 8, 9, 3)).shape == (4, 5)


@pytest.mark.parametrize("first", range(0, 60, 20))
def test_random_networks_at_other_sizes(model, first):
    compared = 0
    for seed in range(first, first + 20):
        path = model(random_net(seed, forks=True))
        built = netc.compile(path, target="torch", opt=seed % 3)
        net, (n, c, h, w) = built.load(), built.inputs["data"]
        for shape in ((n + 1, c, h, w), (n, c, h + 1, w + 2), (1, c, w, h), (n, c, 2, 3)):
            x = np.random.default_rng(seed).normal(size=shape).astype(np.float32)
            try:
                results = net(torch.from_numpy(x))
            except (ValueError, RuntimeError):
                continue
            exact = netc.compile(path, target="ir", opt=0, input_shapes={"data": shape})
            tensors = results if isinstance(results, tuple) else (results,)
            got = {name: y.detach().numpy() for name, y in zip(built.outputs, tensors, strict=True)}
            assert_close(got, exact.run({"data": x}))
            compared += 1
    assert compared >= 10
