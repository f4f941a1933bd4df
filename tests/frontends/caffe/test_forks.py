"""Text that forks read differently, and what netc says of layers that it lacks."""

import re
import shlex

import numpy as np
import pytest
from frontends.caffe.one_layer import assert_gives, normal, write
from support import blob, conv, data, layer, pool, refusal

import netc
from netc.formats.caffe.schema import SCHEMA
from netc.formats.proto import wire

THREE = np.full((1, 1, 1, 1), 3)
BN_BLOBS = "".join(blob([[value]]) for value in (2, 1, 1, 0.25))
HINTS = {
    "richness": {"before": "richness: 300\n"},
    "Interp": {"after": layer("z", "Interp", "y y")},
    "caffe-windows": {"after": layer("z", "Flip", "y")},
}


@pytest.mark.parametrize("hint", HINTS)
def test_a_hint_of_the_inverse_deviation_needs_the_option(model, hint):
    net = write(model, "BN", BN_BLOBS, THREE, **HINTS[hint])
    (found,) = refusal(net[0])
    assert hint in found.message
    assert "--bn-blob" in found.help
    assert_gives(net, [[[[2]]]], bn_blob="inverse-deviation")
    assert_gives(net, [[[[9]]]], bn_blob="variance")


def test_without_a_hint_the_fourth_blob_is_the_variance(model):
    assert_gives(write(model, "BN", BN_BLOBS, THREE), [[[[9]]]])


def test_the_number_of_the_block_in_the_weights_is_a_hint(model, tmp_path):
    blobs = [{"shape": {"dim": [1, 1]}, "data": [1]}] * 4
    saved = b"".join(wire.write(SCHEMA["SavedLayer"](name="y", blobs=blobs))) + b"\xa2\x09\x00"
    weights = tmp_path / "w.caffemodel"
    weights.write_bytes(b"\xa2\x06" + bytes([len(saved)]) + saved)  # as the field `layer`
    (found,) = refusal(write(model, "BN", "", THREE)[0], weights=weights)
    assert "--bn-blob" in found.help


def test_embed_replaces_the_last_axis_only_where_nothing_else_fits(model):
    body = "embed_param { num_output: 2 input_dim: 2 bias_term: false }" + blob([[1, 2], [3, 4]])
    for other, top in (("y", [[[3, 4], [3, 4]]]), ("x0", [[3, 4, 1]])):
        net = write(model, "Embed", body, [[1]], after=layer("z", "Concat", f"y {other}"))
        assert_gives(net, {"z": top})


def enlarging(model, pad, kernel):
    return model(
        data(1, 1, 4, 4),
        conv("c", "data", 1, f"kernel_size: 1 pad: {pad}")
        + pool("p", "c", "kernel_size: 2 stride: 2"),
        conv("up", "p", 1, f"kernel_size: {kernel} stride: 2", type="Deconvolution"),
        layer("y", "Crop", "up data"),
    )


def test_a_trained_net_that_looks_like_hed_is_refused_until_the_user_chooses(model, tmp_path):
    path = enlarging(model, 2, 4)
    other = model(path.read_text().replace('"Crop"', '"AutoCrop"'), name="other.prototxt")
    _, weights = netc.compile(other, target="caffe").save(tmp_path / "saved.prototxt")
    (found,) = refusal(path, weights=weights)
    assert "--implied-crop" in found.help
    x = {"data": normal(1, 1, 4, 4)}
    chosen = netc.compile(path, weights=weights, target="ir", implied_crop=True).run(x)
    np.testing.assert_array_equal(
        chosen["y"], netc.compile(other, weights, target="ir").run(x)["y"]
    )


def test_the_caffe_target_marks_what_fillers_made_up(model, tmp_path):
    for body, is_marked in (("", True), (blob([2]), False)):
        path, _ = write(model, "Scale", body, THREE)
        text, _ = netc.compile(path, target="caffe").save(tmp_path / f"out/{is_marked}.prototxt")
        assert text.read_text().startswith("# untrained") == is_marked


def test_no_fork_crops_between_two_cells(model):
    diagnostics = netc.compile(enlarging(model, 0, 3), target="ir").diagnostics
    assert [found.code for found in diagnostics] == ["untrained"]


@pytest.mark.parametrize("writer", ["MatWrite", "FLOWriter"])
def test_what_a_fork_saves_to_a_file_is_an_output(model, writer):
    saving = layer("save", writer, "y", "writer_param { folder: out }", tops="")
    path, _ = write(model, "ReLU", "", THREE, after=saving)
    assert list(netc.compile(path, target="ir").outputs) == ["y"]


def test_an_input_without_a_shape_gives_way_to_a_layer(model):
    path = model('input: "data"\n', data(1, 2), layer("y", "ReLU", "data"))
    assert netc.compile(path, target="ir").inputs == {"data": (1, 2)}


