"""Every op, by family. `Op` says what a primitive and a composite must define."""

from netc.ir.ops.activation import Activation, Clip, Dropout, ELU, Identity, Mish, PReLU, Power, ReLU, Softplus, StopGradient, Swish, Threshold, WeightedSum
from netc.ir.ops.elementwise import Abs, Add, And, Cast, Comparison, Div, Elementwise, Equal, Exp, Floor, Greater, Log, Max, Min, Mul, Neg, Not, Or, Pow, Sigmoid, Sqrt, Sub, Tanh, Where
from netc.ir.ops.indexing import Gather, NonMaxSuppression, NonZero, Scatter, Take, TopK
from netc.ir.ops.leaves import Arange, Constant, Input, Output, Parameter, Role, Size, Stored
from netc.ir.ops.linear import Conv, Convolution, Deconv, Linear, MatMul
from netc.ir.ops.loss import Accuracy, ContrastiveLoss, EuclideanLoss, HingeLoss, InfogainLoss, MultinomialLogisticLoss, NormalizedLoss, SigmoidCrossEntropyLoss, SoftmaxLoss
from netc.ir.ops.normalization import BatchNorm, Bias, L2Normalize, LRN, MVN, Scale, SpatialLRN, Standardize
from netc.ir.ops.pooling import AvgPool, GlobalAvgPool, GlobalMaxPool, MaxPool, MaxPoolMask, MaxUnpool, Pool, SpatialPyramid
from netc.ir.ops.rcnn import PSRoiPool, Proposal, RoiMaxPool
from netc.ir.ops.rearrange import ArgMax, BatchReindex, ChannelShuffle, Embed, Filter, Im2col, ResizeBilinear, Tile, UpsampleNearest
from netc.ir.ops.recurrent import LSTM, LSTMUnit, RNN, Recurrent
from netc.ir.ops.reduction import LogSoftmax, Reduce, ReduceMax, ReduceMean, ReduceSum, Softmax
from netc.ir.ops.shape import Concat, Expand, Pad, Reshape, Slice, Transpose
from netc.ir.ops.ssd import DetectionOutput, PriorBox

__all__ = ['Abs', 'Accuracy', 'Activation', 'Add', 'And', 'Arange', 'ArgMax', 'AvgPool', 'BatchNorm', 'BatchReindex', 'Bias', 'Cast', 'ChannelShuffle', 'Clip', 'Comparison', 'Concat', 'Constant', 'ContrastiveLoss', 'Conv', 'Convolution', 'Deconv', 'DetectionOutput', 'Div', 'Dropout', 'ELU', 'Elementwise', 'Embed', 'Equal', 'EuclideanLoss', 'Exp', 'Expand', 'Filter', 'Floor', 'Gather', 'GlobalAvgPool', 'GlobalMaxPool', 'Greater', 'HingeLoss', 'Identity', 'Im2col', 'InfogainLoss', 'Input', 'L2Normalize', 'LRN', 'LSTM', 'LSTMUnit', 'Linear', 'Log', 'LogSoftmax', 'MVN', 'MatMul', 'Max', 'MaxPool', 'MaxPoolMask', 'MaxUnpool', 'Min', 'Mish', 'Mul', 'MultinomialLogisticLoss', 'Neg', 'NonMaxSuppression', 'NonZero', 'NormalizedLoss', 'Not', 'Or', 'Output', 'PReLU', 'PSRoiPool', 'Pad', 'Parameter', 'Pool', 'Pow', 'Power', 'PriorBox', 'Proposal', 'RNN', 'ReLU', 'Recurrent', 'Reduce', 'ReduceMax', 'ReduceMean', 'ReduceSum', 'Reshape', 'ResizeBilinear', 'RoiMaxPool', 'Role', 'Scale', 'Scatter', 'Sigmoid', 'SigmoidCrossEntropyLoss', 'Size', 'Slice', 'Softmax', 'SoftmaxLoss', 'Softplus', 'SpatialLRN', 'SpatialPyramid', 'Sqrt', 'Standardize', 'StopGradient', 'Stored', 'Sub', 'Swish', 'Take', 'Tanh', 'Threshold', 'Tile', 'TopK', 'Transpose', 'UpsampleNearest', 'WeightedSum', 'Where']
