"""benchmarks/gpu.py, as far as it goes without a GPU."""

import os
import re
import subprocess
import sys

from support import ROOT, batch_norm, conv, data, inner_product, layer


def test_it_draws_weights_checks_answers_and_loses_only_the_row_that_fails(model):
    layers = conv("c", "data"), batch_norm("b", "c"), inner_product("fc", "b")
    good = model(data(1, 3, 5, 5), *layers, layer("prob", "Softmax", "fc"), name="good.prototxt")
    broken = model(data(), layer("y", "Unheard", "data"), name="broken.prototxt")
    words = [
        ROOT / "benchmarks/gpu.py",
        broken,
        good,
        "--quick",
        "--draw-weights",
        "--batches",
        "2",
    ]
    environment = os.environ | {"TRITON_INTERPRET": "1"}
    done = subprocess.run([sys.executable, *words], env=environment, capture_output=True, text=True)
    assert done.returncode == 1
    assert re.search(r"\| broken \| 2 \|.*Unheard", done.stdout), done.stderr
    assert re.search(r"\| good \| 2 \|[ |]*\d\.\de-0[34] \|", done.stdout), done.stdout
