"""Lowers the layers of a net in order. A layer that fails takes only its dependents with it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from netc.formats.caffe.weights import Weights
from netc.frontends.caffe import checks
from netc.frontends.caffe.deploy import strip_training
from netc.frontends.caffe.layer import Context, Layer
from netc.frontends.caffe.net import Net, report_faults
from netc.frontends.caffe.outputs import resolve_outputs
from netc.frontends.caffe.parameters import Parameters
from netc.frontends.caffe.registry import Lowering, Registry
from netc.frontends.caffe.wiring import WiredLayer, Wiring
from netc.frontends.model import Model, SourceLayer, requested_shape
from netc.frontends.reading import Reading
from netc.ir import Array, Blob, DType, Graph, Origin, ShapeError, Tensor, Value
from netc.ir.ops import Identity, Reshape, StopGradient
from netc.ir.types import PinnedSizeError, describe
from netc.support.diagnostics import Label, NetcError, Report, counted, error, listing
from netc.support.names import Namer

_STAND_IN = Tensor(DType.FLOAT32, (1, 32, 64, 64))


@dataclass(kw_only=True)
class CaffeModel(Model):
    """A model that also keeps the net, the weights and the lowerings that it came from."""

    net: Net
    parameters: Parameters
    registry: Registry

    def stored_blobs(self, layer: SourceLayer) -> list[Array]:
        if (message := layer.message) is None:
            return []
        blobs = (self.parameters.saved(message, i) for i in range(self.parameters.count(message)))
        return [blob.array for blob in blobs if blob]


def lower(
    net: Net, weights: Weights | None, registry: Registry, options: Reading, report: Report
) -> CaffeModel:
    layers, predictions = strip_training(net.layers) if options.deploy else (net.layers, [])
    wanted = options.outputs or predictions
    wiring = Wiring(layers, wanted, is_whole=net.is_whole)
    outputs = resolve_outputs(wanted, wiring, report)
    steps, needed = wiring.needed_for(b for _, b in outputs) if wanted else (wiring.steps, None)
    if part := options.part:
        steps, outputs = [steps[i] for i in part.layers], [(blob.name, blob) for blob in part.ends]
    else:
        report.add(*checks.check_options(wiring, options))

    graph = Graph(net.name)
    graph.force_backward = net.force_backward
    parameters = Parameters(layers, weights, options, report)
    context = Context(graph, parameters, options, report, needed, net=net)
    lowerer = _Lowerer(context, registry, net.is_binary)
    for blob in part.given if part else ():
        lowerer.feed(blob)
    source_layers = [lowerer.lower(step) for step in steps]
    unknown = [step.layer for step in steps if not lowerer.find(step)]
    report.add(*checks.check_types(unknown, registry, steps))
    parameters.report_gaps([step.layer for step in steps])
    graph.is_untrained = bool(weights and weights.is_untrained)

    if not (wanted or part):
        outputs = resolve_outputs(wiring.unread or _silenced(wiring, report), wiring, report)
    _add_outputs(graph, outputs, lowerer.values)
    path = weights.path if weights else None
    return CaffeModel(
        graph,
        source_layers,
        path,
        context.files,
        set_by_user=parameters.set_by_user,
        net=net,
        parameters=parameters,
        registry=registry,
    )


def _add_outputs(graph: Graph, outputs: list[tuple[str, Blob]], values: dict[Blob, Value]) -> None:
    """Adds the outputs to the graph, renaming one whose name an input or an output has taken."""
    taken = {*graph.inputs}
    fresh = Namer([*taken, *(name for name, _ in outputs)])
    for name, blob in outputs:
        if blob in values:
            graph.add_output(fresh(f"{name}_out") if name in taken else name, values[blob])
        taken.add(name)


def _silenced(wiring: Wiring, report: Report) -> list[str]:
    """The outputs of a net that ends in Silence, whose users read those blobs by name."""
    names = sorted({b.name for step in wiring.steps if not step.tops for b in step.bottoms})
    advice = "name the blobs that you want with `--outputs`"
    if names and all(step.tops or step.layer.type == "Silence" for step in wiring.steps):
        message = (
            f"the net has no outputs, so netc outputs the bottoms of Silence: {listing(names)}"
        )
        report.note("silenced-outputs", message, help=advice)
        return names
    if not report.has_errors:
        report.add(error("no-outputs", "the net has no outputs", help=advice))
    return []


class _Lowerer:
    def __init__(self, context: Context, registry: Registry, is_binary: bool) -> None:
        self.context, self.registry, self.is_binary = context, registry, is_binary
        self.graph, self.report = context.graph, context.report
        self.values: dict[Blob, Value] = {}

    def find(self, step: WiredLayer) -> Lowering | None:
        return self.registry.find(step.layer, self.context.options.input_shapes)

    def feed(self, blob: Blob) -> None:
        """Makes any blob an input of the graph."""
        shape = requested_shape(self.context.options.input_shapes[blob.name])
        with self.graph.at(Origin(blob.name, "Input")):
            self.values[blob] = self.graph.add_input(blob.name, Tensor(DType.FLOAT32, shape))
        self.values[blob].blob = blob

    def lower(self, step: WiredLayer) -> SourceLayer:
        lowering = self.find(step)
        layer = Layer(self.context, step.layer, lowering.block if lowering else None)
        self.report.add(*step.faults)
        if lowering and self._is_sound(layer, lowering):
            if all(blob in self.values for blob in step.bottoms) and not step.faults:
                with self.report.recover(), self.graph.at(layer.origin):
                    self._emit(step, layer, lowering)
            elif not lowering.plugin:
                self._rehearse(step, lowering)
        blobs = step.bottoms, step.tops, layer.parameters
        return SourceLayer(layer.origin, *blobs, bool(lowering), step.layer, step.aliases)

    def _is_sound(self, layer: Layer, lowering: Lowering) -> bool:
        """Reports the layer's faults that do not depend on its inputs.

        Returns whether it has none.
        """
        faults = checks.field_faults(layer.message, lowering)
        is_garbled = report_faults(faults, self.context.options, self.report)
        failures = [*checks.check_in_place(layer, lowering)]
        if not (is_garbled and layer.message.faults):  # a misspelt `bottom` is one fault, not two
            failures += checks.check_arity(layer, lowering)
        if self.is_binary:
            failures += checks.check_binary_block(layer, lowering)
        self.report.add(*failures)
        return not is_garbled and not failures

    @cached_property
    def _stage(self) -> Context:
        parameters = self.context.parameters.silenced()
        return replace(self.context, graph=Graph(), parameters=parameters, report=Report())

    def _rehearse(self, step: WiredLayer, lowering: Lowering) -> None:
        """Lowers a layer on made-up bottoms, to find the faults that no input would mend."""
        layer = Layer(self._stage, step.layer, lowering.block)
        try:
            with layer.graph.at(layer.origin):
                lowering(layer, [layer.graph.add_input(b.name, _STAND_IN) for b in step.bottoms])
        except NetcError as failure:
            self.report.extend(d for d in failure.diagnostics if d.code == "bad-parameter")
        except ShapeError:
            pass

    def _emit(self, step: WiredLayer, layer: Layer, lowering: Lowering) -> None:
        bottoms = [self.values[blob] for blob in step.bottoms]
        for i, flows in enumerate(step.layer.propagate_down[: len(bottoms)]):
            bottoms[i] = bottoms[i] if flows else StopGradient()(bottoms[i])
        try:
            results = lowering(layer, bottoms)
        except ShapeError as fault:
            raise _located(fault, layer, bottoms) from None
        self.context.parameters.check_count(step.layer, layer.blob_count)
        if layer.blob_count:
            self.graph.blob_slots[layer.origin] = layer.blob_slots()

        tops = step.tops
        if lowering.is_loss and not tops:
            tops = (Blob("(automatic)", len(self.graph.loss_weights)),)
        if len(results) != len(tops):
            predicate = f"gives {counted(len(results), 'top')}, but names {len(tops)}"
            raise layer.error(predicate, code="wrong-arity")
        weights = step.layer.loss_weight or ([1.0] if lowering.is_loss else [])
        self.graph.loss_weights.update((top, w) for top, w in zip(tops, weights, strict=False) if w)
        for top, value in zip(tops, results, strict=True):
            if value is not None:
                self._define(top, value, layer)
        for alias in step.aliases:
            self._overwrite(alias, self.values[tops[0]], layer)

    def _define(self, blob: Blob, value: Value, layer: Layer) -> None:
        layer.check_size(value.shape, f"`{blob.name}`")
        if value.blob not in (None, blob) or value.is_stored:
            value = Identity()(value)
        value.blob = blob
        self.values[blob] = value

    def _overwrite(self, alias: Blob, top: Value, layer: Layer) -> None:
        if (old := self.values.get(Blob(alias.name, alias.version - 1))) is None:
            return
        self._define(alias, Reshape(old.shape)(top), layer)
        if not isinstance(top.node.op, Identity):
            self.report.warn(
                "shared-storage",
                f"{layer.origin} also changes `{alias.name}`, which shares its storage as in Caffe",
                layer.message.span("top"),
                help="if that is not meant, give the top a new name",
            )


def _located(fault: ShapeError, layer: Layer, bottoms: Sequence[Value]) -> NetcError:
    spans = layer.message.spans.get("bottom", [])
    shapes = [Label(span, describe(x.shape)) for span, x in zip(spans[:4], bottoms, strict=False)]
    advice = ""
    if isinstance(fault, PinnedSizeError):
        advice = "give numbers for those sizes in `--input-shape`, or stop earlier with `--outputs`"
    message = f"in {layer.origin}, {fault}"
    return error(fault.code, message, layer.origin.span, related=shapes, help=advice)
