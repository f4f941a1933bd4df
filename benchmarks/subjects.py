"""The networks that cpu.py and int8_error.py measure, and the pictures that they are fed."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import netc

SAMPLES = 24
# Those that come with scikit-image and scikit-learn.
_BUNDLED = (
    *("camera.png", "astronaut.png", "coffee.png", "chelsea.png", "china.jpg", "rocket.jpg"),
    *("motorcycle_left.png", "flower.jpg", "ihc.png", "coins.png", "gravel.png", "brick.png"),
    *("retina.jpg", "hubble_deep_field.jpg", "page.png", "clock_motion.png"),
)


class Subject:
    """PROTOTXT[:OUTPUT,...][@MEAN,...[xSCALE]], or a Darknet cfg, with its weights beside it.

    The outputs cut it short. It takes (pixels - mean) * scale, by default from -1 to 1.
    """

    def __init__(self, text: str) -> None:
        model, _, preprocessing = text.partition("@")
        file, _, cut = model.partition(":")
        mean, _, scale = (preprocessing or "127.5x0.0078125").partition("x")
        self.text, self.prototxt, self._cut = text, Path(file), cut.split(",") if cut else []
        self._mean = np.array(mean.split(","), np.float32).reshape(-1, 1, 1)
        self._scale = np.float32(scale or 1)

    @cached_property
    def source(self) -> netc.Compiled:
        return netc.compile(self.prototxt, target="ir", opt=0, outputs=self._cut)

    @property
    def input(self) -> str:
        (name,) = self.source.inputs
        return name

    @property
    def shape(self) -> tuple[int, ...]:
        return (1, *self.source.inputs[self.input][1:])

    def compile(self, **options: Any) -> netc.Compiled:
        """At batch 1, with the same order of outputs for every target."""
        cut = {"outputs": list(self.source.outputs), "input_shapes": {self.input: self.shape}}
        return netc.compile(self.prototxt, **{"opt": 2, **cut, **options})

    def crops(self, photographs: Sequence[Path], count: int) -> Iterator[dict[str, np.ndarray]]:
        """Feeds of seeded crops, from each photograph in turn."""
        random, (_, channels, height, width) = np.random.default_rng(0), self.shape
        for index in range(count):
            image = Image.open(photographs[index % len(photographs)])
            size = np.array(image.size) * random.uniform(0.4, 1)
            corner = (image.size - size) * random.random(2)
            image = image.convert("RGB" if channels == 3 else "L")
            image = image.resize((width, height), box=(*corner, *(corner + size)))
            planes = np.atleast_3d(image).transpose(2, 0, 1)[::-1]
            yield {self.input: np.ascontiguousarray((planes - self._mean) * self._scale)[None]}

    def save_samples(self, photographs: Sequence[Path], folder: Path) -> None:
        folder.mkdir()
        for index, feed in enumerate(self.crops(photographs, SAMPLES)):
            np.save(folder / f"{index:02}.npy", feed[self.input])

    def samples(self, folder: Path) -> list[dict[str, np.ndarray]]:
        return [{self.input: np.load(path)} for path in sorted(folder.iterdir())]


def photographs(folder: Path | None) -> tuple[list[Path], list[Path]]:
    """Those to calibrate on and those to run on: the folder's in turn, or the bundled ones."""
    if folder:
        found = sorted(folder.iterdir())
    else:
        import skimage.data
        import sklearn.datasets

        homes = (
            Path(skimage.data.__file__).parent,
            Path(sklearn.datasets.__file__).parent / "images",
        )
        found = [path for name in _BUNDLED for home in homes if (path := home / name).exists()]
    return found[::2], found[1::2]


def relative_error(got: Sequence[np.ndarray], expected: Sequence[np.ndarray]) -> float:
    """The relative L2 distance of the worst output."""
    norm, pairs = np.linalg.norm, zip(got, expected, strict=True)
    return max(float(norm(x.ravel() - y.ravel()) / norm(y.ravel())) for x, y in pairs)
