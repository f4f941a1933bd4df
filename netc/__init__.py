"""A compiler for Caffe-era networks: Caffe's numbers, or a refusal that points at the line."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from netc.driver.compiler import Compiled, compile
    from netc.support.diagnostics import Diagnostic, NetcError
    from netc.tools.load import load

__version__ = "0.3.0"
__all__ = ["Compiled", "Diagnostic", "NetcError", "__version__", "compile", "load"]

# Each name is imported on first use, so that `netc --help` starts without NumPy.
_HOMES = {
    "Compiled": "netc.driver.compiler",
    "compile": "netc.driver.compiler",
    "load": "netc.tools.load",
    "Diagnostic": "netc.support.diagnostics",
    "NetcError": "netc.support.diagnostics",
}


def __getattr__(name: str) -> Any:
    if name in ("caffe", "dnn"):
        return import_module(f"netc.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'netc' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
