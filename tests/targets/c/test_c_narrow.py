"""The kernels of int8 give the interpreter's very bytes, and those of 16 bits its numbers."""

import re
from pathlib import Path

import numpy as np
import pytest
from frontends.caffe.random_nets import random_net
from support import assert_close, conv, data, inner_product, layer, pool, random_inputs
from targets.c.programs import NATIVE, SANITIZE, WIDEST, Program
from targets.c.sweep import sweep

import netc
from netc.ir import DType, interpreter, ops
from netc.passes.rewriter import rebuild

ANY_SIZE = {"data": ("N", 3, "H", "W")}
SIZES = [(1, 12, 12), (3, 13, 18), (1, 17, 210)]
# Their results do not depend on the order of a sum, or on a library of functions.
EXACT = (
    *(ops.Input, ops.Stored, ops.IntegerConv, ops.IntegerLinear, ops.Saturate, ops.Cast),
    *(ops.Add, ops.Sub, ops.Mul, ops.ReLU, ops.Clip, ops.Where, ops.Greater, ops.MaxPool),
    *(ops.Concat, ops.Slice, ops.Reshape, ops.Transpose, ops.Identity, ops.Output),
)


def pictures(compiled, sizes, seed=0):
    """Noise, of which the first has a black bar and the second a flat area."""
    samples = [
        random_inputs(compiled, seed + i, N=n, H=h, W=w) for i, (n, h, w) in enumerate(sizes)
    ]
    for sample, level in zip(samples, (0, 2), strict=False):
        for x in sample.values():
            x[..., : x.shape[-1] // 3] = level
    return samples


def quantised(path, folder, engines=(), **options):
    source = netc.compile(path, target="ir", opt=0, **options)
    for i, sample in enumerate(pictures(source, [(1, 16, 16)] * 12, seed=100)):
        for name, x in sample.items():
            (folder / "samples" / name).mkdir(parents=True, exist_ok=True)
            np.save(folder / f"samples/{name}/{i}.npy", x)
    settings = {"dtype": "int8", "calibrate": folder / "samples", "max_error": 100}
    return netc.compile(path, target="c", engines=engines, **settings, **options)


def assert_as_interpreted(compiled, got, samples):
    """To the bit, except after a float op whose last bit may tip a rounding to 8 bits."""
    inexact = set()
    for node in compiled.graph.nodes:
        if not isinstance(node.op, EXACT) or not inexact.isdisjoint(node.inputs):
            inexact.update(node.outputs)
    exact = [name for name, y in compiled.graph.outputs.items() if y not in inexact]
    for found, sample in zip(got, samples, strict=True):
        expected = interpreter.run(compiled.graph, sample)
        assert_close(found, expected, 2e-2)
        assert_close({x: found[x] for x in exact}, {x: expected[x] for x in exact}, 1e-6)
    return exact


def with_rounded_inputs(graph):
    """A copy in which each layer on the dot product of bfloat16 rounds what it reads."""

    def rounded(node):
        if "bf16_" not in str(node.engine):
            return None
        x, *parameters = node.inputs
        return (node.op(x.cast(DType.BFLOAT16).cast(DType.FLOAT32), *parameters),)

    graph = graph.copy()
    assert rebuild(graph, rounded)
    return graph


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    """The sweep, with a further layer on each result so that those have 8 bits too."""
    folder = tmp_path_factory.mktemp("int8")
    (path := folder / "net.prototxt").write_text(text := sweep(7))
    tops = netc.compile(path, target="ir", opt=0).outputs
    probes = (conv(f"p{x}", x, 5, "kernel_size: 1") for x in tops if len(tops[x]) == 4)
    path.write_text(text + "".join(probes))
    return quantised(path, folder, input_shapes=ANY_SIZE)


@pytest.mark.parametrize(
    ("isa", "dot"),
    [(isa, dot) for isa in ("avx512", "avx2", "neon") for dot in (0, 1)] + [("portable", 0)],
)
def test_int8_on_each_instruction_set(swept, tmp_path, isa, dot):
    if isa == "avx512" != WIDEST:
        pytest.skip("the processor has no AVX-512")
    samples = pictures(swept, SIZES[:2])
    program = Program(swept, tmp_path, isa, ("-O1", f"-DNETC_DOT={dot}"))
    kernels = set(re.findall(r"kernel = &(\w+)_int8", (tmp_path / "model.c").read_text()))
    assert kernels >= {"direct", "depthwise", "max_pool"}
    assert len(assert_as_interpreted(swept, program(samples), samples)) > 25


def test_int8_under_the_sanitizers_and_on_any_threads(swept, tmp_path):
    samples, program = pictures(swept, SIZES), Program(swept, tmp_path, WIDEST, SANITIZE)
    alone = program(samples)
    assert_as_interpreted(swept, alone, samples)
    for found, expected in zip(program(samples, threads=3), alone, strict=True):
        assert_close(found, expected, 0)


def test_random_networks_in_int8_under_the_sanitizers(model, tmp_path):
    nets = (re.sub(r'"(data|n\d+)', rf'"s{i}_\1', random_net(i, forks=True)) for i in range(50, 65))
    compiled = quantised(model(*nets), tmp_path)
    samples = pictures(compiled, [(1, 16, 16)] * 3)
    with np.errstate(all="ignore"):
        got = Program(compiled, tmp_path, NATIVE, SANITIZE)(samples, threads=2)
        assert_as_interpreted(compiled, got, samples)
    assert "IntegerConv" in compiled.ir


@pytest.mark.parametrize("flags", ["", "-DNETC_DOT=0"])
def test_the_largest_sums_do_not_saturate(model, tmp_path, monkeypatch, flags):
    """Every weight is 127 or every one -127, and every input 255 or 0."""
    filler = "convolution_param {{ num_output: 16 kernel_size: 3 weight_filler {{ value: {} }} }}"
    layers = (layer(f"y{x}", "Convolution", "data", filler.format(x)) for x in (1, -1))
    compiled = quantised(model(data(1, 256, 4, 4), *layers), tmp_path)
    program = Program(compiled, tmp_path, flags=("-O1", *flags.split()))
    samples = [{"data": np.full((1, 256, 4, 4), x, "f")} for x in (-99, 99)]
    assert assert_as_interpreted(compiled, program(samples), samples) == ["y-1", "y1"]


def test_a_large_inner_product_of_bytes_skips_zero_points(model, tmp_path):
    layers = conv("a", "data", 24), layer("r", "ReLU", "a"), pool("p", "r")
    compiled = quantised(
        model(data(2, 3, 16, 16), *layers, inner_product("y", "p", 150)),
        tmp_path,
        engines=["linear"],
    )
    samples = pictures(compiled, SIZES)
    assert assert_as_interpreted(compiled, [*map(compiled.run, samples)], samples) == ["y"]
    assert "linear_int8" in compiled.job.target.listing(compiled.graph)


@pytest.mark.parametrize(
    ("dtype", "isa"), [("bfloat16", WIDEST), ("bfloat16", NATIVE), ("float16", NATIVE)]
)
def test_weights_of_16_bits(model, tmp_path, dtype, isa):
    path, options = model(sweep(8)), {"target": "c", "opt": 2, "input_shapes": ANY_SIZE}
    compiled, wide = netc.compile(path, dtype=dtype, **options), netc.compile(path, **options)
    has_dot = isa == "avx512" and "avx512_bf16" in Path("/proc/cpuinfo").read_text()
    program = Program(compiled, tmp_path, isa, SANITIZE if has_dot else ("-O1",))
    got = program(samples := pictures(compiled, SIZES))
    graph = with_rounded_inputs(compiled.graph) if has_dot else compiled.graph
    for found, threaded, sample in zip(got, program(samples, 3), samples, strict=True):
        assert_close(found, interpreter.run(graph, sample), 1e-2 if has_dot else 1e-4)
        assert_close(found, interpreter.run(wide.graph, sample), 2e-2)
        assert_close(threaded, found, 0)
    *_, weights = wide.save(tmp_path / "wide.c")
    assert (tmp_path / "model.weights").stat().st_size < 0.55 * weights.stat().st_size
    assert ("direct_bf16" in (tmp_path / "model.c").read_text()) == (dtype == "bfloat16")


def test_float16_keeps_its_subnormals_and_refuses_what_it_cannot_hold(model):
    def net(weight):
        body = f"inner_product_param {{ num_output: 1 weight_filler {{ value: {weight} }} }}"
        return model(data(1, 1), layer("y", "InnerProduct", "data", body))

    for weight in (3 * 2.0**-24, -(2.0**-14), 65504):
        compiled = netc.compile(net(weight), target="c", dtype="float16")
        assert compiled.run({"data": np.ones((1, 1), "f")})["y"].item() == weight
    with pytest.raises(netc.NetcError, match="too large for float16"):
        netc.compile(net(1e5), target="c", dtype="float16")


@pytest.mark.parametrize(("isa", "dot"), [(WIDEST, 1), (NATIVE, 0), ("neon", 0), ("portable", 0)])
def test_winograd_in_integers_gives_the_direct_sums_at_their_largest(model, tmp_path, isa, dot):
    """Weights of 127 on inputs of 255 come near the limits of 16 bits, and of the sums."""
    constant = (
        "convolution_param {{ num_output: 8 kernel_size: 3 pad: 1 weight_filler {{ value: {} }} }}"
    )
    path = model(
        data(2, 114, 16, 16),
        layer("r", "ReLU", "data"),
        *(layer(f"y{x}", "Convolution", "r", constant.format(x)) for x in (1, -1)),
        layer("flat", "Pooling", "data", "pooling_param { kernel_size: 2 stride: 1 }"),
        conv("grouped", "flat", 136, "kernel_size: 3 group: 2"),
        layer("wide", "Concat", "r r"),
        layer("too_long", "Convolution", "wide", constant.format(1)),
    )
    compiled = quantised(path, tmp_path, engines=["winograd"])
    layers = {x.origin.layer: x.engine.name for x in compiled.graph.find(ops.IntegerConv)}
    assert layers.pop("too_long") == "direct" and {*layers.values()} == {"winograd"}
    samples = pictures(compiled, SIZES[:2])
    samples += [{"data": np.full((2, 114, 16, 16), 99, "f")}, {"data": 99 * samples[0]["data"]}]
    program = Program(compiled, tmp_path, isa, ("-O1", f"-DNETC_DOT={dot}"))
    assert len(assert_as_interpreted(compiled, program(samples), samples)) == 4


@pytest.mark.parametrize(("kernel", "kind"), [(5, "Conv"), (1, "IntegerConv")])
def test_a_layer_that_is_faster_in_float32_stays_there(model, tmp_path, kernel, kind):
    """On a large 5x5 window, Winograd saves more products than bytes would."""
    path = model(data(1, 128, 60, 60), conv("y", "data", 128, f"kernel_size: {kernel}"))
    assert [x.op.kind for x in quantised(path, tmp_path).graph.find(ops.Conv)] == [kind]


def test_winograd_on_the_dot_product_of_bfloat16(model):
    layers = conv("y", "data", 200, "kernel_size: 3 pad: 1"), layer("n", "MVN", "y")
    compiled = netc.compile(
        model(data(2, 130, 13, 14), *layers), target="c", opt=2, dtype="bfloat16"
    )
    assert "bf16_tile=2" in compiled.ir
    for sample in pictures(compiled, SIZES):
        assert_close(compiled.run(sample), interpreter.run(compiled.graph, sample), 1e-2)
