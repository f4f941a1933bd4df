"""Each form that weights come in, and Caffe's rules for matching them to layers."""

import bz2
import gzip
import io
import lzma
import zipfile

import h5py
import numpy as np
import pytest
import torch
from support import assert_close, blob, conv, data, layer, oracle, random_inputs, refusal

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


# Fillers, zeros and half of a file never stand in for the weights that the user meant.

FROZEN = "param { lr_mult: 0 }"


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    (tmp_path / "cwd").mkdir()
    monkeypatch.chdir(tmp_path / "cwd")


def scaled(value, extra=""):
    return layer("gain", "Scale", "fc", f"scale_param {{ filler {{ value: {value} }} }} {extra}")


@pytest.mark.parametrize(
    "name", ["iter_100.caffemodel", "iter_100", "A.MODEL", "net_v1.0", "cwd/here.caffemodel"]
)
def test_weights_under_another_name_are_named(model, caffemodel, name):
    path, weights = model(data(1, 3), fc()), caffemodel(saved(), name=name)
    (found,) = refusal(path)
    assert found.code == "weights-nearby"
    assert weights.name in found.message
    assert results(path, weights=weights) == [Y]
    assert remarks(path, allow_missing_weights=True) == remarks(path, reinit="*") == ["untrained"]
    assert netc.compile(path, target="dot")


def test_reinit_of_one_layer_asks_for_no_other_fillers(model, caffemodel):
    caffemodel(saved(), name="other.caffemodel")
    assert codes(model(data(1, 3), fc(), fc("head", bottom="fc")), reinit="head") == [
        "weights-nearby"
    ]


def test_files_of_other_nets_are_no_obstacle(model, caffemodel, tmp_path):
    other = caffemodel(saved("other"), name="other.caffemodel")
    (tmp_path / "other.caffemodel.gz").write_bytes(gzip.compress(other.read_bytes()))
    (tmp_path / "broken.caffemodel").write_bytes(b"\xff\x01\x02")
    (tmp_path / "other.zip").write_bytes(zipped(other.read_bytes()))
    (tmp_path / "cut.zip").write_bytes(zipped(b"")[:40])
    (tmp_path / "LICENSE").write_text("fc")
    assert remarks(model(data(1, 3), fc())) == ["untrained"]


@pytest.mark.parametrize(
    ("prototxt", "weights"),
    [("NET.PROTOTXT", "NET.CAFFEMODEL"), ("Net.prototxt.TXT", "net.caffemodel")],
)
def test_the_case_of_a_name_does_not_matter(model, caffemodel, prototxt, weights):
    caffemodel(saved(), name=weights)
    assert results(model(data(1, 3), fc(), name=prototxt)) == [Y]


def test_a_version_in_the_stem_is_no_suffix(model, caffemodel):
    caffemodel(saved(), name="net_v1.caffemodel")
    assert codes(model(data(1, 3), fc(), name="net_v1.1.txt")) == ["weights-nearby"]


def zipped(contents):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("README", "")
        archive.writestr("models/a.caffemodel", contents)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("name", "pack"),
    [
        ("net.caffemodel.gz", gzip.compress),
        ("other.caffemodel.gz", gzip.compress),
        ("other.caffemodel", gzip.compress),
        ("other.bz2", bz2.compress),
        ("other.xz", lzma.compress),
        ("download.zip", zipped),
    ],
)
def test_packed_weights_are_named(model, caffemodel, tmp_path, name, pack):
    plain = caffemodel(saved())
    (tmp_path / name).write_bytes(pack(plain.read_bytes()))
    plain.unlink()
    (found,) = refusal(model(data(1, 3), fc()))
    assert name in found.message
    assert "unpack" in found.help


def test_a_cut_download_under_another_name_is_named(model, caffemodel):
    weights = caffemodel(saved(), name="other.caffemodel")
    weights.write_bytes(weights.read_bytes()[:-5])
    assert "other.caffemodel" in refusal(model(data(1, 3), fc()))[0].message


@pytest.mark.parametrize("output", ["out.prototxt", "out.py", "out.onnx", "out.c"])
def test_an_untrained_build_can_be_repeated(model, cli, output):
    path = model(data(), conv("conv", "data"))
    assert [cli(path, "-o", output, "--seed", seed)[0] for seed in (1, 2)] == [0, 0]


def test_weights_beside_the_target_of_a_link_are_named(model, caffemodel, tmp_path):
    caffemodel(saved())
    (link := tmp_path / "cwd/link.prototxt").symlink_to(model(data(1, 3), fc()))
    assert "net.caffemodel" in refusal(link)[0].message


