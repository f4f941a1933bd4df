"""The files that `--input` takes."""

import numpy as np
import pytest
from PIL import Image
from support import data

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
def test_an_image_is_read_as_opencv_gave_it_to_caffe(read, tmp_path, name):
    Image.fromarray(RGB).save(tmp_path / name)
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
