"""Seeded damage to files. For a long run:

PYTHONPATH=tests python tests/frontends/caffe/mutations.py 300
"""

import random
import re
import sys
import time
import traceback
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from frontends.caffe.recordings import RECORDED

import netc
from netc.formats.caffe.schema import SCHEMA
from netc.formats.proto import text, wire
from netc.frontends.caffe.registry import Registry

PROTOTXTS = [*sorted(RECORDED.glob("*.prototxt")), RECORDED.with_name("forks.prototxt")]
TYPES = sorted(Registry())
WHOLE = [0, 1, 1, 2, 2, 3, 4, 5, 7, -1, -1, -2, -5, 65536, 2**31 - 1, 2**32 - 1]
REAL = [0.0, 1.0, -1.0, 0.5, 2.0, -0.25, 1e-40, 3e38, float("inf"), float("nan")]
WORDS = ["", "x", "y", "w", "gaussian", "bilinear", "msra", "a\0/b", "feat_stride: 0"]
SCRAPS = [*"{}<>[]:;,\"'\\#-.\n\0\x1b$é", "0x", "1e999", "9" * 5000, "\\777", "\\ud800", "layer {"]


def mutate_bytes(data, source):
    data = bytearray(data)
    for _ in range(source.choice([1, 1, 2, 8])):
        at, other = (source.randrange(len(data) + 1) for _ in range(2))
        scraps = [source.randbytes(1), source.choice(SCRAPS).encode(), b"\xff" * 9]
        scraps += [b"", data[other : other + source.randrange(40)], bytes([source.randrange(8)])]
        data[at : at + source.choice([0, 1, 1, 1, 4, 30])] = source.choice(scraps)
    return bytes(data[: source.randrange(len(data) + 1)] if source.random() < 0.1 else data)


def mutate_tokens(data, source):
    tokens = re.findall(rb'"[^"]*"|[\w.-]+|\s+|.', data)
    for _ in range(source.randint(1, 3)):
        tokens[source.randrange(len(tokens))] = source.choice([b"", *source.sample(tokens, 3)])
    return b"".join(tokens)


def mutate_fields(net, source, numbers=(WHOLE, REAL)):
    """Changes the message in ways that the schema allows, which reach the lowerings."""
    layer = source.choice(net.layer or net.layers)
    for _ in range(source.randint(1, 3)):
        blocks = [layer[name] for name in layer.given if name.endswith("_param")]
        places = [layer, *net.input_shape[:1], *blocks * 6, *layer.blobs[:1]]
        message = source.choice(places)
        names = [name for name in message.schema.fields if not name.endswith("_param")]
        name = source.choice(source.choice([names, list(message.given) or names]))
        _change(message, message.schema.fields[name], net, source, numbers)


def _change(message, field, net, source, numbers):
    def value():
        if field.message:
            inner = field.message()
            for own in source.sample([*inner.schema.fields.values()], 1):
                _change(inner, own, net, source, numbers)
            return inner
        if field.name in ("bottom", "top"):
            return source.choice([*net.input, *(top for each in net.layer for top in each.top)])
        strings = TYPES if message.schema.name == "LayerParameter" else WORDS
        choices = {"enum": [*field.enum], "bool": [False, True], "string": strings}
        choices |= {"float": numbers[1], "double": numbers[1], "bytes": [b"abcd"], "any": [None]}
        return source.choice(choices.get(field.type, numbers[0]))

    if source.random() < 0.15:
        message[field.name] = None
    elif field.repeated:
        items = list(message[field.name])
        at = source.randint(0, len(items))
        items[at : at + source.randint(0, 1)] = [value()][: source.choice([0, 1, 1, 1])]
        message[field.name] = items
    else:
        message[field.name] = value()


def mutant(seed, folder):
    """Writes a damaged model, and returns the arguments to compile it with."""
    source = random.Random(seed)
    prototxt, model, weights = source.choice(PROTOTXTS), folder / "net", folder / "weights"
    data, trained = prototxt.read_bytes(), prototxt.with_suffix(".caffemodel")
    way = source.choice(["bytes", "tokens", *["fields"] * 4, "weights", "alone", "binary fields"])
    if way in ("weights", "alone") and trained.exists():
        weights.write_bytes(mutate_bytes(trained.read_bytes(), source))
        return {"model": prototxt, "weights": weights} if way == "weights" else {"model": weights}
    if way.endswith("fields"):
        net = text.read(SCHEMA["NetParameter"], "", data)
        mutate_fields(net, source)
        data = text.write(net).encode() if way == "fields" else b"".join(wire.write(net))
    else:
        data = (mutate_tokens if way == "tokens" else mutate_bytes)(data, source)
    model.write_bytes(data)
    options = [{}, {}, {"deploy": True}, {"phase": "TRAIN"}, {"allow_missing_weights": True}]
    options += [{"input_shapes": {"x": ("N", 4, "H", "W")}}]
    with_weights = trained.exists() and source.random() < 0.3
    return {"model": model, "weights": trained if with_weights else None, **source.choice(options)}


def outcome(seed, folder):
    """The code of the first error, or `compiled`. Anything else that is raised is a fault."""
    try:
        netc.compile(target="ir", opt=0, **mutant(seed, folder))
    except netc.NetcError as refusal:
        assert str(refusal).encode()
        return next(found.code for found in refusal.diagnostics if found.severity == "error")
    return "compiled"


def fuzz(seconds, first=0):
    deadline, places = time.monotonic() + seconds, set()
    with TemporaryDirectory() as folder:
        for seed in count(first):
            if (start := time.monotonic()) > deadline:
                break
            try:
                outcome(seed, Path(folder))
            except Exception as fault:
                if (place := str(traceback.extract_tb(fault.__traceback__)[-1])) not in places:
                    places.add(place)
                    print(f"seed {seed}:", *traceback.format_exception(fault, limit=-3))
            if time.monotonic() - start > 3:
                print(f"seed {seed}: slow")
    return seed - first


if __name__ == "__main__":
    print(fuzz(*map(int, sys.argv[1:])), "mutants")
