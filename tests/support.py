"""What the tests share. A test writes a small prototxt, and the fillers give it weights."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import netc

ROOT = Path(__file__).parent.parent

WEIGHTS = 'weight_filler { type: "xavier" } bias_filler { type: "gaussian" std: 0.5 }'


def data(*shape, name="data"):
    dims = " ".join(f"dim: {dim}" for dim in shape or (2, 3, 8, 8))
    return layer(name, "Input", "", f"input_param {{ shape {{ {dims} }} }}")


def layer(name, type, bottoms, body="", tops=None):
    """One line of prototxt. Blob names are separated by spaces, and the top defaults to `name`."""
    wiring = [f'bottom: "{blob}"' for blob in bottoms.split()]
    wiring += [f'top: "{blob}"' for blob in (name if tops is None else tops).split()]
    return f'layer {{ name: "{name}" type: "{type}" {" ".join(wiring)} {body} }}\n'


def conv(name, bottom, filters=4, settings="kernel_size: 3", *, type="Convolution", extra=""):
    body = f"convolution_param {{ num_output: {filters} {settings} {WEIGHTS} }} {extra}"
    return layer(name, type, bottom, body)


def inner_product(name, bottom, outputs=5, settings=""):
    body = f"inner_product_param {{ num_output: {outputs} {settings} {WEIGHTS} }}"
    return layer(name, "InnerProduct", bottom, body)


def pool(name, bottom, settings="pool: MAX kernel_size: 3 stride: 2"):
    return layer(name, "Pooling", bottom, f"pooling_param {{ {settings} }}")


def blob(values):
    """A weight written into the prototxt, for what no filler gives."""
    array = np.asarray(values, np.float32)
    dims = " ".join(f"dim: {dim}" for dim in array.shape)
    return f"blobs {{ shape {{ {dims} }} data: {array.ravel().tolist()} }} "


def batch_norm(name, bottom, channels=4, tops=None):
    """With statistics that are not neutral, and a moving-average factor that is not 1."""
    random = np.random.default_rng(list(name.encode()))
    statistics = blob(random.normal(size=channels)) + blob(random.uniform(1, 4, channels))
    return layer(name, "BatchNorm", bottom, statistics + blob([2]), tops)


def scale(name, bottom, tops=None):
    fillers = 'filler { type: "uniform" min: 0.5 max: 2 } bias_filler { type: "gaussian" }'
    return layer(name, "Scale", bottom, f"scale_param {{ bias_term: true {fillers} }}", tops)


def random_inputs(compiled, seed=0, **sizes):
    """`sizes` gives the symbols their values."""
    random = np.random.default_rng(seed)
    return {
        name: random.normal(size=[sizes.get(dim, dim) for dim in shape]).astype(np.float32)
        for name, shape in compiled.inputs.items()
    }


def kinds(compiled):
    return [node.op.kind for node in compiled.graph.operations]


def assert_close(got, expected, tolerance=1e-4):
    """Each output agrees to `tolerance` times its largest magnitude."""
    assert got.keys() == expected.keys()
    for name, wanted in expected.items():
        assert got[name].shape == wanted.shape, name
        largest = float(np.abs(wanted[np.isfinite(wanted)]).max(initial=1e-3))
        np.testing.assert_allclose(
            got[name], wanted, rtol=0, atol=tolerance * largest, err_msg=name
        )


def assert_keeps_numbers(path, sizes=None, tolerance=1e-4, **options):
    """Compiles with `options`, and checks the result against the unoptimised IR. Returns it."""
    how = ("target", "opt", "passes", "dtype", "opset", "engines", "device", "tf32")
    network = {name: value for name, value in options.items() if name not in how}
    reference = netc.compile(path, target="ir", opt=0, **network)
    compiled = netc.compile(path, **{"target": "ir", **options})
    inputs = random_inputs(reference, **(sizes or {}))
    assert_close(compiled.run(inputs), reference.run(inputs), tolerance)
    return compiled


def refusal(path, **options):
    """The errors that compiling gives."""
    with pytest.raises(netc.NetcError) as failure:
        netc.compile(path, **{"target": "ir", **options})
    return [found for found in failure.value.diagnostics if found.severity == "error"]


def command(*words, **settings):
    """Runs `netc` as a process of its own."""
    words = [sys.executable, "-m", "netc", *map(str, words)]
    return subprocess.run(words, capture_output=True, text=True, **settings)


def oracle(variable):
    """The Python of real Caffe or Caffe2, from CAFFE_PYTHON or CAFFE2_PYTHON. Skips without it."""
    return os.environ.get(variable) or pytest.skip(f"{variable} is not set")
