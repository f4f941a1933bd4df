from pathlib import Path

import cv2
import numpy as np
import pytest
from support import ROOT, data, layer

DIGIT = ROOT / "examples/lenet/digit.png"
DIGITS = "zero one two three four five six seven eight nine".split()  # noqa: SIM905


def rows(cli, *words):
    assert cli("run", *words, "-o", "rows.npz")[0] == 0
    found = np.load("rows.npz")["found"].reshape(-1, 7)
    return found[np.argsort(-found[:, 2], kind="stable")]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("all.txt", "background\ncat\ndog\n"),
        ("objects.txt", "\ufeffcat\r\ndog\r\n\r\n"),
        ("map.prototxt", 'item { name: "dog" label: 2 } item { label: 1 display_name: "cat" }'),
    ],
)
def test_prints_boxes_in_the_pixels_of_the_image(cli, ssd, photos, name, text):
    Path(name).write_text(text, newline="")
    words = ssd(), "--input", photos / "a.png"
    status, out, _ = cli("run", *words, "--labels", name, "--min-score", 0.6)
    printed, expected = [line.split() for line in out.splitlines()[2:]], rows(cli, *words)
    expected = expected[expected[:, 2] >= 0.6]
    assert status == 0 and len(printed) > 1
    assert [row[7] for row in printed] == [["cat", "dog"][int(x) - 1] for x in expected[:, 1]]
    corners = np.array([row[3:7] for row in printed], float)
    np.testing.assert_allclose(corners, expected[:, 3:] * [96, 64, 96, 64], atol=0.51)


def test_draws_a_box_where_it_is(cli, ssd, photos):
    words = ssd(), "--input", photos / "a.png"
    first, second = rows(cli, *words)[:2]
    assert cli("run", *words, "--draw", "a.png", "--min-score", (first[2] + second[2]) / 2)[0] == 0
    changed = (cv2.imread("a.png") != cv2.imread(str(photos / "a.png"))).any(2)
    left, top, right, bottom = (
        np.clip(first[3:] * [96, 64, 96, 64], 0, [95, 63] * 2).round().astype(int)
    )
    assert changed[bottom, left:right].all() and changed[top:bottom, right].all()
    assert changed.mean() < 0.25


def test_names_the_classes_of_a_classifier(cli, lenet):
    Path("digits.txt").write_text("\n".join(DIGITS))
    plain = cli("run", lenet, "--input", DIGIT)[1].splitlines()[1:]
    named = cli("run", lenet, "--input", DIGIT, "--labels", "digits.txt")[1].splitlines()[1:]
    assert [line.split() for line in named] == [
        [*line.split(), DIGITS[int(line.split()[0])]] for line in plain
    ]


def test_gives_a_segmenters_share_of_each_class(cli, model):
    np.save("x.npy", [[[[1, 0, 0, 0]], [[0, 1, 1, 1]]]])
    Path("names.txt").write_text("road\nsky")
    path = model(data(1, 2, 1, 4), layer("y", "Softmax", "data"))
    out = cli("run", path, "--input", "x.npy", "--labels", "names.txt")[1]
    assert out.split()[2:] == ["1", "75.0%", "sky", "0", "25.0%", "road"]


@pytest.mark.parametrize("count", [9, 11])
def test_labels_that_are_one_off_are_refused(cli, lenet, count):
    Path("digits.txt").write_text("name\n" * count)
    status, _, err = cli("run", lenet, "--input", DIGIT, "--labels", "digits.txt")
    assert status == 1 and f"has {count} labels, but `prob` has 10 classes" in err


def test_a_nan_is_not_hidden_behind_the_largest_values(cli, model):
    np.save("x.npy", [[1, 2, 3, 4, 5, -1]])
    assert (
        "and 1 NaN" in cli("run", model(data(1, 6), layer("y", "Log", "data")), "--input=x.npy")[1]
    )


def test_every_sample_gets_its_own_files(cli, ssd, photos):
    (photos / "b.png").rename(photos / "a.jpg")
    path = ssd()
    assert cli("run", path, "--input", photos)[1].count("found (") == 5
    assert cli("run", path, "--input", photos, "-o", "out/", "--draw", "out/")[0] == 0
    names = {f"{stem}.{kind}" for stem in ("a.png", "a.jpg", *"cde") for kind in ("npz", "png")}
    assert {file.name for file in Path("out").iterdir()} == names
    assert len(np.load("out/e.npz")["found"][0, 0]) == len(
        rows(cli, path, "--input", photos / "e.png")
    )
    status, _, err = cli("run", path, "--input", photos, "-o", "all.npz")
    assert status == 1 and "5 samples" in err and not Path("all.npz").exists()


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (["in"], {"a/scan": 0, "b/scan": 1, "c/scan-2": 2}),
        (["in/b"], {"scan": 1}),
        (["in/a/scan.npy", "in/a/../b"], {"a/scan": 0, "b/scan": 1}),
        (["in/b/scan.npy"], {"net": 1}),
    ],
)
def test_each_result_has_its_samples_path(cli, model, given, expected):
    for number, name in enumerate(["a/scan", "b/scan", "c/scan-2"]):
        Path("in", name).parent.mkdir(parents=True)
        np.save(f"in/{name}.npy", [number])
    path = model(data(1), layer("y", "Power", "data"))
    assert cli("run", path, *(f"--input={each}" for each in given), "-o", "out/")[0] == 0
    found = {file.as_posix()[4:-4]: np.load(file)["y"][0] for file in Path("out").rglob("*.npz")}
    assert found == expected


def test_no_file_of_the_users_is_lost(cli, ssd, photos):
    before, path = {file: file.read_bytes() for file in photos.iterdir()}, ssd()
    status, _, err = cli("run", path, "--input", photos, "--draw", f"{photos}/", "--force")
    assert status == 1 and "is an input" in err
    assert {file: file.read_bytes() for file in photos.iterdir()} == before
    words = path, "--input", photos / "a.png"
    for flag, name, given in ("-o", "ssd.npz", "./"), ("--draw", "ssd.png", "./"), ("-o", "x", "x"):
        Path(name).write_text("mine")
        assert cli("run", *words, flag, given)[0] == 1 and Path(name).read_text() == "mine"
        assert cli("run", *words, flag, given, "--force")[0] == 0


@pytest.mark.parametrize("target", ["c", "onnx", "torch"])
def test_any_target_with_a_runtime_runs(cli, lenet, target):
    assert cli("run", lenet, "--input", DIGIT, "-o", "numpy.npz")[0] == 0
    assert cli("run", lenet, "--input", DIGIT, "--target", target, "-o", "own.npz")[0] == 0
    np.testing.assert_allclose(np.load("own.npz")["prob"], np.load("numpy.npz")["prob"], atol=1e-5)


def test_a_target_without_a_runtime_says_so(cli, lenet):
    assert "error[no-runtime]" in cli("run", lenet, "--input", DIGIT, "--target", "dot")[2]


def test_only_boxes_can_be_drawn(cli, lenet):
    status, _, err = cli("run", lenet, "--input", DIGIT, "--draw", "x.png")
    assert status == 1 and "no output of the model has any" in err
