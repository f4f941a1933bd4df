"""The pass `quantize`: what it rounds, how near it stays, and what it leaves alone."""

import numpy as np
import pytest
from support import batch_norm, blob, conv, data, inner_product, kinds, layer, pool, scale

import netc
from netc.ir import DType, interpreter, ops

SAME = "kernel_size: 3 pad: 1"
IMAGE = data(1, 3, 12, 12)


def relu(name, body=""):
    return layer(f"{name}/relu", "ReLU", name, body, tops=name)


NETS = {
    "chain": (conv("a", "data", 8), relu("a"), pool("p", "a"), inner_product("y", "p")),
    "residual": (
        *(conv("a", "data", 8), relu("a"), conv("b", "a", 8, SAME)),
        *(layer("s", "Eltwise", "a b"), relu("s"), conv("y", "s")),
    ),
    "dense": (
        *(conv("a", "data"), relu("a"), conv("b", "a", 4, SAME), layer("c", "Concat", "a b")),
        *(batch_norm("n", "c", 8), scale("m", "n"), relu("m"), conv("d", "m", 4, SAME)),
        *(layer("e", "Concat", "c d"), batch_norm("o", "e", 12), relu("o"), conv("y", "o")),
    ),
    "separable": (
        *(conv("a", "data", 8), layer("r", "PReLU", "a"), conv("d", "r", 8, f"{SAME} group: 8")),
        *(relu("d", "relu_param { negative_slope: 0.1 }"), conv("g", "d", 8, f"{SAME} group: 2")),
        *(layer("h", "ShuffleChannel", "g", "shuffle_channel_param { group: 2 }"), conv("y", "h")),
    ),
    "float between": (
        *(conv("a", "data", 8), relu("a"), layer("n", "LRN", "a"), conv("b", "n", 8)),
        *(layer("t", "TanH", "b"), pool("p", "t", "pool: AVE kernel_size: 2"), conv("y", "p")),
    ),
    "float layer": (conv("a", "data", 1), conv("b", "a", 1), conv("c", "b"), conv("y", "c")),
    "padded 1x1": (
        conv("a", "data"),
        conv("b", "a", 4, "kernel_size: 1 pad: 1 stride: 2"),
        conv("y", "b"),
    ),
}


def pictures(count, shape=(1, 3, 12, 12), seed=0):
    """Smooth, as photographs are, so that neighbouring pixels are correlated."""
    noise = np.random.default_rng(seed).normal(size=(count, *shape))
    return (noise.cumsum(-1).cumsum(-2) / 6).astype(np.float32)


@pytest.fixture
def quantized(model, tmp_path):
    def build(*layers, samples=None, **options):
        (folder := tmp_path / "samples").mkdir(exist_ok=True)
        for index, sample in enumerate(pictures(24) if samples is None else samples):
            np.save(folder / f"{index:02}.npy", sample)
        path = model(*layers)
        compiled = netc.compile(path, **{"target": "ir", **options}, dtype="int8", calibrate=folder)
        return compiled, netc.compile(path, target="ir", opt=0)

    return build


def error(run, source, inputs=None, output="y"):
    inputs = pictures(8, seed=1) if inputs is None else inputs
    got, wanted = ([each({"data": x})[output] for x in inputs] for each in (run, source.run))
    return np.linalg.norm(np.subtract(got, wanted, dtype=float)) / np.linalg.norm(
        np.float64(wanted)
    )


def findings(compiled):
    return compiled.job.context.calibration.findings


@pytest.mark.parametrize("target", ["ir", "onnx"])
@pytest.mark.parametrize("name", NETS)
def test_it_stays_near_the_source_with_no_layer_given_up(quantized, name, target):
    compiled, source = quantized(IMAGE, *NETS[name], target=target)
    assert "IntegerConv" in kinds(compiled)
    assert findings(compiled).left_in_float == []
    assert 0 < error(compiled.run, source) < 0.04
    assert {x.dtype for x in (compiled.graph.inputs | compiled.graph.outputs).values()} == {
        "float32"
    }


