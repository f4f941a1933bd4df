"""One node's gradients, by PyTorch's autograd on what the `torch` target would write for it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from netc.ir import Array, Expr, Graph, Node, Op, Value, interpreter, ops
from netc.support.diagnostics import error
from netc.targets.python import functional, runtime
from netc.targets.python.execution import to_array, to_tensor
from netc.targets.python.helpers import Uses
from netc.targets.python.scope import Scope


class Pullback:
    """`arrays` has every value of the forward pass."""

    def __init__(self, arrays: Mapping[Value, Array]) -> None:
        self._arrays = arrays
        self._sizes: dict[str, int] = {}
        for value, array in arrays.items():
            self._note_sizes(value, array.shape)

    def __call__(
        self, node: Node[Op], wanted: Sequence[int], seeds: Mapping[int, Array]
    ) -> dict[int, Array]:
        """The gradients of the operands at the `wanted` positions, given those of the results."""
        operands = [to_tensor(self._arrays[value]) for value in node.inputs]
        leaves = [operands[position].requires_grad_() for position in wanted]
        with torch.enable_grad():
            results = self._evaluate(node, operands)
        pairs = [(results[i], to_tensor(g)) for i, g in seeds.items() if results[i].requires_grad]
        if not pairs:
            return {}
        outputs, gradients = zip(*pairs, strict=True)
        shares = torch.autograd.grad(outputs, leaves, gradients, allow_unused=True)
        found = zip(wanted, shares, strict=True)
        return {position: to_array(share) for position, share in found if share is not None}

    def _evaluate(self, node: Node[Op], operands: Sequence[Tensor]) -> Sequence[Tensor]:
        if isinstance(node.op, ops.Stored):
            return [to_tensor(node.op.array)]
        if rule := _caffe_rule(node):
            return [rule(node, *operands)]
        if not functional.spells.covers(node):
            return self._expanded(node, operands)
        return self._spelled(node, operands)

    def _spelled(self, node: Node[Op], operands: Sequence[Tensor]) -> Sequence[Tensor]:
        # On inputs of its own, two uses of one value get a gradient each.
        alone = Graph()
        inputs = [alone.add_input(f"x{i}", value.type) for i, value in enumerate(node.inputs)]
        scope = Scope(Uses(), lambda x: x.name, lambda n: str(self._sizes[n]), lambda: "None")
        source = functional.write(scope, alone.add(node.op, *inputs))
        results = eval(source, vars(runtime), dict(zip(alone.inputs, operands, strict=True)))
        return results if isinstance(results, tuple) else [results]

    def _expanded(self, node: Node[Op], operands: Sequence[Tensor]) -> Sequence[Tensor]:
        if type(node.op).decompose is Op.decompose:
            message = f"netc has no gradient for {node.origin}, which needs `{node.op.kind}`"
            raise error("unsupported", message, node.origin.span)
        parts = interpreter.expansion(node.op, [value.type for value in node.inputs])
        tensors = dict(zip(parts.inputs.values(), operands, strict=True))
        for part in parts.nodes:
            if not isinstance(part.op, ops.Input | ops.Output):
                results = self._evaluate(part, [tensors[value] for value in part.inputs])
                for value, tensor in zip(part.outputs, results, strict=True):
                    tensors[value] = tensor
                    self._note_sizes(value, tensor.shape)
        return [tensors[value] for value in parts.outputs.values()]

    def _note_sizes(self, value: Value, shape: Sequence[int]) -> None:
        for dim, extent in zip(value.shape, shape, strict=True):
            if isinstance(dim, Expr) and dim.name:
                self._sizes[dim.name] = extent


# Where Caffe's gradient is not the one that autograd finds.


def _caffe_rule(node: Node[Op]) -> Callable[..., Tensor] | None:
    match node.op, node.origin.type:
        case ops.StopGradient(), _:
            return lambda node, x: x  # the caller decides where gradients stop
        case ops.Max(), "Eltwise":
            return _eltwise_max
        case ops.Max(), "InfogainLoss" | "MultinomialLogisticLoss":
            return _clamp_in_forward_only
        case ops.ReduceMax(), _:
            return _first_max
        case ops.MVN(normalize_variance=True), _:
            return _mvn
        case ops.Sqrt(), "ContrastiveLoss":
            return _damped_root
    return None


def _eltwise_max(node: Node[Op], a: Tensor, b: Tensor) -> Tensor:
    """A tie goes to the second bottom, and never to a later one."""
    is_first_pair = node.inputs[0].produced_by(ops.Max) is None or node.inputs[0].blob is not None
    return torch.where(a > b if is_first_pair else a >= b, a, b)


def _clamp_in_forward_only(node: Node[Op], x: Tensor, floor: Tensor) -> Tensor:
    return x.detach().maximum(floor) + (x - x.detach())


def _first_max(node: Node[Any], x: Tensor) -> Tensor:
    """A tie goes to the first cell, where `amax` would share the gradient out."""
    for axis in sorted(node.op.axes, reverse=True):
        x = x.max(axis, keepdim=node.op.keep).values
    return x


def _damped_root(node: Node[Op], squared: Tensor) -> Tensor:
    """Caffe divides by the distance plus 1e-4."""
    distance = squared.detach().sqrt()
    return distance + (squared - squared.detach()) / (2 * (distance + 1e-4))


def _mvn(node: Node[ops.MVN], x: Tensor) -> Tensor:
    """Caffe adds `eps` outside the root, and differentiates as if it were inside."""
    axes = tuple(range(node.op.axis, x.dim()))
    variance, mean = torch.var_mean(x, axes, correction=0, keepdim=True)
    divisor = variance.detach().sqrt() + node.op.eps
    return (x - mean) / (divisor**2 + (variance - variance.detach())).sqrt()
