"""The base class of every op."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from enum import Flag, IntEnum, auto
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeAlias

from netc.ir.dims import substitute, symbols
from netc.ir.types import Array, Tensor

if TYPE_CHECKING:
    from collections.abc import Mapping

    from netc.ir.graph import Operand, Value

Values: TypeAlias = "Value | tuple[Value, ...]"


class Trait(Flag):
    """The properties of an op that passes and tools rely on. Declaring none is always safe."""

    NONE = 0
    MOVES = auto()  # each element of its result is one of an operand, at a place fixed by shapes
    FREE = auto()  # it does no arithmetic, though it does more than move
    POINTWISE = auto()  # it, or each of its parts, works element by element
    CHEAP = auto()  # repeating it costs less than a trip to memory
    ANY_FLOAT = auto()  # it can run in whichever float type reaches it
    NARROWS = auto()  # it runs in 16 bits wherever the network does
    GIVES_INDICES = auto()  # its float results hold indices or coordinates
    BRANCHES = auto()  # the data decides how long its loops run


class Sensitivity(IntEnum):
    """Where rounding noise in an operand can change an op's result by far more than rounding."""

    NONE = 0
    ZEROS = 1  # near zero, or in a flat area: it divides, takes a root, or has a threshold
    TIES = 2  # wherever two values are equal: it compares, sorts or rounds


@dataclass(frozen=True)
class Op:
    """What a node computes. The fields of a subclass are its attributes.

    A primitive defines `infer` and `evaluate`, and a target must spell it or refuse it. A composite
    defines `decompose`; its type and its numbers follow from that, and a target that lacks it gets
    the parts. All three methods take the operands by position, optional ones last.
    """

    traits: ClassVar[Trait] = Trait.NONE
    # The positions of the float operands that hold labels, indices or coordinates.
    index_operands: ClassVar[tuple[int, ...]] = ()

    def has(self, trait: Trait) -> bool:
        """Whether it has this trait, or any of several that are joined by `|`."""
        return bool(self.traits & trait)

    @property
    def sensitivity(self) -> tuple[Sensitivity, ...] | None:
        """Its sensitivity to noise in each leading operand. None stands for that of its parts."""
        return None

    def infer(self, *operands: Any, **_: Any) -> Tensor | tuple[Tensor, ...]:
        """The result types for operands of these types. Raises `ShapeError`."""
        from netc.ir.interpreter import expansion

        return tuple(value.type for value in expansion(self, operands).outputs.values())

    def evaluate(self, *operands: Any, **_: Any) -> Array | tuple[Array, ...]:
        """The results in NumPy. Symbols in the attributes have been put in by then."""
        from netc.ir.interpreter import expansion, run

        graph = expansion(self, [Tensor.of(array) for array in operands])
        return tuple(run(graph, dict(zip(graph.inputs, operands, strict=True))).values())

    def decompose(self, *operands: Any, **_: Any) -> Values | None:
        """Emits the same computation as simpler ops, or gives None where there are none."""
        return None

    def __call__(self, *operands: Operand) -> Value:
        """Emits this op into the graph of its operands, and gives its one result."""
        (result,) = self.apply(*operands)
        return result

    def apply(self, *operands: Operand) -> tuple[Value, ...]:
        """Emits this op into the graph of its operands, and gives all its results."""
        from netc.ir.graph import Value

        graph = next(operand.graph for operand in operands if isinstance(operand, Value))
        return graph.add(self, *operands).outputs

    @property
    def kind(self) -> str:
        return type(self).__name__

    @property
    def attributes(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self) if field.repr}

    @property
    def symbols(self) -> set[str]:
        return symbols(tuple(self.attributes.values()))

    @property
    def defines(self) -> set[str]:
        """The symbols whose values the data decides in this op."""
        return symbols(getattr(self, "count", None))

    def bind(self, sizes: Mapping[str, int]) -> Self:
        """This op with the known symbols put into its attributes."""
        if not sizes or not self.symbols:
            return self
        return replace(self, **{k: substitute(v, sizes) for k, v in self.attributes.items()})
