"""Resizing as `caffe.io` had it done by scikit-image 0.19 and SciPy, in NumPy."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from netc.ir import Array
from netc.support.diagnostics import error

_SIGMAS = 4  # where SciPy cuts its Gaussian off


def resize(image: Array, size: Sequence[int], order: int) -> Array:
    """Resizes height and width. Grey and colour images take scikit-image's way, others SciPy's."""
    if order not in (0, 1):
        raise error("unsupported", f"netc resizes with `interp_order` 0 or 1, not {order}")
    resized = image
    for axis, (old, new) in enumerate(zip(image.shape[:2], map(int, size), strict=False)):
        if old == new:
            continue
        if image.shape[-1] in (1, 3):
            places, sigma = (np.arange(new) + 0.5) * old / new - 0.5, (old / new - 1) / 2
        else:
            places, sigma = np.linspace(0, old - 1, new), 0
        places = places if order else np.floor(places + 0.5)
        resized = _sampled(resized.swapaxes(0, axis), places, _gaussian(sigma)).swapaxes(0, axis)
    return np.clip(resized, image.min(), image.max()).astype(np.float32, order="C")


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
