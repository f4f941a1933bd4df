"""A predict net and its init net as they are, for what needs no lowering and no shapes."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from netc.formats.proto import Message


class Nets(NamedTuple):
    predict: Message
    init: Message | None = None
    files: tuple[Path, ...] = ()
