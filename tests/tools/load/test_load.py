"""`netc.load`."""

import copy
import pickle
import runpy
import sys

import numpy as np
import pytest
from support import (
    ROOT,
    assert_close,
    batch_norm,
    conv,
    data,
    inner_product,
    layer,
    pool,
    random_inputs,
    scale,
)

import netc

torch = pytest.importorskip("torch")
nn = torch.nn
pytestmark = pytest.mark.filterwarnings("ignore:warning.untrained")

LENET = ROOT / "examples/lenet"


def block(number, bottom):
    """As in VGG."""
    name = f"conv{number}"
    relu = layer(f"relu{number}", "ReLU", name, tops=name)
    return conv(name, bottom, settings="kernel_size: 3 pad: 1") + relu


VGG = (
    data(10, 3, 8, 8),
    block("1_1", "data"),
    pool("pool1", "conv1_1", "pool: MAX kernel_size: 2 stride: 2"),
    block("2_1", "pool1"),
    inner_product("fc3", "conv2_1"),
    layer("drop3", "Dropout", "fc3", tops="fc3"),
    layer("prob", "Softmax", "fc3"),
)


def assert_runs_as_compiled(net, path, shape, **options):
    reference = netc.compile(path, target="ir", opt=0, input_shapes={"data": shape}, **options)
    inputs = random_inputs(reference)
    got = net(torch.from_numpy(inputs["data"])).detach().numpy()
    assert_close(dict.fromkeys(reference.outputs, got), reference.run(inputs))


def test_a_chain_is_one_plain_module_for_each_layer(model, tmp_path):
    path = model(*VGG)
    net = netc.load(path)
    expected = {
        "conv1_1": nn.Conv2d,
        "relu1_1": nn.ReLU,
        "pool1": nn.MaxPool2d,
        "conv2_1": nn.Conv2d,
        "relu2_1": nn.ReLU,
        "fc3": nn.Linear,
        "drop3": nn.Dropout,
        "prob": nn.Softmax,
    }
    assert type(net) is nn.Sequential
    assert [module.name for module in net] == list(dict(net.named_children())) == list(expected)
    assert all(map(isinstance, net, expected.values()))
    assert not any(module.training for module in net)
    assert list(tmp_path.iterdir()) == [path]
    assert_runs_as_compiled(net, path, [3, 3, 8, 8])


def test_a_slice_takes_any_image_and_only_the_layer_that_needs_a_size_checks_it(model):
    path = model(*VGG)
    net = netc.load(path)
    assert_runs_as_compiled(net[:5], path, [1, 3, 13, 21], outputs="conv2_1")
    with pytest.raises(netc.NetcError, match="`fc3` takes 64 features, but its input is 1x4x7x11"):
        net(torch.zeros(1, 3, 13, 21))


def test_gradients_reach_the_input(model):
    net = netc.load(model(*VGG))[:5].double()
    x = torch.randn(1, 3, 3, 5, dtype=torch.float64, generator=torch.manual_seed(0))
    assert torch.autograd.gradcheck(net, x.requires_grad_())


@pytest.mark.parametrize(
    "middle",
    [
        layer("m", "Interp", "c", "interp_param { shrink_factor: 2 zoom_factor: 3 }"),
        pool("m", "c", "pool: AVE kernel_size: 3 stride: 2 pad: 2"),
        pool("m", "c", "pool: MAX kernel_size: 2 stride: 3"),
        layer("m", "SPP", "c", "spp_param { pyramid_height: 2 }"),
        layer("m", "Power", "c", "power_param { power: 0 }"),
        layer("m", "Flatten", "c"),
        batch_norm("n", "c") + scale("m", "n"),
    ],
    ids=["interp", "padded", "skipping", "spp", "constant", "flatten", "batch_norm"],
)
def test_a_layer_works_out_its_sizes_from_its_own_input(model, middle):
    path = model(data(1, 3, 15, 15), conv("c", "data", settings="kernel_size: 3 stride: 2"), middle)
    assert_runs_as_compiled(netc.load(path), path, [2, 3, 22, 29])


def test_a_layer_that_holds_for_one_size_refuses_another(model):
    net = netc.load(
        model(data(), layer("r", "Reshape", "data", "reshape_param { shape { dim: [0, 192] } }"))
    )
    assert net(torch.zeros(7, 3, 8, 8)).shape == (7, 192)
    with pytest.raises(netc.NetcError, match="layer `r` takes Nx3x8x8"):
        net(torch.zeros(1, 3, 9, 9))


def test_shared_blobs_are_one_parameter(model):
    shared = 'param { name: "w" } param { lr_mult: 0 }'
    net = netc.load(
        model(data(), conv("a", "data", 3, extra=shared), conv("b", "a", 3, extra=shared))
    )
    assert net.a.weight is net.b.weight
    assert (net.a.weight.requires_grad, net.a.bias.requires_grad) == (True, False)


