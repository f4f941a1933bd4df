"""NetDefs as `mobile_exporter` writes them, and the search for their init nets."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
from frontends.caffe2 import netdefs
from frontends.caffe2.netdefs import SAMPLES, SHAPE, WEIGHTS, op
from support import assert_close, oracle, refusal

import netc

X = {"x": SHAPE}


def stub(name):
    return op("GivenTensorFill", "", name, shape=[1, 1], values=[0.0])


@pytest.mark.parametrize("order", ["NCHW", "NHWC"])
def test_what_the_real_exporter_writes(order, tmp_path):
    script = Path(__file__).with_name("export_in_caffe2.py")
    subprocess.run([oracle("CAFFE2_PYTHON"), script, tmp_path, order], check=True)
    inputs = dict(np.load(tmp_path / "run.npz"))
    expected = {"out": inputs.pop("out")}
    shapes = {name: x.shape for name, x in inputs.items()}
    compiled = netc.compile(tmp_path / "predict_net.pb", target="ir", input_shapes=shapes)
    assert_close(compiled.run(inputs), expected)


@pytest.mark.parametrize("placeholder", [stub("z"), op("ConstantFill", "", "z", shape=[1])])
def test_a_second_input_is_not_the_constant_zero(placeholder, tmp_path):
    predict = 'external_input: ["x", "z"]\n' + op("Add", "x z", "y")
    path = netdefs.write(tmp_path, predict, stub("x") + placeholder)
    (found,) = refusal(path, input_shapes=X)
    assert (found.code, "`z`" in found.message) == ("missing-shape", True)


def test_a_stored_zero_stays_a_constant(tmp_path):
    zero = op("GivenTensorFill", "", "z", shape=[1], values=[0.0])
    path = netdefs.write(tmp_path, op("Add", "x z", "y"), stub("x") + zero)
    assert netc.compile(path, input_shapes=X).inputs == X


def test_a_placeholder_gives_no_shape(tmp_path):
    path = netdefs.write(tmp_path, SAMPLES["Conv NHWC"], WEIGHTS + stub("x"))
    assert netc.compile(path).inputs == {"x": ("N", "H", "W", 6)}


def test_a_weight_that_was_not_exported_is_named(tmp_path):
    path = netdefs.write(tmp_path, op("PRelu", "x slope", "y"), stub("x") + stub("slope"))
    (found,) = refusal(path, input_shapes=X)
    assert (found.code, "`slope`" in found.message) == ("missing-weights", True)


@pytest.mark.parametrize("listed", ["y sizes", "sizes"])
def test_side_outputs_are_left_out(listed, tmp_path):
    predict = op("Concat", "x x", "y sizes") + op("Relu", "y", "y", order="NHWC")
    path = netdefs.write(tmp_path, predict, stub("x"), listed)
    assert list(netc.compile(path, input_shapes=X).outputs) == ["y"]


def with_init_net_named(name, folder):
    path = netdefs.write(folder, SAMPLES["Conv"], WEIGHTS)
    return path, (folder / "init_net.pbtxt").rename(folder / name)


@pytest.mark.parametrize("name", ["exec_net.pb", "INIT_NET.PB", "predict_net_init.pbtxt"])
def test_an_init_net_of_a_customary_name_is_used(name, tmp_path):
    path, _ = with_init_net_named(name, tmp_path)
    assert netc.compile(path).inputs == {"x": ("N", 4, "H", "W")}
    assert len(netc.compile(path, target="caffe2").save(tmp_path / "out")) == 2


@pytest.mark.parametrize("name", ["weights.bin", "init_net.pb.gz"])
def test_any_other_nearby_is_named(name, tmp_path):
    path, init = with_init_net_named(name, tmp_path)
    found, *_ = refusal(path)
    assert (found.code, str(init) in found.help) == ("missing-weights", True)


def test_a_predict_net_can_still_be_rewritten_alone(tmp_path):
    path, _ = with_init_net_named("weights.bin", tmp_path)
    assert len(netc.compile(path, target="caffe2").save(tmp_path / "out")) == 1
