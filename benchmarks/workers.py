"""Runs each job of the GPU benchmark in its own process, since a fault spoils a CUDA context."""

from __future__ import annotations

import faulthandler
import math
import os
import signal
import sys
import time
import traceback
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from multiprocessing import get_context
from typing import Any

# The server imports these once, and never starts CUDA, so it is safe to fork.
_CONTEXT = get_context("forkserver")
_CONTEXT.set_forkserver_preload(["torch", "torch._inductor.config", "triton"])


class Worker(ProcessPoolExecutor):
    """One process. A failure goes whole to standard error, and `failure` names its kind."""

    def __init__(self, label: str) -> None:
        super().__init__(1, _CONTEXT)
        self.label, self.failure = label, ""
        self._process = self.submit(_show_stack_at_death)

    def start(self, function: Callable[..., Any], *arguments: Any) -> Worker:
        self._pending = self.submit(_caught, function, *arguments)
        return self

    def result(self, deadline: float) -> Any:
        """What the function gave, or None if it failed or was still running at `deadline`."""
        report = ""
        try:
            patience = None if math.isinf(deadline) else deadline - time.monotonic()
            found, self.failure, report = self._pending.result(patience)
        except TimeoutError:
            os.kill(self._process.result(), signal.SIGTERM)
            found, self.failure = None, "out of time"
        except BrokenProcessPool:
            found, self.failure = None, "crashed"
        if self.failure:
            print(f"\n== {self.label}: {self.failure}\n{report}", file=sys.stderr, flush=True)
        return found


def _show_stack_at_death() -> int:
    faulthandler.enable()
    faulthandler.register(signal.SIGTERM, all_threads=False, chain=True)
    return os.getpid()


def _caught(function: Callable[..., Any], *arguments: Any) -> tuple[Any, str, str]:
    """The result, or the exception's name and text. Triton's has its reason in its causes."""
    try:
        return function(*arguments), "", ""
    except Exception as fault:
        return None, type(fault).__name__, traceback.format_exc()
