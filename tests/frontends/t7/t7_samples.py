"""Each Torch7 module, with what it means in PyTorch for an input of `SHAPE`."""

import math

import torch
import torch.nn.functional as F
from frontends.t7.torch7 import Function, conv, drawn, linear, nn, sizes, window

SHAPE = (2, 4, 7, 6)


def t(*shape, low=-1.0):
    return torch.from_numpy(drawn(*shape, low=low))


def chain(*modules):
    return nn("Sequential", *modules)


def convolved(x):
    return F.conv2d(x, t(4, 4, 3, 3), t(4), padding=1)


def _full(adj, pad):
    fields = {"weight": drawn(4, 3, 3, 3), "adjH": adj, "adjW": 0}
    return (
        conv(4, 3, 3, 2, pad, "SpatialFullConvolution", **fields),
        lambda x: F.conv_transpose2d(x, t(4, 3, 3, 3), t(3), 2, pad, (adj, 0)),
    )


def _unpooled(x):
    pooled, where = F.max_pool2d(x.relu(), 2, return_indices=True)
    return F.max_unpool2d(pooled + 1, where, 2, output_size=x.shape[2:])


_POOL = nn("SpatialMaxPooling", **window(2, 2))
_FLAT = nn("View", size=sizes(-1), numInputDims=3)
_NORM = {"running_mean": drawn(4), "weight": drawn(4, low=0), "bias": drawn(4), "eps": 0.1}
_SIDES = {"pad_l": 2, "pad_r": -1, "pad_t": 0, "pad_b": 3}
_BOTH = nn("ConcatTable", nn("Tanh"), nn("Identity"))
_SHARED = conv()

_NESTED = nn("ConcatTable", nn("Sigmoid"), _BOTH)
_SLICED = nn(
    "Parallel",
    *(nn("Tanh"), nn("ReLU", inplace=True), nn("Identity"), nn("Sigmoid")),
    inputDimension=2,
    outputDimension=3,
)


def _bilinear(size, **fields):
    return (
        nn("SpatialUpSamplingBilinear", **fields),
        lambda x: F.interpolate(x, size, mode="bilinear", align_corners=True),
    )


def _then_in_place(copy):
    branch = chain(copy, nn("ReLU", inplace=True))
    return chain(nn("ConcatTable", branch, nn("Identity")), nn("CAddTable"))


