"""Reports a weights file that was cut short while it was mapped, which raises SIGBUS."""

from __future__ import annotations

import os
import signal
import sys

from netc.cli.console import Console
from netc.support import files
from netc.support.diagnostics import NetcError

_handlers: list[object] = []  # the C library holds a bare pointer to each


def report_bus_errors(console: Console) -> None:
    """Installs a C handler for SIGBUS. A Python one would run only after endless retries."""
    if sys.platform == "win32":  # which lets nobody shorten a mapped file
        return
    import ctypes

    libc = ctypes.CDLL(None)

    def on_bus_error(number: int) -> None:
        try:
            files.check_unchanged(files.mapped())
        except NetcError as failure:
            os._exit(console.fail(failure))
        libc.signal(number, None)  # it has another cause, and ends the process as usual

    _handlers.append(ctypes.CFUNCTYPE(None, ctypes.c_int)(on_bus_error))
    libc.signal(signal.SIGBUS, _handlers[-1])
