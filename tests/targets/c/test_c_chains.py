"""Layers that take turns on a large tensor give the bits that they give one after the other."""

import re

import pytest
from support import assert_close, conv, data, layer, pool, random_inputs, scale
from targets.c.programs import SANITIZE, Program, assert_same_bits

import netc
from netc.targets.c import chains, engines

ANY_SIZE = {"data": ("N", 3, "H", "W")}
THREE, ONE = "kernel_size: 3 pad: 1", "kernel_size: 1"
DEEP = [
    data(1, 3, 24, 24),
    conv("stem", "data", 40, THREE) + layer("a", "ReLU", "stem"),
    conv("left", "a", 24, ONE) + conv("right", "a", 40, THREE),
    layer("fire", "Concat", "left right") + layer("b", "ReLU", "fire"),
    conv("wide", "b", 64, f"{THREE} group: 64") + conv("back", "wide", 64, ONE),
    layer("sum", "Eltwise", "back b") + layer("c", "LRN", "sum"),
    pool("d", "c", "pool: MAX kernel_size: 3 stride: 2"),
    scale("norm", "d") + conv("more", "norm", 16, "kernel_size: 3 dilation: 2 pad: 2"),
    layer("dense", "Concat", "d more"),
    conv("up", "dense", 24, "kernel_size: 4 stride: 2 pad: 3", type="Deconvolution"),
    conv("upper", "up", 24, "kernel_size: 5 stride: 2 pad: 1 group: 24", type="Deconvolution"),
    conv("skip", "upper", 48, "kernel_size: 2 stride: 3 pad: 3"),
    pool("e", "skip", "pool: AVE kernel_size: 3 pad: 1"),
    pool("f", "e", "pool: AVE kernel_size: 3 pad: 1"),
    layer("prob", "Softmax", "f") + conv("box", "e", 4, ONE) + conv("early", "a", 5, THREE),
    pool("mean", "prob", "pool: AVE global_pooling: true"),
    layer("gated", "Axpy", "mean f skip") + conv("last", "gated", 8, THREE),
]


def links(compiled, tmp_path):
    """The number of steps of each chain."""
    source, *_ = compiled.save(tmp_path / "m.c")
    return [*map(int, re.findall(r"(\d+), is_large_\d+, links", source.read_text()))]


@pytest.fixture
def deep(model, monkeypatch):
    """Compiles the deep net with the smallest bands, and gives inputs of several sizes."""
    monkeypatch.setattr(engines, "_BAND_BYTES", 1)

    def compile(target, **options):
        compiled = netc.compile(model(*DEEP), target=target, input_shapes=ANY_SIZE, **options)
        sizes = [(3, 40, 37), (1, 83, 61), (19, 9, 11), (1, 8, 8), (1, 9, 400)]
        return compiled, [random_inputs(compiled, N=n, H=h, W=w) for n, h, w in sizes]

    return compile


@pytest.mark.parametrize("engine", ["sparse", "winograd"])
def test_a_chain_keeps_the_bits_on_any_threads(deep, tmp_path, monkeypatch, engine):
    compiled, samples = deep("c", opt=2, engines=[engine])
    monkeypatch.setattr(chains, "LARGE_BYTES", 2**50)
    expected = [*map(compiled.load(threads=1), samples)]
    monkeypatch.setattr(chains, "LARGE_BYTES", 1)
    assert f"{engine}(" in compiled.ir and max(links(compiled, tmp_path)) > 12
    for threads in (1, 3):
        assert_same_bits([*map(compiled.load(threads=threads), samples)], expected)


def test_a_chain_stays_within_its_windows(deep, tmp_path, monkeypatch):
    monkeypatch.setattr(chains, "LARGE_BYTES", 1)
    (compiled, samples), (reference, _) = deep("c", opt=2), deep("ir", opt=0)
    got = Program(compiled, tmp_path, flags=SANITIZE)(samples, threads=2)
    assert_close(got[0], reference.run(samples[0]))


@pytest.mark.parametrize(
    ("shape", "middle", "expected"),
    [
        ((1, 3, 400, 400), pool("b", "a"), [3]),
        ((300, 3, 24, 24), pool("b", "a"), [3]),
        ((1, 3, 40, 40), pool("b", "a"), []),
        ((1, 3, 400, 400), layer("b", "Permute", "a", "permute_param { order: [0, 1, 3] }"), []),
        ((1, 3, 100, 100), conv("w", "a", 512, THREE) + conv("b", "w", 512, THREE), []),
    ],
    ids=["frame", "batch", "small", "transposed", "weights"],
)
def test_where_chains_form(model, tmp_path, shape, middle, expected):
    path = model(data(*shape), conv("a", "data", 64, THREE), middle, conv("c", "b", 8, THREE))
    compiled = netc.compile(path, target="c", opt=2, engines=["direct"], outputs=["c"])
    assert links(compiled, tmp_path) == expected
