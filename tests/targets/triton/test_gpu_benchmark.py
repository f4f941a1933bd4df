"""benchmarks/gpu.py and its networks, as far as they go without a GPU."""

import os
import re
import subprocess
import sys
import time

import pytest
from support import ROOT, batch_norm, conv, data, inner_product, layer

import netc
from netc.ir import ops
from netc.passes.schedule.machine import GPU


@pytest.fixture
def benchmarks(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return __import__


def test_first_contact_checks_every_kind_and_loses_only_the_row_that_fails(model, tmp_path):
    layers = conv("c", "data"), batch_norm("b", "c"), inner_product("fc", "b")
    own = model(data(1, 3, 5, 5), *layers, layer("prob", "Softmax", "fc"), name="own.prototxt")
    broken = model(data(), layer("y", "Unheard", "data"), name="broken.prototxt")
    words = [ROOT / "benchmarks/gpu.py", broken, own, "squeezenet", "--quick", "--draw-weights"]
    done = subprocess.run(
        [sys.executable, *words, "--batches", "1"],
        env=os.environ | {"TRITON_INTERPRET": "1", "PYTHONPATH": ""},
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    failures = re.findall(r"^\| ([^|]+) \|.*FAILS", done.stdout, re.M)
    assert (done.returncode, failures) == (1, ["broken"]), done.stderr
    assert "| LeNet | verified" in done.stdout
    for kind in GPU.kinds:
        assert re.search(rf"^\| {kind}[ ,].*float\d\d to", done.stdout, re.M), kind
    for name in ("own", "squeezenet"):
        assert re.search(rf"\| {name} \| 1 \|[ |]*\d\.\de-0[34] \|", done.stdout), done.stdout
    whole_error = done.stderr.partition("broken.prototxt at batch 1: NetcError")[2]
    assert 'type: "Unheard"' in whole_error
    assert str(ROOT / "netc") in whole_error


def test_a_worker_that_hangs_or_crashes_is_reported(benchmarks):
    with benchmarks("workers").Worker("sleep") as worker:
        assert worker.start(time.sleep, 600).result(time.monotonic()) is None
    assert worker.failure == "out of time"
    with benchmarks("workers").Worker("exit") as worker:
        assert worker.start(os._exit, 1).result(time.monotonic() + 600) is None
    assert worker.failure == "crashed"


@pytest.mark.parametrize(
    ("name", "linear_layers", "millions"),
    [
        ("squeezenet", 26, 1.2),
        ("alexnet", 8, 61.0),
        ("mobilenet", 28, 4.2),
        ("resnet50", 54, 25.5),
        ("googlenet", 58, 7.0),
        ("vgg19", 19, 143.7),
        ("densenet121", 121, 7.9),
    ],
)
def test_a_generated_network_has_the_published_size(
    benchmarks, model, name, linear_layers, millions
):
    graph = netc.compile(model(benchmarks("networks").prototxt(name)), target="ir", opt=0).graph
    weights = [node.inputs[1].type.size for node in graph.find(ops.Conv) + graph.find(ops.Linear)]
    assert (len(weights), round(sum(weights) / 1e6, 1)) == (linear_layers, millions)
