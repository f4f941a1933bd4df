"""What a plug-in needs to define a layer. docs/plugins.md names the public members of each."""

from netc.frontends.caffe.layer import Layer
from netc.frontends.caffe.registry import lowers
from netc.ir import ShapeError, Value, ops
from netc.ir.ops import Role

__all__ = ["Layer", "Role", "ShapeError", "Value", "lowers", "ops"]
