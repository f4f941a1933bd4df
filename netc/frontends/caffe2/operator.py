"""What a lowering is given: an operator's arguments, and a way to refuse."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

from netc.formats.proto import Message
from netc.ir import Graph, Ints, Origin, Value
from netc.ir.types import describe
from netc.support.diagnostics import Label, NetcError, error, listing, suggest

Function = TypeVar("Function", bound=Callable[..., Any])

_LARGEST = 2**31 - 1
_KINDS = ("f", "i", "s", "floats", "ints", "strings", "n", "nets", "t", "tensors", "qtensors")
# These choose an algorithm, or matter only to a gradient. Caffe2's model helpers put `order` on
# every operator, and each lowering on which it has an effect asks for it.
_WITHOUT_EFFECT = frozenset(
    (
        "algo",
        "convolution_transform_strategy",
        "cudnn_exhaustive_search",
        "cudnn_state",
        "deterministic",
        "enable_tensor_core",
        "exhaustive_search",
        "force_algo",
        "force_algo_dgrad",
        "force_algo_fwd",
        "force_algo_wgrad",
        "no_gradient_to_input",
        "order",
        "shared_buffer",
        "use_cudnn",
        "use_gpu_engine",
        "ws_nbytes_limit",
    )
)


class Lowering(NamedTuple):
    function: Callable[..., Any]
    integer_operands: Ints


LOWERINGS: dict[str, Lowering] = {}


def lowers(*types: str, integer_operands: Ints = ()) -> Callable[[Function], Function]:
    """Registers `function(operator, *inputs)`, which returns the first outputs.

    The inputs hold floats, apart from those at the positions in `integer_operands`.
    """

    def register(function: Function) -> Function:
        LOWERINGS.update(dict.fromkeys(types, Lowering(function, integer_operands)))
        return function

    return register


def origin_of(op: Message) -> Origin:
    """Returns an operator's origin. One without a name takes that of its first output."""
    return Origin(op.name or next(iter(op.output), op.type), op.type, op.span("type"))


class Operator:
    """An operator being lowered.

    It records the arguments read, since others may change the numbers.
    """

    def __init__(self, message: Message, graph: Graph) -> None:
        self.message, self.graph = message, graph
        self.type: str = message.type
        self.origin = origin_of(message)
        self._asked: set[str] = set()
        self._arguments: dict[str, Message] = {}
        for argument in message.arg:
            first = self._arguments.setdefault(argument.name, argument)
            if first is not argument and repr(first) != repr(argument):
                text = f"{self.origin} has two values for `{argument.name}`"
                related = [Label(first.whole, "first given here")] if first.whole else []
                raise error("repeated-field", text, argument.whole, related=related)

    def has(self, name: str) -> bool:
        return name in self._arguments

    def ignore(self, *names: str) -> None:
        self._asked.update(names)

    def get(self, name: str, kind: str, default: Any = None) -> Any:
        """The field `kind` of an argument. Without a default, the argument is mandatory."""
        self._asked.add(name)
        if (argument := self._arguments.get(name)) is None:
            if default is None:
                raise self.error(f"needs the argument `{name}`")
            return default
        given = [each for each in _KINDS if argument.has(each)]
        if kind not in given and (given or not argument.schema.fields[kind].repeated):
            found = listing(given) or "no value"
            raise self.error(f"needs `{name}` in the field `{kind}`, but has {found}", name)
        return argument[kind]

    def number(self, name: str, default: float | None = None) -> float:
        return float(self.get(name, "f", default))

    def integer(self, name: str, default: int | None = None, least: int = -_LARGEST) -> int:
        return self._within(name, least, self.get(name, "i", default))

    def integers(self, name: str, default: Ints | None = None, least: int = -_LARGEST) -> Ints:
        return tuple(self._within(name, least, n) for n in self.get(name, "ints", default))

    def flag(self, name: str, default: bool = False) -> bool:
        return bool(self.get(name, "i", default))

    def choice(self, name: str, *choices: str) -> str:
        """One of `choices`, of which the first is the default."""
        word = str(self.get(name, "s", choices[0].encode()), "utf-8", "backslashreplace")
        if word not in choices:
            raise self.error(f"needs `{name}` to be one of {listing(choices)}, not `{word}`", name)
        return word

    @property
    def is_channels_last(self) -> bool:
        return self.choice("order", "NCHW", "NHWC") == "NHWC"

    def axis(self, x: Value, default: int | None = 1, name: str = "axis") -> int:
        return self.counted_from_front(self.integer(name, default), x, name)

    def counted_from_front(self, axis: int, x: Value, name: str) -> int:
        if not -x.rank <= axis < x.rank:
            raise self.error(f"has `{name}` {axis}, but its input is {describe(x.shape)}", name)
        return axis % x.rank

    def unused_arguments(self) -> Iterator[tuple[str, NetcError]]:
        for name in self._arguments:
            if name in self._asked or name in _WITHOUT_EFFECT:
                continue
            advice = suggest(name, sorted(self._asked)) or (
                f"it may change the numbers; if it does not, pass `--ignore-field {name}`"
            )
            predicate = f"has the argument `{name}`, which netc does not know for this operator"
            yield name, self.error(predicate, name, code="unknown-field", help=advice)

    def error(
        self, predicate: str, name: str = "", *, code: str = "bad-parameter", help: str = ""
    ) -> NetcError:
        span = self._arguments[name].span("name") if self.has(name) else self.origin.span
        return error(code, f"{self.origin} {predicate}", span, help=help)

    def _within(self, name: str, least: int, number: int) -> int:
        if not least <= number <= _LARGEST:
            raise self.error(f"needs `{name}` from {least} to {_LARGEST}, not {number}", name)
        return number
