"""SSD's and Faster R-CNN's layers as other forks and OpenCV read them."""

import numpy as np
import pytest
from frontends.caffe.one_layer import assert_gives, python, write
from support import data, layer

import netc

PRIORS = [[[0.1, 0.1, 0.3, 0.3, 0.5, 0.5, 0.9, 0.9], [0.1] * 8]]
SCORES = [[0.1, 0.9, 0.2, 0.8]]
PLAIN = "num_classes: 2 code_type: CENTER_SIZE confidence_threshold: 0.5"


def detector(model, settings, *more):
    body = f"detection_output_param {{ {PLAIN} {settings} }}"
    return write(model, "DetectionOutput", body, np.zeros((1, 8)), SCORES, PRIORS, *more)


def test_a_fourth_bottom_is_refinedets_objectness_unless_it_is_an_image(model):
    rows = [[0, 1, 0.9, 0.1, 0.1, 0.3, 0.3], [0, 1, 0.8, 0.5, 0.5, 0.9, 0.9]]
    assert_gives(detector(model, "", np.zeros((1, 1, 2, 2))), [[rows]])
    assert_gives(detector(model, "", [[0.995, 0.005, 0.7, 0.3]]), [[rows[1:]]])
    assert_gives(detector(model, "objectness_score: 0.4", [[0.6, 0.4, 0.7, 0.3]]), [[rows[:1]]])


def test_a_fifth_bottom_moves_the_priors(model):
    moves = [[5, 0, 0, 0, 0, 0, 10 * np.log(0.5), 0]]
    rows = [[0, 1, 0.9, 0.2, 0.1, 0.4, 0.3], [0, 1, 0.8, 0.6, 0.5, 0.8, 0.9]]
    assert_gives(detector(model, "", [[0, 1, 0, 1]], moves), [[rows]])


def test_opencv_decodes_pixels_from_priors_without_variances(model):
    body = f"{PLAIN} variance_encoded_in_target: true normalized_bbox: false"
    bottoms = [[0.5, 0, 0, 0]], [[0, 1]], [[[10, 20, 19, 39]]]
    net = write(model, "DetectionOutput", f"detection_output_param {{ {body} }}", *bottoms)
    assert_gives(net, [[[[0, 1, 1, 15, 20, 25, 40]]]])


def test_opencvs_priors_have_two_offsets_and_keep_fractions(model):
    body = "prior_box_param { min_size: 4.5 offset_h: [0.5, 1] offset_w: [0.5, 0.25] }"
    net = write(model, "PriorBox", body, np.zeros((1, 1, 1, 1)), np.zeros((1, 1, 10, 10)))
    assert_gives(net, [[[0.275, 0.275, 0.725, 0.725, 0.025, 0.775, 0.475, 1], [0.1] * 8]])


def ssd(model, priors, boxes):
    """One cell of a 128 x 128 image, whose `boxes` priors the scores have to fit."""
    inputs = {"map": (1, 1, 1, 1), "image": (1, 1, 128, 128), "loc": (1, 4 * boxes)}
    inputs["conf"] = 1, 2 * boxes
    path = model(
        *(data(*shape, name=name) for name, shape in inputs.items()),
        layer("priors", "PriorBox", "map image", f"prior_box_param {{ {priors} }}"),
        layer("y", "DetectionOutput", "loc conf priors", f"detection_output_param {{ {PLAIN} }}"),
    )
    return path, {name: np.zeros(shape, np.float32) for name, shape in inputs.items()}


def priors_of(*boxes):
    corners = [(x - r, y - r, x + r, y + r) for x, y, r in boxes]
    return {"priors": [[np.ravel(corners) / 128, [0.1] * 4 * len(boxes)]]}


def test_the_number_of_scores_tells_whose_priors_they_are_even_where_it_is_cut_off(model):
    assert_gives(ssd(model, "min_size: 32", 1), priors_of((64, 64, 16)))
    assert_gives(ssd(model, "min_size: 32 clip: false", 2), priors_of((64, 64, 16), (64, 128, 16)))
    small = [(x, y, 15.5) for y in (48, 56, 64, 72) for x in (48, 56, 64, 72)]
    middle = [(x, y, 31.5) for y in (48, 64) for x in (48, 64)]
    net = ssd(model, "min_size: [32, 64, 128]", 21)
    assert_gives(net, priors_of(*small, *middle, (64, 64, 63.5)))


def test_textboxes_clips_its_detections_and_has_its_own_placeholder(model):
    path, feed = ssd(model, "min_size: 32 clip: false", 2)
    assert_gives((path, feed), np.full((1, 1, 1, 7), -1))
    feed["conf"][0, 3] = 1
    assert_gives((path, feed), [[[[0, 1, 1, 0.375, 0.875, 0.625, 1]]]])


def test_symbolic_sizes_do_not_hide_the_fork(model):
    to_row = "permute_param { order: [0, 2, 3, 1] }"
    heads = [
        layer(f"{name}_map", "Tile", "data", f"tile_param {{ tiles: {channels} }}")
        + layer(f"{name}_row", "Permute", f"{name}_map", to_row)
        + layer(name, "Flatten", f"{name}_row")
        for name, channels in (("loc", 8), ("conf", 4))
    ]
    path = model(
        data(1, 1, 4, 4),
        *heads,
        layer("priors", "PriorBox", "data data", "prior_box_param { min_size: 2 }"),
        layer("y", "DetectionOutput", "loc conf priors", f"detection_output_param {{ {PLAIN} }}"),
    )
    compiled = netc.compile(path, target="ir", input_shapes={"data": ("N", 1, "H", "W")})
    assert [found.code for found in compiled.diagnostics] == ["fork-reading"]


# Two cells 4 pixels apart, whose anchors of 16 x 16 overlap by over a half. The second is better.
MAPS = np.reshape([0, 0, 0.2, 0.9], (1, 2, 1, 2)), np.zeros((1, 4, 1, 2)), [[99, 99, 1]]
ANCHOR = "{'feat_stride': 4, 'ratios': [1,], 'scales': [1]}"
ROIS = [[0, 4, 0, 20, 16], [0, 0, 0, 16, 16]]


@pytest.mark.parametrize("module", ["rpn.proposal_layer", "pylayer.proposal_layer"])
@pytest.mark.parametrize(
    ("settings", "kept"), [({}, 2), ({"nms_thresh": 0.5}, 1), ({"post_nms_topn": 1}, 1)]
)
def test_the_settings_outside_the_model_can_be_set(model, module, settings, kept):
    net = write(model, "Python", python(module, "ProposalLayer", ANCHOR), *MAPS)
    assert_gives(net, ROIS[:kept], proposal=settings)
    warnings = netc.compile(net[0], target="ir", proposal=settings).diagnostics
    assert ["nms_thresh=0.7" in found.message for found in warnings] == ([] if settings else [True])


def test_ssh_suppresses_nothing(model):
    body = python("SSH.layers.proposal_layer", "ProposalLayer", ANCHOR.replace("4", "1"))
    assert_gives(write(model, "Python", body, *MAPS), [[0, 1, 0, 17, 16], ROIS[1]])


def test_opencvs_proposal_keeps_small_boxes(model):
    body = "proposal_param { feat_stride: 4 ratio: 1 scale: 1 min_size: 50 }"
    net = write(model, "Proposal", body, *MAPS, tops="y z")
    assert_gives(net, {"y": ROIS, "z": [[0.9], [0.2]]})
