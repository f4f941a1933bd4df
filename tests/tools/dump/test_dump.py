"""`netc dump`."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
from support import (
    ROOT,
    batch_norm,
    blob,
    conv,
    data,
    inner_product,
    layer,
    oracle,
    pool,
    scale,
)

import netc
from netc.driver.arrays import read_array
from netc.formats.caffe.schema import SCHEMA
from netc.formats.proto import wire
from netc.tools.dump.layout import blob_path

LENET = ROOT / "examples/lenet"
FORCE = "force_backward: true\n"
WEIGHTED = "loss_weight: 1"


@pytest.fixture
def dump(cli, model):
    """Dumps these layers on the given inputs, and returns the `.npz`."""

    def run(*layers, backward=True, words=(), **inputs):
        if backward:
            pytest.importorskip("torch")
        for name, values in inputs.items():
            np.save(f"{name}.npy", np.asarray(values, np.float32))
        declared = (data(*np.shape(values), name=name) for name, values in inputs.items())
        given = (f"--input={name}={name}.npy" for name in inputs)
        path = model(*declared, *layers)
        status, _, errors = cli("dump", path, *given, *["--backward"] * backward, *words)
        assert status == 0, errors
        return None if words else dict(np.load("net.npz"))

    return run


def times(name, bottom, factor, tops=None, extra=""):
    return layer(
        name, "Scale", bottom, f"{blob(factor)} scale_param {{ num_axes: 0 }} {extra}", tops
    )


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape)


def lists(arrays):
    return {name: array.tolist() for name, array in arrays.items()}


def message(type, path):
    return wire.read(SCHEMA[type], str(path), Path(path).read_bytes())


def test_every_blob_is_saved_at_its_last_version(dump):
    layers = (
        times("y", "x", 2),
        layer("relu", "ReLU", "y", tops="y"),
        layer("end", "Silence", "y", tops=""),
    )
    got = dump(*layers, layer("z", "AbsVal", "x"), x=[[-1, 3]], backward=False)
    assert lists(got) == {"data:x": [[-1, 3]], "data:y": [[0, 6]], "data:z": [[1, 3]]}


def test_the_diff_of_an_overwritten_blob_is_that_of_its_first_version(dump):
    relu = layer("relu", "ReLU", "y", tops="y")
    got = dump(times("y", "x", 2), relu, times("z", "y", 5, extra="loss_weight: 0.5"), x=[[-1, 3]])
    assert lists(got) == {
        "data:x": [[-1, 3]],
        "data:y": [[0, 6]],
        "data:z": [[0, 30]],
        "diff:x": [[0, 0]],
        "diff:y": [[0, 2.5]],
        "diff:z": [[0.5, 0.5]],
        "grad:y:0": 7.5,
        "grad:z:0": 3,
    }


@pytest.mark.parametrize(
    ("force", "first", "second", "expected"),
    [
        ("", "", "", (0, 3, 3)),
        (FORCE, "", "", (6, 3, 3)),
        ("", "param { lr_mult: 0 }", "", (0, 0, 0)),
        (FORCE, "param { lr_mult: 0 }", "", (6, 3, 3)),
        ("", "", "propagate_down: false", (0, 0, 0)),
        (FORCE, "", "propagate_down: false", (6, 3, 3)),
        ("", "propagate_down: true", "", (6, 3, 3)),
    ],
)
def test_which_gradients_caffe_computes(dump, force, first, second, expected):
    layers = times("y", "x", 2, extra=first), times("z", "y", 3, extra=f"{WEIGHTED} {second}")
    got = dump(force, *layers, x=[[1]])
    assert tuple(got[key].item() for key in ("diff:x", "diff:y", "grad:y:0")) == expected


def test_layers_that_share_a_blob_add_into_one_gradient(dump):
    shared = 'param { name: "k" }'
    got = dump(
        times("y", "x", 3, extra=shared), times("z", "y", 3, extra=shared + WEIGHTED), x=[[1]]
    )
    assert got["grad:y:0"] == got["grad:z:0"] == 6


def test_ties_go_where_caffe_sends_them(dump):
    largest = layer("y", "Eltwise", "a b c", f"eltwise_param {{ operation: MAX }} {WEIGHTED}")
    got = dump(FORCE, largest, a=[[1, 1, 0]], b=[[1, 0, 1]], c=[[1, 1, 1]])
    assert [got[f"diff:{name}"].tolist() for name in "abc"] == [
        [[0, 1, 0]],
        [[1, 0, 1]],
        [[0, 0, 0]],
    ]
    pyramid = layer("y", "SPP", "x", f"spp_param {{ pyramid_height: 2 }} {WEIGHTED}")
    got = dump(FORCE, pyramid, x=np.ones((1, 1, 4, 2)))
    assert got["diff:x"].tolist() == [[[[2, 1], [0, 0], [1, 1], [0, 0]]]]


def test_labels_get_no_gradient_even_by_force(dump):
    got = dump(FORCE, layer("loss", "SigmoidCrossEntropyLoss", "x t"), x=[[0, 0]], t=[[1, 0]])
    assert (got["diff:x"].tolist(), got["diff:t"].tolist()) == ([[-0.5, 0.5]], [[0, 0]])


def test_a_clamped_loss_still_has_its_gradient(dump):
    got = dump(FORCE, layer("loss", "SoftmaxWithLoss", "x t"), x=[[0, 200]], t=[0])
    assert (got["data:loss"], got["diff:x"].tolist()) == (pytest.approx(87.3365), [[-1, 1]])


def test_identical_points_have_a_finite_contrastive_gradient(dump):
    got = dump(FORCE, layer("loss", "ContrastiveLoss", "a b same"), a=[[1]], b=[[1]], same=[0])
    assert got["diff:a"].tolist() == [[0]]


def test_the_input_gradient_is_the_slope_of_the_loss(dump, tmp_path):
    layers = conv("c", "x"), batch_norm("n", "c"), layer("t", "TanH", "n"), layer("l", "LRN", "t")
    x, step = normal(1, 3, 5, 5), 1e-2 * normal(3, 5, 5)
    got = dump(FORCE, *layers, layer("loss", "Reduction", "l", WEIGHTED), x=x)
    run = netc.compile(tmp_path / "net.prototxt", target="ir").run
    rise = (run({"x": x + step})["loss"] - run({"x": x - step})["loss"]) / 2
    assert (got["diff:x"] * step).sum() == pytest.approx(rise, rel=1e-2)


def test_a_caffemodel_alone_with_no_input_and_then_with_a_dumped_one(cli):
    status, _, errors = cli("dump", LENET / "lenet.caffemodel", "--format=binaryproto", "-o", "a_")
    assert (status, "warning[zero-input]" in errors) == (0, True)
    assert not read_array(Path("a_data")).any()
    inputs = "--input=data=a_data", "--input=label=a_label"
    status, _, errors = cli("dump", LENET / "lenet.caffemodel", *inputs, "--werror")
    assert status == 0, errors
    assert np.array_equal(np.load("lenet.npz")["data:ip2"], read_array(Path("a_ip2")))


def test_an_input_of_unknown_size_has_to_be_given(cli):
    status, _, errors = cli("dump", LENET / "lenet.prototxt", "--input-shape=data=N,1,28,28")
    assert (status, "error[missing-input]" in errors) == (1, True)


def test_a_net_without_a_loss_is_told_so(cli):
    pytest.importorskip("torch")
    status, _, errors = cli("dump", LENET / "lenet.prototxt", "--backward")
    assert (status, "warning[no-loss]" in errors) == (0, True)
    assert not np.load("lenet.npz")["grad:conv1:0"].any()


def test_splits_are_named_as_in_caffe_and_each_has_its_own_diff(dump):
    layers = (
        times("y", "x", 2, extra="loss_weight: 7"),
        layer("z", "Eltwise", "y y", f"eltwise_param {{ coeff: [3, 5] }} {WEIGHTED}"),
    )
    dump('name: "y"', *layers, x=[[1]], words=("--format=binaryproto", "-o", "out/"))
    tops = [f"y_y_0_split_{use}" for use in range(3)]
    assert sorted(path.name for path in Path("out").iterdir()) == [
        "x",
        "y",
        "y.caffemodel",
        *tops,
        "z",
    ]
    assert [message("BlobProto", f"out/{name}").diff[0] for name in ("y", *tops)] == [15, 7, 3, 5]
    _, y, split, z = message("NetParameter", "out/y.caffemodel").layer
    assert (y.blobs[0].diff[0], split.top, z.bottom) == (15, tops, tops[1:])


@pytest.mark.parametrize("prefix", ["out/", "out/p", "out/."])
def test_no_name_leaves_the_folder_or_takes_the_file_of_another(dump, tmp_path, prefix):
    names = ["..", ".", "../up", "/root", "a/b", "a%2Fb", r"c:\\d", r"\0", "n" * 300, "n" * 301]
    layers = (
        layer(name, "Power", "x", f"power_param {{ shift: {i} }}") for i, name in enumerate(names)
    )
    Path("out").mkdir()
    dump(*layers, x=[[0]], backward=False, words=("--format=binaryproto", "-o", prefix))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["net.prototxt", "out", "x.npy"]
    plain = (name.encode().decode("unicode_escape") for name in names)
    assert [read_array(blob_path(prefix, name)).item() for name in plain] == list(range(10))


def test_a_blob_does_not_overwrite_an_input(cli, model):
    path = model(data(), layer("net.prototxt", "ReLU", "data"))
    status, _, errors = cli("dump", path, "--format=binaryproto", "-o", ".")
    assert (status, "overwrites-input" in errors) == (1, True)
    assert list(Path().iterdir()) == [Path("net.prototxt")]


@pytest.mark.parametrize("words", [("-o", "d.npz"), ("--format=binaryproto", "-o", "d_")])
def test_verify_reads_a_dump(dump, cli, words):
    dump(
        conv("conv/3x3", "x"),
        pool("pool", "conv/3x3"),
        x=normal(1, 3, 8, 8),
        backward=False,
        words=words,
    )
    status, table, errors = cli("verify", "net.prototxt", "--against", words[-1], "--layers")
    assert (status, "conv/3x3" in table) == (0, True), errors


@pytest.mark.parametrize("force", ["", FORCE])
def test_real_caffe_finds_its_own_blobs(dump, tmp_path, force):
    python, shared = oracle("CAFFE_PYTHON"), 'param { name: "w" }'
    dump(
        f'name: "toy" {force}',
        conv("conv/1", "x", settings="kernel_size: 3 pad: 1"),
        batch_norm("norm", "conv/1"),
        scale("scale", "norm"),
        layer("relu", "ReLU", "scale", tops="scale"),
        conv("left", "scale", extra=shared),
        conv("right", "scale", extra=f"{shared} param {{ lr_mult: 0 }} loss_weight: 0.1"),
        layer("largest", "Eltwise", "left right", "eltwise_param { operation: MAX }"),
        layer("squared", "Eltwise", "largest largest", "eltwise_param { operation: PROD }"),
        layer("mvn", "MVN", "squared", "mvn_param { eps: 0.1 }"),
        pool("pool", "mvn"),
        inner_product("fc", "pool", settings="transpose: true"),
        layer("loss", "SoftmaxWithLoss", "fc label"),
        x=normal(2, 3, 8, 8),
        label=[1, 4],
        words=("--format=binaryproto", "-o", "d_"),
    )
    script = Path(__file__).with_name("caffe_reads_dump.py")
    words = [python, script, "net.prototxt", "d_", "d_toy"]
    done = subprocess.run(words, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert int(done.stdout) == len(list(tmp_path.glob("d_*"))) - 1 == 19
