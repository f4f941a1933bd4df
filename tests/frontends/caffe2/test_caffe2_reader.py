"""NetDefs as a source."""

import numpy as np
import pytest
from frontends.caffe2 import netdefs
from frontends.caffe2.netdefs import SAMPLES, SHAPE, WEIGHTS, fill, op
from support import ROOT, assert_close, assert_keeps_numbers, oracle, random_inputs, refusal

import netc

X = {"x": np.random.default_rng(0).normal(size=SHAPE).astype(np.float32)}


@pytest.mark.parametrize("name", SAMPLES)
def test_an_operator_means_what_it_does_in_caffe2(name, tmp_path):
    oracle("CAFFE2_PYTHON")
    path = netdefs.write(tmp_path, SAMPLES[name], WEIGHTS)
    expected = netdefs.in_caffe2(tmp_path, X)
    for target, opt in (("ir", 0), ("caffe2", 1), ("caffe2", 2)):
        compiled = netc.compile(path, target=target, opt=opt, input_shapes={"x": SHAPE})
        assert_close(compiled.run(X), expected)


@pytest.mark.parametrize("name", SAMPLES)
def test_an_operator_reaches_onnx(name, tmp_path):
    path = netdefs.write(tmp_path, SAMPLES[name], WEIGHTS)
    assert_keeps_numbers(path, target="onnx", opt=2, input_shapes={"x": SHAPE})


@pytest.mark.parametrize("format", ["binary", "text"])
@pytest.mark.parametrize("name", ["classic", "inception", "residual", "names"])
def test_caffe_to_caffe2_to_onnx(name, format, tmp_path):
    source = ROOT / "golden" / name / "net.prototxt"
    predict, _ = netc.compile(source, target="caffe2", format=format).save(tmp_path)
    reference, back = netc.compile(source, target="ir", opt=0), netc.compile(predict, opt=2)
    assert back.inputs == reference.inputs
    inputs = random_inputs(reference)
    assert_close(back.run(inputs), reference.run(inputs))


def test_the_first_convolution_gives_the_input_its_channels(tmp_path):
    path = netdefs.write(tmp_path, SAMPLES["Conv"], WEIGHTS)
    assert netc.compile(path).inputs == {"x": ("N", 4, "H", "W")}


def test_a_placeholder_in_the_init_net_is_not_a_weight(tmp_path):
    placeholder = op("ConstantFill", "", "x", shape=[*SHAPE])
    path = netdefs.write(tmp_path, SAMPLES["FC"], placeholder + WEIGHTS)
    assert netc.compile(path).inputs == {"x": SHAPE}


@pytest.mark.parametrize(
    ("predict", "code", "words"),
    [
        (
            op("Int8Conv", "x w", "t") + op("RoIAlign", "t", "y"),
            "unknown-layer",
            "`Int8Conv` and `RoIAlign`",
        ),
        (op("Conv", "x w", "y", kernel=3, strid=2), "unknown-field", "`strid`"),
        (op("Conv", "x w", "y", kernel=2), "shape-mismatch", "kernel"),
        (op("Conv", "x absent", "y", kernel=3), "missing-weights", "`absent`"),
        (op("LRN", "x", "y", size=3, bias=1), "bad-parameter", "in the field `f`"),
        (op("ConvTranspose", "x up", "y", kernel=3, adj=1), "bad-parameter", "`adj`"),
        (op("ReduceMean", "x", "y", axes=[1, -3]), "bad-parameter", "twice"),
        (op("Dropout", "x", "y", is_test=0), "random-layer", "random"),
        (op("Concat", "x x", "t n") + op("Abs", "n", "y"), "unsupported", "side output `n`"),
        (op("Relu", "x", "z"), "unknown-blob", "`y`"),
    ],
)
def test_refusals_name_the_cause(predict, code, words, tmp_path):
    (found,) = refusal(netdefs.write(tmp_path, predict, WEIGHTS), input_shapes={"x": SHAPE})
    assert found.code == code
    assert words in found.message


def test_operators_after_the_outputs_may_be_unknown(tmp_path):
    path = netdefs.write(tmp_path, op("Conv", "x w", "t", kernel=3) + op("Odd", "t", "y"), WEIGHTS)
    assert list(netc.compile(path, outputs=["t"]).outputs) == ["t"]


def test_a_fill_must_have_as_many_values_as_its_shape(tmp_path):
    init = fill("s", 4).replace("ints: [4]", "ints: [5]")
    (found,) = refusal(
        netdefs.write(tmp_path, op("PRelu", "x s", "y"), init), input_shapes={"x": SHAPE}
    )
    assert "shape 5 but 4 values" in found.message
