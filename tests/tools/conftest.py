"""A small detector and pictures for it, which `verify`, `golden` and `run` are all tried on."""

import cv2
import numpy as np
import pytest
from support import conv, data, layer


@pytest.fixture
def ssd(model):
    """Writes an SSD of two classes and a background, with the weights that its fillers draw."""

    def write(name="ssd.prototxt", overlap=0.45, least=0.4, more=""):
        def head(name, filters):
            return (
                conv(f"{name}_map", "features", filters, "kernel_size: 3 pad: 1")
                + layer(
                    f"{name}_last",
                    "Permute",
                    f"{name}_map",
                    "permute_param { order: [0, 2, 3, 1] }",
                )
                + layer(name, "Flatten", f"{name}_last")
            )

        priors = "prior_box_param { min_size: 14 variance: [0.1, 0.1, 0.2, 0.2] }"
        output = f"""detection_output_param {{
            num_classes: 3 code_type: CENTER_SIZE confidence_threshold: {least} {more}
            nms_param {{ nms_threshold: {overlap} }} }}"""
        return model(
            data(1, 3, 32, 48),
            layer("scaled", "Power", "data", "power_param { scale: 0.01 shift: -1.25 }"),
            conv("features", "scaled", 8, "kernel_size: 4 stride: 4"),
            head("offsets", 4),
            head("logits", 3),
            layer("rows", "Reshape", "logits", "reshape_param { shape { dim: [0, -1, 3] } }"),
            layer("prob", "Softmax", "rows", "softmax_param { axis: 2 }"),
            layer("scores", "Flatten", "prob"),
            layer("priors", "PriorBox", "features data", priors),
            layer("found", "DetectionOutput", "offsets scores priors", output),
            name=name,
        )

    return write


@pytest.fixture
def photos(tmp_path):
    """A folder of five pictures of 64x96 pixels."""
    folder, random = tmp_path / "photos", np.random.RandomState(0)
    folder.mkdir()
    for name in "abcde":
        tiles = random.randint(256, size=(8, 12, 3), dtype=np.uint8)
        cv2.imwrite(str(folder / f"{name}.png"), tiles.repeat(8, 0).repeat(8, 1))
    return folder
