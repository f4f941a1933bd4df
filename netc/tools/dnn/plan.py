"""What a `forward` runs: compiled parts, with the caller's own layers between them."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from itertools import groupby

from netc.frontends.reading import Part
from netc.ir import Array, Blob, Ints, Node, Op
from netc.support.diagnostics import error, listing
from netc.tools.dnn.custom import CustomLayer
from netc.tools.standin.lowered import Prepared
from netc.tools.standin.network import Network


class Plan:
    """The layers that the `wanted` blobs need. `custom` gives the caller's layer at a position."""

    def __init__(
        self,
        network: Network,
        wanted: Collection[Blob],
        custom: Callable[[int], CustomLayer | None],
    ) -> None:
        self._network = network
        needed, positions = set(wanted), list[int]()
        for position, layer in reversed([*enumerate(network.layers)]):
            is_needed = not needed.isdisjoint((*layer.tops, *layer.aliases))
            if is_needed and not network.is_fed(layer):
                positions.append(position)
                needed.update(layer.reads)

        self._stages: list[Part | CustomLayer] = []
        later = set(wanted)  # what the stages after this one read
        for instance, group in groupby(positions, custom):
            part = network.part(sorted(group))
            layers = [network.layers[i] for i in part.layers]
            written = [blob for layer in layers for blob in (*layer.tops, *layer.aliases)]
            ends = tuple(blob for blob in written if blob in later)
            self._stages.insert(0, instance or part._replace(ends=ends))
            later = later.difference(written).union(part.given)
        self._inputs = later

    def run(self, inputs: Mapping[Blob, Array], ran: list[Prepared]) -> dict[Blob, Array]:
        """Returns the blobs, and adds the compiled parts to `ran`."""
        if not inputs.keys() >= self._inputs:
            message = f"no value was given for {self._lacking(inputs)}"
            raise error("missing-input", message, help="call `setInput` before `forward`")
        network, arrays = self._network, {**inputs}
        network.refresh()
        for stage in self._stages:
            if isinstance(stage, CustomLayer):
                tops = stage.run([arrays[blob] for blob in stage.source.bottoms])
                arrays.update(zip(stage.source.tops, tops, strict=False))
                continue
            given, shapes = {}, []
            for blob in stage.given:
                given[blob.name] = array = arrays[blob]
                shapes.append(array.shape)
            prepared = network.prepare(stage, tuple(shapes), stage.ends)
            if prepared.lowered.model.graph.is_untrained:
                _refuse_fillers(network)
            prepared.run(given, arrays)
            ran.append(prepared)
        return arrays

    def shapes(self, inputs: Mapping[Blob, Ints]) -> tuple[dict[Blob, Ints], list[Node[Op]]]:
        """Returns the shape of every blob, and the nodes of the compiled parts."""
        if not inputs.keys() >= self._inputs:
            raise error("missing-shape", f"no shape was given for {self._lacking(inputs)}")
        shapes, nodes = dict(inputs), list[Node[Op]]()
        self._network.refresh()
        for stage in self._stages:
            if isinstance(stage, CustomLayer):
                tops = stage.shapes([shapes[blob] for blob in stage.source.bottoms])
                shapes.update(zip(stage.source.tops, tops, strict=False))
                continue
            prepared = self._network.prepare(stage, tuple(shapes[x] for x in stage.given), ())
            shapes.update((blob, prepared.shape(blob)) for blob in prepared.lowered.values)
            nodes += prepared.lowered.model.graph.operations
        return shapes, nodes

    def _lacking(self, given: Collection[Blob]) -> str:
        return listing(sorted(blob.name for blob in self._inputs.difference(given)))


def _refuse_fillers(network: Network) -> None:
    if not network.source.options.reading.allow_missing_weights:
        advice = "load it with its weights, or set `getLayer(name).blobs`"
        raise error("missing-weights", "the net has layers without weights", help=advice)
