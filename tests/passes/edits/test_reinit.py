import subprocess
from pathlib import Path

import numpy as np
import pytest
from frontends.caffe2 import netdefs
from frontends.caffe2.netdefs import SHAPE, fill, op
from support import ROOT, conv, data, layer, oracle, refusal

import netc
from netc.caffe2 import Net
from netc.ir import ops

LENET = ROOT / "examples/lenet"
SMALL = ROOT / "golden/caffe2/net.prototxt"


def parameters(path, **options):
    nodes = netc.compile(path, **{"target": "ir", **options}).graph.find(ops.Parameter)
    return {(node.op.layer, str(node.op.role)): node.op for node in nodes}


def batch(*shape):
    random = np.random.default_rng(0)
    return random.uniform(0, 255, shape).astype("f"), random.integers(3, size=shape[0]).astype("f")


def test_use_picks_the_fill_and_not_the_name(tmp_path):
    predict = op("Conv", "x W fc_w", "t", 'name: "conv"', kernel=3)
    predict += op("SpatialBN", "t bn_b_s bn_w bn_rm bn_b_riv", "y", is_test=1)
    init = fill("W", 6, 4, 3, 3) + "".join(
        fill(n, 6) for n in ["fc_w", "bn_b_s", "bn_w", "bn_rm", "bn_b_riv"]
    )
    path = netdefs.write(tmp_path, predict, init)
    compiled = netc.compile(path, target="caffe2", reinit="*", input_shapes={"x": SHAPE})
    predict, init = (Net.read(file).short() for file in compiled.save(tmp_path / "out"))
    assert init.splitlines()[2:] == [
        "op: XavierFill ->(W) shape:[6 4 3 3]",
        "op: ConstantFill ->(fc_w) shape:[6]",
        "op: ConstantFill ->(bn_b_s) shape:[6] value:1",
        "op: ConstantFill ->(bn_w) shape:[6]",
        "op: ConstantFill ->(bn_rm) shape:[6]",
        "op: ConstantFill ->(bn_b_riv) shape:[6] value:1",
    ]
    assert '"' not in predict


@pytest.mark.parametrize("opt", [1, 2])
@pytest.mark.parametrize("target", ["caffe2", "caffe", "torch"])
def test_no_trained_value_stays_in_a_file(target, opt, tmp_path):
    def contents(**options):
        compiled = netc.compile(SMALL, target=target, **options)
        return b"".join(
            path.read_bytes() for path in compiled.save(tmp_path / compiled.default_path)
        )

    marks = [each.array.flat[1].tobytes() for each in parameters(SMALL).values()]
    kept, fresh = contents(), contents(reinit="*", opt=opt)
    assert all(mark in kept for mark in marks)
    assert not any(mark in fresh for mark in marks)


def test_a_pattern_leaves_the_other_layers_trained():
    found = parameters(SMALL, reinit="head,fc_*")
    assert {layer for (layer, _), each in found.items() if each.trained is None} == {
        "head",
        "fc_bias",
    }


def test_o2_folds_only_what_is_still_trained():
    assert {layer for layer, _ in parameters(SMALL, reinit="head", opt=2)} == {"head"}


def test_a_pattern_that_matches_nothing_is_an_error():
    (found,) = refusal(SMALL, reinit="haed")
    assert found.help == "did you mean `head`?"


def test_the_seed_decides_the_values():
    a, b, c = (parameters(SMALL, reinit="*", seed=n)["stem", "weight"].array for n in (0, 0, 1))
    assert (a == b).all() and (a != c).all()
    assert 0.9 < np.abs(a).max() / np.sqrt(3 / 27) <= 1


def test_a_frozen_layer_thaws_unless_its_filler_is_its_design(model):
    frozen = "param { lr_mult: 0 }"
    bilinear = 'num_output: 4 kernel_size: 4 bias_term: false weight_filler { type: "bilinear" }'
    up = layer("up", "Deconvolution", "conv", f"{frozen} convolution_param {{ {bilinear} }}")
    found = parameters(model(data(), conv("conv", "data", extra=frozen), up), reinit="*")
    weights = (found[name, "weight"] for name in ("conv", "up"))
    assert [(each.filler.kind, each.lr_mult) for each in weights] == [
        ("xavier", 1),
        ("bilinear", 0),
    ]


def test_the_prototxt_gets_the_fillers(tmp_path):
    path, _ = netc.compile(SMALL, target="caffe", reinit="*").save(tmp_path / "out.prototxt")
    assert path.read_text().count('type: "xavier"') == 4
    assert "use_global_stats" not in path.read_text()


def test_both_phases_have_the_same_weights(tmp_path):
    nets = (netc.compile(SMALL, target="caffe2", reinit="*", phase=p) for p in ("TRAIN", "TEST"))
    train, test = (Net.read(net.save(tmp_path)[0]) for net in nets)
    assert sorted(train.inputs) == sorted(test.inputs)
    assert (train.short().count("is_test:0"), test.short().count("is_test:0")) == (3, 0)


def test_lenet_trains_in_pytorch():
    torch = pytest.importorskip("torch")
    shapes = {"data": (8, 1, 28, 28)}
    source = LENET / "lenet.prototxt"
    net = netc.compile(
        source, target="torch", reinit="*", input_shapes=shapes, outputs="ip2"
    ).load()
    images, labels = map(torch.from_numpy, batch(*shapes["data"]))
    optimiser, losses = torch.optim.SGD(net.train().parameters(), lr=0.05), []
    for _ in range(60):
        optimiser.zero_grad()
        losses.append(torch.nn.functional.cross_entropy(net(images), labels.long()))
        losses[-1].backward()
        optimiser.step()
    assert losses[-1] < 0.6 * losses[0]


@pytest.mark.parametrize(
    ("name", "phase"), [("lenet", "TRAIN"), ("small", "TRAIN"), ("small", "TEST")]
)
def test_a_net_trains_in_real_caffe2(name, phase, model, tmp_path):
    python = oracle("CAFFE2_PYTHON")
    source, shape = LENET / "train.prototxt", (8, 1, 28, 28)
    if name == "small":
        trunk = SMALL.read_text().partition('layer { name: "prob"')[0]
        loss = data(8, name="label") + layer("loss", "SoftmaxWithLoss", "prob label")
        source, shape = model(trunk, loss), (8, 3, 8, 8)
    shapes = {"data": shape, "label": (8,)}
    options = {"reinit": "*", "phase": phase, "input_shapes": shapes, "outputs": "loss"}
    netc.compile(source, target="caffe2", **options).save(tmp_path)
    images, labels = batch(*shape)
    np.savez(
        tmp_path / "batch.npz", data=images / 64 - 2 if name == "small" else images, label=labels
    )
    script = Path(__file__).with_name("train_in_caffe2.py")
    done = subprocess.run([python, script, tmp_path], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    losses = [*map(float, done.stdout.split())]
    assert losses[-1] < 0.8 * losses[0]
