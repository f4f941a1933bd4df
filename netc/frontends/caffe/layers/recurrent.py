"""LSTM and RNN."""

from __future__ import annotations

from netc.frontends.caffe.layer import Layer
from netc.frontends.caffe.registry import lowers
from netc.ir import Dim, ShapeError, Value, ops
from netc.ir.dims import product
from netc.ir.ops import Role
from netc.ir.types import describe

_ROLES = {1: (Role.BIAS, "bias_filler"), 2: (Role.WEIGHT, "weight_filler")}  # by rank


@lowers(("LSTM", "RNN"), "recurrent_param")
def recurrent(layer: Layer, x: Value, cont: Value, *more: Value) -> tuple[Value, ...]:
    kind = ops.LSTM if layer.message.type == "LSTM" else ops.RNN
    hidden, exposed = layer.positive("num_output"), layer.param.expose_hidden
    if (statics := len(more) - exposed * kind.state_count) not in (0, 1):
        predicate = "takes x, cont, a static input or none, and with `expose_hidden` the states"
        raise layer.error(predicate, code="wrong-arity")
    if x.rank < 3:
        raise ShapeError(f"the input must be time x batch x features, not {describe(x.shape)}")
    if statics and more[0].rank < 2:
        raise ShapeError(
            f"the static input must be batch x features, not {describe(more[0].shape)}"
        )
    x = x.reshape(*x.shape[:2], product(x.shape[2:]))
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
    return kind(bool(statics), exposed).apply(x, cont, *static, *more[statics:], *blobs)


@lowers("LSTMUnit")
def lstm_unit(layer: Layer, c: Value, gates: Value, cont: Value) -> tuple[Value, ...]:
    return ops.LSTMUnit().apply(c, gates, cont)
