"""`netc.load`: a model as a ready `nn.Module`, as Torch7's loadcaffe gave it."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING, Any

from netc.driver.compiler import build
from netc.driver.job import Job
from netc.driver.options import Options
from netc.frontends.reading import Reading
from netc.ir.requirements import requirements_of
from netc.support import extras
from netc.support.diagnostics import Report, error, listing, suggest
from netc.support.settings import StrPath
from netc.tools.load import sizes

if TYPE_CHECKING:
    from torch import nn

# The kind of device for each backend. "any" is whichever accelerator PyTorch has.
_DEVICES = {"nn": "cpu", "nn-cpu": "cpu", "cudnn": "cuda", "ccn2": "cuda", "clnn": "any"}
_BACKENDS = (*_DEVICES, "triton")
_OPTIONS = [name for name in Reading.declared() if name not in ("model", "weights")]


def load(
    prototxt: StrPath, caffemodel: StrPath | None = None, backend: str = "nn", **options: Any
) -> nn.Module:
    """The network in eval mode, or `NetcError`. docs/torch.md has the backends and the options.

    A chain of layers is an `nn.Sequential` of one named module for each, and takes any image size.
    """
    _check_choices(backend, options)
    extras.require("`netc.load`", "torch")
    from netc.tools.load import modules

    chosen = Options.of(
        model=prototxt, weights=caffemodel, target="torch", opt=0, **{"deploy": True, **options}
    )
    report = Report()
    job = Job(chosen, report)
    model = job.prepare()
    network: nn.Module
    if backend == "triton":
        shapes, _ = sizes.loosen_inputs(model, chosen.reading)
        fused = chosen.replace(target="triton", opt=2, input_shapes=shapes)
        network = build(Job(fused, report)).load()
    elif layers := sizes.chain(model):
        graph = job.optimise(sizes.lower_apart(layers, model, chosen.reading))
        network = modules.sequential(layers, graph).to(_device(backend, report)).eval()
    else:
        _, loose = sizes.loosen_inputs(model, chosen.reading)
        loose.requirements = requirements_of(loose)
        network = modules.whole(job.optimise(loose)).to(_device(backend, report)).eval()
    for diagnostic in report:
        if diagnostic.severity == "warning":
            warnings.warn(str(diagnostic), stacklevel=2)
    return network


def _check_choices(backend: str, options: dict[str, Any]) -> None:
    if backend not in _BACKENDS:
        message = f"`backend` is one of {listing(_BACKENDS)}, not {backend!r}"
        raise error("bad-option", message, help=suggest(str(backend), _BACKENDS))
    if unknown := [name for name in options if name not in _OPTIONS]:
        advice = suggest(unknown[0], _OPTIONS) or "`netc.compile(...).load()` takes every option"
        raise error("bad-option", f"`netc.load` does not take {listing(unknown)}", help=advice)


def _device(backend: str, report: Report) -> str:
    import torch

    if (wanted := _DEVICES[backend]) == "cpu":
        return wanted
    found = torch.accelerator.current_accelerator(check_available=True)
    if found is not None and wanted in (found.type, "any"):
        return found.type
    report.warn("no-gpu", f"PyTorch has no GPU for the backend `{backend}`, so it runs on the CPU")
    return "cpu"
