"""Each rewrite where it fires and where it must not. Every case also checks the numbers."""

import pytest
from support import batch_norm, conv, data, inner_product, layer, pool, scale

import netc

X = data(2, 8, 6, 6)
SAME, ONE = "kernel_size: 3 pad: 1", "kernel_size: 1"
GLOBAL = "pool: AVE global_pooling: true"


def relu(name, bottom):
    return layer(name, "ReLU", bottom)


def lrn(name, bottom):
    return layer(name, "LRN", bottom, "lrn_param { local_size: 5 alpha: 2 beta: 0.75 }")


def norm_relu(bottom):
    return batch_norm("bn", bottom, 8) + scale("sc", "bn") + relu("act", "sc")


@pytest.mark.parametrize(
    ("type", "body", "epilogue"),
    [
        ("ReLU", "", "ReLU"),
        ("ReLU", "relu_param { negative_slope: 0.1 }", "ReLU"),
        ("PReLU", 'prelu_param { filler { type: "gaussian" } }', "Greater Mul Where"),
        ("Clip", "clip_param { min: -0.5 max: 0.5 }", "Max Min"),
        ("Sigmoid", "", "Sigmoid"),
        ("TanH", "", "Tanh"),
    ],
)
def test_an_activation_joins_its_convolution(groups, type, body, epilogue):
    assert groups(X, conv("c", "data"), layer("y", type, "c", body)) == [f"conv: Conv {epilogue}"]


def test_an_affine_map_after_the_activation_joins_too(groups):
    layers = conv("c", "data"), relu("r", "c"), scale("y", "r")
    assert groups(X, *layers) == ["conv: Conv ReLU Mul Add"]


def test_the_later_of_two_convolutions_takes_their_sum(groups):
    layers = conv("a", "data"), conv("b", "data"), layer("s", "Eltwise", "a b"), relu("y", "s")
    assert groups(X, *layers) == ["conv: Conv", "conv: Conv Add ReLU"]


def test_a_result_that_is_needed_as_it_is_takes_no_epilogue(groups):
    found = groups(X, conv("c", "data"), relu("y", "c"), outputs=["c", "y"])
    assert found == ["conv: Conv", "pointwise: ReLU"]


def test_a_result_that_is_broadcast_takes_no_epilogue(groups):
    gate = layer("y", "Scale", "data flat", "scale_param { axis: 0 }")
    found = groups(X, pool("p", "data", GLOBAL), layer("flat", "Flatten", "p"), gate)
    assert found == ["global-pool: GlobalAvgPool", "pointwise: Mul"]


def test_nothing_is_fused_below_o2(groups):
    assert groups(X, conv("c", "data"), relu("y", "c"), opt=1) == ["conv: Conv", "pointwise: ReLU"]


@pytest.mark.parametrize(
    ("host", "expected"),
    [
        (conv("y", "act", 4, SAME), "conv: Mul Add ReLU Conv"),
        (conv("y", "act", 4, ONE), "conv: Mul Add ReLU Conv"),
        (conv("y", "act", 8, f"{SAME} group: 8"), "depthwise: Mul Add ReLU Conv"),
        (pool("y", "act", "pool: AVE kernel_size: 3 pad: 1"), "pool: Mul Add ReLU AvgPool"),
        (pool("y", "act", GLOBAL), "global-pool: Mul Add ReLU GlobalAvgPool"),
        (inner_product("y", "act"), "linear: Mul Add ReLU Reshape Linear"),
    ],
)
def test_a_prologue_is_exact_at_padded_borders(groups, host, expected):
    assert groups(X, norm_relu("data"), host) == [expected]


def test_a_prologue_is_not_made_of_what_is_needed_twice(groups):
    found = groups(X, norm_relu("data"), conv("a", "act"), conv("b", "act"))
    assert found == ["pointwise: Mul Add ReLU", "conv: Conv", "conv: Conv"]


def test_a_prologue_is_not_made_of_costly_ops(groups):
    found = groups(X, layer("t", "TanH", "data"), conv("y", "t"))
    assert found == ["pointwise: Tanh", "conv: Conv"]


def test_a_prologue_is_not_made_of_two_tensors(groups):
    layers = data(2, 8, 6, 6, name="more"), layer("s", "Eltwise", "data more"), conv("y", "s")
    assert groups(X, *layers) == ["pointwise: Add", "conv: Conv"]


def test_an_elementwise_chain_is_one_kernel(groups):
    product = layer("y", "Eltwise", "a b", "eltwise_param { operation: PROD }")
    found = groups(X, layer("a", "TanH", "data"), layer("b", "AbsVal", "data"), product)
    assert found == ["pointwise: Tanh Abs Mul"]


def test_a_chain_ends_at_an_output(groups):
    found = groups(X, layer("a", "TanH", "data"), layer("y", "AbsVal", "a"), outputs=["a", "y"])
    assert found == ["pointwise: Tanh", "pointwise: Abs"]


def test_sibling_convolutions_become_one(groups):
    siblings = [conv(n, "data", 8, ONE) + relu(f"{n}r", n) for n in "abc"]
    assert groups(X, *siblings) == ["conv: Conv ReLU"]


def test_a_detectors_heads_become_one_whatever_their_filters(groups):
    order = "permute_param { order: [0, 2, 3, 1] }"
    heads = (
        conv(n, "data", k, SAME) + layer(f"{n}p", "Permute", n, order)
        for n, k in (("a", 6), ("b", 12))
    )
    assert groups(X, *heads).count("conv: Conv") == 1


