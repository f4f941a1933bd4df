"""`fold-scales` leaves less arithmetic ahead of each rounding, and the same bytes but for ties."""

import numpy as np
import pytest

from netc.ir import DType, Graph, Origin, Tensor, interpreter, ops
from netc.passes.quantize import fold_scales

RANDOM = np.random.default_rng(0)
SHAPE = (2, 4, 9, 9)
FEED = {"x": RANDOM.normal(size=SHAPE).astype("f"), "r": RANDOM.integers(0, 256, SHAPE, np.uint8)}
GAIN, BIAS = (RANDOM.uniform(0.5, 2, (4, 1, 1)).astype("f") for _ in range(2))


def folded(write, scale=0.02, zero=0):
    """The kinds of op that are left of quantize(write(x * gain + bias, dequantize(r)))."""
    graph = Graph("net")

    def grid(scale, zero):
        scales = graph.constant(np.full((4, 1, 1), scale))
        return scales, graph.constant(np.full((4, 1, 1), zero), DType.UINT8)

    with graph.at(Origin("y", "Test", None)):
        x, r = (graph.add_input(name, Tensor.of(array)) for name, array in FEED.items())
        y = write(x * GAIN + BIAS, lambda: ops.Dequantize()(r, *grid(0.01, 100)))
        graph.add_output("y", ops.Quantize()(y, *grid(scale, zero)))
    before = interpreter.run(graph, FEED)
    assert fold_scales.run(graph, None)
    for name, after in interpreter.run(graph, FEED).items():
        difference = np.abs(after.astype(float) - before[name])
        assert difference.max() <= 1 and difference.mean() < 0.01
    return " ".join(node.op.kind for node in graph.operations)


def test_a_relu_and_a_residual_cost_one_product_and_one_sum():
    assert folded(lambda x, r: ops.ReLU()(r() + x)) == "Mul Add Cast Mul Add Saturate"


def test_the_scale_passes_through_a_leaky_relu():
    assert folded(lambda x, r: ops.ReLU(0.1)(x), zero=20) == "Mul Add ReLU Add Saturate"


def test_a_relu_stays_where_the_zero_point_leaves_room_below_it():
    assert folded(lambda x, r: ops.ReLU()(x), zero=20) == "Mul Add ReLU Add Saturate"


@pytest.mark.parametrize(
    ("high", "kinds"), [(6, "Mul Add Saturate"), (3, "Mul Add Clip Mul Saturate")]
)
def test_a_clip_goes_only_if_the_rounding_clips_as_much(high, kinds):
    assert folded(lambda x, r: ops.Clip(0, high)(x)) == kinds


def test_a_negative_gain_does_not_pass_through_a_relu():
    kinds = folded(lambda x, r: ops.ReLU()(x) * -GAIN, zero=255)
    assert kinds == "Mul Add ReLU Mul Add Saturate"


def test_a_value_that_is_also_needed_as_it_is_stays():
    def write(x, r):
        x.graph.add_output("x", x)
        return x

    assert folded(write) == "Mul Add Mul Saturate"
