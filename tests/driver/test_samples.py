"""The files that `--input` takes."""

import subprocess
import sys
import tracemalloc
from pathlib import Path

import cv2
import numpy as np
import pytest
from support import data, layer

import netc
from netc.driver.samples import Samples
from netc.formats.caffe.blobs import blob_message
from netc.formats.proto import wire

RGB = np.arange(18, dtype=np.uint8).reshape(2, 3, 3)
BGR_PLANES = RGB[..., ::-1].transpose(2, 0, 1)[None].astype(np.float32)


@pytest.fixture
def read(model, cli, tmp_path):
    """What the input `data` becomes, or else the complaint."""

    def run(name, *shape):
        status, _, said = cli("run", model(data(*shape)), "--input", name, "-o", "out.npz")
        return said if status else np.load(tmp_path / "out.npz")["data_out"].tolist()

    return run


@pytest.mark.parametrize("name", ["a.png", "a.bmp", "a.ppm"])
def test_an_image_is_read_as_opencv_gave_it_to_caffe(read, name):
    cv2.imwrite(name, RGB[..., ::-1])
    assert read(name, 1, 3, 2, 3) == BGR_PLANES.tolist()


@pytest.mark.parametrize("name", ["a.binaryproto", "dump_conv1", "dump_layer1.0"])
def test_a_blob_is_known_by_its_contents(read, tmp_path, name):
    (tmp_path / name).write_bytes(b"".join(wire.write(blob_message(BGR_PLANES))))
    assert read(name, 1, 3, 2, 3) == BGR_PLANES.tolist()


def test_an_array_may_lack_the_batch_and_be_of_any_real_type(read, tmp_path):
    np.save(tmp_path / "a.npy", RGB)
    assert read("data=a.npy", 1, 2, 3, 3) == [RGB.tolist()]
    assert "--input-shape data=1,2,3,3" in read("a.npy", 1, 3, 3, 3)


@pytest.mark.parametrize("name", ["a.npy", "a.png", "a.binaryproto"])
def test_a_file_that_is_not_what_it_is_called(read, tmp_path, name):
    (tmp_path / name).write_text("1, 2, 3\n")
    said = read(name, 1, 3, 2, 3)
    assert said.startswith("error[") and name in said


PHOTO = np.random.default_rng(0).integers(256, size=(12, 16, 3), dtype=np.uint8)
COPY = layer("y", "Power", "data")
TWO = (data(1, name="a"), data(1, name="b"), layer("y", "Power", "a"), layer("z", "Power", "b"))


