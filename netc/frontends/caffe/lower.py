"""Lowers the layers of a net in order. A layer that fails takes only its dependents with it."""

from __future__ import annotations

from collections.abc import Sequence

from netc import limits
from netc.diagnostics import Label, NetcError, Report, counted, error, listing, suggest
from netc.frontends.caffe.deploy import strip_training
from netc.frontends.caffe.layer import Context, Layer
from netc.frontends.caffe.net import Net, report_faults
from netc.frontends.caffe.parameters import Parameters
from netc.frontends.caffe.registry import Lowering, Registry, kind_of
from netc.frontends.caffe.weights import Weights
from netc.frontends.caffe.wiring import Step, Wiring
from netc.frontends.model import Model, SourceLayer
from netc.ir import Blob, Graph, ShapeError, Value
from netc.ir.ops import Identity, Reshape, StopGradient
from netc.ir.types import PinnedSizeError, describe
from netc.names import Namer
from netc.options import Options
from netc.proto import Message


def lower(
    net: Net, weights: Weights | None, registry: Registry, options: Options, report: Report
) -> Model:
    layers, outputs = strip_training(net.layers) if options.deploy else (net.layers, [])
    outputs = list(dict.fromkeys(options.outputs or outputs))
    wiring = Wiring(layers, outputs)
    _check_names(wiring, options, report)
    steps, needed = wiring.steps, None
    if outputs:
        steps, needed = wiring.needed_for(wiring.latest[n] for n in outputs if n in wiring.latest)

    graph = Graph(net.name)
    graph.force_backward = net.force_backward
    words = Namer(
        dim for shape in options.input_shapes.values() for dim in shape if isinstance(dim, str)
    )
    context = Context(
        graph, Parameters(layers, weights, options, report), options, report, needed, words
    )
    lowerer = _Lowerer(context, registry)
    source_layers = [lowerer.lower(step) for step in steps]
    _report_unknown(
        [step.layer for step, done in zip(steps, source_layers, strict=True) if not done.supported],
        registry,
        report,
    )
    context.parameters.report_missing()

    outputs = outputs or wiring.unread
    inputs = graph.inputs
    names = Namer([*inputs, *outputs])
    for name in outputs:
        if (value := lowerer.values.get(wiring.latest.get(name, Blob(name)))) is not None:
            graph.add_output(names(f"{name}_out") if name in inputs else name, value)
    if not outputs:
        report.add(
            error(
                "no-outputs",
                "the net has no outputs",
                help="name the blobs that you want with `--outputs`",
            )
        )
    return Model(graph, source_layers, weights.path if weights else None, context.files)


