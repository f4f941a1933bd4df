"""Arrays that the caller may keep views of, and edit at any time."""

from __future__ import annotations

import weakref
from collections.abc import Callable

import numpy as np

from netc.ir import Array, Ints


def copied(array: Array, spare: Array | None) -> Array:
    """Returns a float32 copy, in `spare` if that fits: new pages cost more than the copying."""
    if spare is None or spare.shape != array.shape:
        return array.astype(np.float32, "C")
    spare[...] = array
    return spare


class Buffer:
    """A flat array that knows whether any view that it gave out is still alive."""

    __slots__ = ("flat", "root")

    def __init__(self, flat: Array) -> None:
        self.flat = flat
        self.root: Callable[[], Array | None] = lambda: None  # gives None unless a view is alive

    def view(self, size: int) -> Array:
        if (root := self.root()) is None:
            # Behind the memoryview, this array and not `flat` is the `base` of all its views.
            root = np.asarray(self.flat.data)
            self.root = weakref.ref(root)
        return root[:size]


class Parameter:
    """One blob of a layer's weights. The caller edits a copy, which `settle` reads back."""

    def __init__(self, values: Array) -> None:
        self._values = values  # never written to, since lowered graphs hold it
        self._copy: Buffer | None = None

    @property
    def shape(self) -> Ints:
        return self._values.shape

    def view(self, shape: Ints) -> Array:
        if self._copy is None:
            self._copy = Buffer(self._values.flatten())
        return self._copy.view(self._values.size).reshape(shape)

    def settle(self) -> Array:
        """Returns the current values: the same object as last time, unless they were edited."""
        if (copy := self._copy) is not None:
            edited = copy.flat.reshape(self.shape)
            if not np.array_equal(edited.view(np.uint32), self._values.view(np.uint32)):
                self._values = edited.copy()
            if copy.root() is None:
                self._copy = None
        return self._values
