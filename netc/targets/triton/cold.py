"""Nodes that PyTorch computes, as a function from the tensors that they read to their results."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from netc.ir import DType, Node, Op, Value, interpreter, ops
from netc.ir.dims import Expr
from netc.passes.schedule.fused import Fused
from netc.passes.schedule.fusion import Step
from netc.targets.python import functional
from netc.targets.python.scope import Scope
from netc.targets.python.source import call, indented, literal, method, sequence, wrapped
from netc.targets.triton.tensors import Tensors


class Function:
    """A Python function under construction. `given` overrides the source of some operands."""

    def __init__(self, step: Step, tensors: Tensors, given: Mapping[Value, str] = {}) -> None:
        self._tensors = tensors
        self._name = tensors.identifiers(f"compute_{step.nodes[-1].origin.layer}")
        self._arguments = {x: tensors.source(x) for x in step.inputs if not x.is_stored}
        self._names = {**self._arguments, **given}
        self._sizes: dict[str, None] = {}
        self._late: set[str] = set()
        self._lines: list[str] = []
        self._write(step.nodes)

    def returning(self, results: Sequence[Value], suffix: str | None = None) -> tuple[str, str]:
        """Returns its source and a call of it. It gives a tuple, or one tensor with `suffix`."""
        for value in results:
            if value not in self._names and not value.is_stored:  # it is only passed through
                self._names[value] = self._arguments[value] = self._tensors.source(value)
        names = [self._tensor(value) for value in results]
        result = sequence(names) if suffix is None else names[0] + suffix
        parameters = ["weights", "device", *self._arguments.values(), *self._sizes]
        lines = [
            f"def {call(self._name, *parameters)}:",
            *indented([*self._lines, f"return {result}"]),
        ]
        definition = "\n".join(part for line in lines for part in wrapped(line))
        return definition, call("partial", self._name, *parameters)

    def _write(self, nodes: Sequence[Node[Op]]) -> None:
        for node in nodes:
            if not functional.spells.covers(node):
                self._write_parts(node)
                continue
            expression = self._spell(node)
            self._names.update({y: self._tensors.identifiers(y.name) for y in node.outputs})
            self._lines.append(f"{', '.join(self._names[y] for y in node.outputs)} = {expression}")
            self._read_sizes(node)

    def _write_parts(self, node: Node[Op]) -> None:
        """Writes the parts of a composite that was kept for a kernel and did not get one."""
        parts = interpreter.expansion(node.op, [x.type for x in node.inputs])
        for inner, outer in zip(parts.inputs.values(), node.inputs, strict=True):
            self._names[inner] = self._tensor(outer)
        self._write(parts.operations)
        for inner, outer in zip(parts.outputs.values(), node.outputs, strict=True):
            self._names[outer] = self._tensor(inner)

    def _spell(self, node: Node[Op]) -> str:
        scope = Scope(self._tensors.uses, self._tensor, self._symbol)
        if isinstance(node.op, ops.LRN) and node.output.dtype != DType.FLOAT32:  # squares overflow
            widened = scope._replace(tensor=lambda x: method(self._tensor(x), "float"))
            return method(functional.write(widened, node), "to", literal(node.output.dtype))
        return functional.write(scope, node)

    def _read_sizes(self, node: Node[Op]) -> None:
        for y in node.outputs:
            for axis, dim in enumerate(y.shape):
                if isinstance(dim, Expr) and dim.name and dim.name in node.op.defines - self._late:
                    self._late.add(dim.name)
                    self._lines.append(f"{self._symbol(dim.name)} = {self._names[y]}.shape[{axis}]")

    def _tensor(self, value: Value) -> str:
        return self._names.get(value) or self._tensors.source(value)

    def _symbol(self, name: str) -> str:
        variable = self._tensors.symbol(name)
        if name not in self._late:
            self._sizes[variable] = None
        return variable


def product(fused: Fused, tensors: Tensors) -> tuple[str, str]:
    """The call of cuDNN or cuBLAS for a fused group. It leaves the bias to the epilogue."""
    _, weight, *bias = fused.lead.inputs
    given = dict.fromkeys(bias, "None")
    if isinstance(fused.lead.op, ops.Conv):
        channels_last = tensors.weight(weight, "weight", order=(0, 2, 3, 1))
        given[weight] = f"{channels_last}.permute(0, 3, 1, 2)"
    function = Function(Step(fused.kind, fused.prologue + fused.core), tensors, given)
    return function.returning([fused.lead.output], ".movedim(1, -1).contiguous()")
