"""Single layers are right at the edges of every microkernel, tile and band, on each engine."""

from itertools import cycle, product

import pytest
from harness import Harness, Layer, Trial
from targets.c.programs import NATIVE, WIDEST, Program, assert_same_bits

from netc.ir.schedule import Engine

# Around each number of vectors of 4, 8 and 16 floats, and around a block of 64.
FILTERS = (1, 4, 5, 8, 9, 12, 13, 16, 17, 24, 25, 32, 33, 48, 49, 63, 64, 65, 97, 129)


def on(layer, name, **config):
    return Trial(layer, Engine(name, tuple(config.items())))


def microkernels():
    """A microkernel takes 3 to 8 pixels, so 17 leave each remainder after one and after two."""
    for filters, pixels in zip(cycle(FILTERS), [*range(1, 18)] * 3):
        yield on(Layer(7, filters, pixels, 1), "direct")
    for channels, filters, pixels in zip(
        (63, 64, 65, 129), (33, 64, 65, 97), (1, 2, 3, 5), strict=True
    ):
        for kernel in (1, 3):
            layer = Layer(channels, filters, pixels, pixels, kernel, pad=kernel // 2, zeros=50)
            yield on(layer, "sparse")
    for channels, filters, batch in (127, 15, 1), (128, 16, 7), (129, 17, 8), (257, 513, 9):
        yield on(Layer(channels, filters, 1, 1, batch=batch, zeros=50), "linear")


def tiles():
    """The result is a whole number of tiles high or wide, and one less or more the other way."""
    pairs = [(k, n - k + 1) for n in range(4, 9) for k in range(2, n)]
    for (kernel, tile), filters in zip(pairs, FILTERS, strict=True):
        for pad, sides in (0, (2 * tile, tile + 1)), (kernel // 2, (tile - 1, 2 * tile)):
            height, width = (max(side + kernel - 1 - 2 * pad, 1) for side in sides)
            layer = Layer(17, filters, height, width, kernel, pad=pad, batch=2)
            yield on(layer, "winograd", tile=tile)
    for kernel, stride, tile in (3, 2, 4), (7, 2, 3), (11, 4, 6):
        yield on(Layer(3, 20, 29, 31, kernel, stride, pad=1), "winograd", tile=tile)


def bands():
    """A band is one row, a few with a shorter last one, an image, or two of three images."""
    layer = Layer(12, 40, 7, 5, kernel=3, pad=1, batch=3, zeros=50)
    forms = layer, layer._replace(has_prologue=1), layer._replace(pad=0)
    for pixels, form in product((1, 15, 35, 70), forms):
        for name in ("direct", "sparse", "winograd"):
            yield on(form, name, pixels=pixels)
    for pixels in (1, 15, 70):
        yield on(layer._replace(stride=2, dilation=2, groups=4), "direct", pixels=pixels)
        yield on(layer._replace(channels=3), "direct", pixels=pixels)
        yield on(layer._replace(stride=2, is_transposed=1), "deconv", pixels=pixels)


def rows():
    for channels, width in zip(FILTERS[2:], cycle(range(1, 14))):
        layer = Layer(channels, channels, 3, width, 3, 1 + channels % 2, pad=1, groups=channels)
        yield on(layer, "depthwise")
        yield on(layer._replace(kernel=5, pad=2), "depthwise")
        yield on(layer._replace(kernel=4, is_transposed=1), "depthwise_deconv")


TRIALS = [*microkernels(), *tiles(), *bands(), *rows()]


@pytest.fixture(scope="module")
def harness():
    return Harness(TRIALS)


def too_wrong(errors):
    """Winograd's transforms of eight points lose about two digits."""
    limits = (1e-4 if trial.engine.name == "winograd" else 2e-6 for trial in TRIALS)
    return [each for each in zip(TRIALS, errors, limits, strict=True) if not each[1] <= each[2]]


@pytest.mark.parametrize("isa", sorted({WIDEST, NATIVE}))
def test_each_layer_runs_on_the_engine_that_was_forced_and_is_right(harness, isa):
    results = harness.run(isa)
    for (_, engine), result in zip(TRIALS, results, strict=True):
        name, *settings = result.engine.replace("(", " ").replace(",", "").rstrip(")").split()
        assert name == engine.name and result.seconds > 0
        assert {f"{key}={value}" for key, value in engine.config} <= set(settings)
    assert too_wrong([result.error for result in results]) == []


def test_neon(harness, tmp_path):
    (outputs,) = Program(harness.compiled, tmp_path, "neon", flags=("-O1",))([harness.inputs])
    assert too_wrong(harness.errors(outputs)) == []


def test_threads_change_no_bit(harness):
    alone, shared = (harness.compiled.load(threads=n)(harness.inputs) for n in (1, 3))
    assert_same_bits([shared], [alone])


def test_an_engine_that_cannot_run_a_layer_is_refused():
    with pytest.raises(ValueError, match="cannot run"):
        Harness([on(Layer(8, 8, 9, 9, kernel=3, dilation=2), "winograd")])
