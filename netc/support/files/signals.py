"""Keeps Ctrl-C and `kill` from leaving a save half done."""

from __future__ import annotations

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Holds Ctrl-C and `kill` back, so that neither can part a model from its weights."""
    caught: list[int] = []
    with _handling(lambda number, _: caught.append(number), signal.SIGINT, signal.SIGTERM):
        yield
    if caught:
        signal.raise_signal(caught[0])


@contextmanager
def unwinding_on_kill() -> Iterator[None]:
    """SIGTERM would end the process on the spot, and leave the drafts lying about."""
    fatal = [signal.SIGTERM] if signal.getsignal(signal.SIGTERM) == signal.SIG_DFL else []
    with _handling(lambda number, _: sys.exit(128 + number), *fatal):
        yield


@contextmanager
def _handling(handler: Callable[[int, object], object], *numbers: int) -> Iterator[None]:
    with ExitStack() as restore:
        for number in numbers if threading.current_thread() is threading.main_thread() else ():
            restore.callback(signal.signal, number, signal.signal(number, handler))
        yield
