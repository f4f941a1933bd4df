"""pycaffe for inference, with no Caffe installed. docs/pycaffe.md describes it."""

from __future__ import annotations

import sys
from typing import Any, NoReturn

from netc.caffe import _caffe, classifier, draw, io, net_spec, proto
from netc.caffe.classifier import Classifier
from netc.caffe.net_spec import NetSpec, layers, params, to_proto
from netc.frontends.caffe.registry import Registry
from netc.support.diagnostics import error
from netc.tools.pycaffe.layers import Layer
from netc.tools.pycaffe.net import Mode, Net
from netc.tools.pycaffe.wording import WORDING
from netc.tools.standin import source

__all__ = [
    "TEST",
    "TRAIN",
    "Classifier",
    "Layer",
    "Net",
    "NetSpec",
    "install",
    "io",
    "layers",
    "params",
    "proto",
    "set_device",
    "set_mode_cpu",
    "set_mode_gpu",
    "set_random_seed",
    "to_proto",
]
__version__ = "1.0.0"  # that of the Caffe that it stands in for

TRAIN, TEST = 0, 1
pycaffe = _caffe


def install(**options: Any) -> None:
    """Makes `import caffe`, and the imports of its modules, give this package.

    `options` say how to read every model, as the keywords of `Net` do for one.
    """
    source.defaults.update(options)
    modules = _caffe, classifier, draw, io, net_spec, proto, proto.caffe_pb2
    for module in (sys.modules[__name__], *modules):
        sys.modules[module.__name__.removeprefix("netc.")] = module
    sys.modules["caffe.pycaffe"] = pycaffe


def set_mode_cpu() -> None:
    Mode.uses_gpu = False


def set_mode_gpu() -> None:
    """Asks for CUDA, for the nets that are made afterwards."""
    Mode.uses_gpu = True


def set_device(device_id: int) -> None:
    """Has no effect. CUDA_VISIBLE_DEVICES chooses the GPU."""


def set_random_seed(seed: int) -> None:
    """Seeds the fillers of the nets that are made afterwards."""
    Mode.seed = seed


def init_log(level: int = 0, stderr: bool = False) -> None:
    """Has no effect: netc keeps no log."""


def layer_type_list() -> list[str]:
    return sorted({kind.partition(":")[0] for kind in Registry()})


@WORDING.function
def get_solver(*args: Any, **keywords: Any) -> NoReturn:
    advice = "docs/fine-tune.md shows how to fine-tune the model in PyTorch"
    raise error("unsupported", "netc does not train, so it has no solver", help=advice)


SGDSolver = NesterovSolver = AdaGradSolver = RMSPropSolver = get_solver
AdaDeltaSolver = AdamSolver = get_solver
