import pytest
from support import assert_keeps_numbers, conv, data, layer, pool, scale

from netc.passes.schedule import fusion

LARGE = data(2, 24, 113, 109)
DEPTHWISE = conv("d", "data", 24, "kernel_size: 3 pad: 1 group: 24")
MIX = conv("y", "d", 40, "kernel_size: 1")


@pytest.fixture
def kinds(model):
    def check(*layers):
        compiled = assert_keeps_numbers(model(*layers), target="c", opt=2)
        return [step.kind for step in fusion.steps(compiled.graph).values()]

    return check


@pytest.mark.parametrize(
    "window",
    [
        DEPTHWISE + layer("r", "ReLU", "d", tops="d"),
        DEPTHWISE + layer("t", "TanH", "d", tops="d") + scale("s", "d", tops="d"),
        pool("d", "data"),
    ],
    ids=["relu", "map", "pooling"],
)
def test_a_window_runs_within_the_convolution_after_it(kinds, window):
    assert kinds(LARGE, window, MIX, layer("z", "ReLU", "y")) == ["separable"]


@pytest.mark.parametrize(
    "layers",
    [
        (data(2, 24, 9, 9), DEPTHWISE, MIX),
        (LARGE, DEPTHWISE, conv("y", "d", 40, "kernel_size: 3")),
        (LARGE, DEPTHWISE, conv("y", "d", 40, "kernel_size: 1 pad: 1")),
        (LARGE, DEPTHWISE, MIX, layer("other", "TanH", "d")),
        (LARGE, DEPTHWISE, conv("y", "d", 24, "kernel_size: 1"), layer("z", "Eltwise", "y d")),
        (LARGE, DEPTHWISE.replace('"d"', '"e"'), layer("d", "Eltwise", "e data"), MIX),
        (LARGE, conv("d", "data", 48, "kernel_size: 3 group: 24"), MIX),
    ],
    ids=["small", "wide", "padded", "shared", "residual", "sum-between", "multiplier"],
)
def test_it_stays_apart(kinds, layers):
    assert "separable" not in kinds(*layers)