@pytest.mark.parametrize("name", NETS)
def test_the_runtimes_run_the_onnx_as_the_interpreter_does(quantized, name, tmp_path):
    onnx, onnxruntime, openvino = map(pytest.importorskip, ("onnx", "onnxruntime", "openvino"))
    compiled, _ = quantized(IMAGE, *NETS[name], target="onnx")
    compiled.save(path := tmp_path / "int8.onnx")
    onnx.checker.check_model(path, full_check=True)
    settings = onnxruntime.SessionOptions()
    settings.optimized_model_filepath = str(tmp_path / "fused.onnx")
    feed = {"data": pictures(1)[0]}
    results = (
        onnxruntime.InferenceSession(path, settings).run(None, feed),
        openvino.compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})(feed).to_tuple(),
    )
    wanted = interpreter.run(compiled.graph, feed)["y"]
    for (got,) in results:
        assert np.linalg.norm(got - wanted) < 0.02 * np.linalg.norm(wanted)
    fused = [node.op_type for node in onnx.load(tmp_path / "fused.onnx").graph.node]
    assert fused.count("QLinearConv") == kinds(compiled).count("IntegerConv") - (name != "chain")


def test_two_products_of_an_onnx_convolution_fit_in_16_bits(quantized):
    compiled, _ = quantized(IMAGE, *NETS["separable"], target="onnx")
    largest = [np.abs(x.inputs[1].array).max() for x in compiled.graph.find(ops.IntegerConv)]
    assert largest == [64, 127, 64, 64]


def test_activations_stay_8_bits_through_pooling_and_flattening(quantized):
    compiled, _ = quantized(IMAGE, *NETS["chain"], target="onnx")
    assert kinds(compiled) == [
        *("Quantize", "IntegerConv", "Mul", "Add", "ReLU", "Quantize", "MaxPool", "Reshape"),
        *("IntegerLinear", "Mul", "Add"),
    ]


def test_the_readers_of_a_concat_share_its_bytes(quantized):
    compiled, _ = quantized(IMAGE, *NETS["dense"])
    assert {node.output.dtype for node in compiled.graph.find(ops.Concat)} == {DType.UINT8}
    assert all(x.inputs[0].produced_by(ops.Dequantize) for x in compiled.graph.find(ops.Scale))


def test_an_output_and_the_input_are_read_unrounded(quantized):
    layers = conv("a", "data", 3, SAME), conv("b", "a", 3, SAME), layer("y", "Eltwise", "data b")
    compiled, _ = quantized(IMAGE, *layers, outputs=["a", "y"])
    assert kinds(compiled).count("IntegerConv") == 2
    assert "Dequantize" not in kinds(compiled)


@pytest.mark.parametrize("target", ["ir", "onnx"])
def test_channels_of_very_different_ranges_all_keep_their_precision(quantized, target):
    ranges = np.geomspace(1e-3, 1e3, 4)
    compiled, source = quantized(
        *(IMAGE, conv("a", "data"), layer("s", "Scale", "a", blob(ranges)), relu("s")),
        *(pool("p", "s"), layer("t", "Scale", "p", blob(1 / ranges)), conv("y", "t")),
        target=target,
    )
    assert findings(compiled).left_in_float == []
    assert error(compiled.run, source) < 0.03


def test_pixels_that_were_bytes_lose_nothing(quantized):
    samples = np.random.default_rng(0).integers(0, 256, (24, 1, 3, 12, 12))
    samples = ((samples - 104) / 58).astype(np.float32)
    compiled, _ = quantized(IMAGE, conv("y", "data"), samples=samples)
    (rounding,) = compiled.graph.find(ops.Saturate)
    q = dict(interpreter.trace(compiled.graph, {"data": samples[0]}))[rounding.output]
    np.testing.assert_array_equal(q, np.rint(samples[0] * 58 + 104))


def test_rounding_against_the_samples_beats_rounding_to_nearest(quantized, monkeypatch):
    layers = IMAGE, conv("y", "data", 16, "kernel_size: 5")
    pixels = np.rint(pictures(24) * 100).clip(-120, 120)  # which lose nothing themselves

    def measured():
        compiled, source = quantized(*layers, samples=pixels)
        return error(compiled.run, source, pixels)

    fitted = measured()
    monkeypatch.setattr("netc.passes.quantize.statistics._MOST_WEIGHTS", 0)
    assert fitted < 0.5 * measured()


