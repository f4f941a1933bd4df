import numpy as np
import pytest
from support import assert_close, conv, data, kinds, layer, refusal

import netc

IMAGE = np.random.default_rng(0).uniform(0, 255, (2, 3, 8, 8)).astype(np.float32)
MEAN = np.array([104, 117, 123], np.float32)


def plain(path, image):
    return netc.compile(path, target="ir", opt=0).run({"data": image})


@pytest.mark.parametrize("opt", [0, 2])
@pytest.mark.parametrize("pad", [0, 2])
@pytest.mark.parametrize("target", ["onnx", "torch"])
def test_it_is_exact_up_to_the_padded_border(model, opt, pad, target):
    path = model(data(), conv("c", "data", 4, f"kernel_size: 3 pad: {pad}"))
    options = {"mean": MEAN, "scale": 1 / 58, "input_order": "rgb", "input_layout": "nhwc"}
    compiled = netc.compile(path, target=target, opt=opt, **options)
    got = compiled.run({"data": IMAGE[:, ::-1].transpose(0, 2, 3, 1)})
    assert_close(got, plain(path, (IMAGE - MEAN[:, None, None]) / 58))


def test_it_costs_nothing_ahead_of_an_unpadded_convolution(model):
    path = model(data(), conv("c", "data"))
    assert kinds(netc.compile(path, opt=2, mean=MEAN, scale=2, input_order="rgb")) == ["Conv"]


def test_a_channel_swap_does_not_fold_into_a_grouped_convolution(model):
    path = model(data(), conv("c", "data", 3, "kernel_size: 3 group: 3"))
    compiled = netc.compile(path, opt=2, input_order="rgb")
    assert kinds(compiled) == ["Take", "Conv"]
    assert_close(compiled.run({"data": IMAGE[:, ::-1]}), plain(path, IMAGE))


def test_a_mean_image_is_cropped_about_its_centre(model, tmp_path):
    mean = np.random.default_rng(1).uniform(0, 255, (3, 11, 12)).astype(np.float32)
    np.save(tmp_path / "mean.npy", mean)
    path = model(data(), conv("c", "data"))
    got = netc.compile(path, opt=2, mean=tmp_path / "mean.npy").run({"data": IMAGE})
    assert_close(got, plain(path, IMAGE - mean[:, 1:9, 2:10]))


def test_a_mean_image_that_is_too_small_offers_its_averages(model, tmp_path):
    np.save(tmp_path / "mean.npy", np.ones((3, 4, 4)) * MEAN[:, None, None])
    (fault,) = refusal(model(data(), conv("c", "data")), mean=tmp_path / "mean.npy")
    assert "--mean 104,117,123" in fault.help


def test_the_image_is_never_guessed(model):
    path = model(data(), data(name="other"), conv("c", "data"), conv("d", "other"))
    (fault,) = refusal(path, mean=MEAN)
    assert "--image-input" in fault.help
    compiled = netc.compile(path, mean=MEAN, image_inputs="other", target="ir")
    assert kinds(compiled).count("Bias") == 1


def test_a_mean_of_the_wrong_length_is_refused(model):
    (fault,) = refusal(model(data(), conv("c", "data")), mean=[1, 2])
    assert fault.message == "`--mean` has 2 numbers, but `data` is 2x3x8x8"


TRANSFORMING = layer(
    "data",
    "Data",
    "",
    "data_param { batch_size: 2 } transform_param { crop_size: 8 mean_value: [104, 117, 123] }",
)


@pytest.mark.parametrize("target", ["onnx", "torch"])
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_bytes_are_widened_before_the_mean_is_taken(model, target, dtype):
    path, pixels = model(TRANSFORMING, conv("c", "data")), IMAGE.astype(np.uint8)
    compiled = netc.compile(path, target=target, mean=MEAN, input_dtype="uint8", dtype=dtype)
    assert compiled.graph.inputs["data"].dtype.numpy == np.uint8
    expected = plain(path, pixels - MEAN[:, None, None])
    assert_close(compiled.run({"data": pixels}), expected, 1e-4 if dtype == "float32" else 1e-2)


def test_bytes_cannot_stand_for_what_a_data_layer_gives(model):
    (fault,) = refusal(model(TRANSFORMING, conv("c", "data")), input_dtype="uint8")
    assert "--mean" in fault.help
