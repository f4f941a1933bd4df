"""Each form that weights come in, and Caffe's rules for matching them to layers."""

import h5py
import numpy as np
import pytest
from support import blob, data, layer, refusal

import netc
from netc.formats.caffe.schema import SCHEMA
from netc.formats.proto import text, wire

WEIGHT, BIAS = np.float32([[1, 2, 3], [-4, 0.5, 6]]), np.float32([7, -8])
X = np.float32([[1, 10, 100]])
Y = [[328, 593]]


def fc(name="fc", extra="", bottom="data", settings=""):
    body = f"inner_product_param {{ num_output: 2 {settings} }} {extra}"
    return layer(name, "InnerProduct", bottom, body)


def shaped(array, **payload):
    return {"shape": {"dim": array.shape}, **(payload or {"data": array.ravel()})}


def legacy(array):
    axes = zip(("width", "height", "channels", "num"), (*array.shape[::-1], 1, 1, 1), strict=False)
    return {**dict(axes), "data": array.ravel()}


def raw(type, dtype):
    return lambda array: shaped(array, raw_data_type=type, raw_data=array.astype(dtype))


def saved(name="fc", arrays=(WEIGHT, BIAS), form=shaped):
    return {"name": name, "blobs": [form(array) for array in arrays]}


@pytest.fixture
def caffemodel(tmp_path):
    def write(*layers, name="net.caffemodel", **fields):
        net = SCHEMA["NetParameter"](layer=layers, **fields)
        (tmp_path / name).write_bytes(b"".join(wire.write(net)))
        return tmp_path / name

    return write


def results(path, **options):
    outputs = netc.compile(path, target="ir", **options).run({"data": X})
    return [array.tolist() for array in outputs.values()]


def codes(path, **options):
    return [found.code for found in refusal(path, **options)]


def remarks(path, **options):
    return [found.code for found in netc.compile(path, target="ir", **options).diagnostics]


@pytest.mark.parametrize(
    "form",
    [
        shaped,
        legacy,
        lambda array: shaped(array, double_data=array.ravel(), data=np.zeros(array.size)),
        lambda array: shaped(array, data=array.ravel(), diff=np.ones(array.size)),
        raw("FLOAT16", "<f2"),
        raw("FLOAT", "<f4"),
        raw("DOUBLE", "<f8"),
    ],
)
def test_forms_of_a_blob(model, caffemodel, form):
    caffemodel(saved(form=form))
    assert results(model(data(1, 3), fc())) == [Y]


@pytest.mark.parametrize("old", [saved(form=legacy), {"layer": saved(form=legacy)}])
def test_older_weights_serve_a_current_prototxt(model, caffemodel, old):
    caffemodel(layers=[old])
    assert results(model(data(1, 3), fc())) == [Y]


@pytest.mark.parametrize("name", ["net.h5", "net.caffemodel.h5", "net.caffemodel"])
def test_hdf5_with_a_shared_blob_under_its_owner_alone(model, tmp_path, name):
    with h5py.File(tmp_path / name, "w") as file:
        file["data/a/fc/0"], file["data/a/fc/1"], file["data/b/1"] = WEIGHT, BIAS, np.zeros(2)
        file.create_group("data/data")
    tied = 'param { name: "w" }'
    assert results(model(data(1, 3), fc("a/fc", tied), fc("b", tied))) == [Y, [[321, 601]]]


@pytest.mark.parametrize(
    ("dataset", "settings", "code"),
    [
        ("model_weights/fc", {"shape": (2,)}, "wrong-file"),
        ("data/fc/0", {"shape": (2**20, 2**20), "chunks": True}, "limit"),
        ("data/fc/0", {"shape": (2, 3), "external": [("net.prototxt", 0, 24)]}, "damaged"),
    ],
)
def test_hdf5_that_holds_no_weights(model, tmp_path, dataset, settings, code):
    with h5py.File(tmp_path / "net.h5", "w") as file:
        file.create_dataset(dataset, dtype="f4", **settings)
    assert codes(model(data(1, 3), fc())) == [code]


def test_blobs_in_the_prototxt_yield_to_the_weights_file(model, caffemodel):
    path = model(data(1, 3), fc(extra=blob(WEIGHT) + blob([0, 0])))
    assert (results(path), remarks(path)) == ([[[321, 601]]], [])
    caffemodel(saved())
    assert results(path) == [Y]


