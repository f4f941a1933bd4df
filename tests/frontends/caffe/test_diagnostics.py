"""A golden rendering for each code of the front end. NETC_UPDATE=1 rewrites diagnostics.txt."""

import json
import os
import re
from pathlib import Path

import pytest
from frontends.caffe.codes import codes_in
from support import ROOT, blob, data, layer

import netc
from netc.formats.caffe.schema import SCHEMA
from netc.formats.proto import wire

GOLDEN = Path(__file__).with_name("diagnostics.txt")
INPUT = 'input: "x" input_shape { dim: [1, 2, 5, 5] }\n'
RELU = layer("y", "ReLU", "x")
SCALE = layer("y", "Scale", "x")
FROZEN = "param { lr_mult: 0 } scale_param { filler { value: 20 } }"
OLD = 'layers { layer { name: "y" type: "relu" pad: 1 } bottom: "x" top: "y" }\n'
PADDED = "convolution_param { num_output: 1 kernel_size: 1 pad: 1 }"
IMAGES = "data_param { batch_size: 1 } transform_param { crop_size: 4 scale: 0.5 }"
IDS = data(1, 1, name="ids")
EMBED = "embed_param { num_output: 2 input_dim: 2 }"
PYTHON = "module: 'rpn.proposal_layer' layer: 'ProposalLayer' param_str: 'feat_stride: 16'"
MAPS = data(1, 18, 1, 1, name="s") + data(1, 36, 1, 1, name="d") + data(1, 3, name="i")
PROPOSAL = MAPS + layer("y", "Python", "s d i", f"python_param {{ {PYTHON} }}")
SSH = PROPOSAL.replace("rpn.", "SSH.layers.")


def saved(name="y", **blob):
    net = SCHEMA["NetParameter"](layer=[{"name": name, "blobs": [{"shape": {"dim": [2]}, **blob}]}])
    return b"".join(wire.write(net))


# What follows the input, then the bytes of the weights or the options, or both.
CASES = {
    "ambiguous-fork": [layer("y", "BN", "x")],
    "bad-option": [SSH, {"proposal": {"nms_thresh": 0.5}}],
    "bad-parameter": [layer("y", "LRN", "x", "lrn_param { local_size: 4 }")],
    "bad-value": [layer("y", "Pooling", "x", "pooling_param { pool: AVG }")],
    "batch-statistics": [layer("y", "BatchNorm", "x", "phase: TRAIN")],
    "cannot-read": [RELU, {"weights": "nowhere.caffemodel"}],
    "crop-offset": [layer("c", "Convolution", "x", PADDED) + layer("y", "Crop", "c x")],
    "damaged": [SCALE, saved(data=[1, 2, 3])],
    "default-scale": [layer("y", "Upsample", "x")],
    "duplicate-top": [RELU + layer("z", "TanH", "x", tops="y")],
    "filler-used": [layer("y", "Scale", "x", FROZEN), saved("z", data=[1, 2])],
    "fork-reading": [IDS + layer("e", "Embed", "ids", EMBED) + layer("y", "Concat", "ids e")],
    "in-place": [RELU + layer("z", "TanH", "x", tops="x")],
    "limit": [layer("y", "Tile", "x", "tile_param { tiles: 2000000000 }")],
    "merge-conflict": ["<<<<<<< HEAD\n" + RELU],
    "missing-shape": [layer("more", "HDF5Data", "")],
    "missing-weights": [SCALE.replace('"y"', '"scale_1"'), saved("scale1", data=[1, 2])],
    "mixed-generations": [RELU + OLD],
    "no-layers": [None],
    "no-outputs": [layer("y", "EuclideanLoss", "x x", tops="")],
    "outside-settings": [PROPOSAL],
    "pinned-size": [SCALE, {"input_shapes": {"x": (1, "C", 5, 5)}}],
    "plugin": [RELU, {"plugins": ["nowhere"]}],
    "random-layer": [layer("y", "Dropout", "x", "phase: TRAIN")],
    "repeated-field": [layer("y", "ReLU", "x", 'type: "TanH"')],
    "shape-mismatch": [layer("flat", "Flatten", "x") + layer("y", "Eltwise", "x flat")],
    "shared-storage": [layer("s", "Split", "x", tops="y z") + layer("r", "ReLU", "y", tops="y")],
    "silenced-outputs": [layer("end", "Silence", "x", tops="")],
    "syntax": ['layer { name "y" }\n'],
    "template": [layer("y", "Tile", "x", "tile_param { tiles: ${COPIES} }")],
    "transform-left-out": [layer("images", "Data", "", IMAGES)],
    "truncated": [SCALE, saved(data=[1, 2])[:-3]],
    "unclosed-block": ['layer {\n  name: "y"\n  relu_param {\n}\n'],
    "unknown-blob": [layer("y", "ReLU", "xx")],
    "unknown-field": [layer("y", "ReLU", "x", "relu_param { negative_slop: 1 }")],
    "unknown-layer": [layer("y", "Relu", "x") + layer("z", "Frob", "y")],
    "unsupported": [layer("y", "Unpooling", "x", "unpooling_param { unpool: AVE }")],
    "unsupported-weights": [SCALE, saved(diff=[1, 2])],
    "untrained": [SCALE],
    "unused-field": [OLD],
    "weights-mismatch": [layer("y", "Scale", "x", blob([1, 2, 3]))],
    "weights-nearby": [SCALE, saved(data=[1, 2]), {"weights": None}],
    "wrong-arity": [layer("y", "Eltwise", "x")],
    "wrong-file": [RELU, b"version https://git-lfs.github.com/spec/v1\n"],
}


