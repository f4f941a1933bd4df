"""The C library's pool of threads, and the locks that keep calls apart from forks."""

from __future__ import annotations

import ctypes
import os
import threading
import weakref

from netc.support.diagnostics import error
from netc.targets.c.linking import host_library


class Turns:
    """A lock that is held during a call. A fork waits for it, so a child inherits no half call."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        with _gate:
            _locks.add(self._lock)

    def take(self) -> threading.RLock:
        with _gate:  # or a thread that calls in a loop could keep a fork waiting for ever
            return self._lock


class ThreadPool(Turns):
    """Threads that several nets share, in turns. The count includes the caller's own thread.

    With 0, there is one for each processor that the process may use.
    """

    def __init__(self, threads: int = 0) -> None:
        super().__init__()
        self._library, self.pointer, self._asked = host_library(), ctypes.c_void_p(), -1
        finalize(self, self._library.close_pool, self.pointer)
        self.resize(threads)

    @property
    def threads(self) -> int:
        return int(self._library.count_threads(self.pointer))

    def resize(self, threads: int) -> None:
        """Costs nothing if the count is the same as before."""
        if threads < 0:
            raise error("bad-option", f"the number of threads cannot be {threads}")
        if threads != self._asked:
            with self.take():
                if self._library.replace_pool(ctypes.byref(self.pointer), min(threads, 1 << 16)):
                    raise error("runtime-failed", "the system refused to start a thread")
                self._asked = threads


def finalize(owner: object, close: ctypes._NamedFuncPointer, pointer: ctypes.c_void_p) -> None:
    """Closes the pointer when its owner goes, but not at exit, when a thread may still use it."""
    close.restype = None
    weakref.finalize(owner, close, pointer).atexit = False


_gate = threading.RLock()
_locks: weakref.WeakSet[threading.RLock] = weakref.WeakSet()
_held: list[threading.RLock] = []


def _before_fork() -> None:
    _gate.acquire()
    for lock in list(_locks):
        lock.acquire()
        _held.append(lock)


def _after_fork() -> None:
    while _held:
        _held.pop().release()
    _gate.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork
    )
