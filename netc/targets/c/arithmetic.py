"""Each elementwise op as an expression: on one number for plain loops, and on a kernel's vector."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from netc.ir import DType, Node, Op, ops
from netc.targets.c.text import number


class Forms(NamedTuple):
    """`{0}` and so on are the operands, and a name is an attribute of the op."""

    scalar: str
    vector: str
    integer: str = ""  # where it differs from `scalar`


def _both(form: str) -> Forms:
    return Forms(form, form)


FORMS: dict[type[Op], Forms] = {
    ops.Add: _both("{0} + {1}"),
    ops.Sub: _both("{0} - {1}"),
    ops.Mul: _both("{0} * {1}"),
    ops.Div: _both("{0} / {1}"),
    ops.Neg: _both("-{0}"),
    ops.Cast: _both("{0}"),
    ops.Saturate: Forms("to_byte({0})", "{0}"),  # a vector is rounded as it is stored
    ops.Identity: _both("{0}"),
    ops.Pow: Forms("powf({0}, {1})", "power({0}, {1}[0])"),
    ops.Max: Forms("max_or_nan({0}, {1})", "maximum({0}, {1})", "{0} > {1} ? {0} : {1}"),
    ops.Min: Forms("min_or_nan({0}, {1})", "minimum({0}, {1})", "{0} < {1} ? {0} : {1}"),
    ops.Abs: Forms("fabsf({0})", "magnitude({0})", "{0} < 0 ? -{0} : {0}"),
    ops.Exp: Forms("expf({0})", "exponential({0})"),
    ops.Log: Forms("logf({0})", "logarithm({0})"),
    ops.Sqrt: Forms("sqrtf({0})", "square_root({0})"),
    ops.Floor: Forms("floorf({0})", "round_down({0})", "{0}"),
    ops.Tanh: Forms("tanhf({0})", "hyperbolic_tangent({0})"),
    ops.Sigmoid: Forms("1 / (1 + expf(-{0}))", "sigmoid({0})"),
    ops.Mish: Forms("{0} * tanhf(log1pf(expf({0})))", "mish({0})"),
    ops.And: Forms("{0} != 0 && {1} != 0", "truth(({0} != 0) & ({1} != 0))"),
    ops.Or: Forms("{0} != 0 || {1} != 0", "truth(({0} != 0) | ({1} != 0))"),
    ops.Not: Forms("{0} == 0", "truth({0} == 0)"),
    ops.Greater: Forms("{0} > {1}", "truth({0} > {1})"),
    ops.Equal: Forms("{0} == {1}", "truth({0} == {1})"),
    ops.Where: Forms("{0} != 0 ? {1} : {2}", "blend({0} != 0, {1}, {2})"),
    ops.ReLU: Forms("{0} < 0 ? {0} * {slope} : {0}", "leak({0}, splat({slope}))"),
    ops.Clip: Forms(
        "min_or_nan(max_or_nan({0}, {low}), {high})",
        "vec_min(splat({high}), vec_max(splat({low}), {0}))",
    ),
}
_RECTIFY = Forms("max_or_nan({0}, 0)", "vec_max(splat(0), {0})")
_TO_TRUTH = Forms("{0} != 0", "truth({0} != 0)")
_TO_INDEX = Forms("to_index({0})", "")


def scalar(node: Node[Op], operands: Sequence[str]) -> str:
    forms = _forms(node)
    is_integer = node.inputs[0].dtype == DType.INT64 and forms.integer
    return _filled(forms.integer if is_integer else forms.scalar, node.op, operands)


def vector(node: Node[Op], operands: Sequence[str]) -> str:
    return _filled(_forms(node).vector, node.op, operands)


def _forms(node: Node[Op]) -> Forms:
    match node.op:
        case ops.ReLU(slope=0):
            return _RECTIFY
        case ops.Cast(dtype=DType.BOOL):
            return _TO_TRUTH
        case ops.Cast(dtype=DType.INT64) if node.inputs[0].dtype != DType.INT64:
            return _TO_INDEX
    return FORMS[type(node.op)]


def _filled(form: str, op: Op, operands: Sequence[str]) -> str:
    numbers = {key: number(x) for key, x in op.attributes.items() if isinstance(x, int | float)}
    return form.format(*operands, **numbers)
