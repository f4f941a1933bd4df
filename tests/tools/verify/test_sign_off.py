"""Many samples, several runtimes, and files that exist already."""

import hashlib
import json
import subprocess
import sys
import time
import weakref
from pathlib import Path

import numpy as np
import onnx
import pytest
from support import ROOT, blob, conv, data, inner_product, layer

from netc.tools.verify import trial
from netc.tools.verify.runtimes import RUNTIMES

DIGIT = ROOT / "examples/lenet/digit.png"


def facts(cli, *words):
    status, out, err = cli("verify", *words, "--json")
    found = json.loads(out)
    assert found["passed"] == (status == 0), err
    return found


def gain(value, name="gain", bottom="data"):
    return layer(name, "Scale", bottom, blob([value] * 3))


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_boxes_match_in_every_runtime(cli, ssd, photos, runtime, dtype):
    found = facts(cli, ssd(), "-O2", "--dtype", dtype, "--input", photos, "--runtime", runtime)
    result = found["comparisons"][runtime]
    (task,) = result["tasks"]
    assert found["passed"] and result["samples"] == 5 and len(result["blobs"]) > 5
    assert task["kind"] == "detector" and task["matched"] > 0.95 * task["boxes"] > 50


@pytest.mark.parametrize("words", [["--opset=22", "--runtime=openvino"], ["--target=ir"]])
def test_bfloat16_where_it_runs(cli, lenet, words):
    found = facts(cli, lenet, "--dtype", "bfloat16", "--input", DIGIT, *words)
    (result,) = found["comparisons"].values()
    assert found["passed"] and 1e-4 < max(each["error"] for each in result["blobs"]) < 0.05


@pytest.mark.parametrize("fault", [{"overlap": 0.2}, {"least": 0.5}, {"more": "keep_top_k: 9"}])
def test_a_file_that_picks_other_boxes_fails(cli, ssd, photos, fault):
    assert cli(ssd("other.prototxt", **fault), "--dtype", "float16", "-o", "other.onnx")[0] == 0
    status, _, err = cli("verify", ssd(), "--built", "other.onnx", "--input", photos)
    assert status == 1 and "is missed" in err and "no near-tie explains" in err


def test_a_planted_weight_is_named_in_every_runtime(cli, ssd, photos):
    assert cli(ssd(), "-O2", "--dtype", "float16", "-o", "ssd.onnx")[0] == 0
    model = onnx.load("ssd.onnx")
    (tensor,) = (x for x in model.graph.initializer if x.dims == [4, 8, 3, 3])
    weights = onnx.numpy_helper.to_array(tensor).copy()
    weights[0] *= -1
    tensor.raw_data = weights.tobytes()
    onnx.save(model, "ssd.onnx")
    words = "--built", "ssd.onnx", "--input", photos, "--runtime", ",".join(RUNTIMES)
    for result in facts(cli, "ssd.prototxt", *words)["comparisons"].values():
        wrong = [each["layer"] for each in result["blobs"] if each["verdict"] == "differs"]
        assert wrong == ["offsets_map"] and result["tasks"][0]["changed"] > 0


def test_the_hash_of_a_fresh_build_is_that_of_the_file_to_ship(cli, lenet):
    assert cli(lenet, "-O2", "-o", "shipped.onnx")[0] == 0
    digest = hashlib.sha256(Path("shipped.onnx").read_bytes()).hexdigest()
    assert facts(cli, lenet, "-O2")["files"][-1]["sha256"] == digest


@pytest.mark.parametrize("name", ["none.onnx", "none.py"])
def test_a_file_that_is_not_there(cli, lenet, name):
    status, _, err = cli("verify", lenet, "--built", name)
    assert status == 1 and f"cannot read `{name}`" in err


def test_a_file_that_finds_nothing_proves_nothing(cli, ssd, photos):
    path = ssd(least=0.9999)
    assert cli(path, "-o", "ssd.onnx")[0] == 0
    model = onnx.load("ssd.onnx")
    onnx.save(
        onnx.compose.add_prefix(model, "x", rename_inputs=False, rename_outputs=False), "x.onnx"
    )
    status, _, err = cli("verify", path, "--built", "x.onnx", "--input", photos)
    assert status == 1 and "nothing was compared" in err


@pytest.mark.parametrize("words", [["-O0"], ["-O2"], ["-O2", "--dtype", "float16"]])
def test_an_existing_file_needs_no_build_options(cli, lenet, words):
    assert cli(lenet, *words, "-o", "old.onnx")[0] == 0
    found = facts(cli, lenet, "--built", "old.onnx", "--input", DIGIT)
    result = found["comparisons"]["onnx"]
    assert found["passed"] and len(result["blobs"]) > 3
    assert result["tolerance"] == (0.02 if "float16" in words else 1e-4)
    digest = hashlib.sha256(Path("old.onnx").read_bytes()).hexdigest()
    assert (found["files"][-1]["role"], found["files"][-1]["sha256"]) == ("existing", digest)


