"""A predict net and an init net. Their runtime is the Caffe2 that CAFFE2_PYTHON names."""

from __future__ import annotations

from dataclasses import dataclass

from netc.support.settings import option
from netc.targets.settings import WithDevice, WithEngines


@dataclass(frozen=True, kw_only=True)
class Caffe2Settings(WithEngines, WithDevice):
    name = "caffe2"
    suffixes = ("", ".pb")

    format: str = option(
        "binary",
        "--format",
        choices=("binary", "text", "short"),
        help="caffe2: how to write the nets (default: binary)",
    )
    net_type: str | None = option(None, "--net-type", metavar="TYPE", help="caffe2: the executor")


SETTINGS = Caffe2Settings
