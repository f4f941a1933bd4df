"""Random networks give the same numbers at every level, in every target, and in real Caffe.

NETC_RANDOM_NETS=400 tries that many in each test.
"""

import os
import subprocess
from pathlib import Path

import pytest
from frontends.caffe.random_nets import random_net
from frontends.caffe.recordings import recording
from pictures import pictures
from support import assert_close, assert_keeps_numbers, oracle, random_inputs

import netc


def seeds(usual, first=0):
    return range(first, first + int(os.environ.get("NETC_RANDOM_NETS", usual)))


def cases(**counts):
    """Each target gets networks of its own."""
    numbered = enumerate(counts.items(), 1)
    return [(target, seed) for i, (target, usual) in numbered for seed in seeds(usual, 10_000 * i)]


@pytest.mark.parametrize(("target", "seed"), cases(ir=30, onnx=30, torch=20, triton=2))
def test_levels_and_targets_agree(model, target, seed):
    path = model(random_net(seed, forks=True))
    for opt in (0, 2) if seed % 2 else (1, 2):
        assert_keeps_numbers(path, target=target, opt=opt)


@pytest.mark.parametrize(("target", "seed"), cases(onnx=20, torch=10))
def test_symbolic_sizes_give_what_fixed_ones_do(model, target, seed):
    path, free_shape, references = resizable_net(model, seed)
    free = netc.compile(path, input_shapes={"data": free_shape}, target=target, opt=2)
    for fixed in references:
        inputs = random_inputs(fixed)
        assert_close(free.run(inputs), fixed.run(inputs))


@pytest.mark.parametrize(("target", "seed"), cases(onnx=8, torch=4, c=3))
def test_bars_and_flat_areas_in_a_large_frame(model, target, seed):
    path, _, (_, reference) = resizable_net(model, seed, growth=(0, 180, 320))
    built = netc.compile(path, input_shapes=reference.inputs, target=target, opt=2)
    for x in pictures(random_inputs(reference)["data"]):
        assert_close(built.run({"data": x}), reference.run({"data": x}))


def resizable_net(model, seed, growth=(1, 3, 2)):
    """The first net of this seed whose weights take any size, and its builds at two sizes.

    The second is larger by `growth` in the batch, the height and the width.
    """
    for attempt in range(100):
        path = model(random_net(100 * seed + attempt, forks=True, symbolic=True))
        declared = netc.compile(path, target="ir", opt=0)
        batch, channels, height, width = declared.inputs["data"]
        free_shape, other_shape = (
            ("N", channels, "H", "W"),
            (batch + growth[0], channels, height + growth[1], width + growth[2]),
        )
        if sized(path, free_shape, "pinned-size"):
            other = sized(path, other_shape, "shape-mismatch", "weights-mismatch")
            if other:
                return path, free_shape, (declared, other)
    pytest.fail("no net took another size")


def sized(path, shape, *excuses):
    """The compiled model, or None where it has one of these excuses for not taking that shape."""
    try:
        return netc.compile(path, input_shapes={"data": shape}, target="ir", opt=0)
    except netc.NetcError as failure:
        errors = [found for found in failure.diagnostics if found.severity == "error"]
        assert {found.code for found in errors} <= set(excuses)
        return None


def test_real_caffe_agrees(model):
    paths = [model(random_net(seed), name=f"{seed}.prototxt") for seed in seeds(25)]
    script = Path(__file__).with_name("run_caffe.py")
    subprocess.run([oracle("CAFFE_PYTHON"), script, *paths], check=True)
    for path in paths:
        inputs, expected = recording(path)
        for file, target in ((path, "onnx"), (path.with_suffix(".caffemodel"), "ir")):
            assert_close(netc.compile(file, target=target, opt=2).run(inputs), expected)
