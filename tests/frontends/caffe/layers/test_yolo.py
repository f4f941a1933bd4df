"""YOLO's decoders, against loops over every box and class."""

import numpy as np
import pytest
from frontends.caffe.one_layer import assert_gives, normal, overlap, sigmoid, survivors, write

BIASES = [2, 3, 3, 2, 5, 4, 4, 6]
COMMON = f"num_classes: 3 num_box: 2 confidence_threshold: 0.3 nms_threshold: 0.4 biases: {BIASES}"


def boxes(x, pairs, scale=1):
    """Centre and size, objectness and the logits of the classes."""
    height, width = x.shape[2:]
    for i, j, n in np.ndindex(height, width, 2):
        values = x[0, 8 * n : 8 * n + 8, i, j]
        centre = (sigmoid(values[:2]) + np.array([j, i])) / [width, height]
        anchor = BIASES[2 * pairs[n] : 2 * pairs[n] + 2]
        size = np.exp(values[2:4]) * anchor / [width * scale, height * scale]
        yield [*centre, *size], sigmoid(values[4]), values[5:]


def corners(box):
    centre, size = np.reshape(box, (2, 2))
    return [*(centre - size / 2), *(centre + size / 2)]


def best_first(rows):
    rows = sorted(rows, key=lambda row: -row[2])
    kept = survivors(rows, lambda a, b: overlap(a[3:], b[3:]) >= 0.4)
    assert 1 < len(kept) < len(rows)
    return [[kept]]


def test_version_3(model):
    maps = normal(1, 16, 2, 3), normal(1, 16, 4, 6)
    rows = [
        [0, label + 1, score, *corners(box)]
        for x, pairs, scale in zip(maps, ([2, 3], [0, 1]), (4, 2), strict=True)
        for box, objectness, logits in boxes(x, pairs, scale)
        for label, score in enumerate(objectness * sigmoid(logits))
        if score > 0.3
    ]
    body = f"yolov3_detection_output_param {{ {COMMON} mask: [2, 3, 0, 1] anchors_scale: [4, 2] }}"
    assert_gives(write(model, "Yolov3DetectionOutput", body, *maps), best_first(rows))


def version_2(x):
    for box, objectness, logits in boxes(x, [0, 1]):
        if (score := objectness * np.exp(logits).max() / np.exp(logits).sum()) >= 0.3:
            yield [0, logits.argmax(), score, *box]


def test_version_2(model):
    x = normal(1, 16, 6, 6)
    rows = [[0, label + 1, score, *corners(box)] for _, label, score, *box in version_2(x)]
    body = f"yolo_detection_output_param {{ {COMMON} }}"
    assert_gives(write(model, "YoloDetectionOutput", body, x), best_first(rows))


def test_the_first_port_does_not_sort(model):
    def suppresses(a, b):
        return overlap(*(np.clip(corners(row[3:]), 0, 1) for row in (a, b))) >= 0.4

    x, body = normal(1, 16, 4, 4), f"detection_output_param {{ {COMMON} side: 4 }}"
    assert_gives(write(model, "DetectionOutput", body, x), [[survivors(version_2(x), suppresses)]])


@pytest.mark.parametrize("batch", [1, 2])
def test_no_detection_gives_placeholders(model, batch):
    body = f"yolo_detection_output_param {{ {COMMON} }}"
    net = write(model, "YoloDetectionOutput", body, np.full((batch, 16, 2, 2), -3))
    assert_gives(net, [[[[image, *[-1] * 6] for image in range(batch)]]])
