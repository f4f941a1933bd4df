"""Torch7 files in every form, and damaged ones. NETC_MUTANTS=50000 makes a long run."""

import os
import random
import sys
import traceback

import numpy as np
import pytest
from frontends.caffe.mutations import REAL, WHOLE, mutate_bytes
from frontends.t7.t7_samples import SAMPLES, SHAPE, chain
from frontends.t7.torch7 import (
    Function,
    Instance,
    Storage,
    View,
    drawn,
    linear,
    nn,
    serialise,
    sizes,
)
from support import assert_close, conv, data, refusal

import netc
from netc.formats.t7.reader import read_object
from netc.frontends.t7.module import LOWERINGS

MUTANTS = int(os.environ.get("NETC_MUTANTS", 400))
FORMS = ("binary", "ascii", "windows")
X, WEIGHT = drawn(5, 3), drawn(2, 3)


def write(folder, root, form="binary", name="net.t7"):
    (folder / name).write_bytes(serialise(root, form))
    return folder / name


def assert_multiplies(path, weight=WEIGHT):
    got = netc.compile(path, target="ir").run({"input": X})
    assert_close(got, {"output": X @ weight.T}, 1e-3)


def layer(weight=WEIGHT, **fields):
    return nn("Linear", weight=weight, **fields)


def fault(path):
    (found,) = refusal(path, input_shapes={"input": X.shape})
    return found.code, found.message


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", ["net.t7", "model.net", "no-suffix", "wrong.caffemodel"])
def test_a_file_is_known_by_its_content(form, name, tmp_path):
    extras = {"": "", "raw": Storage(np.frombuffer(b"1\n2", np.uint8)), "empty": sizes()}
    root = chain(nn("View", size=sizes(-1, 3), train=True), layer(**extras))
    path = write(tmp_path, root, form, name)
    got = netc.compile(path, target="ir", input_shapes={"input": X.shape}).run({"input": X})
    assert_close(got, {"output": X @ WEIGHT.T})


def test_ascii_with_the_line_ends_of_windows(tmp_path):
    path = write(tmp_path, layer(), "ascii")
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert_multiplies(path)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("prefix", ["", "Cuda"])
def test_types_of_weight(dtype, prefix, tmp_path):
    storage = Storage(WEIGHT.ravel().astype(dtype), prefix)
    assert_multiplies(write(tmp_path, layer(View(storage, (2, 3), (3, 1)))))


@pytest.mark.parametrize("strides", [(1, 2), (7, 2), (0, 1)])
def test_strided_views(strides, tmp_path):
    values = drawn(20)
    expected = values[4 + strides[0] * np.arange(2)[:, None] + strides[1] * np.arange(3)]
    assert_multiplies(write(tmp_path, layer(View(Storage(values), (2, 3), strides, 5))), expected)


def test_float_weights_stay_views_of_the_file(tmp_path):
    graph = netc.compile(write(tmp_path, layer()), target="ir", opt=0).graph
    assert not graph.operations[0].inputs[1].array.flags.writeable


@pytest.mark.parametrize(("strides", "offset"), [((3, 1), 2), ((3, 1), 0), ((-3, 1), 4)])
def test_a_view_may_not_leave_its_storage(strides, offset, tmp_path):
    outside = View(Storage(drawn(6)), (2, 3), strides, offset)
    assert "outside its storage" in fault(write(tmp_path, layer(outside)))[1]
    assert_multiplies(write(tmp_path, layer(gradWeight=outside)))  # a buffer is never read


@pytest.mark.parametrize("kind", [6, 7, 8])
def test_a_function_is_skipped_but_its_upvalues_are_read(kind, tmp_path):
    module = layer()
    assert_multiplies(write(tmp_path, nn("Serial", modules=[module], f=Function([module], kind))))


def test_classes_with_their_own_layout(tmp_path):
    replicas = Instance("nn.DataParallelTable", {"modules": [layer(), layer()]}, 3, {"gpus": 2})
    assert_multiplies(write(tmp_path, nn("Sequential", replicas, version=0)))


