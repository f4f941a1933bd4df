"""A predict net and its init net as they are, for what needs no lowering and no shapes."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from netc.driver.options import Options
from netc.formats.caffe2.netdef import find_init_net, read_netdef
from netc.formats.proto import Message


class Nets(NamedTuple):
    predict: Message
    init: Message | None = None
    files: tuple[Path, ...] = ()

    @classmethod
    def read(cls, options: Options) -> Nets:
        predict, path = read_netdef(options.model, options.ignore_fields), find_init_net(options)
        if path is None:
            return cls(predict, None, (options.model,))
        return cls(predict, read_netdef(path, options.ignore_fields), (options.model, path))