def test_a_fault_in_a_file_is_found_even_where_the_output_hides_it(cli, model):
    tail = layer("y", "Power", "gain", "power_param { scale: 0 shift: 1 }")
    assert cli(model(data(), gain(3), tail, name="old.prototxt"), "-O0", "-o", "old.onnx")[0] == 0
    path = model(data(), gain(2), tail)
    status, _, err = cli("verify", path, "--built", "old.onnx")
    assert status == 1 and "layer `gain` is the first that differs in `old.onnx`" in err

    foreign = onnx.load("old.onnx")
    foreign.producer_name = "a converter whose `gain` may be anything"
    onnx.save(foreign, "foreign.onnx")
    assert cli("verify", path, "--built", "foreign.onnx")[0] == 0


def test_an_existing_module_with_other_weights_fails(cli, model):
    assert cli(model(data(), gain(2)), "-o", "net.py")[0] == 0
    assert facts(cli, "net.prototxt", "--built", "net.py")["comparisons"]["torch"]["passed"]
    status, _, err = cli("verify", model(data(), gain(3)), "--built", "net.py")
    assert status == 1 and "differs in `net.py`" in err


@pytest.mark.parametrize(
    ("layers", "words"),
    [
        ([data(name="image"), gain(2, bottom="image")], "takes `image`"),
        ([data(), gain(2, name="other")], "lacks `gain`"),
        (None, "is not an ONNX model"),
    ],
)
def test_a_file_of_another_model_is_named_as_that(cli, model, layers, words):
    if layers:
        assert cli(model(*layers), "-o", "old.onnx")[0] == 0
    else:
        Path("old.onnx").write_text("version https://example.invalid/pointer\n")
    status, _, err = cli("verify", model(data(), gain(2)), "--built", "old.onnx")
    assert status == 1 and words in err


def test_a_runtime_that_fails_does_not_stop_the_others(cli, lenet, monkeypatch):
    monkeypatch.setitem(RUNTIMES, "opencv", lambda path: 1 / 0)
    results = facts(cli, lenet, "--runtime", "opencv,onnxruntime")["comparisons"]
    assert [result["passed"] for result in results.values()] == [False, True]


@pytest.mark.parametrize("words", [["--runtime", "ncnn"], ["--runtime=opencv", "--target=torch"]])
def test_a_runtime_that_cannot_run_it_is_refused(cli, lenet, words):
    assert cli("verify", lenet, *words)[0] == 2


