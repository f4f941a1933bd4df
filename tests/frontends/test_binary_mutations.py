"""No damaged NetDef or `.t7ios` file gives a traceback. NETC_MUTANTS=50000 makes a long run."""

import os
import random
import traceback

import pytest
from frontends.caffe.mutations import REAL, WHOLE, mutate_bytes, mutate_tokens
from frontends.caffe2 import netdefs
from frontends.t7ios.torch2ios import EVERY_MODULE, pack

import netc
from netc.formats.caffe2.netdef import SCHEMA
from netc.formats.proto import text, wire
from netc.frontends.caffe2.operator import LOWERINGS

MUTANTS = int(os.environ.get("NETC_MUTANTS", 400))
INIT = b"".join(wire.write(text.read(SCHEMA["NetDef"], "", netdefs.WEIGHTS.encode())))
BLOBS = ["x", "y", "t", "w", "b", "s", "k", "order", "fc", ""]
ARGUMENTS = sorted(
    {
        argument.name
        for sample in netdefs.SAMPLES.values()
        for each in text.read(SCHEMA["NetDef"], "", sample.encode()).op
        for argument in each.arg
    }
)


def mutate_fields(net, source):
    """Changes that the schema allows, which reach the lowerings."""
    op = source.choice(net.op)
    for _ in range(source.randint(1, 3)):
        field = source.choice(["type", "input", "output", "arg", "arg", "arg"])
        if field == "type":
            op[field] = source.choice(sorted(LOWERINGS))
            continue
        items = [*op[field]]
        at = source.randint(0, len(items))
        new = source.choice(BLOBS) if field != "arg" else argument(items[at : at + 1], source)
        items[at : at + 1] = [new][: source.choice([0, 1, 1, 1])]
        op[field] = items


def argument(old, source):
    values = {
        "i": source.choice(WHOLE),
        "f": source.choice(REAL),
        "s": source.choice([b"NHWC", b"reflect", b"\xff"]),
        "ints": source.choices(WHOLE, k=source.randrange(5)),
    }
    name = old[0].name if old else source.choice(ARGUMENTS)
    kind = source.choice([kind for kind in values if old and old[0].has(kind)] or [*values])
    return SCHEMA["Argument"](name=name, **{kind: values[kind]})


def netdef_mutant(source, folder):
    samples = source.choices([*netdefs.SAMPLES.values()], k=source.randint(1, 2))
    files = {"model": "".join(samples).encode(), "weights": INIT}
    way, file = source.choice("bbtffffff"), source.choice(["model"] * 5 + ["weights"])
    if way == "f" or (way == "b" and source.random() < 0.5):
        net = (text if file == "model" else wire).read(SCHEMA["NetDef"], "", files[file])
        if way == "f":
            mutate_fields(net, source)
        files[file] = b"".join(wire.write(net))
    if way != "f":
        files[file] = (mutate_bytes if way == "b" else mutate_tokens)(files[file], source)
    for name, data in files.items():
        (folder / f"{name}.pb").write_bytes(data)
    shapes = source.choice([{}, {"x": ("N", 4, "H", "W")}, *[{"x": netdefs.SHAPE}] * 3])
    return {name: folder / f"{name}.pb" for name in files} | {"input_shapes": shapes}


def t7ios_mutant(source, folder):
    records = [[*record] for record in EVERY_MODULE if source.random() < 0.85] or [[5, 1, 1]]
    for _ in range(source.randrange(3)):
        record = source.choice(records)
        at = source.choice([i for i, item in enumerate(record) if isinstance(item, int)])
        record[at] = source.choice([*WHOLE[:-1], *range(12)])
    data = pack(*records)
    (folder / "net.t7ios").write_bytes(
        mutate_bytes(data, source) if source.random() < 0.3 else data
    )
    return {"model": folder / "net.t7ios"}


@pytest.mark.parametrize("mutant", [netdef_mutant, t7ios_mutant])
def test_a_damaged_file_compiles_or_is_refused(mutant, tmp_path):
    compiled, crashes = 0, {}
    for seed in range(MUTANTS):
        source = random.Random(seed)
        arguments = mutant(source, tmp_path)
        target = source.choice(["ir", "onnx", "caffe2", "caffe2", "caffe", "t7ios"])
        try:
            netc.compile(**arguments, target=target, opt=source.randrange(3)).save(
                tmp_path / target
            )
            compiled += 1
        except netc.NetcError as refusal:
            assert str(refusal)
        except Exception as fault:
            crashes.setdefault(str(traceback.extract_tb(fault.__traceback__)[-1]), (seed, fault))
    assert crashes == {}
    assert MUTANTS / 20 < compiled < MUTANTS
