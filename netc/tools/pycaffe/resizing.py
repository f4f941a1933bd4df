"""Resizing as `caffe.io` had it done by scikit-image 0.19 and SciPy, in NumPy."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from netc.ir import Array
from netc.support.diagnostics import error
from netc.tools.pycaffe.wording import WORDING

_SIGMAS = 4  # where SciPy cuts its Gaussian off


def resize(
    image: Array,
    output_shape: Sequence[int],
    order: int = 1,
    *,
    preserve_range: bool = False,
    anti_aliasing: bool = True,
) -> Array:
    """scikit-image's `resize`, which scripts call as `caffe.io.resize`, on any leading axes.

    Integers become shares of their type's largest value, unless it is to `preserve_range`.
    """
    image = image.reshape(image.shape + (1,) * (len(output_shape) - image.ndim))
    resized = _resized(image, output_shape, order, aligns_corners=False, blurs=anti_aliasing)
    if image.dtype.kind == "f":
        return resized.astype(np.result_type(image, np.float32), order="C")
    return np.ascontiguousarray(resized / (1 if preserve_range else np.iinfo(image.dtype).max))


def resize_image(im: Array, new_dims: Sequence[int], interp_order: int = 1) -> Array:
    """Resizes height x width x channels to the height and width `new_dims`, in float32.

    Grey and colour images take scikit-image's way, and others SciPy's.
    """
    is_photo = im.shape[-1] in (1, 3)
    resized = _resized(im, new_dims[:2], interp_order, aligns_corners=not is_photo, blurs=is_photo)
    return resized.astype(np.float32, order="C")


@WORDING.function
def _resized(
    image: Array, sizes: Sequence[int], order: int, *, aligns_corners: bool, blurs: bool
) -> Array:
    if order not in (0, 1):
        raise error("unsupported", f"netc resizes with an order of 0 or 1, not {order}")
    resized = image
    for axis, (old, new) in enumerate(zip(image.shape, map(int, sizes), strict=False)):
        if old == new:
            continue
        centres = (np.arange(new) + 0.5) * old / new - 0.5
        places = np.linspace(0, old - 1, new) if aligns_corners else centres
        places = places if order else np.floor(places + 0.5)
        blur = _gaussian(blurs * (old / new - 1) / 2)
        resized = _sampled(resized.swapaxes(0, axis), places, blur).swapaxes(0, axis)
    clipped: Array = np.clip(resized, image.min(), image.max())
    return clipped


def _gaussian(sigma: float) -> Array:
    if (radius := int(_SIGMAS * sigma + 0.5)) <= 0:
        return np.ones(1)
    weights: Array = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    weights /= weights.sum()
    return weights


def _sampled(rows: Array, places: Array, blur: Array) -> Array:
    """Blurs along the first axis and interpolates at `places`, as one filter for each place."""
    below = np.floor(places).astype(np.intp)
    fraction = (places - below).reshape(-1, *[1] * (rows.ndim - 1))
    period, total = max(2 * len(rows) - 2, 1), np.zeros((len(places), *rows.shape[1:]))
    taps = zip([*blur, 0], [0, *blur], strict=True)
    for offset, (of_below, of_above) in enumerate(taps, -(len(blur) // 2)):
        index = (below + offset) % period  # the edges mirror without repeating
        total += rows[np.minimum(index, period - index) % len(rows)] * (
            of_below + fraction * (of_above - of_below)
        )
    return total