def diagnostics(text, *more):
    Path("net.prototxt").write_text("" if text is None else INPUT + text, encoding="utf-8")
    Path("w.caffemodel").unlink(missing_ok=True)
    options = {"target": "ir"}
    for item in more:
        if isinstance(item, bytes):
            Path("w.caffemodel").write_bytes(item)
        options |= {"weights": "w.caffemodel"} if isinstance(item, bytes) else item
    try:
        return netc.compile("net.prototxt", **options).diagnostics
    except netc.NetcError as failure:
        return failure.diagnostics


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_renderings():
    renderings = []
    for code, case in CASES.items():
        found = diagnostics(*case)
        assert [d.code for d in found if d.code == code or d.severity == "error"] == [code]
        renderings += [f"{d}\n" for d in found if d.code == code]
    if os.environ.get("NETC_UPDATE"):
        GOLDEN.write_text("\n".join(renderings), encoding="utf-8")
    assert "\n".join(renderings) == GOLDEN.read_text(encoding="utf-8")


def test_every_code_of_the_front_end_has_a_rendering():
    folders = ("grammar", "netc/proto", "netc/frontends/caffe")
    sources = [path for folder in folders for path in (ROOT / folder).rglob("*.py")]
    assert codes_in(sources) - set(CASES) == set()


def test_the_manual_lists_every_code():
    sources = [path for top in ("netc", "grammar", "passes") for path in (ROOT / top).rglob("*.py")]
    page = (ROOT / "docs/diagnostics.md").read_text("utf-8")
    rows = re.compile(r"^\| `([a-z][a-z-]*)` \|", re.MULTILINE)
    assert set(rows.findall(page)) == codes_in(sources) | set(CASES)
    _, warnings, notes = re.split("## Warnings|## Notes", page)
    assert set(rows.findall(warnings)) == codes_in(sources, "warning")
    assert set(rows.findall(notes)) == codes_in(sources, "note")


def test_json_has_the_same_facts():
    (found,) = diagnostics(*CASES["duplicate-top"])
    assert json.loads(json.dumps(found.to_json())) == {
        "severity": "error",
        "code": "duplicate-top",
        "message": "blob `y` is the top of two layers",
        "file": "net.prototxt",
        "line": 3,
        "column": 49,
        "label": "",
        "related": [
            {"file": "net.prototxt", "line": 2, "column": 49, "label": "first written here"}
        ],
        "help": "a top may reuse a name only in place, as the bottom at the same position",
    }


def test_a_name_cannot_reach_the_terminal_as_a_control_code():
    (found,) = diagnostics(layer("y", "ReLU", r"\033[2J\n") + "#" * 300)
    assert "`\\x1b[2J\\n`" in str(found)


def test_the_marks_stand_under_their_text_in_a_long_line():
    (found,) = diagnostics(layer("卷积" + "y" * 300, "ReLU", "xx"))
    *_, line, marks, _ = str(found).splitlines()
    assert len(line) < 120
    assert line[marks.index("^") :].startswith('"xx"')
