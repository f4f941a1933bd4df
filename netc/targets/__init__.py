"""From the IR to files. A target is a folder here, and a name in `TARGETS`.

Its `__init__` declares `SETTINGS` and imports nothing heavy, since every command reads it. Its
module `target` declares `TARGET`, a subclass of `Target`, and is imported once it is chosen.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from netc.targets.settings import TargetSettings
    from netc.targets.target import Target

TARGETS = ("onnx", "c", "torch", "triton", "caffe2", "caffe", "t7ios", "ir", "dot")


def settings_of(name: str) -> type[TargetSettings]:
    settings: type[TargetSettings] = import_module(f"netc.targets.{name}").SETTINGS
    return settings


def target_class(name: str) -> type[Target[Any]]:
    target: type[Target[Any]] = import_module(f"netc.targets.{name}.target").TARGET
    return target


def implied_by(suffix: str) -> str | None:
    """The first target that writes files of this suffix."""
    writers = (name for name in TARGETS if suffix.lower() in settings_of(name).suffixes)
    return next(writers, None) if suffix else None
