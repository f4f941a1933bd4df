"""`caffe.Classifier`: a net that resizes, crops and preprocesses its images."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from netc.caffe import io
from netc.ir import Array
from netc.support.settings import StrPath
from netc.tools.pycaffe.net import Net

_CROPS, _CENTRE = 10, 4  # of `oversample`


class Classifier(Net):
    def __init__(
        self,
        model_file: StrPath,
        pretrained_file: StrPath,
        image_dims: Sequence[int] | None = None,
        mean: Array | None = None,
        input_scale: float | None = None,
        raw_scale: float | None = None,
        channel_swap: Sequence[int] | None = None,
        **options: Any,
    ) -> None:
        """Images are resized to `image_dims`, or to the input's size. See `Transformer` too."""
        super().__init__(model_file, weights=pretrained_file, **options)
        name = self.inputs[0]
        shape = self.blobs[name].dims
        self.transformer = io.Transformer({name: shape})
        steps = {"mean": mean, "input_scale": input_scale, "raw_scale": raw_scale}
        for step, value in (steps | {"transpose": (2, 0, 1), "channel_swap": channel_swap}).items():
            if value is not None:
                getattr(self.transformer, f"set_{step}")(name, value)
        self.crop_dims = np.array(shape[2:])
        self.image_dims = shape[2:] if image_dims is None or not len(image_dims) else image_dims

    def predict(self, inputs: Sequence[Array], oversample: bool = True) -> Array:
        """Returns each image's first output: the mean over ten crops, or that of the centre."""
        crops = io.oversample([io.resize_image(x, self.image_dims) for x in inputs], self.crop_dims)
        name, chosen = self.inputs[0], crops if oversample else crops[_CENTRE::_CROPS]
        batch: dict[str, Any] = {
            name: np.array([self.transformer.preprocess(name, x) for x in chosen])
        }
        scores = self.forward_all(**batch)[self.outputs[0]]
        return scores.reshape(len(inputs), _CROPS, -1).mean(1) if oversample else scores
