"""The kernels give the IR's numbers: in each engine and instruction set, and on any threads."""

import re

import numpy as np
import pytest
from frontends.caffe.random_nets import random_net
from pictures import pictures
from support import ROOT, assert_close, random_inputs
from targets.c.programs import NATIVE, SANITIZE, SETS, WIDEST, Program, assert_same_bits
from targets.c.sweep import sweep

import netc

ANY_SIZE = {"data": ("N", 3, "H", "W")}
SIZES = [(1, 12, 12), (3, 13, 18), (1, 41, 29), (1, 12, 12)]


def swept(model, seed, sizes=SIZES, **options):
    """The compiled sweep, inputs of each size, and the IR's answers."""
    path = model(sweep(seed))
    reference = netc.compile(path, target="ir", opt=0, input_shapes=ANY_SIZE)
    samples = [random_inputs(reference, seed, N=n, H=h, W=w) for n, h, w in sizes]
    compiled = netc.compile(path, target="c", opt=2, input_shapes=ANY_SIZE, **options)
    return compiled, samples, [*map(reference.run, samples)]


def assert_all_close(got, expected):
    for each, wanted in zip(got, expected, strict=True):
        assert_close(each, wanted)


@pytest.mark.parametrize("isa", SETS)
def test_an_instruction_set(model, tmp_path, isa):
    compiled, samples, expected = swept(model, 0, SIZES[:2])
    words = set(re.findall(r"\w+", compiled.ir))
    assert {"direct", "sparse", "winograd", "linear", "separable", "depthwise_deconv"} <= words
    assert_all_close(Program(compiled, tmp_path, isa)(samples), expected)


@pytest.mark.parametrize("isa", sorted({NATIVE, WIDEST}))
@pytest.mark.parametrize(("seed", "engine"), [(1, "direct"), (2, "sparse"), (3, "winograd")])
def test_an_engine_under_the_sanitizers_and_on_any_threads(model, tmp_path, seed, engine, isa):
    compiled, samples, expected = swept(model, seed, engines=[engine])
    assert compiled.ir.count(f"{engine}(") > swept(model, seed, [])[0].ir.count(f"{engine}(")
    program = Program(compiled, tmp_path, isa, SANITIZE)
    alone = program(samples)
    assert_all_close(alone, expected)
    for threads in (2, 5):
        assert_same_bits(program(samples, threads), alone)


def test_threads_under_the_thread_sanitizer(model, tmp_path):
    compiled, samples, expected = swept(model, 4, SIZES[1:3])
    program = Program(compiled, tmp_path, flags=("-O1", "-fsanitize=thread"), compiler="clang")
    assert_all_close(program(samples, threads=3), expected)


def test_a_detector_makes_its_priors_and_suppresses_at_any_size(tmp_path):
    path = ROOT / "examples/ssd/ssd.prototxt"
    reference = netc.compile(path, target="ir", opt=0, input_shapes=ANY_SIZE)
    sizes = [(1, 48, 64), (2, 77, 35), (1, 20, 20)]
    samples = [random_inputs(reference, N=n, H=h, W=w) for n, h, w in sizes]
    compiled = netc.compile(path, target="c", opt=2, input_shapes=ANY_SIZE)
    program = Program(compiled, tmp_path, flags=SANITIZE)
    assert_all_close(program(samples), [*map(reference.run, samples)])


@pytest.mark.parametrize(("first", "opt"), [(0, 2), (15, 2), (30, 0)])
def test_random_networks_under_the_sanitizers(model, tmp_path, first, opt):
    """Fifteen share a build, each with names of its own."""
    seeds = range(first, first + 15)
    path = model(
        *(re.sub(r'"(data|n\d+)', rf'"s{seed}_\1', random_net(seed, forks=True)) for seed in seeds)
    )
    reference = netc.compile(path, target="ir", opt=0)
    sample = random_inputs(reference)
    variants = zip(*map(pictures, sample.values()), strict=True)
    samples = [sample, *(dict(zip(sample, each, strict=True)) for each in variants)]
    program = Program(netc.compile(path, target="c", opt=opt), tmp_path, flags=SANITIZE)
    with np.errstate(all="ignore"):
        assert_all_close(program(samples, threads=2), [*map(reference.run, samples)])
