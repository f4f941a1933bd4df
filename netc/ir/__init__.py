"""The SSA IR. It knows no file format and no target."""

from netc.ir.dims import Dim, Expr, Shape
from netc.ir.graph import Blob, Graph, Node, Origin, Value
from netc.ir.op import Op, Sensitivity, Trait
from netc.ir.types import Array, DType, Ints, ShapeError, Tensor

__all__ = [
    "Array",
    "Blob",
    "DType",
    "Dim",
    "Expr",
    "Graph",
    "Ints",
    "Node",
    "Op",
    "Origin",
    "Sensitivity",
    "Shape",
    "ShapeError",
    "Tensor",
    "Trait",
    "Value",
]
