"""A predict net and its init net as they are, for what needs no lowering and no shapes."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from netc.frontends.caffe2.netdef import find_init_net, read_netdef
from netc.frontends.caffe2.operator import LOWERINGS, origin_of
from netc.frontends.caffe2.wiring import Wiring, real_inputs
from netc.frontends.model import SourceLayer
from netc.ir import Blob
from netc.options import Options
from netc.proto import Message


class Outline(NamedTuple):
    """The wiring of a predict net. Its weights are among the bottoms of the layers."""

    name: str
    layers: list[SourceLayer]
    inputs: list[Blob]
    weights: list[Blob]
    outputs: list[Blob]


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

    @property
    def is_complete(self) -> bool:
        """Whether there is an init net, and netc knows every operator."""
        return self.init is not None and all(op.type in LOWERINGS for op in self.predict.op)

    @property
    def outline(self) -> Outline:
        wiring = Wiring((), self.predict.op, real_inputs(self.predict, self.init))
        layers = [
            SourceLayer(origin_of(op), bottoms, tops, {}, op.type in LOWERINGS)
            for op, bottoms, tops in wiring.predict
        ]
        names = dict.fromkeys(self.predict.external_output or wiring.unread)
        outputs = [wiring.latest[name] for name in names if name in wiring.latest]
        return Outline(self.predict.name, layers, wiring.inputs, [*wiring.unwritten], outputs)
