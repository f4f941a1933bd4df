import dataclasses
import re

import numpy as np
import pytest
from support import ROOT, assert_close, blob, data, layer, oracle, random_inputs, refusal

import netc
import netc.plugin

EXAMPLE = ROOT / "examples/plugin/frn.py"
ORACLES = {"caffe": "CAFFE_PYTHON", "caffe2": "CAFFE2_PYTHON"}
HEADER = "from netc.plugin import *\n"
DOUBLE = HEADER + '@lowers("Double")\ndef double(layer, x):\n    return 2 * x\n'


@pytest.fixture
def plugin(tmp_path):
    def write(text, name="custom.py"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write


def gain(path, **options):
    """What the one output is for an input of ones."""
    compiled = netc.compile(path, target="ir", **options)
    (output,) = compiled.run({"data": np.ones(compiled.inputs["data"], np.float32)}).values()
    return output.ravel()[0]


def test_the_public_names():
    assert netc.plugin.__all__ == ["Layer", "Role", "ShapeError", "Value", "lowers", "ops"]


@pytest.mark.parametrize("target", ["ir", "onnx", "torch", "triton", "caffe", "caffe2"])
def test_the_example_works_in_every_target(model, target):
    if target in ORACLES:
        oracle(ORACLES[target])
    scale, bias = np.float32([[1, 2, -3], [0.5, 0, 4]])
    body = "frn_param { eps: 0.25 }" + blob(scale) + blob(bias)
    path = model(data(2, 3, 4, 5), layer("y", "FRN", "data", body))
    compiled = netc.compile(path, plugins=[EXAMPLE], target=target, opt=2)
    x = random_inputs(compiled)["data"]
    normalised = x / np.sqrt((x * x).mean((2, 3), keepdims=True) + 0.25)
    expected = normalised * scale[:, None, None] + bias[:, None, None]
    assert_close(compiled.run({"data": x}), {"y": expected})


def test_its_block_is_checked_like_any_other(model):
    path = model(data(), layer("y", "FRN", "data", "frn_param { epps: 1 }"))
    (found,) = refusal(path, plugins=[EXAMPLE])
    assert (found.code, found.help) == ("unknown-field", "did you mean `eps`?")


def test_the_signature_gives_the_number_of_bottoms(model, plugin):
    path = model(data(), layer("y", "Double", "data data"))
    assert [found.code for found in refusal(path, plugins=[plugin(DOUBLE)])] == ["wrong-arity"]


def test_a_plugin_lasts_for_one_compile(model):
    path = model(data(), layer("y", "FRN", "data"))
    assert EXAMPLE in netc.compile(path, plugins=[EXAMPLE], target="ir").model.files
    assert [found.code for found in refusal(path)] == ["unknown-layer"]


def test_a_chosen_plugin_wins_over_a_built_in_layer(model, plugin):
    path = model(data(), layer("y", "ReLU", "data"))
    assert gain(path, plugins=[plugin(DOUBLE.replace("Double", "ReLU"))]) == 2


def test_a_plugin_redefines_a_block_that_netc_has(model, plugin):
    text = '@lowers("Upsample", "upsample_param", fields="scale float 1.5")\n'
    text += "def scaled(layer, x):\n    return x * layer.param.scale\n"
    path = model(data(), layer("y", "Upsample", "data", "upsample_param { scale: 0.5 }"))
    assert gain(path, plugins=[plugin(HEADER + text)]) == 0.5


def test_a_python_layer_is_matched_by_name_and_never_imported(model, plugin, monkeypatch):
    named = plugin("raise SystemExit", "named_by_the_model.py")
    monkeypatch.syspath_prepend(named.parent)
    body = 'python_param { module: "named_by_the_model" layer: "Gain" param_str: "3" }'
    path = model(data(), layer("y", "Python", "data", body))
    assert [found.code for found in refusal(path)] == ["unknown-layer"]
    text = '@lowers("Python:named_by_the_model.Gain", "python_param")\n'
    text += "def gain(layer, x):\n    return x * float(layer.param.param_str)\n"
    assert gain(path, plugins=[plugin(HEADER + text)]) == 3


def test_an_installed_plugin_adds_types_and_replaces_none(model, plugin, monkeypatch, tmp_path):
    plugin(DOUBLE.replace('"Double"', '["Double", "ReLU"]'), "installed_layers.py")
    (tmp_path / "layers-1.dist-info").mkdir()
    plugin("Name: layers\nVersion: 1\n", "layers-1.dist-info/METADATA")
    plugin("[netc.plugins]\nlayers = installed_layers\n", "layers-1.dist-info/entry_points.txt")
    monkeypatch.syspath_prepend(tmp_path)
    assert gain(model(data(), layer("y", "Double", "data"), layer("z", "ReLU", "y"))) == 2


@pytest.mark.parametrize(
    ("text", "words", "line"),
    [
        (DOUBLE.replace("2 * x", "x.missing"), "AttributeError", 4),
        (DOUBLE.replace("2 * x", "None"), "not a value of this net", None),
        (DOUBLE.replace('("Double")', ""), "takes the type of the layer", 2),
        (DOUBLE.replace('"Double"', '"Double", "new_param"'), "needs `fields`", None),
        (DOUBLE.replace('"Double"', '"Double", "p", fields="k int"'), "`k int`", None),
        (DOUBLE.replace('"Double"', '"Double", "lrn_param", fields="k bool"'), "`LRN` reads", None),
        (HEADER, "defines no layer", None),
        ("def (", "SyntaxError", None),
        ("import sys\nsys.exit(3)", "SystemExit", 2),
    ],
)
def test_a_fault_in_a_plugin_is_a_diagnostic(model, plugin, text, words, line):
    (found,) = refusal(model(data(), layer("y", "Double", "data")), plugins=[plugin(text)])
    assert found.code == "plugin"
    assert words in found.message
    assert line is None or str(found.span).endswith(f"custom.py:{line}:{5 if line == 4 else 1}")


def test_a_plugin_that_is_not_there(model):
    for name in ("nowhere.py", "nowhere"):
        assert [found.code for found in refusal(model(data()), plugins=[name])] == ["plugin"]


def test_the_manual_shows_the_example_and_names_real_ops():
    page = (ROOT / "docs/plugins.md").read_text("utf-8")
    assert EXAMPLE.read_text("utf-8") in page
    named = re.findall(r"`([A-Z]\w+)\(([\w, ]*)\)`", page)
    assert len(named) > 20
    for name, settings in named:
        fields = [field.name for field in dataclasses.fields(getattr(netc.plugin.ops, name))]
        assert ", ".join(fields).startswith(settings), name
