"""OpenCV 4's `Model` classes: a net, with the steps before and after it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from netc.ir import Array
from netc.support.diagnostics import error
from netc.tools.dnn import opencv
from netc.tools.dnn.layer import Layer
from netc.tools.dnn.net import Net
from netc.tools.dnn.reading import readNet

_IM_INFO = "im_info"  # the second input of Faster R-CNN and R-FCN


class _EitherModel(type):
    """Gives OpenCV's class of the same name for a net that OpenCV itself has loaded."""

    def __call__(cls, *args: Any, **keywords: Any) -> Any:
        if cls.__module__ != __name__:  # the caller's own subclass
            return super().__call__(*args, **keywords)
        net = _net_of(*args, **keywords)
        return super().__call__(net) if isinstance(net, Net) else opencv.own(cls.__name__)(net)

    def __instancecheck__(cls, instance: object) -> bool:
        theirs = opencv.replaced.get(cls.__name__, ()) if cls.__module__ == __name__ else ()
        return super().__instancecheck__(instance) or isinstance(instance, theirs)


def _net_of(model: Any = None, config: Any = None, *, network: Any = None, **options: Any) -> Any:
    net = model if network is None else network
    return net if hasattr(net, "forward") else readNet(model, config, **options)


@opencv.WORDING.methods
class Model(metaclass=_EitherModel):
    """Takes a net, or the paths that `readNet` takes."""

    def __init__(self, *args: Any, **keywords: Any) -> None:
        self._net = net = _net_of(*args, **keywords)
        self._outputs = net.getUnconnectedOutLayersNames()
        shapes = net.input_shapes() if isinstance(net, Net) else {}
        first = next(iter(shapes.values()), ())
        self.setInputParams(size=first[:1:-1] if len(first) == 4 else None)

    def setInputParams(
        self,
        scale: float | None = 1.0,
        size: Sequence[int] | None = None,
        mean: Any = None,
        swapRB: bool | None = False,
        crop: bool | None = False,
    ) -> None:
        """Sets all five: as in OpenCV, one that is left out goes back to its default."""
        self.setInputScale(1.0 if scale is None else scale).setInputMean(mean)
        self.setInputSize((0, 0) if size is None else size)
        self.setInputSwapRB(bool(swapRB)).setInputCrop(bool(crop))

    def setInputSize(self, size: Any = None, height: Any = None, *, width: Any = None) -> Self:
        """Takes `(width, height)`, as one argument or as two."""
        pair = size if height is None else (size if width is None else width, height)
        self._size = int(pair[0]), int(pair[1])
        return self

    def setInputMean(self, mean: Any) -> Self:
        self._mean = tuple(map(float, np.ravel(0 if mean is None else mean)))
        return self

    def setInputScale(self, scale: Any) -> Self:
        """Takes one factor for all channels, or one for each."""
        factors = tuple(map(float, np.ravel(scale)))
        self._scale = factors if any(factors[1:]) else factors[:1] * 4
        return self

    def setInputCrop(self, crop: bool) -> Self:
        self._crop = bool(crop)
        return self

    def setInputSwapRB(self, swapRB: bool) -> Self:
        self._swap = bool(swapRB)
        return self

    def setOutputNames(self, outNames: Sequence[str]) -> Self:
        self._outputs = tuple(outNames)
        return self

    def setPreferableBackend(self, backendId: int) -> Self:
        self._net.setPreferableBackend(backendId)
        return self

    def setPreferableTarget(self, targetId: int) -> Self:
        self._net.setPreferableTarget(targetId)
        return self

    def enableWinograd(self, useWinograd: bool) -> Self:
        self._net.enableWinograd(useWinograd)
        return self

    def predict(self, frame: Any, outs: Any = None) -> tuple[Any, ...]:
        results = self._predict(frame)
        return opencv.as_umats(results) if opencv.is_umat(frame) else results

    @property
    def _takes_im_info(self) -> bool:
        return bool(self._net.getLayer(0).outputNameToIndex(_IM_INFO) != -1)

    def _predict(self, frame: Any) -> tuple[Array, ...]:
        if not all(self._size):
            raise error("missing-shape", "the model has no input size", help="call `setInputSize`")
        steps = opencv.own("Image2BlobParams")(self._scale, self._size, self._mean, self._swap)
        steps.paddingmode = opencv.own("DNN_PMODE_CROP_CENTER") if self._crop else 0
        self._net.setInput(opencv.own("blobFromImageWithParams")(_pixels(frame), steps))
        if self._takes_im_info:
            self._net.setInput(np.array([[*self._size[::-1], 1.6]], np.float32), _IM_INFO)
        return tuple(self._net.forward(self._outputs))

    def _only_output(self, frame: Any) -> Array:
        if len(self._outputs) != 1:
            message = f"the net has {len(self._outputs)} outputs, and the model needs one"
            raise error("wrong-arity", message, help="choose it with `setOutputNames`")
        return self._predict(frame)[0]


