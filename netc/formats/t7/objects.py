"""What a Torch7 file holds besides nil, numbers, strings and booleans.

Objects compare by identity, as in Lua: a module that is met twice shares its weights.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from netc.ir import Array, Ints


@dataclass(eq=False, repr=False)
class Table:
    """A Lua table, or with a `class_name` the fields of an instance."""

    fields: dict[Any, Any] = field(default_factory=dict)
    class_name: str = ""
    version: int = 0

    @property
    def items(self) -> list[Any] | None:
        """The values at the keys 1 to n, or None where it has any other key."""
        keys = range(1, len(self.fields) + 1)
        return [self.fields[key] for key in keys] if self.fields.keys() == set(keys) else None


@dataclass(eq=False)
class Storage:
    values: Array


@dataclass(eq=False)
class Tensor:
    """A view of a storage. Strides and the offset count elements, the offset from 0."""

    shape: Ints = ()
    strides: Ints = ()
    offset: int = 0
    storage: Storage | None = None
    is_float: bool = True

    @property
    def size(self) -> int:
        """The number of elements. In Torch7 a tensor without axes is empty, not a scalar."""
        return math.prod(self.shape) if self.shape else 0

    @property
    def is_within_storage(self) -> bool:
        """Whether every element lies in the storage.

        Files hold stale buffers for which it is false.
        """
        if self.storage is None or min(self.offset, *self.strides) < 0:
            return False
        steps = zip(self.shape, self.strides, strict=True)
        return self.offset + sum((n - 1) * stride for n, stride in steps) < self.storage.values.size

    def view(self) -> Array:
        """The values, in the file's own memory. The tensor must be within its storage."""
        assert self.storage is not None
        assert self.is_within_storage
        values = self.storage.values
        steps = zip(self.shape, self.strides, strict=True)
        strides = [stride * values.itemsize if n > 1 else 0 for n, stride in steps]
        return np.ndarray(self.shape, values.dtype, values, self.offset * values.itemsize, strides)


class Function:
    """Stands for a stored function, whose bytecode is skipped."""
