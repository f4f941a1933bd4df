"""What can be wrong with a net before any shape is known."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Sequence, Set

from netc.formats.proto import Message
from netc.formats.proto.message import Fault
from netc.frontends.caffe.layer import Layer
from netc.frontends.caffe.outputs import LAYER_PREFIX, layer_tops
from netc.frontends.caffe.registry import Lowering, Registry, kind_of
from netc.frontends.caffe.unknown import credited, guess_at_type
from netc.frontends.caffe.wiring import WiredLayer, Wiring
from netc.frontends.reading import Reading
from netc.ir import Blob
from netc.support.diagnostics import Label, NetcError, counted, error, listing

_MOST_EXCERPTS = 20


def field_faults(layer: Message, lowering: Lowering) -> list[Fault]:
    """Returns the faults of reading in the fields that this layer uses."""
    faults = [*layer.faults, *layer.faults_within("param", "blobs", *lowering.blocks)]
    if lowering.is_data:
        # How a data layer reads and augments its files does not reach the compiled model.
        return [fault for fault in faults if fault.diagnostic.code != "unknown-field"]
    return list(map(credited, faults))


def check_arity(layer: Layer, lowering: Lowering) -> Iterator[NetcError]:
    message = layer.message
    bottoms, (least, most) = len(message.bottom), lowering.bottoms
    if bottoms < least or (most is not None and bottoms > most):
        more = " or more" if most is None else f" and at most {most}"
        if most == least:
            more = ""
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
    """Reports a block of a caffemodel that is not the one its layer's type reads.

    Forks renumber their blocks, and one read as another would leave a layer on its defaults.
    """
    blocks = [name for name in layer.message.given if name.endswith("_param")]
    if lowering.fork and blocks and set(blocks).isdisjoint(lowering.blocks):
        yield layer.error(
            "has its settings under a field number that netc does not know for it",
            code="ambiguous-fork",
            help="give the prototxt as the model, since it names its fields",
        )


def check_options(wiring: Wiring, options: Reading) -> Iterator[NetcError]:
    """Yields an error for each `--input-shape` that names no input of the net."""
    inputs = [top.name for step in wiring.steps if not step.bottoms for top in step.tops]
    for name in options.input_shapes:
        if name not in inputs:
            message = f"`--input-shape` names `{name}`, which is no input of the net"
            advice = f"the inputs are {listing(inputs)}" if inputs else ""
            yield error("unknown-blob", message, help=advice)


def check_types(
    unknown: Sequence[Message], registry: Registry, steps: Sequence[WiredLayer]
) -> Iterator[NetcError]:
    """Returns one error for all the layers that have no lowering."""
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
    shown = [(layer.span("type"), layer) for layer in firsts.values()][:_MOST_EXCERPTS]
    first, *others = (Label(span, guess_at_type(layer, registry)) for span, layer in shown if span)
    advice = "define them with `--plugin`"
    if cut := _outputs_before(set(unknown), steps):
        advice = f"stop before them with `--outputs {shlex.quote(','.join(cut))}`, or {advice}"
    if any("Loss" in kind for kind in firsts):
        advice += "; `--deploy` strips losses"
    types = "type" if len(firsts) == 1 else "types"
    message = f"netc does not know the layer {types} {listing(firsts, 100)}"
    yield error("unknown-layer", message, first.span, label=first.text, related=others, help=advice)


def _outputs_before(unknown: Set[Message], steps: Sequence[WiredLayer]) -> list[str]:
    """Returns the `--outputs` that stop before the unknown layers and keep the other outputs."""
    lost: set[Blob] = set()
    edge: dict[Blob, bool] = {}  # whether it is to be an output
    for step in steps:
        if step.layer in unknown or not lost.isdisjoint(step.bottoms):
            lost.update(step.tops, step.aliases)
            edge.update((blob, True) for blob in step.bottoms if blob in edge)
        elif step.bottoms:
            edge.update(dict.fromkeys(step.tops, False))
    read = {blob for step in steps for blob in step.bottoms}
    latest = {blob.name: blob for step in steps for blob in (*step.tops, *step.aliases)}
    writers = {blob: name for name, blob in layer_tops(steps)}
    return [
        blob.name if latest[blob.name] == blob else LAYER_PREFIX + writers[blob]
        for blob, is_cut in edge.items()
        if (is_cut or blob not in read) and (latest[blob.name] == blob or blob in writers)
    ]