class _Lowerer:
    def __init__(self, context: Context, registry: Registry) -> None:
        self.context, self.registry, self.graph = context, registry, context.graph
        self.values: dict[Blob, Value] = {}

    def lower(self, step: Step) -> SourceLayer:
        lowering = self._find(step.layer)
        layer = Layer(
            self.context, step.layer, lowering.blocks[0] if lowering and lowering.blocks else None
        )
        if (
            lowering
            and self._is_sound(step, layer, lowering)
            and all(b in self.values for b in step.bottoms)
        ):
            with self.context.report.recover(), self.graph.at(layer.origin):
                self._emit(step, layer, lowering)
        elif lowering is None and not step.layer.has("type"):
            report_faults(step.layer.faults, self.context.options, self.context.report)
        return SourceLayer(
            layer.origin, step.bottoms, step.tops, layer.parameters, lowering is not None
        )

    def _find(self, layer: Message) -> Lowering | None:
        kind = kind_of(layer)
        if kind not in self.registry and not layer.bottom and layer.top:
            # Nothing flows into it, so it is some fork's data layer.
            if (
                "Data" in kind
                or layer.type == "Python"
                or layer.top[0] in self.context.options.input_shapes
            ):
                kind = "HDF5Data"
        return self.registry.get(kind)

    def _is_sound(self, step: Step, layer: Layer, lowering: Lowering) -> bool:
        """Reports what is wrong with the layer as it is written, whatever flows into it."""
        message, report = step.layer, self.context.report
        faults = [*message.faults, *message.faults_within("param", "blobs", *lowering.blocks)]
        if not message.bottom and message.type not in ("Input", "DummyData", "Parameter"):
            # How a data layer reads and augments its files does not reach the compiled model.
            faults = [fault for fault in faults if fault.diagnostic.code != "unknown-field"]
        failures = list(step.faults)
        least, most = lowering.bottoms
        if not least <= len(step.bottoms) <= (len(step.bottoms) if most is None else most):
            wanted = counted(least, "bottom") + (
                "" if most == least else " or more" if most is None else f" and at most {most}"
            )
            failures.append(
                layer.error(f"takes {wanted}, but has {len(step.bottoms)}", code="wrong-arity")
            )
        for i, (bottom, top) in enumerate(zip(message.bottom, message.top, strict=False)):
            if bottom == top and not lowering.in_place:
                text = f"{layer.origin} cannot work in place: Caffe aborts, or overwrites what it still has to read"
                failures.append(
                    error("in-place", text, message.span("top", i), help="give this top a new name")
                )
        for name, items in (("loss_weight", step.tops), ("propagate_down", step.bottoms)):
            if message[name] and len(message[name]) != max(len(items), 1):
                text = f"{layer.origin} needs {len(items)} of `{name}` or none, but has {len(message[name])}"
                failures.append(error("bad-parameter", text, message.span(name)))
        for failure in failures:
            report.add(failure)
        return not report_faults(faults, self.context.options, report) and not failures

    def _emit(self, step: Step, layer: Layer, lowering: Lowering) -> None:
        bottoms = [self.values[blob] for blob in step.bottoms]
        for i, flows in enumerate(step.layer.propagate_down[: len(bottoms)]):
            bottoms[i] = bottoms[i] if flows else StopGradient()(bottoms[i])
        try:
            results = lowering.function(layer, *bottoms)
        except ShapeError as fault:
            raise _located(fault, layer, bottoms) from None
        results = [results] if isinstance(results, Value) else list(results)
        self.context.parameters.check_count(step.layer, layer.blob_count)

        tops = step.tops or (Blob("(automatic)", len(self.graph.loss_weights)),) * lowering.is_loss
        if len(results) != len(tops):
            raise layer.error(
                f"gives {counted(len(results), 'top')}, but names {len(tops)}", code="wrong-arity"
            )
        weights = step.layer.loss_weight or [1.0] * lowering.is_loss
        self.graph.loss_weights.update((top, w) for top, w in zip(tops, weights, strict=False) if w)
        for top, value in zip(tops, results, strict=True):
            if value is not None:
                self._define(top, value, layer)
        for alias in step.aliases:
            self._overwrite(alias, self.values[tops[0]], layer)

    def _define(self, blob: Blob, value: Value, layer: Layer) -> None:
        size = value.type.size
        if value.rank > limits.RANK or (isinstance(size, int) and size > limits.BLOB_ELEMENTS):
            limit = f"{limits.RANK} axes and {limits.BLOB_ELEMENTS:,} values"
            raise layer.error(
                f"would make `{blob.name}` {describe(value.shape)}, over Caffe's limit of {limit}",
                code="limit",
            )
        if size == 0:
            raise layer.error(
                f"would make `{blob.name}` empty: {describe(value.shape)}", code="shape-mismatch"
            )
        if value.blob not in (None, blob) or value.is_stored:
            value = Identity()(value)
        value.blob = blob
        self.values[blob] = value

    def _overwrite(self, alias: Blob, top: Value, layer: Layer) -> None:
        if (old := self.values.get(Blob(alias.name, alias.version - 1))) is None:
            return
        self._define(alias, Reshape(old.shape)(top), layer)
        if not isinstance(top.node.op, Identity):
            message = f"{layer.origin} also changes `{alias.name}`, which shares its storage in Caffe; netc does the same"
            advice = "if that is not meant, give the top a new name"
            self.context.report.warn(
                "shared-storage", message, layer.message.span("top"), help=advice
            )


def _located(fault: ShapeError, layer: Layer, bottoms: Sequence[Value]) -> NetcError:
    spans = layer.message.spans.get("bottom", [])
    shapes = [Label(span, describe(x.shape)) for span, x in zip(spans[:4], bottoms, strict=False)]
    advice = "give numbers for those sizes in `--input-shape`, or stop before this layer with `--outputs`"
    message = f"in {layer.origin}, {fault}"
    return error(
        fault.code,
        message,
        layer.origin.span,
        related=shapes,
        help=advice * isinstance(fault, PinnedSizeError),
    )


def _check_names(wiring: Wiring, options: Options, report: Report) -> None:
    for name in options.outputs:
        if name not in wiring.latest:
            tops = next((step.layer.top for step in wiring.steps if step.layer.name == name), None)
            advice = (
                f"that is a layer, whose top is {listing(tops)}"
                if tops
                else suggest(name, wiring.latest)
            )
            report.add(
                error(
                    "unknown-blob",
                    f"`--outputs` names `{name}`, which is no blob of the net",
                    help=advice,
                )
            )
    inputs = [top.name for step in wiring.steps if not step.bottoms for top in step.tops]
    for name in options.input_shapes:
        if name not in inputs:
            message = f"`--input-shape` names `{name}`, which is no input of the net"
            report.add(
                error(
                    "unknown-blob",
                    message,
                    help=f"the inputs are {listing(inputs)}" if inputs else "",
                )
            )


def _report_unknown(layers: Sequence[Message], registry: Registry, report: Report) -> None:
    for layer in layers:
        if not layer.has("type") and not any(fault.field == "type" for fault in layer.faults):
            report.add(
                error("bad-parameter", f"layer `{layer.name}` has no `type`", layer.span("name"))
            )
    firsts = {kind_of(layer): layer for layer in reversed(layers) if layer.has("type")}
    if not firsts:
        return
    kinds = sorted(firsts, key=lambda kind: layers.index(firsts[kind]))
    spans = [(firsts[kind].span("type"), suggest(kind, registry)) for kind in kinds[:20]]
    first, *others = (Label(span, text) for span, text in spans if span)
    report.add(
        error(
            "unknown-layer",
            f"netc does not know the layer type{'s' * (len(kinds) > 1)} {listing(kinds, 100)}",
            first.span,
            label=first.text,
            related=others,
            help="stop before them with `--outputs`, or define them with `--plugin`",
        )
    )
