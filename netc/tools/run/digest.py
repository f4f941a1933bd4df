"""An output in a few lines: its boxes, its best classes, or its largest values."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import numpy as np

from netc.ir import Array
from netc.support.diagnostics import counted
from netc.tools.verify.tasks.boxes import Box, rows_of
from netc.tools.verify.tasks.classes import Choice, Segmenter

_SHOWN = 5


def boxes_in(output: Array, extent: tuple[int, int], min_score: float) -> list[Box]:
    """A detector's boxes by image, the best first, with corners as shares of the image."""
    boxes = (Box(*row) for row in (rows_of(output) / [1, 1, 1, *extent, *extent]).tolist())
    return sorted((x for x in boxes if not x.score < min_score), key=lambda x: (x.image, -x.score))


def box_table(boxes: list[Box], names: Mapping[int, str], picture: Array | None) -> Iterator[str]:
    """The lines of a table of boxes, in pixels of `picture` or else in shares of the image."""
    yield "image  class  score    left     top   right  bottom" if boxes else "no boxes"
    for box in boxes:
        if picture is None:
            corners = "".join(f"{x:8.3f}" for x in box[3:])
        else:
            corners = "".join(f"{x:8.0f}" for x in in_pixels(box, picture))
        name = names.get(int(box.label), "")
        yield f"{box.image:5g}  {box.label:5g}  {box.score:5.3f}{corners}  {name}"


def in_pixels(box: Box, picture: Array) -> list[float]:
    height, width = picture.shape[:2]
    return [box.x1 * width, box.y1 * height, box.x2 * width, box.y2 * height]


def largest_values(output: Array) -> Iterator[str]:
    values = np.atleast_1d(output.squeeze()).astype(np.float64)
    for flat in np.argsort(-values, axis=None, kind="stable")[:_SHOWN]:
        position = ",".join(map(str, np.unravel_index(flat, values.shape)))
        yield f"{position:>4}  {values.flat[flat]:.4g}"
    if broken := int(np.isnan(values).sum()):  # they sort last, and would never be seen
        yield f"and {counted(broken, 'NaN')}"


def named_classes(task: Choice, output: Array, names: Mapping[int, str]) -> Iterator[str]:
    """For each item of the batch: its best classes, or for a segmenter the share of each."""
    for item, ranking in enumerate(task.ranking(output).astype(int)):
        at = f"{item}," if len(output) > 1 else ""
        if isinstance(task, Segmenter):
            classes, pixels = np.unique(ranking[0], return_counts=True)
            order = np.argsort(-pixels, kind="stable")
            figures = {classes[i]: f"{pixels[i] / ranking[0].size:.1%}" for i in order}
        elif task.is_discrete:
            figures = dict.fromkeys(ranking[:, 0], "")
        else:
            figures = {best: f"{output[item].flat[best]:.4g}" for best in ranking[:, 0]}
        for best, figure in figures.items():
            yield f"{at + str(best):>4}  {figure:<9}  {names[best]}"