@opencv.WORDING.methods
class ClassificationModel(Model):
    _has_softmax = False

    def setEnableSoftmaxPostProcessing(self, enable: bool) -> Self:
        self._has_softmax = bool(enable)
        return self

    def getEnableSoftmaxPostProcessing(self) -> bool:
        return self._has_softmax

    def classify(self, frame: Any) -> tuple[int, float]:
        """Returns the best class and its score."""
        scores = self._only_output(frame).ravel()
        best = int(scores.argmax())
        score = 1 / np.exp(scores - scores[best]).sum() if self._has_softmax else scores[best]
        return best, float(score)


@opencv.WORDING.methods
class SegmentationModel(Model):
    def segment(self, frame: Any, mask: Any = None) -> Any:
        """Returns the best class of each pixel of the first output, in `mask` if that fits."""
        classes = self._predict(frame)[0][0].argmax(0).astype(np.uint8)
        if isinstance(mask, np.ndarray) and (mask.shape, mask.dtype) == (classes.shape, np.uint8):
            mask[...] = classes
            return mask
        return opencv.as_umats((classes,))[0] if opencv.is_umat(frame) else classes


@opencv.WORDING.methods
class KeypointsModel(Model):
    def estimate(self, frame: Any, thresh: float | None = 0.5) -> Array:
        """Returns the peak of each heat map but the background's, or (-1, -1) for a low one."""
        frame = _pixels(frame)
        if (output := self._only_output(frame)).ndim != 4:
            return output.reshape(*output.shape[:2], -1)[0, :, :2]  # the points themselves
        _, count, height, width = output.shape
        maps = output[0, :-1].reshape(count - 1, height * width)
        rows, columns = np.divmod(maps.argmax(1), width)
        points = np.c_[columns * frame.shape[1] / width, rows * frame.shape[0] / height]
        points[maps.max(1) <= (0.5 if thresh is None else thresh)] = -1
        return np.asarray(points, np.float32)


@opencv.WORDING.methods
class DetectionModel(Model):
    _across_classes = False

    def __init__(self, *args: Any, **keywords: Any) -> None:
        super().__init__(*args, **keywords)
        self._last_type = self._net.getLayer(len(self._net.getLayerNames())).type
        for layer in map(self._net.getLayer, self._outputs):
            if isinstance(layer, Layer):
                layer.max_overlap = 0  # `detect` does its own suppression

    def setNmsAcrossClasses(self, value: bool) -> Self:
        self._across_classes = bool(value)
        return self

    def getNmsAcrossClasses(self) -> bool:
        return self._across_classes

    def detect(
        self, frame: Any, confThreshold: float | None = 0.5, nmsThreshold: float | None = 0.0
    ) -> tuple[Any, Any, Any]:
        """Returns the classes, the scores and the boxes as left, top, width and height."""
        if self._last_type not in ("DetectionOutput", "Region"):
            message = f"the net ends in `{self._last_type}`, not in `DetectionOutput` or `Region`"
            raise error("unsupported", message)
        frame, least = _pixels(frame), np.float32(0.5 if confThreshold is None else confThreshold)
        rows = np.concatenate([x.reshape(-1, x.shape[-1]) for x in self._predict(frame)])
        size = np.array(self._size if self._takes_im_info else frame.shape[1::-1], np.float32)
        decode = _from_centres if self._last_type == "Region" else _from_corners
        classes, scores, corners, extents = decode(rows, least, size)
        corners = np.clip(corners, 0, size - 1)
        boxes = np.c_[corners, np.clip(extents, 1, size - corners)].astype(np.int32)
        if nmsThreshold and self._last_type == "Region":
            groups = np.zeros_like(classes) if self._across_classes else classes
            kept = _suppressed(boxes, scores, groups, float(least), nmsThreshold)
            classes, scores, boxes = classes[kept], scores[kept], boxes[kept]
        return (classes.astype(np.int32), scores, boxes) if len(scores) else ((), (), ())


def _pixels(frame: Any) -> Any:
    return frame.get() if opencv.is_umat(frame) else frame


def _from_corners(rows: Array, least: np.float32, size: Array) -> tuple[Array, ...]:
    """Decodes DetectionOutput's rows. A box of 2 pixels or less is taken to be normalised."""
    rows = rows[rows[:, 2] >= least]
    corners = rows[:, 3:].reshape(-1, 2, 2)
    is_normalised = (np.diff(np.trunc(corners), axis=1) < 2).any(2, keepdims=True)
    first, last = np.trunc(np.where(is_normalised, corners * size, corners)).swapaxes(0, 1)
    return rows[:, 1], rows[:, 2].copy(), first, last - first + 1


def _from_centres(rows: Array, least: np.float32, size: Array) -> tuple[Array, ...]:
    """Decodes the rows of YOLO's heads."""
    rows = rows[rows[:, 5:].max(1) >= least]
    centres, extents = np.trunc(rows[:, :2] * size), np.trunc(rows[:, 2:4] * size)
    return rows[:, 5:].argmax(1), rows[:, 5:].max(1), centres - extents // 2, extents


def _suppressed(boxes: Array, scores: Array, groups: Array, least: float, overlap: float) -> Array:
    """Returns the indices that suppression keeps within each group, group by group."""
    kept: list[int] = []
    for members in (np.flatnonzero(groups == group) for group in np.unique(groups)):
        chosen = opencv.own("NMSBoxes")(boxes[members].tolist(), scores[members], least, overlap)
        kept += (members[i] for i in chosen)
    return np.array(kept, np.intp)
