"""`caffe.draw`: netc's own drawing of a NetParameter, which always runs from top to bottom."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from netc.support import files
from netc.support.settings import StrPath
from netc.tools.pycaffe.layers import Phase
from netc.tools.pycaffe.wording import WORDING
from netc.tools.standin.source import Source


@WORDING.function
def draw_net(caffe_net: Any, rankdir: str, ext: str = "png", phase: int | None = None) -> bytes:
    """Returns the picture of one phase, by default TEST, in the format that `ext` names."""
    options = {} if phase is None else {"phase": Phase(phase).name}
    drawing = Source.of([str(caffe_net).encode()], options).outline().drawing()
    (chunks,) = drawing.files(Path(f"net.{ext}")).values()
    return b"".join(chunks)


@WORDING.function
def draw_net_to_file(
    caffe_net: Any, filename: StrPath, rankdir: str = "LR", phase: int | None = None
) -> None:
    path = Path(filename)
    files.save({path: [draw_net(caffe_net, rankdir, path.suffix[1:], phase)]}, typed=[path])
