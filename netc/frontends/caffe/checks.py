"""What can be wrong with a net before any shape is known."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from netc.formats.proto import Message
from netc.formats.proto.message import Fault
from netc.frontends.caffe.layer import Layer
from netc.frontends.caffe.registry import Lowering, Registry, kind_of
from netc.frontends.caffe.wiring import Step, Wiring
from netc.frontends.reading import Reading
from netc.support.diagnostics import Label, NetcError, counted, error, listing, suggest

_MOST_EXCERPTS = 20


def field_faults(layer: Message, lowering: Lowering) -> list[Fault]:
    """What the reader could not make sense of in the fields that count for this layer."""
    faults = [*layer.faults, *layer.faults_within("param", "blobs", *lowering.blocks)]
    if not lowering.is_data:
        return faults
    # How a data layer reads and augments its files does not reach the compiled model.
    return [fault for fault in faults if fault.diagnostic.code != "unknown-field"]


def check_arity(layer: Layer, lowering: Lowering) -> Iterator[NetcError]:
    message = layer.message
    bottoms, (least, most) = len(message.bottom), lowering.bottoms
    if bottoms < least or (most is not None and bottoms > most):
        more = "" if most == least else " or more" if most is None else f" and at most {most}"
        predicate = f"takes {counted(least, 'bottom')}{more}, but has {bottoms}"
        yield layer.error(predicate, code="wrong-arity")
    for name, wanted in (("loss_weight", len(message.top)), ("propagate_down", bottoms)):
        if (given := len(message[name])) not in (0, max(wanted, 1)):
            text = f"{layer.origin} needs {wanted} of `{name}` or none, but has {given}"
            yield error("bad-parameter", text, message.span(name))


def check_in_place(layer: Layer, lowering: Lowering) -> Iterator[NetcError]:
    if not lowering.in_place and layer.in_place_top is not None:
        yield layer.not_in_place("Caffe aborts, or overwrites what it still has to read")


def check_binary_block(layer: Layer, lowering: Lowering) -> Iterator[NetcError]:
    """Forks renumber their blocks, and one read as another would leave a layer on its defaults."""
    blocks = [name for name in layer.message.given if name.endswith("_param")]
    if lowering.fork and blocks and set(blocks).isdisjoint(lowering.blocks):
        yield layer.error(
            "has its settings under a field number that netc does not know for it",
            code="ambiguous-fork",
            help="give the prototxt as the model, since it names its fields",
        )


def check_options(wiring: Wiring, options: Reading) -> Iterator[NetcError]:
    """The names of blobs on the command line."""
    for name in options.outputs:
        if name not in wiring.latest:
            tops = next((step.layer.top for step in wiring.steps if step.layer.name == name), ())
            advice = f"that is a layer, whose top is {listing(tops)}" if tops else ""
            message = f"`--outputs` names `{name}`, which is no blob of the net"
            yield error("unknown-blob", message, help=advice or suggest(name, wiring.latest))
    inputs = [top.name for step in wiring.steps if not step.bottoms for top in step.tops]
    for name in options.input_shapes:
        if name not in inputs:
            message = f"`--input-shape` names `{name}`, which is no input of the net"
            advice = f"the inputs are {listing(inputs)}" if inputs else ""
            yield error("unknown-blob", message, help=advice)


def check_types(
    unknown: Sequence[Message], registry: Registry, steps: Sequence[Step] = ()
) -> Iterator[NetcError]:
    """One error for all the layers that have no lowering."""
    firsts: dict[str, Message] = {}
    for layer in unknown:
        if layer.has("type"):
            firsts.setdefault(kind_of(layer), layer)
        elif layer.faults:
            yield NetcError(*(fault.diagnostic for fault in layer.faults))
        else:
            yield error("bad-parameter", f"layer `{layer.name}` has no `type`", layer.span("name"))
    if not firsts:
        return
    shown = [(layer.span("type"), kind) for kind, layer in firsts.items()][:_MOST_EXCERPTS]
    first, *others = (Label(span, suggest(kind, registry)) for span, kind in shown if span)
    advice = "stop before them with `--outputs`, or define them with `--plugin`"
    if any("Loss" in kind for kind in firsts):
        advice += "; `--deploy` strips losses"
    message = f"netc does not know the layer type{'s' * (len(firsts) > 1)} {listing(firsts, 100)}"
    yield error("unknown-layer", message, first.span, label=first.text, related=others, help=advice)
