"""`--calibrate`: its samples, its summary, its saved file, and the other options beside it."""

import json
import shutil
import tracemalloc

import numpy as np
import pytest
from PIL import Image
from support import ROOT, assert_close, conv, data, inner_product, layer, refusal

import netc

DIGITS = ROOT / "examples/lenet/digits"
INT8 = "--dtype", "int8", "--calibrate"


def save_samples(folder, count, shape=(2, 3, 8, 8)):
    folder.mkdir(parents=True)
    for index in range(count):
        np.save(folder / f"{index:03}.npy", np.random.default_rng(index).normal(size=shape))
    return folder


@pytest.fixture
def net(model):
    return model(data(), conv("a", "data"), layer("r", "ReLU", "a"), conv("y", "r"))


@pytest.fixture
def samples(tmp_path):
    return save_samples(tmp_path / "samples", 12)


def test_the_summary_says_how_far_the_outputs_and_decisions_moved(cli, lenet):
    status, _, said = cli(lenet, *INT8, DIGITS)
    assert status == 0
    assert "4 of 4 layers, calibrated on 8 samples" in said
    assert "at `prob` on 2 other samples; the limit is 5%" in said
    assert "100% of the top classes" in said


@pytest.mark.parametrize("output", ["m.onnx", "m.c"])
def test_a_saved_calibration_gives_the_same_bytes_and_summary(cli, lenet, tmp_path, output):
    first = cli(lenet, *INT8, DIGITS, "-o", f"a/{output}", "--save-calibration", "m.calibration")
    second = cli(lenet, *INT8, "m.calibration", "-o", f"b/{output}")
    assert first[0] == second[0] == 0
    assert first[2].partition("wrote")[0].endswith(second[2].partition("wrote")[0][-200:])
    for path in (tmp_path / "a").glob("m.*"):
        assert path.read_bytes() == (tmp_path / "b" / path.name).read_bytes()
    weights = lenet.with_suffix(".caffemodel")
    assert (tmp_path / "m.calibration").stat().st_size < weights.stat().st_size / 10


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"seed": 1}, "other weights"),
        ({"target": "onnx"}, "another target"),
        ({"outputs": ["a"]}, "another network"),
        ({"max_error": 1e-6}, "more than `--max-error` allows"),
    ],
)
def test_a_calibration_for_another_build_is_refused(net, samples, tmp_path, options, reason):
    saved = tmp_path / "net.calibration"
    netc.compile(net, target="ir", dtype="int8", calibrate=samples).save_calibration(saved)
    (found,) = refusal(net, dtype="int8", calibrate=saved, **options)
    assert (found.code, reason in found.message) == ("bad-calibration", True)


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (lambda text: text[:-40], "nor a whole saved calibration"),
        (lambda text: text.replace('"version": 1', '"version": 2'), "version 2"),
        (lambda text: text.replace('"held_out": 3', '"held_out": 30'), "was changed"),
    ],
)
def test_a_damaged_calibration_is_refused(net, samples, tmp_path, damage, reason):
    saved = tmp_path / "net.calibration"
    netc.compile(net, target="ir", dtype="int8", calibrate=samples).save_calibration(saved)
    saved.write_text(damage(saved.read_text()))
    assert reason in refusal(net, dtype="int8", calibrate=saved)[0].message


def test_a_calibration_of_version_1_still_builds(lenet):
    """It fits the graph that the earlier passes leave, so a change in those needs a migration."""
    saved = ROOT / "tests/driver/lenet.calibration"
    feed = {"data": np.array(Image.open(DIGITS / "3.png").convert("L"), np.float32)[None, None]}
    compiled = netc.compile(lenet, target="c", dtype="int8", calibrate=saved)
    assert "IntegerLinear" in compiled.ir
    assert_close(compiled.run(feed), netc.compile(lenet, target="ir").run(feed), 0.02)


def test_too_few_samples(net, tmp_path):
    folder = save_samples(tmp_path / "few", 3)
    assert "has 3 samples" in refusal(net, dtype="int8", calibrate=folder)[0].message
    for index in range(10):
        shutil.copy(folder / "000.npy", folder / f"copy{index}.npy")
    (found,) = refusal(net, dtype="int8", calibrate=folder)
    assert (found.code, "has 3 different samples" in found.message) == ("too-few-samples", True)