@pytest.mark.parametrize(
    "other",
    [
        conv("b", "data", 8, f"{ONE} stride: 2"),
        conv("b", "data", 8, SAME),
        conv("b", "data", 5, ONE),
        conv("b", "data", 8, ONE) + relu("r", "b"),
    ],
    ids=["stride", "kernel", "unaligned", "activation"],
)
def test_unlike_siblings_stay_apart(groups, other):
    assert len(groups(X, conv("a", "data", 8, ONE), other)) == 2


def test_producers_write_into_nested_concatenations(groups):
    first = conv("a", "data", 8, SAME) + layer("ab", "Concat", "data a")
    second = conv("c", "ab", 3, SAME) + layer("y", "Concat", "ab c")
    assert groups(X, first, second) == ["conv: Conv", "conv: Conv"]


def test_a_part_of_two_concatenations_is_copied(groups):
    parts = [conv(name, "data") for name in "abc"]
    found = groups(X, *parts, layer("y", "Concat", "a b"), layer("z", "Concat", "a c"))
    assert found == ["conv: Conv"] * 3 + ["pointwise: Identity"]


def test_a_slice_of_channels_is_a_view(groups):
    halves = layer("s", "Slice", "data", "slice_param { slice_point: 2 }", tops="a b")
    assert groups(X, halves, conv("y", "a"), conv("z", "b")) == ["conv: Conv", "conv: Conv"]


def test_a_concatenation_of_rows_is_no_view(groups):
    found = groups(X, layer("y", "Concat", "data data", "concat_param { axis: 2 }"))
    assert found == ["cold: Concat"]


@pytest.mark.parametrize("channels", [5, 40])
def test_lrn_joins_the_pooling_on_either_side(groups, channels):
    image = data(1, channels, 8, 8)
    assert groups(image, lrn("n", "data"), pool("y", "n")) == ["lrn-pool: LRN MaxPool"]
    assert groups(image, pool("p", "data"), lrn("y", "p")) == ["lrn-pool: MaxPool LRN"]


@pytest.mark.parametrize("settings", ["pool: MAX kernel_size: 3", "pool: AVE kernel_size: 2"])
def test_lrn_leaves_other_poolings_alone(groups, settings):
    found = groups(X, lrn("n", "data"), pool("y", "n", settings))
    assert [text.partition(":")[0] for text in found] == ["lrn", "pool"]


def test_a_window_over_the_whole_plane_is_global(groups):
    assert groups(X, pool("y", "data", "pool: MAX kernel_size: 6")) == ["global-pool: MaxPool"]
    assert groups(X, pool("y", "data", "pool: MAX kernel_size: 5")) == ["pool: MaxPool"]


def test_only_three_channels_are_padded(groups):
    assert groups(data(2, 3, 6, 6), conv("y", "data")) == ["pack: Pad", "conv: Conv"]
    assert groups(data(2, 2, 6, 6), conv("y", "data")) == ["conv: Conv"]


def test_preprocessing_joins_the_repacking(groups):
    found = groups(data(2, 3, 6, 6), conv("y", "data", 4, SAME), mean=(1, 2, 3))
    assert [text.partition(":")[0] for text in found] == ["pack", "conv"]


def test_a_subsampled_residual_is_read_in_place(groups):
    block = conv("a", "data", 8, SAME) + layer("s", "Eltwise", "data a") + relu("r", "s")
    found = groups(data(2, 8, 7, 6), block, conv("y", "r", 4, f"{ONE} stride: 2"))
    assert found == ["conv: MaxPool Conv Add ReLU", "conv: Conv"]


def test_a_subsample_that_a_convolution_reads_is_made(groups):
    picked = pool("p", "data", "pool: MAX kernel_size: 1 stride: 2 round_mode: FLOOR")
    assert groups(X, picked, conv("y", "p")) == ["pool: MaxPool", "conv: Conv"]


def test_resnet50_launches_at_most_60_kernels(model, tmp_path):
    """With the layers of Caffe's ResNet-50, and a sixteenth of its channels."""
    lines = []

    def unit(name, bottom, filters, settings, *, activated=True):
        lines.append(conv(name, bottom, filters, settings))
        lines.append(batch_norm(f"{name}/bn", name, filters, name) + scale(f"{name}/s", name, name))
        lines.append(layer(f"{name}/relu", "ReLU", name, tops=name) * activated)
        return name

    unit("stem", "data", 4, "kernel_size: 7 stride: 2 pad: 3")
    lines.append(pool(x := "pool", "stem"))
    for stage, blocks in enumerate((3, 4, 6, 3)):
        for block in range(blocks):
            name, width = f"res{stage}{block}", 4 << stage
            entry = f"{ONE} stride: {2 if stage and not block else 1}"
            skip = x if block else unit(f"{name}s", x, 4 * width, entry, activated=False)
            y = unit(f"{name}b", unit(f"{name}a", x, width, entry), width, SAME)
            y = unit(f"{name}c", y, 4 * width, ONE, activated=False)
            lines.append(layer(name, "Eltwise", f"{skip} {y}") + relu(x := f"{name}r", name))
    head = pool("mean", x, GLOBAL), inner_product("fc", "mean"), layer("prob", "Softmax", "fc")
    compiled = netc.compile(model(data(1, 3, 224, 224), *lines, *head), target="triton", opt=2)
    text = compiled.save(tmp_path / "resnet.py")[0].read_text()
    assert (text.count("plan.launch("), text.count("plan.call(")) == (58, 0)
