"""The `__init__` of a generated class: its modules, parameters and buffers."""

from __future__ import annotations

from collections.abc import Hashable

import numpy as np

from netc.ir import DType, Graph, Node, Op, Value, ops
from netc.targets.python.helpers import Uses
from netc.targets.python.source import MODULE_ATTRIBUTES, Identifiers, call, literal
from netc.targets.torch import modules
from netc.targets.torch.modules import Module, Slot

# -O2 makes constants of all weights. In these ops they are still worth training.
_TRAINS_CONSTANTS = (ops.Convolution, ops.Linear, ops.Recurrent, ops.Embed, ops.PReLU)
# The name of a buffer that marks saved weights as not those of the source's layers.
_FOLDED = "is_folded"


class Members:
    """The modules and tensors of a generated class.

    `slots` has every tensor by its path in the state dict, and `tied` the second paths.
    """

    def __init__(self, graph: Graph, *, stateless: bool = False) -> None:
        """With `stateless`, activations and pooling are modules too, so that hooks reach them."""
        self.names = Identifiers((*MODULE_ATTRIBUTES, "parameter_groups", _FOLDED))
        self.uses = Uses()
        self.calls: dict[Node[Op], tuple[str, Module]] = {}
        self.slots: dict[str, Slot] = {}
        self.tied: dict[str, str] = {}
        self._definitions: list[str] = []
        self._frozen: list[str] = []
        self._homes: dict[Hashable, str] = {}
        self._is_frozen = not graph.find(ops.Parameter)
        tables = [modules.stateful, modules.stateless] if stateless else [modules.stateful]
        for node in graph.operations:
            if table := next((table for table in tables if table.covers(node)), None):
                module = table.write(self.uses, node)
                self.calls[node] = self._add_module(node, module), module
        if any(_holds_folded_weights(node, module) for node, (_, module) in self.calls.items()):
            self._definitions.append(f"self.register_buffer({literal(_FOLDED)}, torch.ones(()))")
            self.slots[_FOLDED] = Slot("", (), lambda: np.ones((), np.float32), is_buffer=True)

    @property
    def statements(self) -> list[str]:
        ties = [f"self.{path} = self.{home}" for path, home in self.tied.items()]
        frozen = [f"self.{path}.requires_grad = False" for path in self._frozen]
        return [*self._definitions, *ties, *frozen]

    @property
    def multipliers(self) -> dict[str, tuple[float, float]]:
        """`lr_mult` and `decay_mult` by path, for the parameters that learn and have their own."""
        owned = {
            path: modules.multipliers(slot.values[0])
            for path, slot in self.slots.items()
            if slot.values and not slot.is_buffer
        }
        paths = {path: path for path in owned} | self.tied
        pairs = ((path, owned.get(home, (1, 1))) for path, home in paths.items())
        return {path: pair for path, pair in pairs if pair[0] and pair != (1, 1)}

    def reference(self, value: Value) -> str:
        """The source of a stored value that an expression reads. It is added on first use."""
        is_buffer = value.is_constant or modules.is_statistic(value)
        slot = Slot("", (value,), is_buffer=is_buffer)
        if _identity(slot) not in self._homes:
            self._add_tensor(value, slot)
        return f"self.{self._homes[_identity(slot)]}"

    def _add_module(self, node: Node[Op], module: Module) -> str:
        # One layer with several bottoms is one module, called once for each.
        key = (node.origin, module.constructor, *(slot.values for slot in module.slots))
        if key not in self._homes:
            name = self._homes[key] = self.names(node.origin.layer)
            self._definitions.append(f"self.{name} = {module.constructor}")
            trains = self._is_frozen and isinstance(node.op, _TRAINS_CONSTANTS)
            for slot in module.slots:
                self._fill(f"{name}.{slot.path}", slot, trains_constants=trains)
        return self._homes[key]

    def _add_tensor(self, value: Value, slot: Slot) -> None:
        op = value.node.op
        role = op.role if isinstance(op, ops.Parameter) else "constant"
        name = self.names(value.name if value.blob else f"{value.name}_{role}")
        dtype = None if value.dtype == DType.FLOAT32 else value.dtype
        zeros = call("torch.zeros", *map(literal, value.shape or [()]), dtype=dtype)
        if slot.is_buffer:
            self._definitions.append(call("self.register_buffer", literal(name), zeros))
        else:
            self._definitions.append(f"self.{name} = nn.Parameter({zeros})")
        self._fill(name, slot, trains_constants=False)

    def _fill(self, path: str, slot: Slot, *, trains_constants: bool) -> None:
        if slot.values and (home := self._homes.setdefault(_identity(slot), path)) != path:
            self.tied[path] = home
            return
        self.slots[path] = slot
        trains = any(
            trains_constants if v.is_constant else not modules.is_frozen(v) for v in slot.values
        )
        if not trains and not slot.is_buffer:
            self._frozen.append(path)


def _holds_folded_weights(node: Node[Op], module: Module) -> bool:
    constants = [value for slot in module.slots for value in slot.values if value.is_constant]
    return any(len({*node.origins, *value.node.origins}) > 1 for value in constants)


def _identity(slot: Slot) -> Hashable:
    return slot._replace(path="")