def test_a_data_layers_own_crop_counts_only_in_an_old_file(model):
    own, shape = "new_height: 8 new_width: 8 crop_size: 5", {"x": (1, 3, 5, 5)}
    old = f'layers {{ name: "x" type: IMAGE_DATA top: "x" image_data_param {{ {own} }} }}'
    assert netc.compile(model(old), target="ir").inputs == shape
    new = netc.compile(
        model(layer("x", "ImageData", "", f"image_data_param {{ {own} }}")), target="ir"
    )
    assert new.inputs == {"x": (1, 3, 8, 8)}
    assert [found.code for found in new.diagnostics] == ["unused-field"]


def test_one_preprocessing_flag_does_not_hide_the_other(model):
    body = "transform_param { crop_size: 4 scale: 0.5 mean_value: 9 }"
    path = model(layer("x", "ImageData", "", body), layer("y", "ReLU", "x"))
    (note,) = netc.compile(path, target="ir", scale=0.5).diagnostics
    assert note.help.endswith("`--mean 9`")


@pytest.mark.parametrize(
    ("body", "good", "bad"),
    [("", 4, 5), ("slice_param { slice_point: 3 }", 4, 3)],
)
def test_a_slice_of_a_symbolic_size_is_checked_when_it_runs(model, body, good, bad):
    path = model(data(1, 4), layer("s", "Slice", "data", body, "a b"))
    compiled = netc.compile(path, input_shapes={"data": (1, "W")})
    assert compiled.run({"data": np.ones((1, good))})["b"].size
    with pytest.raises(Exception, match="`Slice` layer `s` needs"):
        compiled.run({"data": np.ones((1, bad))})


@pytest.mark.parametrize(
    ("unknown", "cut"),
    [
        (layer("u", "Frob", "b data") + layer("v", "Eltwise", "u a"), "a,b,my side"),
        (layer("u", "Frob", "b", tops="b"), "layer:b,my side"),
    ],
)
def test_an_unknown_layer_gives_the_outputs_that_cut_it_off(model, unknown, cut):
    side = 'layer { name: "s" type: "TanH" bottom: "a" top: "my side" }\n'
    path = model(data(), layer("a", "ReLU", "data"), layer("b", "ReLU", "a"), side, unknown)
    (found,) = refusal(path)
    assert shlex.split(re.search("`(--outputs .*?)`", found.help)[1]) == ["--outputs", cut]
    assert netc.compile(path, target="ir", outputs=cut.split(",")).outputs


@pytest.mark.parametrize(
    ("type", "body", "label"),
    [
        ("Convoluton", "", "did you mean `Convolution`?"),
        ("inner_product", "", "did you mean `InnerProduct`?"),
        ("ROIWarping", "", "a layer of MNC"),
        ("Convolution1D", "", ""),
        ("SReLU", "srelu_param { k: 1 }", ""),
        ("Relu", "", "did you mean `ReLU`?"),
        ("DenseCrf", "", "a layer of DeepLab"),
        *((type, "", "") for type in ("CReLU", "GELU", "HSigmoid", "Splice", "Upscale", "Unpool")),
    ],
)
def test_a_forks_layer_is_not_taken_for_a_slip(model, type, body, label):
    (found,) = refusal(write(model, type, body, THREE)[0])
    assert found.label == label


def test_a_forks_field_is_not_taken_for_a_slip(model):
    body = "convolution_param { num_output: 1 kernel_size: 1 kernel_depth: 1 }"
    (found,) = refusal(write(model, "Convolution", body, THREE)[0])
    assert found.help.startswith("C3D 1.0 has this field")


def test_a_net_of_the_first_c3d_is_refused_by_name(model):
    head = 'input: "x" input_dim: [1, 3, 4, 4, 4] layers { name: "y" bottom: "x" top: "y" '
    body = "type: CONVOLUTION3D convolution_param { num_output: 1 kernel_size: 1 kernel_depth: 1 }}"
    (found,) = refusal(model(head + body))
    assert (found.code, "C3D 1.0" in found.message) == ("unsupported", True)


def five_blobs(model, field):
    blobs = "".join(map(blob, ([1], [4], [1], [3], [10])))  # mean, variance, count, scale, bias
    return write(model, "BatchNorm", f"batch_norm_param {{ {field} }} {blobs}", [[5], [9]])


@pytest.mark.parametrize(("phase", "value"), [("TEST", "false"), ("TRAIN", "true")])
def test_five_blobs_whose_field_contradicts_the_phase_need_the_option(model, phase, value):
    net = five_blobs(model, f"use_global_stats: {value}")
    (found,) = refusal(net[0], phase=phase)
    assert found.code == "ambiguous-fork" and "--bn-statistics" in found.help
    assert_gives(net, [[16], [22]], phase=phase, bn_statistics="stored")
    assert_gives(net, [[7], [13]], phase=phase, bn_statistics="batch")


@pytest.mark.parametrize("field", ["", "use_global_stats: true"])
def test_five_blobs_that_agree_with_the_phase_need_no_option(model, field):
    assert_gives(five_blobs(model, field), [[16], [22]])