def test_openvino_is_driven_without_the_part_that_reports_usage(lenet):
    script = f"""
import sys
sys.modules["openvino_telemetry"] = None  # so that a failure of this test sends nothing either
from netc.cli import main
assert main(["verify", {str(lenet)!r}, "--runtime", "openvino", "-q"]) == 0
assert not [name for name in sys.modules if name.startswith("openvino.tools.ovc")]
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("names", [["bad.npy", "good.npy"], ["good.npy", "bad.npy"]])
def test_every_input_is_checked(cli, model, names):
    np.save("good.npy", np.ones((2, 3, 8, 8)))
    np.save("bad.npy", np.full((2, 3, 8, 8), 1e6))
    inputs = [f"--input={name}" for name in names]
    found = facts(cli, model(data(), gain(2)), "--dtype", "float16", *inputs)
    result = found["comparisons"]["onnx"]
    assert (result["samples"], result["failed_samples"]) == (2, ["bad.npy"])
    assert result["worst"][0]["sample"] == "bad.npy"


def test_a_build_is_loaded_once_and_no_sample_is_kept(cli, ssd, photos, monkeypatch):
    loads, alive, most = [], weakref.WeakSet(), []
    load, reference = RUNTIMES["onnxruntime"], trial.Reference

    def watched(*arguments):
        most.append(len(alive))
        alive.add(made := reference(*arguments))
        return made

    monkeypatch.setitem(RUNTIMES, "onnxruntime", lambda path: loads.append(path) or load(path))
    monkeypatch.setattr(trial, "Reference", watched)
    assert cli("verify", ssd(), "--dtype", "float16", "--input", photos)[0] == 0
    assert len(loads) == 2  # as it is shipped, and with its layers as outputs
    assert most == [0, 1, 1, 1, 1]


@pytest.mark.parametrize("tail", ["", layer("y", "ArgMax", "gain")])
@pytest.mark.parametrize("command", [["verify"], ["golden", "record"], ["--verify"]])
def test_nothing_but_nan_is_no_proof(cli, model, tail, command):
    status, _, err = cli(*command, model(data(), gain(np.nan), tail))
    assert status == 1 and "error[not-finite]" in err and "`Scale` layer `gain`" in err


def test_a_16_bit_build_is_tried_on_pixels(cli, model):
    """Grey noise would give 38,000 here, and white gives 76,500."""
    weights = blob(np.full((1, 3, 5, 5), 4)) + blob([0])
    path = model(data(1, 3, 32, 32), conv("sum", "data", 1, "kernel_size: 5", extra=weights))
    assert cli("verify", path)[0] == 0
    status, _, err = cli("verify", path, "--dtype", "float16")
    assert status == 1 and "on made-up pixels from 0 to 255" in err and "is inf" in err
    np.save("small.npy", np.ones((1, 3, 32, 32)))
    assert cli("verify", path, "--dtype", "float16", "--input", "small.npy")[0] == 0


@pytest.mark.parametrize("shape", [(1, 3, 4, 4), (1, 3, 2, 4, 4)])
def test_pixels_are_made_up_beside_an_input_that_is_given(cli, model, shape):
    path = model(data(*shape), data(1, 3, name="other"), gain(300), layer("y", "ReLU", "other"))
    np.save("other.npy", np.ones((1, 3)))
    status, _, err = cli("verify", path, "--dtype", "float16", "--input", "other=other.npy")
    assert status == 1 and "on made-up pixels from 0 to 255" in err


def test_says_when_the_weights_are_fillers(cli, model, lenet):
    path = model(data(), inner_product("scores", "data"))
    assert "(allowed: 0.0001); the weights are untrained" in cli("verify", path)[2]
    assert facts(cli, path)["untrained"] and not facts(cli, lenet)["untrained"]


def test_the_json_keeps_its_first_keys(cli, lenet):
    found = facts(cli, lenet, "--input", DIGIT)
    result = found["comparisons"]["onnx"]
    assert (found["version"], result["passed"], result["tolerance"]) == (1, True, 1e-4)
    assert result["blobs"][-1].keys() >= {"layer", "blob", "error", "verdict"}
    assert result["tasks"][0]["summary"] == "top-1 agrees in 1 of 1, top-5 in 1"


def test_the_error_of_another_converters_file_does_not_follow_the_tolerance(cli, model):
    def net(first, second, name):
        return model(data(), gain(first), gain(second, "y", "gain"), name=name)

    assert cli(net(2.6, 2.02 / 2.6, "other.prototxt"), "-O0", "-o", "other.onnx")[0] == 0
    foreign = onnx.load("other.onnx")
    foreign.producer_name = "another converter"
    onnx.save(foreign, "other.onnx")
    words = net(2, 1, "net.prototxt"), "--built", "other.onnx", "--tolerance"
    strict, loose = (cli("verify", *words, x)[2] for x in (0.1, 0.5))
    assert "in 1 output, to 0.01 (allowed: 0.1)" in strict and "off by up to 0.3" in strict
    assert "in 1 output, to 0.01 (allowed: 0.5)" in loose


def test_a_timing_is_of_a_warm_run(cli, lenet, monkeypatch):
    load, clock = RUNTIMES["onnxruntime"], [0.0]

    def slow_at_first(path):
        session, costs = load(path), iter([100.0])

        def run(feed, names):
            clock[0] += next(costs, 1.0)
            return session.run(feed, names)

        return session._replace(run=run)

    monkeypatch.setitem(RUNTIMES, "onnxruntime", slow_at_first)
    monkeypatch.setattr(time, "perf_counter", lambda: clock[0])
    assert facts(cli, lenet)["comparisons"]["onnx"]["run_seconds"] == 1


def test_existing_c_is_recognised_whatever_lies_beside_it(cli, model):
    path = model(data(), inner_product("x", "data"), layer("y", "TanH", "x"))
    assert cli(path, "--seed", 1, "-o", "m.c")[0] == 0
    assert cli(path, "-O2", "--embed-weights", "-o", "m.c")[0] == 0
    found = facts(cli, path, "--built", "m.c")
    assert found["passed"] and not found["diagnostics"][1:]
    assert [file["path"] for file in found["files"][1:]] == ["m.c", "m.h"]


@pytest.mark.parametrize(
    "words",
    [
        ["--mean", "104,117,123", "--scale", "1/58"],
        ["--mean", "mean.npy", "--input-order", "rgb"],
        ["--input-layout", "nhwc", "--input-dtype", "uint8"],
    ],
)
def test_an_existing_file_brings_its_preprocessing(cli, model, photos, words):
    np.save("mean.npy", np.random.RandomState(0).rand(3, 8, 8) * 255)
    path = model(data(1, 3, 8, 8), conv("y", "data"))
    assert cli(path, "-O2", *words, "-o", "net.onnx")[0] == 0
    status, _, err = cli("verify", path, "--built", "net.onnx", "--input", photos)
    assert status == 0 and all(word in err for word in words[::2])
    assert cli("verify", path, "--built", "net.onnx", "--scale", 2)[0] == 1
    Path("mean.npy").unlink()
    status, _, err = cli("verify", path, "--built", "net.onnx")
    assert ("pass `--mean FILE`" in err) == status == ("mean.npy" in words)


def test_the_table_is_for_a_failure_or_on_request(cli, lenet):
    assert cli("verify", lenet)[1] == ""
    assert "conv2" in cli("verify", lenet, "--layers")[1]
    assert "DIFFERS" in cli("verify", lenet, "--dtype=float16", "--tolerance=1e-6")[1]
