import pytest
from support import assert_keeps_numbers, conv, data, inner_product, layer

FIT = {"target": "c", "opt": 2}


def engines(compiled):
    """The engine of each op that adds many numbers up."""
    sums = ("Conv", "Deconv", "Linear", "MatMul", "ReduceMean", "GlobalAvgPool")
    return [node.engine.name for node in compiled.graph.operations if node.op.kind in sums]


@pytest.mark.parametrize(
    "layers",
    [
        (data(2, 3, 4), inner_product("y", "data", 5, "axis: 2 transpose: true")),
        (data(2, 6, 17), conv("y", "data", 4, "kernel_size: 3 stride: 2 pad: 1 group: 2")),
        (data(2, 6, 7), conv("y", "data", 4, "kernel_size: 3 stride: 2", type="Deconvolution")),
        (data(2, 3, 7, 6, 5), conv("y", "data", 4, "kernel_size: 2 stride: 2 pad: 1 dilation: 2")),
        (data(2, 8, 5, 6), layer("y", "MVN", "data")),
    ],
    ids=["product", "line", "line-deconvolution", "volume", "mean"],
)
def test_it_gets_a_kernel(model, layers):
    found = engines(assert_keeps_numbers(model(*layers), **FIT))
    assert found and "plain" not in found


@pytest.mark.parametrize(
    "layers",
    [
        (data(2, 4, 5, 6, 5), conv("y", "data", 4, "kernel_size: 2 group: 2")),
        (data(2, 4, 3, 3, 4), conv("y", "data", 4, "kernel_size: 2", type="Deconvolution")),
        (data(2, 8, 5), layer("y", "Reduction", "data", "reduction_param { operation: MEAN }")),
    ],
    ids=["grouped-volume", "volume-deconvolution", "mean-of-all"],
)
def test_it_stays_a_plain_loop(model, layers):
    assert engines(assert_keeps_numbers(model(*layers), **FIT)) == ["plain"]


@pytest.mark.parametrize("type", ["Convolution", "Deconvolution"])
@pytest.mark.parametrize(
    ("filters", "groups", "left"), [(24, 12, 3), (18, 6, 3), (12, 12, 12), (30, 6, 6), (48, 6, 6)]
)
def test_groups_are_joined_until_they_fill_a_vector(model, type, filters, groups, left):
    grouped = conv("y", "data", filters, f"kernel_size: 3 group: {groups}", type=type)
    (node,) = assert_keeps_numbers(model(data(2, 12, 6, 7), grouped), **FIT).graph.operations
    assert node.op.groups == left


def test_a_product_of_two_blobs_stays_a_plain_loop(model):
    product = 'op { type: "MatMul" input: "a" input: "b" output: "y" }'
    path = model(f'external_input: ["a", "b"] {product}', name="net.pbtxt")
    shapes = {"a": (3, 4), "b": (4, 5)}
    assert engines(assert_keeps_numbers(path, input_shapes=shapes, **FIT)) == ["plain"]
