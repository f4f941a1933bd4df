"""Small NetDefs in text, and real Caffe2's answers for them."""

import zlib

import numpy as np

from netc.caffe2 import Net
from netc.targets import external

_FIELDS = {float: "f", int: "i", str: "s"}


def op(type, inputs, outputs, extra="", **arguments):
    """Blob names are separated by spaces. The Python type of an argument picks its field."""
    fields = [f'input: "{name}"' for name in inputs.split()]
    fields += [f'output: "{name}"' for name in outputs.split()]
    for name, value in arguments.items():
        if isinstance(value, list):
            field = "floats" if isinstance(value[0], float) else "ints"
        else:
            field = _FIELDS[value.__class__]
        fields.append(f'arg {{ name: "{name}" {field}: {value!r} }}')
    return f'op {{ type: "{type}" {" ".join(fields)} {extra} }}\n'


def fill(name, *shape, low=-1):
    values = np.random.default_rng(zlib.crc32(name.encode())).uniform(low, 1, shape)
    return op("GivenTensorFill", "", name, shape=[*shape], values=values.round(3).ravel().tolist())


def write(folder, predict, init=None, outputs="y"):
    """Returns the path of the predict net."""
    listed = "".join(f'external_output: "{name}"\n' for name in outputs.split())
    (folder / "predict_net.pbtxt").write_text(f'name: "net"\n{predict}{listed}')
    if init is not None:
        (folder / "init_net.pbtxt").write_text(f'name: "init"\n{init}')
    return folder / "predict_net.pbtxt"


def in_caffe2(folder, inputs):
    """What real Caffe2 gives for the nets that `write` put there."""
    for stem in ("init_net", "predict_net"):
        net = Net.read(folder / f"{stem}.pbtxt")
        net.save(folder / f"{stem}.pb")
    return external.run("Caffe2", folder, inputs, net.outputs)


SHAPE = (2, 4, 7, 6)
WEIGHTS = "".join(
    [
        *(fill("w", 6, 4, 3, 3), fill("grouped", 6, 2, 3, 2), fill("b", 6), fill("up", 4, 3, 3, 3)),
        *(fill("last", 6, 3, 3, 6), fill("fc", 6, 168), fill("fc_t", 168, 6), fill("b3", 3)),
        *(fill("s", 4), fill("shift", 4), fill("mean", 4), fill("var", 4, low=0.5), fill("k", 1)),
        op("GivenTensorInt64Fill", "", "order", shape=[3], values=[2, 0, 2]),
    ]
)


def _pool(type, **arguments):
    return op(type, "x", "y", kernel=3, stride=2, **arguments)


# Each reads `x`, of SHAPE, and writes `y`.
SAMPLES = {
    **{
        type: op(type, "x", "y")
        for type in [
            "Abs",
            "Copy",
            "Exp",
            "Floor",
            "Mish",
            "Negative",
            "Relu",
            "Sigmoid",
            "Softplus",
            "Sqr",
            "Swish",
            "Tanh",
        ]
    },
    "LeakyRelu": op("LeakyRelu", "x", "y"),
    "Elu": op("Elu", "x", "y", alpha=0.5),
    "Clip": op("Clip", "x", "y", max=0.5),
    "Log": op("Abs", "x", "y") + op("Pow", "y", "y", exponent=1.5) + op("Log", "y", "y"),
    "Scale": op("Scale", "x", "y", scale=2.0),
    "Conv": op("Conv", "x w b", "y", kernel=3, pad=1, stride=2),
    "Conv uneven": op("Conv", "x grouped", "y", kernels=[3, 2], pads=[0, 1, 2, 0], group=2),
    "Conv dilated": op("Conv", "x w", "y", kernel=3, dilation=2),
    "Conv SAME": op("Conv", "x w", "y", kernel=3, stride=2, legacy_pad=2),
    "Conv NHWC": op("Conv", "x last b", "y", kernel=3, order="NHWC"),
    "ConvTranspose": op("ConvTranspose", "x up b3", "y", kernel=3, stride=2, pad=1, adj=1),
    "ConvTranspose adj": op("ConvTranspose", "x up b3", "y", kernel=3, stride=2, adj=1),
    "MaxPool": _pool("MaxPool", pad=1),
    "MaxPool legacy": _pool("MaxPool", legacy_pad=3),
    "AveragePool": _pool("AveragePool", pad=1),
    "AveragePool legacy": _pool("AveragePool", pad=1, legacy_pad=3),
    "AveragePool counted": _pool("AveragePool", pad=1, legacy_pad=3, count_include_pad=1),
    "AveragePool global": op("AveragePool", "x", "y", global_pooling=1),
    "FC": op("FC", "x fc b", "y"),
    "FCTransposed": op("FCTransposed", "x fc_t b", "y"),
    "SpatialBN": op("SpatialBN", "x s shift mean var", "y", is_test=1, epsilon=0.01),
    "InstanceNorm": op("InstanceNorm", "x s shift", "y"),
    "AffineChannel": op("AffineChannel", "x s shift", "y"),
    "PRelu": op("PRelu", "x s", "y") + op("PRelu", "y k", "y"),
    "LRN": op("LRN", "x", "y scale", size=3, alpha=0.5, beta=0.75, bias=2.0),
    "Softmax": op("Softmax", "x", "y"),
    "Dropout": op("Relu", "x", "y") + op("Dropout", "y", "y mask", is_test=1),
    "legacy broadcast": op("Mul", "x s", "y", broadcast=1, axis=1)
    + op("Sub", "y b", "y", broadcast=1),
    "Sum": op("Tanh", "x", "t") + op("Sum", "x t t", "y") + op("Max", "y x", "y"),
    "WeightedSum": op("Tanh", "x", "t") + op("WeightedSum", "x k t k", "y"),
    "Split": op("Split", "x", "p q", axis=1, split=[1, 3]) + op("Concat", "q p", "y sizes"),
    "Slice": op("Slice", "x", "y", starts=[0, 0, 1, 0], ends=[-1, -1, -2, -1]),
    "Reshape": op("Reshape", "x", "y old", shape=[0, -1, 6]),
    "Flatten": op("Flatten", "x", "y", axis=2) + op("ExpandDims", "y", "y", dims=[1]),
    "Transpose": op("Transpose", "x", "y", axes=[0, 2, 3, 1]),
    "ChannelShuffle": op("ChannelShuffle", "x", "y", group=2),
    "Tile": op("Tile", "x", "y", tiles=2, axis=2),
    "Gather": op("Gather", "x order", "y", axis=1),
    "ReduceMean": op("ReduceMean", "x", "y", axes=[2, 3], keepdims=0),
    "BatchMatMul": op("BatchMatMul", "x x", "y", trans_b=1),
    "PadImage": op("PadImage", "x", "y", pads=[1, 0, 2, 1], value=0.5),
    "PadImage reflect": op("PadImage", "x", "y", pad=2, mode="reflect"),
    "PadImage edge": op("PadImage", "x", "y", pad=2, mode="edge"),
    "ResizeNearest": op("ResizeNearest", "x", "y", height_scale=2.0, width_scale=1.5),
    "UpsampleBilinear": op("UpsampleBilinear", "x", "y", height_scale=2.0, width_scale=2.0),
}
