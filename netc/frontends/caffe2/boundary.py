"""The inputs and outputs of a NetDef, which holds no shapes and does not set its weights apart."""

from __future__ import annotations

from itertools import zip_longest

from netc.formats.caffe2.netdef import CHECKED_SHAPE, describe_checked, is_fill
from netc.formats.proto import Message
from netc.frontends.caffe2.wiring import Wiring, declared_shape, is_exported_stub
from netc.frontends.model import requested_shape
from netc.frontends.reading import Reading
from netc.ir import Blob, Shape, Value
from netc.ir.dims import symbol
from netc.support.diagnostics import Report, error, listing, suggest


def output_names(predict: Message, wiring: Wiring, options: Reading, report: Report) -> list[str]:
    # `mobile_exporter` lists the side outputs, and leaves out a result that was written in place.
    side = wiring.side_outputs
    listed = [name for name in predict.external_output if wiring.latest.get(name) not in side]
    names = dict.fromkeys(options.outputs or listed or wiring.unread)
    for name in names:
        if name not in wiring.latest:
            what = "`--outputs`" if options.outputs else "`external_output`"
            message = f"{what} names `{name}`, which is no blob of the net"
            span = None
            if not options.outputs:
                span = predict.span("external_output", predict.external_output.index(name))
            report.add(error("unknown-blob", message, span, help=suggest(name, wiring.latest)))
    if not names:
        advice = "name the blobs that you want with `--outputs`"
        report.add(error("no-outputs", "the net has no outputs", predict.whole, help=advice))
    return [name for name in names if name in wiring.latest]


def check_input_names(wiring: Wiring, options: Reading, report: Report) -> None:
    inputs = [blob.name for blob in wiring.inputs]
    for name in options.input_shapes:
        if name not in inputs:
            message = f"`--input-shape` names `{name}`, which is no input of the net"
            advice = f"the inputs are {listing(inputs)}" if inputs else ""
            report.add(error("unknown-blob", message, help=advice))


def input_shape(
    blob: Blob, wiring: Wiring, init: Message | None, values: dict[Blob, Value], options: Reading
) -> Shape:
    """Returns an input's shape: from the user, its placeholder or the convolution that reads it."""
    fills = [op for op in (init.op if init else ()) if is_fill(op) and blob.name in op.output]
    if blob.name in options.input_shapes:
        shape = requested_shape(options.input_shapes[blob.name])
        for fill in fills:
            _check_guarded_sizes(fill, shape)
        return shape
    for fill in fills:
        if (dims := _placeholder(fill)) is not None:
            return requested_shape(dims)
    readers = [step for step in wiring.predict if blob in step.bottoms]
    for op, bottoms, _ in readers:
        weight = values.get(bottoms[1]) if op.type == "Conv" and len(bottoms) > 1 else None
        arguments = {argument.name: argument for argument in op.arg}
        is_nchw = "order" not in arguments or arguments["order"].s == b"NCHW"
        groups = max(arguments["group"].i, 1) if "group" in arguments else 1
        if weight is not None and weight.rank == 4 and len(wiring.inputs) == 1:
            if is_nchw:
                return symbol("N"), weight.shape[1] * groups, symbol("H"), symbol("W")
            return symbol("N"), symbol("H"), symbol("W"), weight.shape[3] * groups
    span = readers[0].op.span("input", readers[0].bottoms.index(blob)) if readers else None
    advice = f"pass `--input-shape {blob.name}=1,3,224,224`, with its own sizes"
    message = f"the net does not say the shape of its input `{blob.name}`"
    raise error("missing-shape", message, span, help=advice)


def _check_guarded_sizes(fill: Message, shape: Shape) -> None:
    """Checks the sizes against the guards of a net that netc wrote, which are not lowered."""
    for sizes in (argument.ints for argument in fill.arg if argument.name == CHECKED_SHAPE):
        if sizes != [dim if size else 0 for dim, size in zip_longest(shape, sizes)]:
            message = f"the net is right only where `{fill.output[0]}` is {describe_checked(sizes)}"
            advice = "build it again from its source, with `--dynamic`"
            raise error("pinned-size", message, fill.whole, help=advice)


def _placeholder(fill: Message) -> list[int | str] | None:
    if (words := declared_shape(fill)) is not None:
        dims = [int(word) if word.isdecimal() and len(word) < 11 else word for word in words]
        is_sound = all(dim if isinstance(dim, int) else dim.isidentifier() for dim in dims)
        return dims if is_sound else None
    if is_exported_stub(fill):
        return None
    sizes = [n for argument in fill.arg if argument.name == "shape" for n in argument.ints]
    return [*sizes] if len(sizes) > 1 and min(sizes) > 0 else None  # [1] stands for any shape
