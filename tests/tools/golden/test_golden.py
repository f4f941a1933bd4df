import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import ROOT, conv, data, oracle

import netc
from netc.ir import ops
from netc.passes.simplify import fold_affine

SETS = sorted(path.parent for path in ROOT.glob("golden/*/golden.json"))


@pytest.fixture
def golden(cli, lenet):
    assert cli("golden", "record", lenet, "-O2")[0] == 0
    return Path("lenet.golden")


def snapshot(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def edit(path, old, new):
    before, found, after = path.read_text().rpartition(old)
    assert found
    path.write_text(before + new + after)


def change_weight(prototxt, layer, by):
    parameters = netc.compile(prototxt, target="ir", opt=0).graph.find(ops.Parameter)
    old = next(node.op.array for node in parameters if node.op.layer == layer).flatten()[:8]
    new = old.copy()
    new[3] += by
    weights = prototxt.with_suffix(".caffemodel")
    changed = weights.read_bytes().replace(old.tobytes(), new.tobytes())
    weights.unlink()
    weights.write_bytes(changed)


@pytest.mark.parametrize("folder", SETS, ids=lambda folder: folder.name)
def test_the_projects_own_sets(cli, folder):
    """To accept a change of text: netc golden check --update golden"""
    status, out, err = cli("golden", "check", folder)
    assert status == 0, err + out
    index = json.loads((folder / "golden.json").read_text())
    assert index["numbers"] == "dump"
    assert {build["target"] for build in index["builds"].values()} >= {"onnx", "torch", "triton"}


def test_the_projects_numbers_are_real_caffes(cli):
    folder, script = ROOT / "golden/residual", ROOT / "golden/record_caffe.py"
    subprocess.run([oracle("CAFFE_PYTHON"), script, folder / "net.prototxt", "now.npz"], check=True)
    with np.load("now.npz") as now, np.load(folder / "numbers.npz") as kept:
        for key, array in kept.items():
            np.testing.assert_allclose(now[f"data:{key.partition(':')[2]}"], array, atol=1e-5)


def test_an_untouched_model_passes(cli, golden, lenet):
    before = snapshot(golden)
    for words in ([], [golden], [lenet], ["--update"]):
        assert cli("golden", "check", *words) == (0, "lenet.golden: ok\n", "")
    assert snapshot(golden) == before


def test_a_set_moves_with_its_model(cli, golden, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    for path in list(tmp_path.glob("lenet.*")):
        shutil.move(path, "elsewhere")
    for path in Path("elsewhere/lenet.golden").glob("*.ir"):  # as git may check them out
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert cli("golden", "check", "elsewhere")[0] == 0


def test_a_changed_stride_names_its_layer(cli, golden, lenet):
    edit(lenet, "stride: 2", "stride: 1")
    before = snapshot(golden)
    status, out, err = cli("golden", "check")
    assert status == 1 and "first at `Pooling` layer `pool2`" in err
    removed, added = (next(x for x in out.splitlines() if x.startswith(f"{c}  %")) for c in "-+")
    assert "%pool2" in removed and "stride=[2, 2]" in removed and "stride=[1, 1]" in added
    assert cli("golden", "check", "--update")[0] == 1  # the weights of ip1 no longer fit
    assert snapshot(golden) == before


@pytest.mark.parametrize("by", [0.5, 1e-6])
def test_a_changed_weight_names_its_layer(cli, golden, lenet, by):
    change_weight(lenet, "conv1", by)
    status, out, err = cli("golden", "check")
    assert status == 1 and "the weights differ" in err and "layer `conv1`" in err
    assert '-"conv1" 0 weight' in out and '+"conv1" 0 weight' in out
    assert ("the numbers are" in err) == (by == 0.5)
    assert cli("golden", "check", "--update")[0] == 0
    assert cli("golden", "check")[0] == 0


def test_a_fault_of_the_compiler_cannot_be_accepted(cli, monkeypatch):
    shutil.copy(ROOT / "golden/residual/net.prototxt", ".")
    shutil.copy(ROOT / "golden/residual/net.caffemodel", ".")
    assert cli("golden", "record", "net.prototxt", "-O2")[0] == 0
    right = fold_affine._scale_filters
    monkeypatch.setattr(fold_affine, "_scale_filters", lambda op, w, k: right(op, w, k * 1.01))
    status, _, err = cli("golden", "check", "--update", "-q")
    assert status == 1 and "after the pass `fold-affine`" in err


def test_caffes_numbers_are_never_replaced(cli):
    folder = Path(shutil.copytree(ROOT / "golden/names", "set"))
    edit(folder / "net.prototxt", "coeff: -0.5", "coeff: 0.5")
    before = snapshot(folder)
    status, _, err = cli("golden", "check", "--update")
    assert status == 1 and "does not replace numbers from a dump" in err
    assert snapshot(folder) == before


@pytest.mark.parametrize("target", ["torch", "caffe", "caffe2", "dot"])
def test_record_adds_a_target_and_changes_nothing_else(cli, golden, lenet, target, monkeypatch):
    for variable in ("CAFFE_PYTHON", "CAFFE2_PYTHON"):
        monkeypatch.delenv(variable, raising=False)
    before = snapshot(golden)
    assert cli("golden", "record", lenet, "--target", target)[0] == 0
    changed = {name for name, data in snapshot(golden).items() if before.get(name) != data}
    assert changed == {"golden.json", f"{target}-O1.txt"}
    assert "conv2" in (golden / f"{target}-O1.txt").read_text()
    assert cli("golden", "check")[0] == 0


def test_record_does_not_overwrite(cli, golden, lenet):
    change_weight(lenet, "ip1", 1)
    before = snapshot(golden)
    for words in (["-O2"], ["-O0"], ["--outputs", "ip1"]):
        assert cli("golden", "record", lenet, *words)[0] == 1
    assert snapshot(golden) == before


@pytest.mark.parametrize(
    ("old", "new", "code"),
    [
        ('"version": 3', '"version": 4', "newer-format"),
        ('"onnx-O2.txt"', '"../lenet.prototxt"', "damaged"),
        ('"tolerance"', '"tolerence"', "damaged"),
        ('"model"', '"modle"', "damaged"),
        ("}", "", "damaged"),
    ],
)
def test_a_damaged_index(cli, golden, old, new, code):
    edit(golden / "golden.json", old, new)
    status, _, err = cli("golden", "check", "--update")
    assert status == 1 and f"error[{code}]" in err


def test_no_set_is_no_success(cli):
    status, _, err = cli("golden", "check")
    assert status == 1 and "no golden set" in err


def test_the_pytest_plugin(cli, golden, lenet, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")

    def run(*words):
        command = [sys.executable, "-m", "pytest", "-p", "netc.pytest_plugin", *words]
        return subprocess.run(command, capture_output=True, text=True).stdout

    Path("golden.json").write_text("{}")  # another tool's
    change_weight(lenet, "conv1", 1)
    out = run()
    assert "1 failed" in out and "layer `conv1`" in out
    assert "1 passed" in run("--netc-update")
    assert cli("golden", "check")[0] == 0


def test_a_set_holds_every_sample(cli, ssd, photos):
    assert cli("golden", "record", ssd(), "--input", photos, "--dtype", "float16")[0] == 0
    index = json.loads(Path("ssd.golden/golden.json").read_text())
    assert (index["netc"], index["samples"]) == (netc.__version__, [f"{x}.png" for x in "abcde"])
    shutil.rmtree(photos)
    assert cli("golden", "check")[0] == 0

    last = dict(np.load("ssd.golden/numbers-5.npz"))
    last["output:found"][0, 0, 0, 3] += 1.5e-4  # within the tolerance of the largest label
    np.savez("ssd.golden/numbers-5.npz", **last)
    before = snapshot(Path("ssd.golden"))
    status, _, err = cli("golden", "check", "--numbers-only")
    assert status == 1 and "numbers-5.npz" in err
    assert cli("golden", "check", "--update")[1] == "ssd.golden: updated `numbers-5.npz`\n"
    assert snapshot(Path("ssd.golden"))["numbers-4.npz"] == before["numbers-4.npz"]


def test_numbers_alone_survive_another_version_of_netc(cli, golden, lenet, monkeypatch):
    edit(golden / "onnx-O2.txt", "Conv", "FusedConv")
    edit(golden / "O0.ir", "%conv1", "%first")
    monkeypatch.setattr(netc, "__version__", "99")
    status, _, err = cli("golden", "check")
    assert status == 1 and "and this is 99" in err and "`--numbers-only`" in err
    assert cli("golden", "check", "--numbers-only")[0] == 0
    change_weight(lenet, "conv1", 0.5)
    status, _, err = cli("golden", "check", "--numbers-only")
    assert status == 1 and "layer `relu1` is the first that differs" in err


def test_a_build_that_cannot_run_is_still_held_to_its_text(cli, golden, lenet):
    assert cli("golden", "record", lenet, "--target", "dot")[0] == 0
    assert cli("golden", "check", "--numbers-only")[0] == 0
    edit(golden / "dot-O1.txt", "conv2", "other")
    assert cli("golden", "check", "--numbers-only")[0] == 1


@pytest.mark.parametrize("version", [1, 2])
def test_an_old_set_opens_whole(cli, version):
    """A release recorded it. Its index has another name here, so that pytest passes it by."""
    folder = Path(shutil.copytree(Path(__file__).with_name(f"version{version}"), "set"))
    old = json.loads((folder / "index.json").rename(folder / "golden.json").read_text())
    before = snapshot(folder)
    assert old["version"] == version
    assert cli("golden", "check", "--numbers-only")[0] == 0
    assert snapshot(folder) == before

    (folder / "O2.ir").unlink()
    assert cli("golden", "check", "--update")[0] == 0
    new = json.loads((folder / "golden.json").read_text())
    assert new == {"samples": [""]} | old | {"version": 3, "netc": netc.__version__, "pins": {}}
    assert snapshot(folder)["numbers.npz"] == before["numbers.npz"]
    edit(folder / "net.prototxt", "0.125", "0.25")
    assert cli("golden", "check", "--numbers-only")[0] == 1


def test_files_that_are_not_the_sets_own_are_spared(cli, lenet):
    Path("parameters.txt").write_text("mine")
    assert cli("golden", "record", lenet, "-o", ".")[0] == 1
    assert cli("golden", "record", lenet)[0] == 0
    Path("lenet.golden/O1.ir").unlink()
    Path("lenet.golden/O1.ir").symlink_to("../parameters.txt")
    assert cli("golden", "check", "--update")[0] == 1
    assert Path("parameters.txt").read_text() == "mine"
    assert cli("golden", "record", lenet, "-o", ".", "--force")[0] == 0


@pytest.mark.parametrize("side", [16, 256])
def test_a_set_is_about_the_size_of_its_photographs(cli, model, side):
    Path("photos").mkdir()
    for index in range(4):
        coarse = np.random.RandomState(index).randint(256, size=(128, 128, 3), dtype=np.uint8)
        Image.fromarray(coarse).resize((480, 480)).save(f"photos/{index}.jpg", quality=95)
    path = model(data(1, 3, side, side), conv("map", "data", 8, "kernel_size: 3"))
    assert cli("golden", "record", path, "--input", "photos")[0] == 0
    photos, kept = (sum(map(len, snapshot(Path(x)).values())) for x in ("photos", "net.golden"))
    assert kept < (1.3 if side == 256 else 0.1) * photos
    shutil.rmtree("photos")
    assert cli("golden", "check")[0] == 0

    edit(path, "kernel_size: 3", "kernel_size: 3 bias_term: false")
    assert cli("golden", "check", "--numbers-only")[0] == 1
    assert cli("golden", "check", "--update")[0] == 0
    assert cli("golden", "check")[0] == 0


@pytest.mark.parametrize("name", ["shipped.onnx", "shipped.py"])
def test_a_set_pins_the_file_that_is_shipped(cli, golden, lenet, name):
    assert cli(lenet, "-O2", "-o", name)[0] == 0
    assert cli("golden", "record", lenet, "--built", name)[0] == 0
    assert cli("golden", "record", lenet, "--built", name)[0] == 1
    assert cli("golden", "check")[0] == 0

    assert cli(lenet, "-O0", "-o", name)[0] == 0
    status, _, err = cli("golden", "check")
    assert status == 1 and f"`{name}` is not the file that was pinned" in err
    assert cli("golden", "check", "--numbers-only")[0] == 0
    assert cli("golden", "check", "--update")[0] == 0
    assert cli("golden", "check")[0] == 0

    before = snapshot(golden)
    assert cli(lenet, "--reinit", "conv2", "-o", name)[0] == 0
    status, _, err = cli("golden", "check", "--update")
    assert status == 1 and f"differs in `{name}`" in err and snapshot(golden) == before
    Path(name).unlink()
    assert f"cannot read `{name}`" in cli("golden", "check")[2]


def test_a_wrong_file_starts_no_set(cli, lenet):
    assert cli(lenet, "--reinit", "conv2", "-o", "wrong.onnx")[0] == 0
    assert cli("golden", "record", lenet, "--built", "wrong.onnx")[0] == 1
    assert not Path("lenet.golden").exists()
