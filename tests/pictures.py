"""Inputs with what noise lacks: exact zeros, exact ties and long runs of one value."""

import numpy as np


def pictures(x):
    """Variants of the noise `x` [N, C, H, W]: with black bars, under a sky, and a screenshot."""
    height, width = x.shape[2:]
    bars, sky, screen = x.copy(), x.copy(), np.full_like(x, x.max())
    bars[..., : width // 4] = bars[..., 2 * height // 3 :, :] = 0
    sky[..., : height // 2, :] = x.max()
    for i, (top, left) in enumerate([(0.1, 0.5), (0.5, 0.1), (0.6, 0.6)]):
        rows, columns = (
            slice(int(at * n), int((at + 0.3) * n) + 1) for at, n in ((top, height), (left, width))
        )
        screen[..., rows, columns] = x[..., i : i + 1, :1]
    return [bars, sky, screen]
