"""Arrays that the caller may keep views of, and edit at any time."""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable

import numpy as np

from netc.ir import Array, Ints


class Buffer:
    """A flat array that knows whether any view that it gave out is still alive."""

    __slots__ = ("_root", "flat")

    def __init__(self, flat: Array) -> None:
        self.flat = flat
        self._root: Callable[[], Array | None] = lambda: None

    @property
    def is_held(self) -> bool:
        return self._root() is not None

    def view(self, shape: Ints) -> Array:
        if (root := self._root()) is None:
            # Behind the memoryview, this array and not `flat` is the `base` of all its views.
            root = np.asarray(self.flat.data)
            self._root = weakref.ref(root)
        return root[: math.prod(shape)].reshape(shape)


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
        return self._copy.view(shape)

    def settle(self) -> Array:
        """Returns the current values: the same object as last time, unless they were edited."""
        if (copy := self._copy) is not None:
            edited = copy.flat.reshape(self.shape)
            if not np.array_equal(edited.view(np.uint32), self._values.view(np.uint32)):
                self._values = edited.copy()
            if not copy.is_held:
                self._copy = None
        return self._values