def test_a_checkpoint_holds_its_network(tmp_path):
    assert_multiplies(write(tmp_path, {"net": layer(), "loss": nn("MSECriterion"), "epoch": 3}))
    assert "`netD` and `netG`" in fault(write(tmp_path, {"netG": layer(), "netD": layer()}))[1]
    for root in ({"modelFile": "model_3.t7"}, WEIGHT):
        assert "no network in it" in fault(write(tmp_path, root))[1]


def test_a_torch7_file_is_no_caffemodel(tmp_path, model):
    (found,) = refusal(model(data(), conv("conv", "data")), weights=write(tmp_path, layer()))
    assert (found.code, "Torch7" in found.message) == ("wrong-file", True)


@pytest.mark.parametrize("form", FORMS)
def test_every_cut_is_called_truncated(form, tmp_path):
    path = write(tmp_path, layer(), form)
    whole = path.read_bytes()
    for length in range(1, len(whole)):
        path.write_bytes(whole[:length])
        with pytest.raises(netc.NetcError, match=r"\[truncated\]"):
            read_object(path)
    path.write_bytes(whole + b"more")
    assert "4 bytes follow" in fault(path)[1]


def test_deep_objects_are_read_up_to_a_limit(tmp_path):
    def nested(depth):
        tables = b"".join(b"3\n%d\n1\n1\n1\n" % number for number in range(1, depth + 1))
        (path := tmp_path / "deep.t7").write_bytes(tables + b"0\n")
        return path

    assert read_object(nested(2 * sys.getrecursionlimit())).items
    assert fault(nested(10_001))[0] == "limit"


def test_a_small_file_cannot_expand_without_limit(tmp_path):
    cycle = chain(nn("Tanh"))
    cycle.fields["modules"].append(cycle)
    doubling = nn("Sequential", modules=[])
    for _ in range(40):
        doubling = chain(doubling, doubling)
    repeated = layer(View(Storage(drawn(3)), (10**9, 3), (0, 1)))
    for root in (cycle, doubling, repeated):
        assert fault(write(tmp_path, root))[0] == "limit"


def mutate_fields(module, source):
    """A copy with changes that leave the file whole, and so reach the lowerings."""
    fields = dict(module.fields)
    if isinstance(children := fields.get("modules"), list):
        fields["modules"] = [mutate_fields(child, source) for child in children]
    if source.random() < 0.3:
        view = View(Storage(drawn(40)), *(source.choices(WHOLE[:-1], k=2) for _ in range(2)))
        others = [None, True, "text", [], {}, drawn(4), view, sizes(source.choice(WHOLE[:-1]))]
        key = source.choice([*fields, "inplace", "name"])
        fields[key] = source.choice(source.choice([WHOLE, WHOLE, REAL, others]))
    name = f"nn.{source.choice(sorted(LOWERINGS))}" if source.random() < 0.05 else module.name
    return Instance(name, fields, module.version)


def test_a_damaged_file_compiles_or_is_refused(tmp_path):
    modules = [module for module, _ in SAMPLES.values()] + [linear(6, 2)]
    compiled, crashes, path = 0, {}, tmp_path / "net.t7"
    for seed in range(MUTANTS):
        source = random.Random(seed)
        root = chain(*source.choices(modules, k=source.randint(1, 3)))
        if source.random() < 0.5:
            path.write_bytes(mutate_bytes(serialise(root, source.choice(FORMS)), source))
        else:
            path.write_bytes(serialise(mutate_fields(root, source)))
        shape = source.choice([None, SHAPE, SHAPE, SHAPE[1:], (1, *SHAPE[1:]), ("N", 4, "H", "W")])
        try:
            netc.compile(
                path,
                input_shapes={"input": shape} if shape else {},
                target=source.choice(["ir", "onnx", "torch", "caffe2", "caffe"]),
                opt=source.randrange(2),
            )
            compiled += 1
        except netc.NetcError as failure:
            assert str(failure)
        except Exception as crash:
            crashes.setdefault(str(traceback.extract_tb(crash.__traceback__)[-1]), (seed, crash))
    assert crashes == {}
    assert MUTANTS / 20 < compiled < MUTANTS
