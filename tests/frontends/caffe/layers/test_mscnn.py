"""The layers of MS-CNN and Cascade R-CNN, against loops over the boxes."""

import math

import numpy as np
import pytest
from frontends.caffe.one_layer import assert_gives, normal, overlap, survivors, uniform, write
from support import refusal

STATISTICS = "bbox_reg_param { bbox_mean: [0, 0.1, 0, 0.1] bbox_std: [0.5, 0.5, 0.6, 0.6] }"
ROIS = np.float32([[0, 2, 3, 20, 14], [1, -6, 8, 9, 40], [0, 9, 9, 5, 30]])


def restored(deltas):
    return deltas * [0.5, 0.5, 0.6, 0.6] + [0, 0.1, 0, 0.1]


def placed(deltas, i, j, field):
    deltas = restored(deltas)
    size = np.exp(deltas[2:].clip(-math.log(2), math.log(2))) * field
    return (np.array([j, i]) + 0.5) * 8 + deltas[:2].clip(-0.5, 0.5) * field - size / 2, size


def tops(images, far_edge, measure="IOU"):
    rows = []
    for image, found in enumerate(images):
        large = [r for r in found if min(r[2] - r[0], r[3] - r[1]) + far_edge >= 10 and r[4] >= 0.2]
        best = sorted(large, key=lambda row: -row[4])[:12]
        kept = survivors(best, lambda a, b: overlap(a, b, far_edge, measure) > 0.35)
        rows += [[image, *row] for row in kept[:6]]
    rows = np.reshape(rows, (-1, 6, 1, 1))
    return {"y": rows[:, :5], "z": rows}


LIMITS = "fg_thr: 0.2 iou_thr: 0.35 min_size: 10 max_nms_num: 12 max_post_nms_num: 6"


@pytest.mark.parametrize("measure", ["IOU", "IOMU", "IOFU"])
def test_box_output(model, measure):
    def found(x):
        for i, j in np.ndindex(4, 5):
            low, size = placed(x[3:, i, j], i, j, [16, 20])
            low = np.maximum(low, 0)
            yield [*low, *np.minimum(low + size, [40, 32]), x[1:3, i, j].max() - x[0, i, j]]

    x = normal(2, 7, 4, 5)
    body = f"{LIMITS} nms_type: '{measure}' field_w: 16 field_h: 20 downsample_rate: 8"
    net = write(model, "BoxOutput", f"box_output_param {{ {body} }} {STATISTICS}", x, tops="y z")
    assert_gives(net, tops(map(found, x), 0, measure))


def test_box_output_without_a_box(model):
    body = "box_output_param { fg_thr: 9 field_w: 16 field_h: 20 downsample_rate: 8 }"
    net = write(model, "BoxOutput", body, normal(1, 6, 2, 2), tops="y z")
    assert_gives(
        net, {"y": np.reshape([0, 1, 1, 10, 10], (1, 5, 1, 1)), "z": np.zeros((1, 6, 1, 1))}
    )


def test_box_group_output(model):
    scores, deltas = uniform(4, 2, 4, 5), normal(4, 4, 4, 5)

    def found(image):
        for a, i, j in np.ndindex(2, 4, 5):
            low, size = placed(deltas[2 * image + a, :, i, j], i, j, [[16, 20], [24, 12]][a])
            high = np.minimum(low + size - 1, [40, 32])
            yield [*np.maximum(low, 0), *high, 1 - scores[2 * image + a, 0, i, j]]

    group = "box_group_param { field_w: [16, 24] field_h: [20, 12] stride: 8 }"
    body = f"box_group_output_param {{ {LIMITS} {group} }} {STATISTICS}"
    net = write(model, "BoxGroupOutput", body, scores, deltas, tops="y z")
    assert_gives(net, tops(map(found, range(2)), 1))


def test_decode_boxes(model):
    deltas = normal(3, 8)
    moves, size = restored(deltas[:, 4:]), ROIS[:, 3:] - ROIS[:, 1:3] + 1
    centre = (ROIS[:, 1:3] + ROIS[:, 3:]) / 2 + moves[:, :2] * size
    reach = (size * np.exp(moves[:, 2:]) - 1) / 2
    top = np.hstack([ROIS[:, :1], centre - reach, centre + reach]).reshape(3, 5, 1, 1)
    assert_gives(write(model, "DecodeBBox", STATISTICS, deltas, ROIS), top)


def test_roi_pooling_with_a_margin(model):
    x, body = normal(1, 1, 8, 8), "roi_pooling_param { pooled_h: 1 pooled_w: 1 pad_ratio: 0.5 }"
    net = write(model, "ROIPooling", body, x, [[0, 2, 3, 3, 6]])
    assert_gives(net, x[:, :, 1:, 1:5].max((2, 3), keepdims=True))


def test_roi_align_samples_the_corners_of_its_bins(model):
    x, top = normal(2, 3, 8, 6), np.zeros((3, 3, 3, 4))
    for r, i, j in np.ndindex(3, 3, 4):
        low, high = ROIS[r, 1:].reshape(2, 2) / 4 - 0.5
        column, row = low + np.array([j / 3, i / 2]) * (high - low)
        if all(high > low) and -0.5 <= column <= 5.5 and -0.5 <= row <= 7.5:
            for c, plane in enumerate(x[int(ROIS[r, 0])]):
                line = [np.interp(column, range(6), each) for each in plane]
                top[r, c, i, j] = np.interp(row, range(8), line)
    body = "roi_pooling_param { pooled_h: 2 pooled_w: 3 spatial_scale: 0.25 }"
    assert_gives(write(model, "ROIAlign", body, x, ROIS.reshape(3, 5, 1, 1)), top)
    (found,) = refusal(write(model, "ROIAlign", body, x, ROIS)[0])
    assert "Mask R-CNN" in found.message


@pytest.mark.parametrize(
    ("bounds", "kept"), [("low_scale: 15", [0, 1]), ("high_scale: 20", [0]), ("low_scale: 30", [1])]
)
def test_scale_route(model, bounds, kept):
    rois, labels = ROIS[:2].reshape(2, 5, 1, 1), normal(2, 3, 1, 1)  # of the scales 15.1 and 23
    net = write(model, "ScaleRoute", f"scale_route_param {{ {bounds} }}", rois, labels, tops="y z")
    assert_gives(net, {"y": rois[kept], "z": labels[kept]})
