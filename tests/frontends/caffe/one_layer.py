"""Nets of one layer, run in the IR and in onnxruntime against an expected top."""

import numpy as np
from support import data, layer

import netc


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(np.float32)


def uniform(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).random(shape, np.float32)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def python(module, name, param_str=""):
    return f'python_param {{ module: "{module}" layer: "{name}" param_str: "{param_str}" }}'


def write(model, type, body, *bottoms, tops="y", before="", after=""):
    """The path and the inputs, which are called x0, x1 and so on."""
    feed = {f"x{i}": np.float32(array) for i, array in enumerate(bottoms)}
    inputs = [data(*array.shape, name=name) for name, array in feed.items()]
    return model(before, *inputs, layer("y", type, " ".join(feed), body, tops), after), feed


def assert_gives(net, expected, **options):
    """`expected` is the top `y`, or a dict of tops."""
    path, feed = net
    expected = expected if isinstance(expected, dict) else {"y": expected}
    for target, opt in (("ir", 0), ("onnx", 2)):
        compiled = netc.compile(path, target=target, opt=opt, outputs=[*expected], **options)
        got = compiled.run({name: feed[name] for name in compiled.inputs})
        for name, top in expected.items():
            np.testing.assert_allclose(got[name], np.float32(top), 1e-4, 1e-4, strict=True)


def overlap(a, b, far_edge=0, measure="IOU"):
    """Of the kept box `a` and the box `b`."""
    width = min(a[2], b[2]) - max(a[0], b[0]) + far_edge
    height = min(a[3], b[3]) - max(a[1], b[1]) + far_edge
    shared = max(width, 0) * max(height, 0)
    areas = [(box[2] - box[0] + far_edge) * (box[3] - box[1] + far_edge) for box in (a, b)]
    return shared / {"IOU": sum(areas) - shared, "IOMU": min(areas), "IOFU": areas[0]}[measure]


def survivors(items, suppresses):
    kept = []
    for item in items:
        if not any(suppresses(better, item) for better in kept):
            kept.append(item)
    return kept
