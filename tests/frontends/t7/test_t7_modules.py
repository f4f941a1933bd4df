"""What Torch7's modules mean, and which are refused."""

import numpy as np
import pytest
import torch
from frontends.t7.t7_samples import SAMPLES, SHAPE, chain, convolved, t
from frontends.t7.torch7 import conv, linear, nn, serialise, sizes, window
from support import assert_close, refusal

import netc

X = np.random.default_rng(0).normal(size=SHAPE).astype(np.float32)
FIXED = {"input": SHAPE}


@pytest.fixture
def saved(tmp_path):
    def save(root):
        (path := tmp_path / "net.t7").write_bytes(serialise(root))
        return path

    return save


def run(path, x=X, **options):
    options = {"target": "ir", "input_shapes": {"input": x.shape}} | options
    return netc.compile(path, **options).run({"input": x})


@pytest.mark.parametrize("name", SAMPLES)
def test_a_module_means_what_it_does_in_torch(name, saved):
    module, meaning = SAMPLES[name]
    path, expected = saved(module), {"output": meaning(torch.from_numpy(X)).numpy()}
    assert_close(run(path, opt=0), expected)
    assert_close(run(path, target="torch"), expected)
    assert_close(run(path, target="onnx", input_shapes={"input": ("N", 4, "H", "W")}), expected)


def test_the_first_weights_give_the_input_its_shape(saved):
    assert netc.compile(saved(chain(nn("ReLU"), conv()))).inputs == {"input": ("N", 4, "H", "W")}
    assert netc.compile(saved(linear(3, 2))).inputs == {"input": ("N", 3)}
    (found,) = refusal(saved(chain(nn("View", size=sizes(3)), linear(3, 2))))
    assert found.code == "missing-shape"


@pytest.mark.parametrize("size", [168, -1])
def test_a_batch_of_one_keeps_its_axis(size, saved):
    path = saved(chain(nn("View", size=sizes(size)), linear(168, 5), nn("SoftMax")))
    scores = torch.from_numpy(X[:1]).flatten(1) @ t(5, 168).T + t(5)
    assert_close(run(path, X[:1]), {"output": scores.softmax(1).numpy()})


@pytest.mark.filterwarnings("error")
def test_a_double_past_float32_is_infinite(saved):
    path = saved(nn("Threshold", threshold=-1e300, val=0))
    assert_close(run(path), {"output": X})


def test_a_net_for_one_image_takes_it_without_a_batch(saved):
    flat = nn("View", size=sizes(168))
    path = saved(chain(conv(), flat, nn("Concat", nn("Tanh"), nn("Identity"), dimension=1)))
    y = convolved(torch.from_numpy(X[0])).flatten()
    assert_close(run(path, X[0]), {"output": torch.cat([y.tanh(), y]).numpy()})
    (found,) = refusal(path, input_shapes={"input": X[:1].shape})
    assert "drops a batch of one" in found.message


def test_layers_have_the_names_that_opencv_gave_them(saved):
    branches = nn("ConcatTable", conv(name="conv1"), nn("Identity"))
    path = saved(chain(branches, nn("CAddTable"), nn("ReLU", inplace=True), nn("Odd")))
    got = run(path, outputs=["conv1", "l4_torchCAddTable", "l5_ReLU"])
    y = convolved(torch.from_numpy(X)).numpy()
    assert_close(got, {"conv1": y, "l4_torchCAddTable": y + X, "l5_ReLU": np.maximum(y + X, 0)})


def test_a_list_gives_several_outputs(saved):
    got = run(saved(nn("ConcatTable", nn("Tanh"), nn("Identity"))))
    assert_close(got, {"output_1": np.tanh(X), "output_2": X})


def test_modules_that_view_the_same_weights_share_a_parameter(saved):
    first = conv()
    compiled = netc.compile(saved(chain(first, conv(**first.fields))), target="ir", opt=0)
    assert [node.op.kind for node in compiled.graph.nodes].count("Parameter") == 2


def test_what_a_module_needs_of_a_symbolic_size_is_a_requirement(saved):
    path = saved(SAMPLES["reflect"][0])
    graph = netc.compile(path, target="ir", input_shapes={"input": (1, 4, "H", 6)}).graph
    assert [*map(str, graph.requirements)] == [
        "`nn.SpatialReflectionPadding` layer `l1_Padding` needs H to be at least 4"
    ]


def test_unknown_modules_are_all_named_with_the_way_round_them(saved):
    path = saved(chain(conv(), chain(nn("Odd"), nn("CAddTable")), nn("stn.Sampler")))
    (found,) = refusal(path)
    assert "module 2.1 (`nn.Odd`), module 3 (`stn.Sampler`)" in found.message
    assert found.help.endswith("`--outputs l1_Convolution`")
    (found,) = refusal(saved(chain(nn("Odd"), conv())))
    assert not found.help


@pytest.mark.parametrize(
    ("module", "code", "words"),
    [
        (nn("Copy", output=np.zeros(1, np.int64)), "unsupported", "integers"),
        (nn("Parallel", conv(), inputDimension=2, outputDimension=2), "shape-mismatch", "no slice"),
        (conv(3), "shape-mismatch", "4 channels"),
        (conv(kW=2), "weights-mismatch", "needs 4x4x3x2"),
        (conv(dW=0.5), "bad-parameter", "`dW`"),
        (conv(weight="text"), "bad-parameter", "a tensor in `weight`"),
        (linear(6, 2), "shape-mismatch", "1 or 2 axes"),
        (nn("Dropout", p=0.5, stochastic_inference=True), "random-layer", "random"),
        (nn("SpatialMaxPooling", **window(3, 1, 2)), "bad-parameter", "half its window"),
        (
            nn("cudnn.SpatialMaxPooling", **window(2, 2, 1), ceil_mode=True),
            "shape-mismatch",
            "only padding",
        ),
        (nn("SpatialMaxUnpooling", pooling=conv()), "bad-parameter", "runs before it"),
        (
            nn("SpatialReplicationPadding", pad_l=0, pad_r=0, pad_t=0, pad_b=1 << 16),
            "limit",
            "10,000",
        ),
        (nn("CAddTable"), "wrong-arity", "a list"),
        (nn("SelectTable", index=1), "wrong-arity", "a list"),
    ],
)
def test_a_refusal_names_the_module_by_its_path(module, code, words, saved):
    (found,) = refusal(saved(chain(nn("ReLU"), chain(module), nn("Tanh"))), input_shapes=FIXED)
    assert (found.code, found.message.split(" (")[0]) == (code, "module 2.1")
    assert words in found.message