@pytest.mark.parametrize(
    ("array", "code"),
    [(np.ones((2, 3, 9, 8)), "shape-mismatch"), (np.full((2, 3, 8, 8), np.nan), "bad-calibration")],
)
@pytest.mark.parametrize("name", ["000.npy", "003.npy"], ids=["calibrated on", "held out"])
def test_a_bad_sample_is_named(net, samples, array, code, name):
    np.save(samples / name, array)
    (found,) = refusal(net, dtype="int8", calibrate=samples)
    assert (found.code, name in found.message) == (code, True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dtype": "int8"}, "needs samples"),
        ({"calibrate": "."}, "`--calibrate` needs `--dtype int8`"),
        ({"dtype": "int8", "calibrate": ".", "max_error": 0}, "cannot be 0"),
        ({"dtype": "int8", "calibrate": ""}, "cannot be ''"),
        ({"dtype": "int8", "target": "torch"}, "has no int8"),
    ],
)
def test_options_that_do_not_go_together(net, options, message):
    assert message in refusal(net, **options)[0].message


def test_each_of_several_inputs_has_its_own_entry(model, tmp_path):
    path = model(data(), data(name="bias"), layer("s", "Eltwise", "data bias"), conv("y", "s"))
    folder = save_samples(tmp_path / "both/data", 8).parent
    assert "nothing for `bias`" in refusal(path, dtype="int8", calibrate=folder)[0].message
    np.save(folder / "bias.npy", np.ones((2, 3, 8, 8)))
    assert "IntegerConv" in netc.compile(path, target="ir", dtype="int8", calibrate=folder).ir


def test_pictures_share_the_runs_of_a_fixed_batch(lenet):
    def calibration(batch):
        options = {"input_shapes": {"data": (batch, 1, 28, 28)}, "dtype": "int8"}
        context = netc.compile(lenet, target="ir", calibrate=DIGITS, **options).job.context
        return len(list(context.samples[0].runs(""))), context.calibration.findings.samples

    assert (calibration(1), calibration(3)) == ((8, 8), (3, 8))


@pytest.mark.parametrize("target", ["onnx", "c"])
def test_free_sizes_and_built_in_preprocessing(model, tmp_path, target):
    path = model(data(1, 3, 8, 8), conv("a", "data"), layer("r", "ReLU", "a"), conv("y", "r"))
    random, folder = np.random.default_rng(0), tmp_path / "pixels"
    folder.mkdir()
    for size in range(12, 24):
        np.save(folder / f"{size}.npy", random.integers(0, 256, (1, size, 30 - size, 3)))
    options = {"dynamic": True, "mean": (104, 117, 123), "scale": (0.02,)}
    options |= {"input_layout": "nhwc", "input_dtype": "uint8", "input_order": "rgb"}
    feed = {"data": random.integers(0, 256, (2, 31, 17, 3), np.uint8)}
    got = netc.compile(path, target=target, dtype="int8", calibrate=folder, **options).run(feed)
    wanted = netc.compile(path, target="ir", **options).run(feed)
    assert 0 < np.linalg.norm(got["y"] - wanted["y"]) < 0.04 * np.linalg.norm(wanted["y"])


def test_the_depfile_and_the_manifest_list_the_samples(cli, net, samples, tmp_path):
    assert cli(net, *INT8, samples, "--depfile", "m.d", "--manifest", "m.json")[0] == 0
    manifest = json.loads((tmp_path / "m.json").read_text())
    assert manifest["options"]["calibrate"] == "samples"
    assert [x["path"] for x in manifest["sources"][1:]] == [
        f"samples/{i:03}.npy" for i in range(12)
    ]
    assert "011.npy" in (tmp_path / "m.d").read_text()


def test_no_output_replaces_the_calibration_that_it_read(cli, net, samples):
    assert cli(net, *INT8, samples, "--save-calibration", "m.calibration")[0] == 0
    status, _, said = cli(net, *INT8, "m.calibration", "--save-calibration", "m.calibration")
    assert (status, "overwrites-input" in said) == (1, True)


def test_a_golden_set_checks_an_int8_build(cli, lenet):
    assert cli(lenet, *INT8, DIGITS, "--save-calibration", "m.calibration")[0] == 0
    status, _, said = cli("golden", "record", lenet, *INT8, "m.calibration", "--input", DIGITS)
    assert status == 0, said
    assert cli("golden", "check")[0] == 0


def test_memory_does_not_grow_with_the_samples(model, tmp_path):
    path = model(data(1, 3, 64, 64), conv("a", "data"), inner_product("y", "a"))

    def peak(count):
        folder = save_samples(tmp_path / str(count), count, (1, 3, 64, 64))
        tracemalloc.start()
        try:
            netc.compile(path, target="ir", dtype="int8", calibrate=folder, max_error=1)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(8)  # imports
    assert peak(96) < 1.2 * peak(12)
