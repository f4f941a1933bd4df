"""The op that each activation module of the format stands for."""

from netc.formats.t7ios.records import Module
from netc.ir import Op, ops

ACTIVATIONS: dict[Module, Op] = {
    Module.Tanh: ops.Tanh(),
    Module.HardTanh: ops.Clip(-1.0, 1.0),
    Module.LogSigmoid: ops.LogSigmoid(),
    Module.LogSoftMax: ops.LogSoftmax(1),
    Module.Sigmoid: ops.Sigmoid(),
    Module.ReLU: ops.ReLU(),
}
