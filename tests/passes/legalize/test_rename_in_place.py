import re

import pytest
from frontends.caffe2 import netdefs
from frontends.caffe2.netdefs import SHAPE, WEIGHTS, op
from support import assert_keeps_numbers, conv, data, layer, oracle

import netc
from netc.caffe2 import Net

STEM = data(), conv("y", "data", 3, "kernel_size: 3 pad: 1")


def in_place(name, type):
    return layer(name, type, "y", tops="y")


# The layers after STEM, and the wiring that they get.
CASES = {
    "a chain": ([layer("a", "ReLU", "y"), layer("b", "TanH", "a")], ["(b)->(b)", "(b)->(b)"]),
    "an operand that is read later": (
        [layer("a", "ReLU", "y"), layer("b", "Eltwise", "a y")],
        ["(y)->(b)", "(b y)->(b)"],
    ),
    "an operator that cannot": ([layer("a", "AbsVal", "y")], ["(y)->(a)"]),
    "an input": ([layer("a", "Eltwise", "data y")], ["(data y)->(a)"]),
    "one operand twice": ([layer("a", "Eltwise", "y y")], ["(y y)->(a)"]),
    "a Dropout before a second input": (
        [in_place("drop", "Dropout"), layer("a", "Eltwise", "data y")],
        ["(y)->(y_unique)", "(data y_unique)->(a)"],
    ),
    "a Dropout as the output": (
        [in_place("drop", "Dropout")],
        ["(y)->(y_unique)", "(y_unique)->(y)"],
    ),
    "two Dropouts": (
        [in_place("a", "Dropout"), in_place("b", "Dropout"), in_place("c", "ReLU")],
        [
            "(y)->(y_unique)",
            "(y_unique)->(y_unique_2)",
            "(y_unique_2)->(y_unique_2)",
            "(y_unique_2)->(y)",
        ],
    ),
    "a blob that has the name already": (
        [in_place("drop", "Dropout"), layer("y_unique", "AbsVal", "y")],
        ["(y)->(y_unique_2)", "(y_unique_2)->(y_unique)"],
    ),
}


def wiring(compiled, folder):
    """That of the operators after the guard on the input's size."""
    listing = Net.read(compiled.save(folder / "out")[0]).short()
    lines = re.split("op: Assert.*", listing)[-1].splitlines()
    return [line[line.index("(") : line.rindex(")") + 1] for line in lines if line.startswith("op")]


@pytest.mark.parametrize("case", CASES)
def test_names(case, model, tmp_path):
    layers, expected = CASES[case]
    assert wiring(netc.compile(model(*STEM, *layers), target="caffe2"), tmp_path)[1:] == expected


@pytest.mark.parametrize("case", CASES)
def test_real_caffe2_gives_the_same_numbers(case, model):
    oracle("CAFFE2_PYTHON")
    assert_keeps_numbers(model(*STEM, *CASES[case][0]), target="caffe2")


def test_an_output_is_not_overwritten(model, tmp_path):
    path = model(*STEM, layer("a", "ReLU", "y"))
    assert (
        wiring(netc.compile(path, target="caffe2", outputs=["y", "a"]), tmp_path)[1] == "(y)->(a)"
    )


def test_o0_reuses_nothing(model, tmp_path):
    compiled = netc.compile(model(*STEM, in_place("relu", "ReLU")), target="caffe2", opt=0)
    assert wiring(compiled, tmp_path)[1] == "(y_2)->(y)"


def test_a_netdef_is_renamed_on_request(tmp_path):
    predict = op("Relu", "x", "t") + op("Dropout", "t", "t", is_test=1) + op("Add", "x t", "y")
    path, shapes = netdefs.write(tmp_path, predict, WEIGHTS), {"x": SHAPE}
    compiled = netc.compile(path, target="caffe2", passes=["rename-in-place"], input_shapes=shapes)
    assert wiring(compiled, tmp_path) == ["(x)->(t)", "(t)->(t_unique)", "(x t_unique)->(y)"]
