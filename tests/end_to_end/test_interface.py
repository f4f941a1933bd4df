"""The Python API and the command line, as scripts and builds rely on them."""

import re
import subprocess
import sys

import numpy as np
import pytest
from support import ROOT, command, conv, data, layer, refusal, scale

import netc
from netc.cli import COMMANDS, command_parser
from netc.passes import manager

LENET = ROOT / "examples/lenet/lenet.prototxt"
DIGIT = LENET.with_name("digit.png")


def imported_by(*words, folder=None):
    process = [sys.executable, "-X", "importtime", "-m", "netc", *map(str, words)]
    done = subprocess.run(process, capture_output=True, text=True, check=True, cwd=folder)
    return {line.rpartition("|")[2].strip().partition(".")[0] for line in done.stderr.splitlines()}


def test_the_public_names():
    assert netc.__all__ == ["Compiled", "Diagnostic", "NetcError", "__version__", "compile", "load"]
    assert all(getattr(netc, name) for name in netc.__all__)


@pytest.mark.parametrize("words", [["--help"], ["--version"], ["completion", "bash"]])
def test_start_up_imports_nothing_heavy(words):
    assert not imported_by(*words) & {"numpy", "lark", "onnx", "google", "torch"}


@pytest.mark.parametrize("target", ["onnx", "torch", "triton"])
def test_generating_imports_no_runtime(target, tmp_path):
    imported = imported_by(LENET, "-O2", f"--target={target}", folder=tmp_path)
    assert "lark" in imported
    assert not imported & {"torch", "triton", "onnxruntime"}


def test_the_version():
    assert command("--version").stdout == f"netc {netc.__version__}\n"


def test_the_example_reads_its_digit(cli):
    status, out, _ = cli("run", LENET, "--input", DIGIT, "-O2")
    assert (status, out.splitlines()[1].split()) == (0, ["7", "0.9999"])


def test_run_saves_each_output_by_name(cli, model):
    np.save("x.npy", -np.ones((2, 3, 8, 8)))
    path = model(data(), layer("a/b", "AbsVal", "data"), layer("file", "ReLU", "data"))
    assert cli("run", path, "--input", "data=x.npy", "-o", "out.npz")[0] == 0
    assert {name: array.mean() for name, array in np.load("out.npz").items()} == {
        "a/b": 1,
        "file": 0,
    }


@pytest.mark.parametrize(
    ("words", "status"),
    [
        ([], 2),
        ([LENET, "-O3"], 2),
        ([LENET, "--input-shape", "1,1,28,28"], 2),
        ([LENET, "--opset", "9"], 1),
        ([LENET, "--tf32"], 1),
        (["absent.prototxt"], 1),
    ],
)
def test_exit_status(cli, words, status, tmp_path):
    got, out, err = cli(*words)
    assert (got, out, list(tmp_path.iterdir())) == (status, "", [])
    assert "error" in err


def test_the_pipeline_by_hand(cli, model):
    path = model(data(), conv("c", "data"), scale("s", "c"), layer("t", "TanH", "c"))
    flags = "--passes=freeze,fold-affine", "--print-after=freeze", "--remarks", "--time-passes"
    status, _, err = cli(path, "--target=ir", *flags)
    assert status == 0
    for said in ("# after freeze", "ms  fold-affine", "`c` is also needed as it is"):
        assert said in err


def test_a_misspelt_option_gets_a_suggestion():
    assert refusal(LENET, passes="fold-afine")[0].help == "did you mean `fold-affine`?"
    assert refusal(LENET, target="onx")[0].help == "did you mean `onnx`?"


def test_depth_meets_no_recursion_limit(model):
    chain = [
        layer(f"p{n}", "Power", "data", "power_param { shift: 1 }", "data") for n in range(3000)
    ]
    compiled = netc.compile(model(data(1), *chain), opt=2)
    assert compiled.run({"data": np.zeros(1)})["data_out"] == 3000


def test_the_docs_name_every_flag_and_pass():
    reference = (ROOT / "docs/command-line.md").read_text()
    for name in COMMANDS:
        flags = re.findall(r"--[a-z][\w-]*", command_parser(name).format_help())
        assert [flag for flag in flags if flag not in reference] == [], name
    passes = "".join((ROOT / f"docs/{page}.md").read_text() for page in ("passes", "triton"))
    assert [name for name in manager.catalogue() if f"`{name}`" not in passes] == []
