"""LSTM and RNN."""

from __future__ import annotations

from netc.frontends.caffe.layer import Layer
from netc.frontends.caffe.registry import lowers
from netc.ir import Blob, Dim, ShapeError, Value, ops
from netc.ir.dims import product
from netc.ir.ops import Role
from netc.ir.types import describe

_ROLES = {1: (Role.BIAS, "bias_filler"), 2: (Role.WEIGHT, "weight_filler")}  # by rank


@lowers(("LSTM", "RNN"), "recurrent_param")
def recurrent(layer: Layer, x: Value, cont: Value, *more: Value) -> tuple[Value, ...]:
    kind = ops.LSTM if layer.message.type == "LSTM" else ops.RNN
    hidden, exposed = layer.positive("num_output"), layer.param.expose_hidden
    if (statics := len(more) - (kind.state_count if exposed else 0)) not in (0, 1):
        predicate = "takes x, cont, a static input or none, and with `expose_hidden` the states"
        raise layer.error(predicate, code="wrong-arity")
    x = _sequence(x)
    if statics and more[0].rank < 2:
        raise ShapeError(
            f"the static input must be batch x features, not {describe(more[0].shape)}"
        )
    static = [s.reshape(s.shape[0], product(s.shape[1:])) for s in more[:statics]]

    gates = 4 * hidden if kind is ops.LSTM else hidden
    shapes: list[tuple[Dim, ...]] = [
        (gates, x.shape[2]),
        (gates,),
        *((gates, s.shape[1]) for s in static),
        (gates, hidden),
    ]
    if kind is ops.RNN:
        shapes += [(hidden, hidden), (hidden,)]
    blobs = [layer.blob(i, shape, *_ROLES[len(shape)]) for i, shape in enumerate(shapes)]
    if exposed or not ((part := layer.context.options.part) and part.keeps_states):
        return kind(bool(statics), exposed).apply(x, cont, *static, *more[statics:], *blobs)

    names = [f"{layer.tops[0]}/state{i}" for i in range(kind.state_count)]
    states = [layer.graph.add_input(name, x.type.shaped(1, x.shape[1], hidden)) for name in names]
    y, *finals = kind(bool(statics), True).apply(x, cont, *static, *states, *blobs)
    for name, final in zip(names, finals, strict=True):
        final.blob = Blob(name, 1)
    return (y,)


@lowers("Lstm", "lstm_param", fork="CTPN, caffe_ocr")
def plain_lstm(layer: Layer, x: Value) -> Value:
    """Lowers `Lstm`, whose bias comes last. It follows the GPU: the CPU is wrong for a batch."""
    x, hidden = _sequence(x), layer.positive("num_output")
    shapes = (4 * hidden, x.shape[2]), (4 * hidden, hidden), (4 * hidden,)
    w_x, w_h, bias = (layer.blob(i, shape, *_ROLES[len(shape)]) for i, shape in enumerate(shapes))
    return ops.LSTM()(x, _one_sequence(layer, *x.shape[:2]), w_x, bias, w_h)


@lowers("ContinuationIndicator", "continuation_indicator_param", fork="crnn.caffe")
def continuation_indicator(layer: Layer) -> Value:
    return _one_sequence(layer, layer.positive("time_step"), layer.positive("batch_size"))


def _one_sequence(layer: Layer, steps: Dim, batch: Dim) -> Value:
    """The `cont` that resets the state at the first step only."""
    layer.check_size((steps, batch), "`cont`")
    continues = ops.Min()(layer.graph.arange(steps), 1)
    return ops.Expand((steps, batch))(continues.reshape(steps, 1))


def _sequence(x: Value) -> Value:
    if x.rank < 3:
        raise ShapeError(f"the input must be time x batch x features, not {describe(x.shape)}")
    return x.reshape(*x.shape[:2], product(x.shape[2:]))


@lowers("LSTMUnit")
def lstm_unit(layer: Layer, c: Value, gates: Value, cont: Value) -> tuple[Value, ...]:
    return ops.LSTMUnit().apply(c, gates, cont)
