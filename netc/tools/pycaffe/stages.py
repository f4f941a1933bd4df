"""A range of layers as stages: compiled parts, with the layers that run in Python between them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby

import numpy as np

from netc.ir import Array
from netc.tools.pycaffe.blob import Blob, Memory
from netc.tools.pycaffe.layers import WiredLayer
from netc.tools.standin.lowered import Lowered, Prepared, Run
from netc.tools.standin.network import Network


class PythonStage:
    def __init__(self, wired: WiredLayer) -> None:
        self.wired, self.given = wired, wired.bottoms

    def reshape(self) -> None:
        self.wired.layer.reshape(self.wired.bottoms, self.wired.tops)

    def forward(self, forwards: int) -> None:
        self.reshape()
        self.wired.layer.forward(self.wired.bottoms, self.wired.tops)


class CompiledStage:
    """Layers that netc compiles. Its program gives only the blobs that are likely to be read."""

    def __init__(
        self,
        network: Network,
        layers: Sequence[WiredLayer],
        blobs: Mapping[str, Blob],
        needed: set[Memory],
        *,
        is_patient: bool,
    ) -> None:
        """`needed` is sure to be read. An `is_patient` stage is compiled only on its second run."""
        self.layers, self._network, self._is_patient = layers, network, is_patient
        positions = (each.position for each in layers if each.position is not None)
        self._part = network.part(positions)._replace(keeps_states=True)
        self._inputs = [(x.name, blobs.get(x.name) or Blob()) for x in self._part.given]
        self.given = [blob for _, blob in self._inputs]
        tops = [top for i in self._part.layers for top in network.layers[i].tops]
        # Of each blob, and of each memory, the version that is written last.
        self._tops = [*{blobs[top.name]: top for top in tops}.items()]
        memories = {blobs[top.name].memory: top for top in tops}
        needed = needed | {blob.memory for blob in self.given}
        self._memories = [(memory, top, memory in needed) for memory, top in memories.items()]
        self._copies: dict[str, Array] = {}  # of the given blobs, as the latest run saw them
        self.latest: tuple[int, Run] | None = None  # with the count of forwards before it

    def reshape(self) -> Lowered:
        prepared = self._network.prepare(self._part, tuple([x.dims for x in self.given]), ())
        for blob, top in self._tops:
            blob.reshape(*prepared.shape(top))
        return prepared.lowered

    def forward(self, forwards: int) -> None:
        eager, wanted = [], []
        for memory, top, is_needed in self._memories:
            if is_needed or memory.is_wanted(forwards):
                eager.append((memory, top))
                wanted.append(top)
        compiled = () if self._is_patient and not self.latest else tuple(wanted)
        prepared = self._network.prepare(self._part, tuple([x.dims for x in self.given]), compiled)
        inputs = self._copies  # the run that had them is about to be replaced everywhere
        for name, blob in self._inputs:
            inputs[name] = blob.memory.copy(blob.dims, inputs.get(name))
        run = self._run_on(prepared, inputs) if prepared.lowered.states else Run(prepared, inputs)
        self.latest = forwards, run
        for blob, top in self._tops:
            blob.written_by = run, top
        for memory, top, _ in self._memories:
            memory.pending = run, top
        for memory, top in eager:
            memory.store(run.value(top))

    def _run_on(self, prepared: Prepared, inputs: dict[str, Array]) -> Run:
        """Runs from the states that the recurrent layers were left in. A new size starts at 0."""
        states = self._network.states
        for final in prepared.lowered.states:
            zeros = np.zeros(prepared.shape(final), np.float32)
            last = states.get(final, zeros)
            inputs[final.name] = last if last.shape == zeros.shape else zeros
        run = Run(prepared, inputs)
        states.update((final, run.value(final)) for final in prepared.lowered.states)
        return run


def stages_of(
    network: Network,
    layers: Sequence[WiredLayer],
    blobs: Mapping[str, Blob],
    results: Iterable[Blob],
    *,
    is_patient: bool = False,
) -> list[PythonStage | CompiledStage]:
    """Returns the stages that run these layers. The `results` are sure to be read afterwards."""
    stages: list[PythonStage | CompiledStage] = []
    needed = {blob.memory for blob in results}
    working = [each for each in layers if each.is_compiled or each.runs_in_python]
    for is_compiled, group in groupby(reversed(working), lambda each: each.is_compiled):
        if is_compiled:
            stages.append(
                CompiledStage(network, [*group][::-1], blobs, needed, is_patient=is_patient)
            )
        else:
            stages += map(PythonStage, group)
        needed = needed.union(blob.memory for stage in stages for blob in stage.given)
    return stages[::-1]