def differencing():
    """`b` takes the small difference of two large channels, which 8 bits of each lose."""
    taps = np.zeros((2, 3, 1, 1))
    taps[:, 0], taps[1, 1] = 1, 0.01

    def fixed(name, bottom, weights):
        settings = f"num_output: {len(weights)} kernel_size: 1 bias_term: false"
        return layer(
            name, "Convolution", bottom, f"convolution_param {{ {settings} }} {blob(weights)}"
        )

    return fixed("a", "data", taps), fixed("b", "a", [[[[-100]], [[100]]]]), conv("y", "b")


@pytest.mark.parametrize("target", ["ir", "onnx"])
def test_the_layer_that_loses_most_stays_in_float(quantized, target):
    compiled, source = quantized(IMAGE, *differencing(), target=target)
    assert "b" in findings(compiled).left_in_float
    assert "y" not in findings(compiled).left_in_float
    assert findings(compiled).error <= 0.05
    assert error(compiled.run, source) < 0.05


def test_a_wider_limit_keeps_it_in_integers(quantized):
    compiled, source = quantized(IMAGE, *differencing(), max_error=10)
    assert findings(compiled).left_in_float == []
    assert error(compiled.run, source) == pytest.approx(findings(compiled).error, rel=0.5)


def test_a_limit_that_no_layer_keeps_gives_the_float_network_and_says_so(quantized):
    compiled, source = quantized(IMAGE, *NETS["chain"], max_error=1e-9)
    assert error(compiled.run, source) < 1e-6
    assert "unused-option" in [found.code for found in compiled.diagnostics]


def test_indices_are_judged_by_the_scores_behind_them(quantized):
    compiled, _ = quantized(IMAGE, *NETS["chain"], layer("best", "ArgMax", "y"))
    assert findings(compiled).output == "y"
    assert findings(compiled).decisions == ["100% of the indices"]


@pytest.mark.parametrize("target", ["ir", "onnx"])
def test_flat_frames_and_channels_that_the_samples_leave_idle(quantized, target):
    samples = pictures(24)
    samples[:, :, 2], samples[0], samples[1] = 0, 0, 1
    compiled, source = quantized(IMAGE, *NETS["residual"], samples=samples, target=target)
    for level in (0, 0.5):
        assert error(compiled.run, source, np.full((1, 1, 3, 12, 12), level, np.float32)) < 0.1


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("target", ["ir", "onnx"])
@pytest.mark.parametrize("magnitude", [1e-42, 1e-30, 1e25])
def test_samples_of_any_magnitude(quantized, magnitude, target):
    samples = pictures(24) * np.float32(magnitude)
    compiled, source = quantized(IMAGE, *NETS["residual"], samples=samples, target=target)
    assert error(compiled.run, source, samples) < 0.05


def test_a_layer_whose_sums_could_overflow_stays_in_float(quantized):
    settings = 'num_output: 1 weight_filler { type: "constant" value: 1 }'
    wide = layer("y", "InnerProduct", "data", f"inner_product_param {{ {settings} }}")
    samples = np.sign(pictures(8, (1, 1, 200, 200)))
    compiled, _ = quantized(data(1, 1, 200, 200), wide, samples=samples)
    assert "IntegerLinear" not in kinds(compiled)


def test_integer_sums_are_exact_and_padding_adds_nothing():
    random = np.random.default_rng(0)
    q = random.integers(200, 256, (1, 4096, 1, 1), np.uint8)
    weight = random.integers(100, 128, (2, 4096, 3, 3), np.int8)
    zero = random.integers(0, 9, 4096, np.uint8)
    wanted = weight[:, :, 1, 1].astype(int) @ (q.ravel().astype(int) - zero)
    padded = ops.IntegerConv((1, 1), ((1, 1), (1, 1)), (1, 1)).evaluate(q, weight, zero)
    rows = ops.IntegerLinear().evaluate(q.reshape(1, -1), weight[:, :, 1, 1], zero)
    assert padded.ravel().tolist() == rows.ravel().tolist() == wanted.astype(np.float32).tolist()


def test_saturate_rounds_half_to_even_and_clips():
    x = np.array([-np.inf, -1, 0.5, 1.5, 2.5, 254.5, 300, np.inf, np.nan], np.float32)
    assert ops.Saturate().evaluate(x).tolist() == [0, 0, 0, 2, 2, 254, 255, 255, 0]