def test_of_two_saved_layers_with_one_name_the_last_wins(model, caffemodel):
    caffemodel(saved(arrays=(0 * WEIGHT, BIAS)), saved("other"), saved())
    assert results(model(data(1, 3), fc())) == [Y]


def test_of_the_saved_copies_of_a_shared_blob_the_last_wins(model, caffemodel):
    caffemodel(saved("b", (0 * WEIGHT, BIAS)), saved("a"))
    tied = 'param { name: "w" }'
    assert results(model(data(1, 3), fc("a", tied), fc("b", tied))) == [Y, Y]


@pytest.mark.parametrize(
    "wrong",
    [
        saved(arrays=(WEIGHT,)),
        saved(arrays=(WEIGHT, BIAS, BIAS)),
        saved(arrays=(WEIGHT.T, BIAS)),
        saved(arrays=(WEIGHT[None, None], BIAS)),
        saved(arrays=(WEIGHT[..., None, None], BIAS), form=legacy),
    ],
)
def test_weights_that_caffe_refuses(model, caffemodel, wrong):
    caffemodel(wrong)
    assert codes(model(data(1, 3), fc())) == ["weights-mismatch"]


def test_a_missing_layer_runs_on_its_filler_only_if_allowed(model, caffemodel):
    caffemodel(saved("fc_old"))
    path = model(data(1, 3), fc(settings="weight_filler { value: 2 }"))
    assert codes(path) == ["missing-weights"]
    assert results(path, allow_missing_weights=True) == [[[222, 222]]]


def test_a_frozen_layer_with_a_fixed_filler_needs_no_weights(model, caffemodel):
    caffemodel(saved("other"))
    frozen = fc(extra="param { lr_mult: 0 }", settings="weight_filler { value: 2 }")
    assert remarks(model(data(1, 3), frozen)) == ["filler-used"]


def test_fillers_follow_the_seed(model):
    path = model(data(1, 3), fc(settings='weight_filler { type: "xavier" }'))
    assert remarks(path) == ["untrained"]
    assert results(path, seed=1) == results(path, seed=1) != results(path, seed=2)


def alone(caffemodel, *layers, **changes):
    """The caffemodel that holds this text."""
    net = text.read(SCHEMA["NetParameter"], "", "".join(layers).encode())
    return caffemodel(*net.layer, **changes)


def test_a_snapshot_runs_in_the_test_phase(caffemodel):
    stamp = "phase: TRAIN include { phase: TRAIN }"
    layers = fc(extra=blob(WEIGHT) + blob(BIAS) + stamp), layer("y", "Dropout", "fc", stamp)
    assert results(alone(caffemodel, data(1, 3), *layers)) == [Y]


def test_a_net_that_was_serialised_unfiltered_is_filtered(caffemodel):
    train = layer("a", "Exp", "data", "include { phase: TRAIN }", "y")
    test = layer("b", "ReLU", "data", "include { phase: TEST }", "y")
    assert results(alone(caffemodel, data(1, 3), train, test)) == [X.tolist()]


def test_repeated_floats_in_a_caffemodel_alone(caffemodel):
    mix = layer("y", "Eltwise", "data data", "eltwise_param { coeff: [3, -1] } loss_weight: 0")
    assert results(alone(caffemodel, data(1, 3), mix)) == [(2 * X).tolist()]


@pytest.mark.parametrize("stored", ["CEIL", "FLOOR"])
@pytest.mark.parametrize("features", [4, 9])
def test_the_weights_tell_which_way_a_binary_pooling_rounds(caffemodel, stored, features):
    body = f"pooling_param {{ kernel_size: 2 stride: 2 round_mode: {stored} }}"
    pooled = data(1, 1, 5, 5), layer("p", "Pooling", "data", body)
    assert codes(alone(caffemodel, *pooled)) == ["ambiguous-fork"]
    path = alone(caffemodel, *pooled, fc("fc", blob(np.ones((2, features))) + blob(BIAS), "p"))
    compiled = netc.compile(path, target="ir")
    assert compiled.run({"data": np.ones((1, 1, 5, 5))})["fc"].tolist() == [[*features + BIAS]]
