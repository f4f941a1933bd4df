"""A compiler for Caffe-era networks: Caffe's numbers, or a refusal that points at the line."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from netc.compiler import Compiled, compile
    from netc.diagnostics import Diagnostic, NetcError
    from netc.loader import load

__version__ = "0.1.0"
__all__ = ["Compiled", "Diagnostic", "NetcError", "__version__", "compile", "load"]

# Each name is imported on first use, so that `netc --help` starts without NumPy.
_HOMES = {
    "Compiled": "netc.compiler",
    "compile": "netc.compiler",
    "load": "netc.loader",
    "Diagnostic": "netc.diagnostics",
    "NetcError": "netc.diagnostics",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'netc' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
