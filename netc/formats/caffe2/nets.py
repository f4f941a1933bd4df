"""A predict net and its init net as they are, for what needs no lowering and no shapes."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from netc.formats.caffe2.netdef import find_init_net, read_netdef
from netc.formats.proto import Message


class Nets(NamedTuple):
    predict: Message
    init: Message | None = None
    files: tuple[Path, ...] = ()

    @classmethod
    def read(cls, model: Path, weights: Path | None, ignored: Sequence[str]) -> Nets:
        predict, path = read_netdef(model, ignored), weights or find_init_net(model)
        if path is None:
            return cls(predict, None, (model,))
        return cls(predict, read_netdef(path, ignored), (model, path))
