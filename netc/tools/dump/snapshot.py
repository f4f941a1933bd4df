"""What Caffe holds after a forward pass, and after a backward one."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import numpy as np

from netc.frontends.model import Model
from netc.ir import Array, Value, interpreter
from netc.tools.dump.backward import Gradients


class Snapshot:
    def __init__(self, model: Model, inputs: Mapping[str, Array], *, backward: bool) -> None:
        self.model = model
        traced = interpreter.trace(model.graph, inputs)
        self.arrays = {value: array for value, array in traced if backward or value.blob}
        self.gradients = Gradients(model, self.arrays) if backward else None
        self.values = {value.blob: value for value in self.arrays if value.blob}
        self.versions: dict[str, list[Value]] = {}
        for blob, value in self.values.items():
            self.versions.setdefault(blob.name, []).append(value)

    def data(self, name: str) -> Array:
        """Layers that work in place leave the blob's last version."""
        return self.arrays[self.versions[name][-1]]

    def diff(self, name: str) -> Array:
        """Backward runs them in reverse, and so leaves the earliest gradient that it computes."""
        assert self.gradients is not None
        reached = (value for value in self.versions[name] if value in self.gradients)
        return self.gradient(next(reached, self.versions[name][-1]))

    def gradient(self, value: Value) -> Array:
        """Zeros where Caffe computes none. Layers that share a parameter add into one gradient."""
        assert self.gradients is not None
        shape = self.arrays[value].shape
        if not value.blob and value.node.inputs:  # a parameter that is shared in another shape
            (value,) = value.node.inputs
        if value not in self.gradients:
            return np.zeros(shape, np.float32)
        return self.gradients[value].reshape(shape)

    def named(self) -> Iterator[tuple[str, Array]]:
        """The entries of an `.npz`."""
        yield from ((f"data:{name}", self.data(name)) for name in self.versions)
        if self.gradients is None:
            return
        yield from ((f"diff:{name}", self.diff(name)) for name in self.versions)
        seen: set[str] = set()
        for layer in self.model.layers:
            if layer.parameters and (name := layer.origin.layer) not in seen:
                seen.add(name)  # of two layers with one name, Caffe's weights mean the first
                for index, value in sorted(layer.parameters.items()):
                    yield f"grad:{name}:{index}", self.gradient(value)
