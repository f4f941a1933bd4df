"""Writes cfgs and weights files."""

import numpy as np
from support import ROOT

import netc

TINY = (ROOT / "examples/darknet/tiny.cfg").read_text()


def cfg(*sections, shape=(4, 6, 8)):
    """A section is its name and then its options, with spaces between."""
    net = "net channels={} height={} width={}".format(*shape)
    words = (section.split() for section in (net, *sections))
    return "".join(f"[{name}]\n" + "".join(f"{x}\n" for x in options) for name, *options in words)


def pack(*arrays, minor=2):
    header = np.int32([0, minor, 0, 0, 0][: 5 if minor > 1 else 4])
    return header.tobytes() + b"".join(np.float32(array).tobytes() for array in arrays)


def write(folder, text, weights=None):
    (path := folder / "net.cfg").write_bytes(text.encode() if isinstance(text, str) else text)
    if weights is not None:
        path.with_suffix(".weights").write_bytes(weights)
    return path


def drawn_weights(path):
    """For a cfg of convolutions, with variances near 1."""
    model, random = netc.compile(path, target="ir", opt=0).model, np.random.default_rng(0)
    layers = {layer.origin.layer: layer.parameters for layer in model.layers}
    arrays = []
    for name in (name for name in layers if name.startswith("conv_")):
        shape, is_normalised = layers[name][0].shape, name.replace("conv", "bn") in layers
        arrays.append(random.normal(0, 0.3, shape[0]))
        if is_normalised:
            arrays += [random.uniform(low, low + 1, shape[0]) for low in (0.5, -0.5, 0.5)]
        arrays.append(random.normal(0, np.prod(shape[1:]) ** -0.5, shape))
    return pack(*arrays)


def trained_tiny(folder):
    return write(folder, TINY, drawn_weights(write(folder, TINY)))
