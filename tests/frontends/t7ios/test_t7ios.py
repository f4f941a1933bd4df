import struct

import numpy as np
import pytest
from frontends.t7ios.torch2ios import CONV, EVERY_MODULE, LINEAR, pack, weights
from support import (
    assert_close,
    batch_norm,
    conv,
    data,
    inner_product,
    layer,
    pool,
    random_inputs,
    refusal,
)

import netc

X = np.random.default_rng(0).normal(size=(2, 2, 12, 12)).astype(np.float32)


@pytest.fixture
def saved(tmp_path):
    def save(contents, name="net.t7ios"):
        (tmp_path / name).write_bytes(contents)
        return tmp_path / name

    return save


@pytest.mark.parametrize("target", ["ir", "onnx", "torch"])
@pytest.mark.parametrize("dtype", ["<f4", "<f8"])
def test_every_module_means_what_it_does_in_torch(target, dtype, saved):
    torch = pytest.importorskip("torch")
    f = torch.nn.functional
    y = f.conv2d(*map(torch.from_numpy, (X, *CONV)), padding=(0, 1)).tanh()
    y = f.avg_pool2d(f.max_pool2d(y, 3).relu(), 2, padding=1).sigmoid().flatten(1)
    y = f.logsigmoid(f.hardtanh(f.linear(y, *map(torch.from_numpy, LINEAR)))).log_softmax(1)
    compiled = netc.compile(saved(pack(*EVERY_MODULE, dtype=dtype)), target=target)
    assert compiled.inputs == {"input": ("N", 2, 12, 12)}
    assert_close(compiled.run({"input": X}), {"output": y.numpy()})


def test_integer_weights(saved):
    path = saved(pack((1, 2, 1, np.array([2, -3]), np.array([5])), dtype="<i4"))
    assert netc.compile(path, target="ir").run({"input": np.ones((1, 2))})["output"] == [[4]]


def test_the_recorded_width_settles_the_input_size(saved):
    """Every square from 10 to 13 would fit the Linear."""
    front = (2, 1, 3, 3, 3, 1, 1, 0, 0, *weights(3, 1, 3, 3)), (5, 9, 9), (3, 4, 4, 4, 4, 0, 0)
    path = saved(pack(*front, (11, 2, 12), (1, 12, 4, *LINEAR)))
    assert netc.compile(path).inputs == {"input": ("N", 1, 11, 11)}
    other = netc.compile(path, input_shapes={"input": (1, 1, 12, 12)})
    assert [found.code for found in other.diagnostics] == ["other-size"]


@pytest.mark.parametrize("opt", [0, 1, 2])
def test_a_file_comes_back_byte_for_byte(opt, saved, tmp_path):
    compiled = netc.compile(saved(pack(*EVERY_MODULE)), target="t7ios", opt=opt)
    assert compiled.save(tmp_path / "out.t7ios")[0].read_bytes() == pack(*EVERY_MODULE)


def test_run_takes_samples(cli, saved):
    items = (struct.pack("<i", x.size) + x.tobytes() + struct.pack("<i", 1) for x in X)
    path, samples = (
        saved(pack(*EVERY_MODULE)),
        saved(struct.pack("<i", 2) + b"".join(items), "x.t7iosb"),
    )
    assert cli("run", path, f"--input=input={samples}", "-o", "out.npz")[0] == 0
    assert_close(dict(np.load("out.npz")), netc.compile(path, target="ir").run({"input": X}))


def test_info_shows_what_the_c_reader_prints(cli, saved):
    out = cli("info", saved(pack(*EVERY_MODULE)))[1]
    assert "1 SpatialConvolution(2, 3, 5, 3, 1, 1, 1, 0)" in out
    assert f"weights: 90 x float32, first {CONV[0].flat[0]:f}" in out


@pytest.mark.parametrize(
    ("contents", "words"),
    [
        (pack(*EVERY_MODULE)[:-3], "truncated"),
        (pack(*EVERY_MODULE) + b"\0", "follow the last record"),
        (pack((12, 1, 1)), "type 12"),
        (pack((1, 12, 4, LINEAR[0]), (5, 4, 4)), "leaves out the bias"),
        (pack((1, 12, 5, *LINEAR)), "must be 60 values"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damaged_files(contents, words, saved):
    (found,) = refusal(saved(contents))
    assert words in str(found)


def test_a_caffe_net_is_exported(model, tmp_path):
    path = model(
        data(2, 3, 10, 10),
        conv("conv", "data", settings="kernel_size: 3 bias_term: false"),
        batch_norm("bn", "conv"),
        layer("relu", "ReLU", "bn"),
        pool("pool", "relu", "pool: AVE kernel_size: 2 stride: 2"),
        layer("drop", "Dropout", "pool"),
        inner_product("fc", "drop", settings="transpose: true bias_term: false"),
    )
    (written,) = netc.compile(path, target="t7ios", opt=2).save(tmp_path / "out.t7ios")
    source = netc.compile(path, target="ir")
    (x,) = random_inputs(source).values()
    got = netc.compile(written, target="ir").run({"input": x})
    assert_close({"fc": got["output"]}, source.run({"data": x}))


@pytest.mark.parametrize(
    ("last", "reason"),
    [
        (pool("last", "data"), "rounds the size down"),
        (conv("last", "data", 3, "kernel_size: 1 group: 3"), "no groups"),
        (layer("last", "Softmax", "data"), "only LogSoftMax"),
        (layer("last", "Eltwise", "data data"), "without branches"),
        (batch_norm("last", "data", 3), "`-O2` folds"),
        (layer("last", "ReLU", "data", "relu_param { negative_slope: 0.1 }"), "six activations"),
        (
            layer("last", "Reshape", "data", "reshape_param { shape { dim: [0, 6, 32] } }"),
            "a vector",
        ),
    ],
    ids=lambda value: "" if "layer" in value else value,
)
def test_what_the_format_cannot_hold_is_refused_by_name(last, reason, model, cli):
    status, _, err = cli(model(data(), last), "-o", "out.t7ios")
    assert status == 1
    assert "layer `last`" in err
    assert reason in err