def test_a_name_that_is_no_key_is_still_the_name(model):
    names = ["a.b", "a_b", "training", "append", "conv1/7x7", "conv1/7x7"]
    net = netc.load(model(data(), *(layer(n, "ReLU", "data", tops="data") for n in names)))
    assert [module.name for module in net] == names
    assert list(net._modules) == [
        "a_b",
        "a_b_2",
        "training_2",
        "append_2",
        *names[4:5],
        "conv1/7x7_2",
    ]


@pytest.mark.parametrize("files", [("train.prototxt", "lenet.caffemodel"), ("lenet.caffemodel",)])
def test_a_training_net_loads_as_its_prediction(files):
    x = torch.rand(2, 1, 28, 28) * 255
    net = netc.load(*(LENET / name for name in files))
    assert isinstance(net[-1], nn.Softmax)
    assert net(x).equal(netc.load(LENET / "lenet.prototxt")(x))


def test_it_can_be_copied_and_pickled(model):
    net, x = netc.load(model(*VGG)), torch.randn(1, 3, 8, 8)
    for twin in (copy.deepcopy(net), pickle.loads(pickle.dumps(net))):
        assert twin(x).equal(net(x))
        assert twin.fc3.name == "fc3"


def test_a_net_that_branches_is_one_module_whose_layers_take_hooks(model):
    path = model(*VGG[:2], block("1_2", "conv1_1"), layer("sum", "Eltwise", "conv1_1 conv1_2"))
    net, seen = netc.load(path), []
    net.relu1_2.register_forward_hook(lambda module, _, y: seen.append((module.name, y.shape)))
    assert_runs_as_compiled(net, path, [1, 3, 5, 6])
    assert seen == [("relu1_2", (1, 4, 5, 6))]


def test_a_net_that_branches_checks_a_size_that_it_pins(model):
    path = model(data(), layer("twice", "Eltwise", "data data"), inner_product("fc", "twice"))
    net = netc.load(path)
    assert_runs_as_compiled(net, path, [5, 3, 8, 8])
    with pytest.raises(netc.NetcError, match="the network takes Nx3x8x8"):
        net(torch.zeros(1, 3, 9, 9))


@pytest.mark.skipif(torch.accelerator.is_available(), reason="there is a GPU")
@pytest.mark.parametrize("backend", ["cudnn", "ccn2", "clnn"])
def test_a_backend_without_its_gpu_says_so_and_runs(backend):
    with pytest.warns(UserWarning, match=f"no GPU for the backend `{backend}`"):
        net = netc.load(LENET / "lenet.prototxt", backend=backend)
    x = torch.rand(1, 1, 28, 28)
    assert net(x).equal(netc.load(LENET / "lenet.prototxt", backend="nn-cpu")(x))


def test_the_triton_backend(model):
    pytest.importorskip("triton")
    path = model(*VGG)
    net = netc.load(path, backend="triton", outputs="pool1")
    device = "cuda" if torch.cuda.is_available() else "cpu"
    assert_runs_as_compiled(lambda x: net(x.to(device)).cpu(), path, [1, 3, 7, 5], outputs="pool1")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"backend": "cudn"}, "did you mean `cudnn`"),
        ({"opt": 2}, "does not take `opt`"),
        ({"caffemodel": "absent.caffemodel"}, "cannot read `absent.caffemodel`"),
    ],
)
def test_refusals(options, words):
    with pytest.raises(netc.NetcError, match=words):
        netc.load(LENET / "lenet.prototxt", **options)


def test_an_untrained_net_warns(model):
    with pytest.warns(UserWarning, match="untrained"):
        netc.load(model(*VGG))


def test_the_style_transfer_example(model, tmp_path, monkeypatch, capsys):
    image = pytest.importorskip("PIL.Image")
    numbers = ["1_1", "2_1", "3_1", "4_1", "4_2", "5_1"]
    bottoms = ["data", *(f"conv{number}" for number in numbers)]
    path = model(data(), *map(block, numbers, bottoms), inner_product("fc", "conv5_1"))
    netc.compile(path, target="caffe").save(tmp_path / "vgg.prototxt")
    for seed, name in enumerate(("content.png", "style.png")):
        pixels = np.random.default_rng(seed).integers(80 + 170 * seed, size=(20, 30, 3))
        image.fromarray(pixels.astype(np.uint8)).save(tmp_path / name)
    words = "vgg.prototxt vgg.caffemodel content.png style.png --size 24 --steps 20 --backend nn"
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["style_transfer.py", *words.split()])
    runpy.run_path(str(ROOT / "examples/style_transfer.py"), run_name="__main__")
    losses = [float(line.split()[1]) for line in capsys.readouterr().out.splitlines()]
    assert losses[-1] < losses[0] / 2
    assert image.open("out.png").size == (24, 16)
