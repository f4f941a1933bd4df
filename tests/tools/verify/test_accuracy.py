"""`--labels`: the accuracy of the source and of the build."""

import json
from pathlib import Path

import numpy as np
import pytest
from support import conv, data, layer

CLASSES = ["ant", "bee", "cat", "dog", "eel", "fox"]


@pytest.fixture
def net(model):
    """Each class has a folder with one sample. The last scores its own class second."""
    for index, name in enumerate(CLASSES):
        Path("val", name).mkdir(parents=True)
        scores = np.eye(6)[index] + 2 * np.eye(6)[0] * (name == "fox")
        np.save(f"val/{name}/a b.npy", scores + np.arange(6) / 10)
    return model(data(1, 6), layer("prob", "Softmax", "data"))


def write_list(path, form="{name}/a b.npy {index}\n", start=""):
    lines = (form.format(name=name, index=index) for index, name in enumerate(CLASSES))
    Path(path).write_bytes((start + "".join(lines)).encode())


@pytest.mark.parametrize(
    "words",
    [
        ["--labels", "val"],
        ["--labels", "val", "--input", "val"],
        ["--labels", "beside.txt"],
        ["--labels", "plain.txt", "--input", "val"],
        ["--labels", "windows.txt", "--input", "val"],
    ],
)
def test_gives_both_accuracies(cli, net, words):
    write_list("beside.txt", "val/{name}/a b.npy {index}\n")
    write_list("plain.txt")
    write_list("windows.txt", ".\\{name}\\a b.npy\t{index} \r\n\r\n", "\ufeff")
    status, _, err = cli("verify", net, *words)
    top1, top5 = (f"{x}% in the source, {x}% in the build" for x in ("83.33", "100.00"))
    assert status == 0 and f"accuracy on 6 labelled samples: top-1 {top1}; top-5 {top5}" in err


def test_a_wrong_build_has_its_own_accuracy(cli, net, model):
    flip = layer("x", "Power", "data", "power_param { scale: -1 }")
    other = model(data(1, 6), flip, layer("prob", "Softmax", "x"), name="other.prototxt")
    assert cli(other, "-o", "other.onnx")[0] == 0
    out = cli("verify", net, "--built", "other.onnx", "--labels", "val", "--json")[1]
    (task,) = json.loads(out)["comparisons"]["onnx"]["tasks"]
    assert (task["labelled"], task["source_top1"], task["build_top1"]) == (6, 5, 0)


def test_numbered_folders_need_not_be_all_there(cli, net):
    Path("some").mkdir()
    Path("val/eel").rename("some/4")
    np.save("some/loose.npy", np.ones(6))
    err = cli("verify", net, "--labels", "some")[2]
    assert "1 labelled sample: top-1 100.00%" in err and "leaves out 1 file" in err
    assert "has 5 subfolders, but the model has 6 classes" in cli("verify", net, "--labels=val")[2]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("ant\nbee\n", "line 1 of `list.txt` has no class"),
        ("ant/a b.npy 6", "the model's are 0 to 5"),
        ("ant/a b.npy 1\nant/a b.npy 2", "line 2"),
        ("a b.npy 1", "is both"),
        ("other.npy 1", "no class for any sample"),
        ("", "lists no file"),
    ],
)
def test_a_list_that_does_not_fit(cli, net, text, cause):
    Path("list.txt").write_text(text)
    status, _, err = cli("verify", net, "--labels", "list.txt", "--input", "val")
    assert status == 1 and cause in err


def test_only_a_classifier_has_an_accuracy(cli, net, model):
    status, _, err = cli("verify", model(data(), conv("y", "data")), "--labels", "val")
    assert status == 1 and "is for a classifier" in err