@pytest.mark.parametrize(
    ("target", "output", "weights"),
    [("caffe", "out.prototxt", "out.caffemodel"), ("torch", "out.py", "out.safetensors")],
)
def test_fillers_that_netc_saved_stay_untrained(model, tmp_path, target, output, weights):
    path = model(data(), conv("conv", "data"))
    netc.compile(path, target=target).save(tmp_path / output)
    assert remarks(path) == ["untrained"]
    again = netc.compile(path, tmp_path / weights, target="ir")
    assert again.graph.is_untrained
    assert [found.code for found in again.diagnostics] == ["untrained"]


def wired(name, type, bottom, top, arrays=(BIAS,)):
    return {**saved(name, arrays), "type": type, "bottom": [bottom], "top": [top]}


FC = wired("fc", "InnerProduct", "data", "fc", (WEIGHT, BIAS))


@pytest.mark.parametrize(
    "norm",
    [
        wired("bn", "BatchNorm", "fc", "fc"),
        wired("bn", "Scale", "fc", "scaled"),
        {**saved("bn"), "type": "BatchNorm"},
    ],
)
def test_weights_with_a_normaliser_that_the_net_lacks(model, caffemodel, norm):
    caffemodel(FC, norm)
    (found,) = refusal(path := model(data(1, 3), fc()))
    assert f"{norm['type']} `bn` after layer `fc`" in found.message
    assert results(path, allow_missing_weights=True) == [Y]


def test_a_normaliser_may_be_renamed_to_start_afresh(model, caffemodel):
    caffemodel(FC, wired("old", "Scale", "fc", "fc"))
    assert results(model(data(1, 3), fc(), scaled(1)), reinit="gain") == [Y]


def test_the_normalisers_of_a_dropped_head_do_not_count(model, caffemodel):
    head = wired("aux", "InnerProduct", "pre", "aux"), wired("aux_bn", "BatchNorm", "aux", "aux")
    caffemodel(FC, wired("pre", "BatchNorm", "fc", "pre"), *head)
    assert results(model(data(1, 3), fc())) == [Y]


def test_zeros_that_cut_an_output_off(model, caffemodel):
    caffemodel(saved(arrays=(0 * WEIGHT, BIAS)))
    (found,) = refusal(path := model(data(1, 3), fc(), layer("relu", "ReLU", "fc")))
    assert found.code == "constant-output"
    assert "`relu`" in found.message
    assert "--set-blob fc=" in found.help
    assert results(path, set_blobs={"fc": WEIGHT}) == [Y]
    assert results(path, set_blobs={"fc": 0 * WEIGHT}) == [[[7, 0]]]
    assert results(path, allow_missing_weights=True) == [[[7, 0]]]
    assert remarks(path, reinit="fc") == []


def test_zeros_in_one_branch_are_no_fault(model, caffemodel):
    caffemodel(saved(), saved("dead", (0 * WEIGHT, 0 * BIAS)))
    assert results(model(data(1, 3), fc(), fc("dead"), layer("sum", "Eltwise", "fc dead"))) == [Y]


def test_a_table_from_a_file_completes_the_weights(model, caffemodel, cli, tmp_path):
    caffemodel(saved())
    path = model(data(1, 3), fc(), scaled(2), fc("table", bottom="gain"))
    assert "--set-blob" in refusal(path)[0].help
    np.save(table := tmp_path / "a=b.npy", np.int64([0, 1, 1, 0]))
    compiled = netc.compile(path, target="ir", set_blobs={"table": table})
    assert compiled.run({"data": X})["table"].tolist() == [[1186, 656]]
    assert not compiled.graph.is_untrained
    assert table in compiled.sources
    assert cli(path, "--set-blob", f"table:0={table}", "--werror")[0] == 0
    assert cli("golden", "record", path, "--set-blob", f"table={table}", "-o", "set")[0] == 0
    assert cli("golden", "check", "set")[0] == 0
    assert cli("dump", path, "--set-blob", f"table={table}", "-o", "blobs")[0] == 0


def test_reinit_leaves_a_set_blob_alone(model, caffemodel):
    caffemodel(saved())
    table = {"fc": np.zeros_like(WEIGHT), "fc:1": np.float32([5, 6])}
    assert results(model(data(1, 3), fc()), reinit="*", set_blobs=table) == [[[5, 6]]]


def test_a_table_that_looks_transposed_is_refused(model, caffemodel):
    caffemodel(saved())
    path = model(data(1, 3), fc())
    assert codes(path, set_blobs={"fc": WEIGHT.T}) == ["weights-mismatch"]
    assert results(path, set_blobs={"fc": WEIGHT.ravel()}) == [Y]


def test_set_statistics_are_divided_as_saved_ones(model):
    path = model(data(1, 3), layer("bn", "BatchNorm", "data", "batch_norm_param { eps: 0 }"))
    blobs = {"bn": [2, 4, 8], "bn:1": [8, 8, 8], "bn:2": [2]}
    assert results(path, set_blobs=blobs) == [[[0, 4, 48]]]


