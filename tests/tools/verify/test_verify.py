import json

import numpy as np
import pytest
from support import ROOT, batch_norm, conv, data, inner_product, layer, pool, scale

from netc.passes.simplify import fold_affine
from netc.targets.onnx.target import Onnx
from netc.targets.torch.target import Torch
from netc.tools.verify.runtimes import RUNTIMES


@pytest.fixture
def net(model):
    return model(
        data(),
        conv("first", "data"),
        layer("squash", "TanH", "first"),
        conv("second", "squash"),
        batch_norm("norm", "second"),
        scale("gain", "norm"),
        layer("relu", "ReLU", "gain", tops="gain"),
        pool("pool", "gain"),
        inner_product("scores", "pool"),
    )


@pytest.fixture
def faulty_pass(monkeypatch):
    """Folds a gain that is one per cent too large."""
    right = fold_affine._scale_filters
    monkeypatch.setattr(fold_affine, "_scale_filters", lambda op, w, k: right(op, w, k * 1.01))


def misspell(monkeypatch, target, right, wrong):
    emit = target.emit

    def faulty(self, graph, path):
        contents = dict(emit(self, graph, path))
        text = b"".join(contents[path])
        assert right in text
        return contents | {path: [text.replace(right, wrong)]}

    monkeypatch.setattr(target, "emit", faulty)


def tamper(monkeypatch, feed=dict, results=list):
    """Changes what goes into onnxruntime, or what comes out."""
    load = RUNTIMES["onnxruntime"]

    def faulty(path):
        session = load(path)
        return session._replace(run=lambda x, names: results(session.run(feed(x), names)))

    monkeypatch.setitem(RUNTIMES, "onnxruntime", faulty)


def verdicts(out, title):
    blobs = json.loads(out)["comparisons"][title]["blobs"]
    return {blob["layer"]: blob["verdict"] for blob in blobs}


@pytest.mark.parametrize("target", ["onnx", "torch", "triton", "ir"])
def test_a_sound_build_passes(cli, net, target):
    status, out, err = cli("verify", net, "-O2", "--target", target, "--layers")
    assert status == 0
    assert f"verified: {target} agrees with the source" in err
    rows = {line.split()[0]: line.split()[-1] for line in out.splitlines()}
    assert float(rows["relu"]) < 1e-5 and float(rows["scores"]) < 1e-5
    assert rows["norm"] == "-"  # folded away


@pytest.mark.parametrize("target", ["onnx", "torch"])
def test_names_a_fault_in_a_pass(cli, net, faulty_pass, target):
    status, _, err = cli("verify", net, "-O2", "--target", target)
    assert status == 1
    assert "layer `gain` is the first that differs after the pass `fold-affine`" in err
    assert "`second` and `norm`" in err and "net.prototxt:6:" in err


def test_a_level_without_the_faulty_pass_passes(cli, net, faulty_pass):
    assert cli("verify", net, "-O1")[0] == 0


@pytest.mark.parametrize(
    ("name", "target", "right", "wrong"),
    [("onnx", Onnx, b"\x04Tanh", b"\x04Atan"), ("torch", Torch, b".tanh(", b".atan(")],
)
def test_names_a_fault_in_a_target(cli, net, monkeypatch, name, target, right, wrong):
    misspell(monkeypatch, target, right, wrong)
    status, out, err = cli("verify", net, "-O2", "--target", name, "--json")
    assert status == 1
    assert f"`TanH` layer `squash` is the first that differs in the target `{name}`" in err
    found = verdicts(out, name)
    assert (found["first"], found["squash"], found["scores"]) == ("agrees", "differs", "inherits")


def test_finds_a_fault_that_extra_outputs_would_hide(cli, net, monkeypatch):
    tamper(monkeypatch, results=lambda outputs: [x + (len(outputs) == 1) for x in outputs])
    status, _, err = cli("verify", net)
    assert status == 1 and "`scores` is the first that differs in the target" in err


def test_a_nan_never_passes(cli, net, monkeypatch):
    misspell(monkeypatch, Onnx, b"\x04Tanh", b"\x04Sqrt")
    status, _, err = cli("verify", net, "--tolerance", "1e9")
    assert status == 1 and "`squash`" in err and "is nan" in err


def test_a_crash_of_the_runtime_is_a_message(cli, net, monkeypatch):
    misspell(monkeypatch, Onnx, b"\x04Tanh", b"\x04Tanx")
    status, _, err = cli("verify", net)
    assert status == 1 and "error[runtime-failed]" in err


