"""Files as people save them, files that they bring by mistake, and the limits."""

import gzip
import pickle
import re

import pytest
from support import ROOT, data, inner_product, layer, pool, refusal

import netc
from netc.support import limits

LENET = ROOT / "examples/lenet/lenet.prototxt"
NET, WEIGHTS = LENET.read_bytes(), LENET.with_suffix(".caffemodel").read_bytes()


@pytest.fixture
def save(tmp_path):
    def write(name, contents):
        (tmp_path / name).write_bytes(contents)
        return tmp_path / name

    return write


ORDINARY = {
    "CRLF": NET.replace(b"\n", b"\r\n"),
    "CR": NET.replace(b"\n", b"\r"),
    "byte order mark": b"\xef\xbb\xbf" + NET,
    "comments in GBK": "# 卷积层\n".encode("gbk") * 400 + NET,
    "a control code in a comment": b"# \x1b[0m\x07\n" + NET,
    "one line": b" ".join(re.sub(rb"#.*", b"", NET).split()),
    "single quotes": NET.replace(b'"', b"'"),
    "engines": b'engine: "MKL2017"\n' + NET.replace(b"num_output", b"engine: MKLDNN num_output"),
}


@pytest.mark.parametrize("way", ORDINARY)
def test_an_ordinary_file_builds_the_same_model(save, tmp_path, way):
    save("mon modèle.caffemodel", WEIGHTS)
    netc.compile(save("mon modèle.prototxt.txt", ORDINARY[way])).save(tmp_path / "a.onnx")
    netc.compile(LENET).save(tmp_path / "b.onnx")
    assert (tmp_path / "a.onnx").read_bytes() == (tmp_path / "b.onnx").read_bytes()


@pytest.mark.parametrize("name", ["net.binaryproto", "net.model", "net"])
def test_a_caffemodel_is_known_by_its_contents(save, name):
    assert list(netc.compile(save(name, WEIGHTS), target="ir", deploy=True).outputs) == ["prob"]


WRONG_MODELS = {
    "UTF-16": NET.decode().encode("utf-16-le"),
    "HTML": b"\n<!DOCTYPE html><pre>" + NET,
    "JSON": b'{"payload": {}}',
    "server's error": b"404: Not Found",
    "rich text": b"{\\rtf1 " + NET,
    "solver": b'net: "train.prototxt"\nbase_lr: 0.01\n',
    "label map": b'item { name: "none" label: 0 }',
    "protobuf schema": b'syntax = "proto2";\nmessage BlobShape {}',
    "log of Caffe": b"I0101 12:00:00.000000 1 net.cpp:51] Initializing net\n" + NET,
    "symbolic link": b"../models/deploy.prototxt",
    "not a prototxt": b"n01440764 tench, Tinca tinca\n",
    "control character": NET + bytes(5000),
    "colour code": b"\x1b[32m" + NET + b"\x1b[0m",
    "older `layers`": NET.replace(b"  top:", b"  blobs_lr: 1 top:"),
    "without quotes": NET.replace(b"layer {", b"layers {"),
    "no field `Layer`": NET.replace(b"layer {", b"Layer {"),
    "no layers": b"# nothing\n",
}
WRONG_WEIGHTS = {
    "Git LFS": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\n",
    "compressed": gzip.compress(WEIGHTS),
    "zip archive": b"PK\x03\x04" + WEIGHTS,
    "pickle": pickle.dumps({}),
    "is empty": b"",
    "is text": NET,
    "is truncated: it has": WEIGHTS[:-1],
    "zeros stand in place": WEIGHTS[:3000].ljust(len(WEIGHTS), b"\0"),
    "all zeros": bytes(len(WEIGHTS)),
    "damaged": WEIGHTS.replace(b"\n", b"\r\n"),
    "has no layers": b"\x08\x01\x10\x03\x18\x01\x20\x01",
}


@pytest.mark.parametrize("cause", WRONG_MODELS)
def test_a_wrong_model_gives_one_error_with_the_cause(save, cause):
    (found,) = refusal(save("net.prototxt", WRONG_MODELS[cause]))
    assert cause in found.message


@pytest.mark.parametrize("cause", WRONG_WEIGHTS)
def test_wrong_weights_give_one_error_with_the_cause(save, cause):
    (found,) = refusal(LENET, weights=save("net.caffemodel", WRONG_WEIGHTS[cause]))
    assert cause in found.message


def test_swapped_arguments():
    (found,) = refusal(LENET.with_suffix(".caffemodel"), weights=LENET)
    assert "swap" in found.help


def test_a_folder(tmp_path):
    (found,) = refusal(tmp_path)
    assert "is a folder" in found.message


def test_the_weights_are_checked_even_if_the_text_cannot_be_parsed(save):
    found = refusal(save("net", NET + b"}"), weights=save("w", WEIGHTS[:99]))
    assert [each.code for each in found] == ["syntax", "truncated"]


@pytest.mark.parametrize(
    "layers",
    [
        [data(2**16, 2**16)],
        [data(*[1] * (limits.RANK + 1))],
        [data(1, 2**15), inner_product("fc", "data", 2**16)],
        [data(1, 2**15), *(inner_product(name, "data", 2**14 + 1) for name in "ab")],
        [data(), layer("y", "LRN", "data", "lrn_param { local_size: 10001 }")],
        [data(), pool("y", "data", "kernel_size: 2 stride: 4000000000")],
        [data(), " " * limits.TEXT_BYTES],
    ],
    ids=["blob", "rank", "parameter", "fillers", "window", "padding", "text"],
)
def test_limits(model, layers):
    assert [found.code for found in refusal(model(*layers))] == ["limit"]


def test_the_manual_states_the_limits():
    page = (ROOT / "docs/limits.md").read_text("utf-8")
    figures = [f"{limits.TEXT_BYTES >> 20} MiB", f"{limits.FILLER_BYTES >> 30} GiB"]
    counts = (limits.NESTING, limits.RANK, limits.BLOB_ELEMENTS)
    figures += [f"{n:,}" for n in (*counts, limits.WINDOW_CELLS, limits.UNROLLED_STEPS)]
    assert [figure for figure in figures if f"| {figure} |" not in page] == []