SAMPLES = {
    "bilinear by a factor": _bilinear((14, 12), scale_factor=2),
    "bilinear to a size": _bilinear((5, 9), oheight=5, owidth=9),
    "early bilinear": _bilinear(
        (13, 11), scale_factor=2, inputSize=sizes(1, 4, 3, 3), outputSize=sizes(1, 4, 5, 5)
    ),
    "pixel shuffle": (nn("PixelShuffle", upscaleFactor=2), lambda x: F.pixel_shuffle(x, 2)),
    "copy": (_then_in_place(nn("Copy")), lambda x: x.relu() + x),
    "copy of one type": (
        _then_in_place(nn("Copy", updateOutput=Function())),
        lambda x: 2 * x.relu(),
    ),
    "flattened and narrowed lists": (
        chain(_NESTED, nn("FlattenTable"), nn("NarrowTable", offset=2, length=2), nn("CMulTable")),
        lambda x: x.tanh() * x,
    ),
    "parallel": (
        _SLICED,
        lambda x: torch.cat([x[:, 0].tanh(), x[:, 1].relu(), x[:, 2], x[:, 3].sigmoid()], 2),
    ),
    "the input after a parallel in place": (
        chain(nn("ConcatTable", _SLICED, nn("Identity")), nn("SelectTable", index=2)),
        lambda x: torch.cat([x[:, :1], x[:, 1:2].relu(), x[:, 2:]], 1),
    ),
    "convolution": (
        conv(4, 5, (3, 2), (2, 1), (1, 0)),
        lambda x: F.conv2d(x, t(5, 4, 3, 2), t(5), (2, 1), (1, 0)),
    ),
    "old convolution": (
        conv(
            kind="SpatialConvolutionMM",
            weight=drawn(4, 4, 3, 3).reshape(4, 36),
            padding=1,
            **dict.fromkeys(("dH", "dW", "padH", "padW")),
        ),
        convolved,
    ),
    "groups": (
        conv(kind="cudnn.SpatialConvolution", groups=2, weight=drawn(4, 2, 3, 3), bias=None),
        lambda x: F.conv2d(x, t(4, 2, 3, 3), padding=1, groups=2),
    ),
    "dilation": (
        conv(kind="SpatialDilatedConvolution", dilationH=2, dilationW=1),
        lambda x: F.conv2d(x, t(4, 4, 3, 3), t(4), padding=1, dilation=(2, 1)),
    ),
    "deconvolution": _full(1, 1),
    "deconvolution past the pad": _full(1, 0),
    "linear": (chain(_FLAT, linear(168, 5)), lambda x: F.linear(x.flatten(1), t(5, 168), t(5))),
    "batch norm": (
        nn("SpatialBatchNormalization", version=2, running_var=drawn(4, low=0.5), **_NORM),
        lambda x: F.batch_norm(x, t(4), t(4, low=0.5), t(4, low=0), t(4), eps=0.1),
    ),
    "running_std": (
        nn("SpatialBatchNormalization", running_std=9 * drawn(4, low=0.1), **_NORM),
        lambda x: (
            (x - t(4).view(4, 1, 1)) * (9 * t(4, low=0.1) * t(4, low=0)).view(4, 1, 1)
            + t(4).view(4, 1, 1)
        ),
    ),
    "instance norm": (
        nn("InstanceNormalization", train=True, **_NORM),
        lambda x: F.instance_norm(x, weight=t(4, low=0), bias=t(4), eps=0.1),
    ),
    "max pooling": (
        nn("SpatialMaxPooling", **window(3, 2, 1), ceil_mode=True),
        lambda x: F.max_pool2d(x, 3, 2, 1, ceil_mode=True),
    ),
    "average pooling": (
        nn("SpatialAveragePooling", **window(3, 2, 1), ceil_mode=True, divide=True),
        lambda x: F.avg_pool2d(x, 3, 2, 1, ceil_mode=True),
    ),
    "average of real cells": (
        nn("SpatialAveragePooling", **window(3, 2, 1), count_include_pad=False, divide=True),
        lambda x: F.avg_pool2d(x, 3, 2, 1, count_include_pad=False),
    ),
    "cudnn average": (
        nn("cudnn.SpatialAveragePooling", **window(3, 2, 1), count_include_pad=False),
        lambda x: F.avg_pool2d(x, 3, 2, 1),
    ),
    "sum pooling": (nn("SpatialAveragePooling", **window(2, 2)), lambda x: 4 * F.avg_pool2d(x, 2)),
    "unpooling to an odd size, with ties": (
        chain(
            nn("ReLU"),
            _POOL,
            nn("AddConstant", constant_scalar=1),
            nn("SpatialMaxUnpooling", pooling=_POOL),
        ),
        _unpooled,
    ),
    "lrn": (
        nn("cudnn.SpatialCrossMapLRN", size=3, alpha=0.5, beta=0.75, K=2),
        lambda x: F.local_response_norm(x, 3, 0.5, 0.75, 2),
    ),
    "threshold": (nn("Threshold", threshold=0.5, val=-2), lambda x: F.threshold(x, 0.5, -2)),
    "leaky": (nn("LeakyReLU", negval=0.2), lambda x: F.leaky_relu(x, 0.2)),
    "prelu": (nn("PReLU", weight=drawn(4), nOutputPlane=4), lambda x: F.prelu(x, t(4))),
    "one slope": (nn("PReLU", weight=drawn(1), nOutputPlane=0), lambda x: F.prelu(x, t(1))),
    "elu": (nn("ELU", alpha=0.5), lambda x: F.elu(x, 0.5)),
    "clips": (
        chain(nn("MulConstant", constant_scalar=5), nn("ReLU6"), nn("HardTanh", max_val=7)),
        lambda x: F.relu6(5 * x),
    ),
    "powers": (
        chain(nn("Sigmoid"), nn("Power", pow=3), nn("Sqrt", eps=1), nn("Abs"), nn("Square")),
        lambda x: x.sigmoid() ** 3,
    ),
    "dropouts": (
        chain(nn("Dropout", p=0.5, v2=True), nn("Dropout", p=0.2), nn("SpatialDropout", p=0.1)),
        lambda x: x * 0.8 * 0.9,
    ),
    "softmax": (nn("SoftMax"), lambda x: x.softmax(1)),
    "cudnn softmax": (nn("cudnn.SoftMax"), lambda x: x.flatten(1).softmax(1).view_as(x)),
    "cudnn spatial softmax": (nn("cudnn.SpatialLogSoftMax"), lambda x: x.log_softmax(1)),
    **{
        f"normalize {p}": (
            chain(_FLAT, nn("Normalize", p=p, eps=1e-10)),
            lambda x, p=p: F.normalize(x.flatten(1), p),
        )
        for p in (2, 3, math.inf)
    },
    "zero padding": (nn("SpatialZeroPadding", **_SIDES), lambda x: F.pad(x, (2, -1, 0, 3))),
    **{
        mode: (nn(f"Spatial{kind}Padding", **_SIDES), lambda x, m=mode: F.pad(x, (2, -1, 0, 3), m))
        for kind, mode in (("Reflection", "reflect"), ("Replication", "replicate"))
    },
    "padding": (
        nn("Padding", dim=1, pad=-2, nInputDim=3, value=0.5),
        lambda x: F.pad(x, (0, 0, 0, 0, 2, 0), value=0.5),
    ),
    "inset padding": (
        nn("Padding", dim=2, pad=1, index=2),
        lambda x: torch.cat([x[:, :3], 0 * x[:, :1], x[:, 3:]], 1),
    ),
    "shave": (nn("ShaveImage", size=2), lambda x: x[..., 2:-2, 2:-2]),
    "upsampling": (
        nn("SpatialUpSamplingNearest", scale_factor=2),
        lambda x: F.interpolate(x, scale_factor=2),
    ),
    "view": (nn("View", size=sizes(42)), lambda x: x.view(8, 42)),
    "reshape": (nn("Reshape", size=sizes(8, 21)), lambda x: x.view(2, 8, 21)),
    "join": (
        chain(_BOTH, nn("JoinTable", dimension=2, nInputDims=3)),
        lambda x: torch.cat([x.tanh(), x], 2),
    ),
    "lists": (
        chain(
            nn("ConcatTable", nn("Sigmoid"), _BOTH),
            nn("ParallelTable", nn("Square"), chain(nn("Identity"), nn("SelectTable", index=-2))),
            nn("CMulTable"),
        ),
        lambda x: x.sigmoid() ** 2 * x.tanh(),
    ),
    "inception": (
        nn(
            "Inception",
            nn("DepthConcat", nn("SpatialMaxPooling", **window(3, 3)), conv(), dimension=2),
            transfer=nn("ReLU"),
        ),
        lambda x: torch.cat([F.pad(F.max_pool2d(x, 3), (2, 2, 2, 3)), convolved(x)], 1),
    ),
    "a module met twice": (
        chain(_SHARED, nn("Tanh"), _SHARED),
        lambda x: convolved(convolved(x).tanh()),
    ),
    "a second run overwrites the first": (
        nn("Concat", _SHARED, chain(nn("Tanh"), _SHARED), dimension=2),
        lambda x: convolved(x.tanh()).repeat(1, 2, 1, 1),
    ),
    "in place, in a later branch": (
        chain(conv(), nn("ConcatTable", nn("Identity"), nn("ReLU", inplace=True)), nn("CAddTable")),
        lambda x: 2 * convolved(x).relu(),
    ),
    "not in place": (
        chain(nn("ConcatTable", nn("Identity"), nn("ReLU", inplace=False)), nn("CAddTable")),
        lambda x: x + x.relu(),
    ),
    "in place, through a view": (
        chain(
            nn("ConcatTable", chain(_FLAT, nn("ReLU", inplace=True)), nn("Tanh")),
            nn("SelectTable", index=2),
        ),
        lambda x: x.relu().tanh(),
    ),
}