def test_compile_writes_nothing_that_fails(cli, net, faulty_pass, tmp_path):
    (tmp_path / "net.onnx").write_text("earlier")
    status, _, err = cli(net, "-O2", "--verify", "-o", "net.onnx")
    assert status == 1 and "fold-affine" in err
    assert (tmp_path / "net.onnx").read_text() == "earlier"
    status, _, err = cli(net, "-O1", "--verify", "-o", "net.onnx")
    assert status == 0 and "verified  onnx agrees" in err


def test_takes_a_given_input(cli, lenet):
    assert cli("verify", lenet, "--input", ROOT / "examples/lenet/digit.png")[0] == 0
    np.save("wrong.npy", np.zeros((1, 1, 5, 5)))
    assert "shape-mismatch" in cli("verify", lenet, "--input", "wrong.npy")[2]


def test_makes_up_sizes_and_labels(cli, model):
    loss = layer("loss", "SoftmaxWithLoss", "scores label")
    pooled = pool("scores", "conv", "pool: AVE global_pooling: true")
    path = model(data(), data(2, name="label"), conv("conv", "data"), pooled, loss)
    assert cli("verify", path, "--input-shape=data=N,3,H,W", "--input-shape=label=N")[0] == 0


def test_a_narrow_type_has_a_tolerance_of_its_own(cli, net):
    assert cli("verify", net, "--dtype", "float16")[0] == 0
    status, _, err = cli("verify", net, "--dtype", "float16", "--tolerance", "1e-6")
    assert status == 1 and "float16 is too coarse" in err


def test_a_tie_that_rounding_breaks_is_a_warning(cli, model, monkeypatch):
    path = model(data(1, 2), layer("x", "AbsVal", "data"), layer("best", "ArgMax", "x"))
    np.save("tie.npy", np.array([[1, 1 - 1e-7]], np.float32))
    tamper(monkeypatch, feed=lambda inputs: {"data": inputs["data"][:, ::-1].copy()})
    status, _, err = cli("verify", path, "-O0", "--input", "tie.npy")
    assert status == 0 and "rounding changed a choice" in err
    assert cli("verify", path, "-O0", "--input", "tie.npy", "--werror")[0] == 1


def test_against_what_real_caffe_saved(cli):
    with np.load(ROOT / "golden/residual/numbers.npz") as saved:
        blobs = {key.partition(":")[2]: array for key, array in saved.items()}
    np.savez("caffe.npz", **blobs)
    path = ROOT / "golden/residual/net.prototxt"
    status, _, err = cli("verify", path, "-O2", "--against", "caffe.npz")
    assert status == 0 and "dump agrees" in err and "onnx agrees" in err

    np.savez("fork.npz", **blobs | {"pool": blobs["pool"] * 2, "fc": blobs["fc"] + 1})
    status, _, err = cli("verify", path, "--against", "fork.npz")
    assert status == 1 and "layer `pool` is the first that differs from the dump" in err


@pytest.mark.parametrize("format", ["npz", "binaryproto"])
def test_against_a_dump_of_awkward_names(cli, format):
    path, dump = ROOT / "golden/names/net.prototxt", f"dump.{format}"
    np.save("x.npy", np.random.default_rng(0).normal(size=(1, 2, 4, 4)))
    assert cli("dump", path, "--input", "x.npy", "--format", format, "-o", dump)[0] == 0
    status, _, err = cli("verify", path, "--against", dump)
    assert status == 0 and "dump agrees with the source in 4 blobs" in err


def test_a_blob_name_cannot_lead_out_of_the_dump(cli, tmp_path):
    path = ROOT / "golden/names/net.prototxt"
    np.save("x.npy", np.ones((1, 2, 4, 4)))
    (tmp_path / "dump").mkdir()
    assert cli("dump", path, "--input", "x.npy", "--format", "binaryproto", "-o", "dump")[0] == 0
    next((tmp_path / "dump").glob("*up")).unlink()
    (tmp_path / "up").write_text("not the blob `../up`")
    status, _, err = cli("verify", path, "--against", "dump")
    assert status == 0 and "dump agrees with the source in 3 blobs" in err


def test_a_dump_of_another_model_is_refused(cli, net):
    np.savez("other.npz", unrelated=np.zeros(3))
    status, _, err = cli("verify", net, "--against", "other.npz")
    assert status == 1 and "holds no blob of the model" in err