def test_a_shared_blob_is_set_for_all_that_share_it(model, caffemodel):
    caffemodel(saved("a", (2 * WEIGHT, BIAS)), saved("b", (2 * WEIGHT, BIAS)))
    path = model(data(1, 3), fc("a", 'param { name: "w" }'), fc("b", 'param { name: "w" }'))
    assert results(path, set_blobs={"b": WEIGHT}) == [Y, Y]


@pytest.mark.parametrize(
    ("blobs", "words"),
    [
        ({"fx": WEIGHT}, "no layer"),
        ({"fc:2": BIAS}, "has 2 blobs"),
        ({"fc": BIAS}, "2 values for blob 0 of `fc`, which is 2x3"),
        ({"fc": WEIGHT, "fc:0": WEIGHT}, "twice"),
    ],
)
def test_a_blob_that_cannot_be_set(model, caffemodel, blobs, words):
    caffemodel(saved())
    assert words in refusal(model(data(1, 3), fc()), set_blobs=blobs)[0].message


def test_a_blob_of_another_front_end(model, tmp_path):
    path = model(data(1, 3), fc(settings='weight_filler { type: "xavier" }'))
    predict, *_ = netc.compile(path, target="caffe2").save(tmp_path / "netdef")
    compiled = netc.compile(predict, target="ir", set_blobs={"fc": WEIGHT, "fc:1": BIAS})
    assert compiled.run({"data": X})["fc"].tolist() == Y


def test_only_a_frozen_filler_with_a_purpose_needs_no_weights(model, caffemodel):
    caffemodel(saved())
    compiled = netc.compile(model(data(1, 3), fc(), scaled(2, FROZEN)), target="ir")
    assert compiled.run({"data": X})["gain"].tolist() == [[656, 1186]]
    assert not compiled.graph.is_untrained
    assert codes(model(data(1, 3), fc(), scaled(1, FROZEN))) == ["missing-weights"]


def test_reinit_allows_its_layers_another_size_and_name(model, caffemodel):
    caffemodel(saved(), saved("head"))
    for name in ("head", "renamed"):
        path = model(data(1, 3), fc(), fc(name, bottom="fc"))
        assert remarks(path, reinit=name) == []
        assert refusal(path, reinit="fc")


@pytest.mark.parametrize("target", ["ir", "onnx", "torch", "caffe", "caffe2"])
def test_outputs_name_layers_and_their_values_before_an_in_place_layer(model, target):
    if target.startswith("caffe"):
        oracle(f"{target.upper()}_PYTHON")
    path = model(
        data(),
        conv("conv", "data"),
        layer("relu", "ReLU", "conv", tops="conv"),
        layer("twice", "Power", "conv", "power_param { scale: 2 }", tops="conv"),
    )
    compiled = netc.compile(path, target=target, opt=2, outputs=["layer:conv", "relu", "conv"])
    got = compiled.run(random_inputs(compiled))
    before, rectified = got["conv"], np.maximum(got["conv"], 0)
    assert before.min() < 0
    assert_close(got, {"conv": before, "relu": rectified, "conv_out": 2 * rectified})
    assert "no layer" in refusal(path, outputs=["layer:cnov"])[0].message


@pytest.mark.parametrize("outputs", ["fused", "score"])
def test_a_trained_net_of_the_aligning_forks_is_refused_wherever_it_is_cut(
    model, caffemodel, outputs
):
    path = model(
        data(1, 1, 4, 4),
        conv("wide", "data", 1, "kernel_size: 1 pad: 2"),
        conv("up", "data", 1, "kernel_size: 3", type="Deconvolution"),
        layer("fused", "Crop", "wide up"),
        layer("score", "Crop", "fused data"),
    )
    bias = np.zeros(1, np.float32)
    sizes = {"wide": 1, "up": 3}
    caffemodel(*(saved(x, (np.ones((1, 1, n, n), np.float32), bias)) for x, n in sizes.items()))
    assert codes(path, outputs=outputs) == ["ambiguous-fork"]
    assert remarks(path, outputs=outputs, implied_crop=True) == []


@pytest.mark.parametrize(
    ("filler", "code", "top"),
    [
        ("", "fork-reading", [[328, 593, 656, 1186]]),
        ("weight_filler { value: 2 }", "filler-used", [[656, 1186, 222, 222]]),
    ],
)
def test_two_layers_of_one_name_that_are_both_saved(model, caffemodel, filler, code, top):
    body = f"inner_product_param {{ num_output: 2 {filler} }}"
    twins = (layer("fc", "InnerProduct", "data", body, name) for name in "ab")
    path = model(data(1, 3), *twins, layer("y", "Concat", "a b"))
    caffemodel(*({"type": "InnerProduct", **saved("fc", (WEIGHT * k, BIAS * k))} for k in (1, 2)))
    compiled = netc.compile(path)
    assert [found.code for found in compiled.diagnostics] == [code]
    assert compiled.run({"data": X})["y"].tolist() == top
    assert netc.load(path)(torch.from_numpy(X)).tolist() == top