@pytest.fixture
def samples(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cv2.imwrite("photo.png", PHOTO)
    for number in range(3):
        np.save(f"{number}.npy", [number])

    def parse(layers, *specs, **options):
        compiled = netc.compile(model(*layers), target="ir", **options)
        return Samples(specs, compiled.model, compiled.job.options, compiled.job.report)

    return parse


def values(samples):
    return [{name: x.item() for name, x in sample.arrays.items()} for sample in samples]


def planes(image):
    return np.atleast_3d(image).transpose(2, 0, 1)[None].astype(np.float32)


def test_an_image_is_resized_by_opencv(samples):
    (colour,), (grey,) = (samples([data(1, n, 5, 7)], "photo.png") for n in (3, 1))
    assert np.array_equal(colour.arrays["data"], planes(cv2.resize(PHOTO, (7, 5))))
    expected = cv2.resize(cv2.imread("photo.png", cv2.IMREAD_GRAYSCALE), (7, 5))
    assert np.array_equal(grey.arrays["data"], planes(expected))


def test_a_16_bit_image_keeps_its_upper_byte(read):
    Path("a.pgm").write_bytes(b"P5 1 1 65535\n" + (100 * 257).to_bytes(2))
    assert read("a.pgm", 1, 1, 1, 1) == [[[[100]]]]


def test_repeated_inputs_pair_up_and_a_single_one_is_shared(samples):
    paired = samples(TWO, "a=0.npy", "a=1.npy", "b=2.npy", "b=0.npy")
    assert values(paired) == [{"a": 0, "b": 2}, {"a": 1, "b": 0}]
    shared = samples(TWO, "a=0.npy", "b=2.npy", "a=1.npy")
    assert values(shared) == [{"a": 0, "b": 2}, {"a": 1, "b": 2}]
    assert [sample.name for sample in shared] == ["0.npy", "1.npy"]
    with pytest.raises(netc.NetcError, match="3 for `a`, 2 for `b`"):
        samples(TWO, *["a=0.npy"] * 3, *["b=1.npy"] * 2)


@pytest.mark.parametrize("command", ["dump", "bench"])
def test_a_command_for_one_sample_drops_no_other(samples, cli, model, command):
    status, _, err = cli(command, model(data(1), COPY), "--input", "0.npy", "--input", "1.npy")
    assert status == 1 and "gives 2 samples" in err


def test_a_folder_is_read_one_image_at_a_time(samples):
    Path("set/cats").mkdir(parents=True)
    names = [f"set/cats/{number:02}.PNG" for number in range(20)]
    for number, name in enumerate(names):
        cv2.imwrite(name, np.full((256, 256), number, np.uint8))
    Path("set/labels.txt").touch()
    Path("set/._00.png").touch()
    Path("set/cats/up").symlink_to("..")
    found = samples([data(1, 3, 256, 256)], "set")
    assert found.files == [*map(Path, names)]
    tracemalloc.start()
    firsts = [sample.arrays["data"].flat[0] for sample in found]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert firsts == [*range(20)] and peak < 8 * found[0].arrays["data"].nbytes


@pytest.mark.parametrize(
    ("spec", "complaint"),
    [("c=0.npy", "names no input"), ("b=lost.npy", "lost.npy"), ("a=", "names no file")],
)
def test_outputs_hide_no_slip(samples, spec, complaint):
    assert values(samples(TWO, "a=1.npy", "b=2.npy", outputs="y")) == [{"a": 1}]
    with pytest.raises(netc.NetcError, match=complaint):
        samples(TWO, spec, outputs="y")


@pytest.mark.parametrize("name", ["-", "/dev/stdin"])
@pytest.mark.parametrize("file", ["photo.png", "photo.npy", "photo.binaryproto"])
def test_a_pipe(samples, model, name, file):
    np.save("photo.npy", planes(PHOTO))
    Path("photo.binaryproto").write_bytes(b"".join(wire.write(blob_message(planes(PHOTO)))))
    words = ["dump", model(data(1, 3, 12, 16)), "--input", name, "-o", "y.npz"]
    subprocess.run(
        [sys.executable, "-m", "netc", *words], input=Path(file).read_bytes(), check=True
    )
    assert np.array_equal(np.load("y.npz")["data:data"], planes(PHOTO))


def image_data(transform, size=""):
    body = f'transform_param {{ {transform} }} image_data_param {{ source: "l.txt" {size} }}'
    return [layer("d", "ImageData", "", body, tops="data label"), COPY]


@pytest.mark.parametrize(
    "flags",
    [{}, {"mean": (10, 20, 30)}, {"scale": 0.5}, {"input_order": "rgb", "input_layout": "nhwc"}],
)
def test_an_image_gets_its_layers_transform_once_whatever_is_built_in(samples, model, flags):
    transform = "crop_size: 4 mean_value: [10, 20, 30] scale: 0.5"
    layers = image_data(transform, "new_height: 7 new_width: 8")
    (sample,) = samples(layers, "photo.png", outputs="y", **flags)
    got = netc.compile(model(*layers), target="ir", outputs="y", **flags).run(sample.arrays)["y"]
    assert np.array_equal(got, planes((cv2.resize(PHOTO, (8, 7))[1:5, 2:6] - [10, 20, 30]) / 2))


def test_a_mean_file_is_cropped_with_the_image(samples):
    layers = image_data('crop_size: 4 mean_file: "mean.binaryproto"')
    with pytest.raises(netc.NetcError, match=r"needs the mean in `mean\.binaryproto`"):
        samples(layers, "photo.png", outputs="y")[0]
    mean = planes(PHOTO[::-1])
    Path("mean.binaryproto").write_bytes(b"".join(wire.write(blob_message(mean))))
    found = samples(layers, "photo.png", outputs="y")
    assert np.array_equal(found[0].arrays["data"], (planes(PHOTO) - mean)[..., 4:8, 6:10])
    assert found.files == [Path("photo.png"), Path("mean.binaryproto")]


def test_an_array_gets_no_transform(samples):
    np.save("x.npy", x := planes(PHOTO[:4, :4]))
    (sample,) = samples(image_data("crop_size: 4 scale: 0.5"), "x.npy", outputs="y")
    assert np.array_equal(sample.arrays["data"], x)


@pytest.mark.parametrize("value", [-1, 0.5, 256, np.nan])
def test_a_value_is_never_wrapped_into_bytes(model, value):
    compiled = netc.compile(model(data(1, 1, 1, 2), COPY), target="ir", input_dtype="uint8")
    assert compiled.run({"data": [[[[0.0, 255.0]]]]})["y"].tolist() == [[[[0, 255]]]]
    with pytest.raises(netc.NetcError, match=f"has {value}, which the input's `uint8` cannot"):
        compiled.run({"data": [[[[0, value]]]]})


@pytest.mark.parametrize("value", [[1j, 2], ["a", "b"], [None, 1], [[1], [2, 3]]])
def test_a_value_that_is_no_real_array_is_a_netc_error(model, value):
    with pytest.raises(netc.NetcError, match="no array of real numbers"):
        netc.compile(model(data(2), COPY), target="ir").run({"data": value})


def test_no_photo_in_a_folder_is_left_out(samples):
    Path("set").mkdir()
    Path("photo.png").rename("set/a.jfif")
    Path("set/b.HEIC").write_bytes(b"\0\0\0\x18ftypheic")
    found = samples([data(1, 3, 12, 16)], "set")
    assert np.array_equal(found[0].arrays["data"], planes(PHOTO))
    with pytest.raises(netc.NetcError, match=r"b\.HEIC"):
        found[1]


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        ({"input_layout": "nhwc"}, ["--mean 10 --scale 0.5"]),
        ({"scale": 0.5}, ["--mean 10"]),
        ({"mean": 10}, ["--scale 0.5"]),
        ({"mean": 10, "scale": 0.5}, []),
    ],
)
def test_one_flag_does_not_hide_what_else_was_left_out(model, flags, advice):
    path = model(*image_data("crop_size: 4 mean_value: 10 scale: 0.5"))
    notes = netc.compile(path, target="ir", outputs="y", **flags).diagnostics
    assert [x.help.split("`")[1] for x in notes if x.code == "transform-left-out"] == advice
