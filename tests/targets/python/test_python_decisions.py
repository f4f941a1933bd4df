"""What rounds or compares gives the same on a GPU, whose division is not exact."""

import catalogue
import numpy as np
import pytest
from support import assert_close, data, layer

import netc
from netc.ir import ops

torch = pytest.importorskip("torch")


class LikeCuda(torch.overrides.TorchFunctionMode):
    """PyTorch's CUDA kernel multiplies by the reciprocal of a divisor that is on the host."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function.__name__ in ("div", "__truediv__") and not np.ndim(args[1]) and not kwargs:
            dtype = torch.result_type(args[0], 1.0)
            return args[0] * torch.as_tensor(args[1], dtype=dtype).reciprocal()
        return function(*args, **kwargs or {})


@pytest.fixture
def cuda_division(monkeypatch):
    """In Triton `/` is approximate, and only `div_rn` is not."""
    interpreter = pytest.importorskip("triton.runtime.interpreter")

    def approximate(builder, a, b):
        return builder.binary_op(a, b, lambda x, y: x * (1 / y))

    monkeypatch.setattr(interpreter.InterpreterBuilder, "create_fdiv", approximate)
    with LikeCuda():
        yield


def test_the_stand_in_moves_a_floor(cuda_division):
    whole = torch.arange(1.0, 100)
    assert not torch.equal(whole * 7 / 7, whole)


@pytest.mark.parametrize("target", ["torch", "triton"])
@pytest.mark.parametrize(
    ("kind", "channels", "settings"),
    [
        ("ROIPooling", 2, "roi_pooling_param { pooled_h: 7 pooled_w: 7 spatial_scale: 1 }"),
        (
            "PSROIPooling",
            49,
            "psroi_pooling_param { output_dim: 1 group_size: 7 spatial_scale: 1 }",
        ),
    ],
)
def test_regions_keep_their_bins(model, cuda_division, target, kind, channels, settings):
    path = model(
        data(1, channels, 2, 64), data(64, 5, name="rois"), layer("y", kind, "data rois", settings)
    )
    inputs = {
        "data": np.random.default_rng(0).normal(size=(1, channels, 2, 64)).astype(np.float32),
        "rois": np.float32([(0, 0, 0, right, 1) for right in range(64)]),
    }
    expected = netc.compile(path, target="ir", opt=0).run(inputs)
    assert_close(netc.compile(path, target=target, opt=2).run(inputs), expected)


@pytest.mark.parametrize("target", ["torch", "triton"])
@pytest.mark.parametrize("kind", ["DetectionOutput", "Proposal", "Interp", "ArgMax"])
def test_other_layers_that_choose(cuda_division, tmp_path, target, kind):
    exact = catalogue.compile_sample(kind, tmp_path, target="ir", opt=0)
    inputs = catalogue.sample_inputs(exact)
    compiled = catalogue.compile_sample(kind, tmp_path, target=target, opt=2)
    assert_close(compiled.run(inputs), exact.run(inputs))


PLUGIN = """
from netc.plugin import lowers, ops

@lowers("Quotient")
def quotient(layer, x):
    return x / 41

@lowers("Whole")
def whole(layer, x):
    return ops.Floor()(ops.Max()(x, 0))
"""


@pytest.mark.parametrize("target", ["torch", "triton"])
def test_a_division_is_exact_only_where_a_decision_follows(model, tmp_path, cuda_division, target):
    (plugin := tmp_path / "quotient.py").write_text(PLUGIN)
    path = model(data(1, 64), layer("q", "Quotient", "data"), layer("y", "Whole", "q"))
    whole, options = np.arange(64, dtype=np.float32)[None], {"plugins": [plugin], "opt": 2}
    got = netc.compile(path, target=target, **options).run({"data": whole * 41})
    assert (got["y"] == whole).all()
    plain = netc.compile(path, target=target, outputs=["q"], **options)
    assert " / 41.0" in plain.save(tmp_path / "m.py")[0].read_text()


def test_fx_can_trace_an_exact_division(model, tmp_path):
    (plugin := tmp_path / "quotient.py").write_text(PLUGIN)
    path = model(data(1, 64), layer("q", "Quotient", "data"), layer("y", "Whole", "q"))
    net = netc.compile(path, target="torch", plugins=[plugin]).load()
    whole = torch.arange(64.0)[None]
    assert torch.equal(torch.fx.symbolic_trace(net)(whole * 41), whole)


@pytest.mark.parametrize(("device", "widens"), [("cpu", True), ("mps", False)])
def test_an_exact_division_asks_for_no_float64_where_there_is_none(device, widens):
    from netc.targets.python import runtime

    class Placed(torch.Tensor):
        @classmethod
        def __torch_function__(cls, function, types, args=(), kwargs=None):
            asked.extend(args[1:] if function.__name__ == "to" else ())
            return super().__torch_function__(function, types, args, kwargs)

    asked, Placed.device = [], torch.device(device)
    assert runtime.divide(torch.tensor(6.0).as_subclass(Placed), 3).item() == 2
    assert (torch.float64 in asked) == widens


def crowd(seed, count):
    """Boxes around a few objects, as a detector proposes them."""
    random = np.random.default_rng(seed)
    centres = random.uniform(0, 600, (40, 2))[random.integers(40, size=count)]
    low = (centres + random.normal(0, 12, (count, 2))).round()
    return np.float32([np.hstack([low, low + random.integers(40, 80, (count, 2))])])


CHAIN = np.float32([[(n, 0, n + 10, 10) for n in range(200)]])  # each suppresses the next alone


@pytest.mark.parametrize(
    ("boxes", "limit", "most_waits"),
    [
        (crowd(0, 3000), 300, 6),
        (np.concatenate([crowd(1, 200), crowd(2, 200), CHAIN]), None, 9),
        (np.concatenate([crowd(3, 200), CHAIN]), 7, 9),
        (crowd(4, 5), 300, 3),
    ],
)
def test_suppression_seldom_waits_for_the_device(boxes, limit, most_waits):
    from netc.targets.python import runtime

    class Waits(torch.overrides.TorchFunctionMode):
        count = 0

        def __torch_function__(self, function, types, args=(), kwargs=None):
            self.count += function.__name__ in ("__bool__", "item", "nonzero", "tolist")
            return function(*args, **kwargs or {})

    candidates = np.random.default_rng(0).random(boxes.shape[:2]) < 0.98
    with Waits() as waits:
        kept = runtime.non_max_suppression(*map(torch.tensor, (boxes, candidates)), 0.7, limit)
    assert (kept.numpy() == ops.NonMaxSuppression(0.7, limit).evaluate(boxes, candidates)).all()
    assert 0 < waits.count <= most_waits
