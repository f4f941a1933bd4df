"""The `forward` of a generated class: a statement for each blob, named after it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import count, groupby
from typing import NamedTuple

from netc.ir import Graph, Node, Op, Origin, Value, ops
from netc.ir.types import describe
from netc.targets.python import functional, helpers
from netc.targets.python.scope import Scope
from netc.targets.python.source import INDENT, Code, Identifiers, call, indented, wrapped
from netc.targets.torch.checks import checks
from netc.targets.torch.members import Members

_MOST_NESTED = 4  # nodes in one expression
_MOST_INLINE = 5  # statements of one layer; more become a method


class _Statement(NamedTuple):
    targets: tuple[str, ...]
    expression: str
    reads: tuple[str, ...]
    origin: Origin | None = None
    is_optional: bool = False  # a size or the device, which stays only if it is read

    def __str__(self) -> str:
        return f"{', '.join(self.targets)} = {self.expression}"


def methods(graph: Graph, members: Members) -> list[list[str]]:
    """The lines of `forward`, and of a method for each layer that takes many statements."""
    writer = _Writer(graph, members)
    statements = [statement for node in graph.nodes for statement in writer.statements(node)]
    results, read = writer.results()
    body, others = checks(graph, writer.parameters, members.uses), []
    for origin, run, live in _runs(statements, read):
        if origin and len(run) > _MOST_INLINE:
            name = members.names(f"run_{origin.layer}")
            given, made = _free_variables(run), _made(run, live)
            body.append(f"{made} = {call(f'self.{name}', *given)}")
            head = f"def {call(name, 'self', *given)}:"
            others.append(_function(head, [], [*map(str, run), f"return {made}"]))
        else:
            body += map(str, run)
    inputs = [f"{name}: torch.Tensor" for name in writer.parameters]
    returned = "torch.Tensor" if len(results) == 1 else "tuple[torch.Tensor, ...]"
    head = f"def {call('forward', 'self', *inputs)} -> {returned}:"
    last = ", ".join(results)
    body.append(f"return ({last})" if len(results) > 1 and len(last) > 80 else f"return {last}")
    return [_function(head, _docstring(graph, writer.parameters), body), *others]


def _function(head: str, docstring: list[str], body: Iterable[str]) -> list[str]:
    lines = (part for line in indented(body, 2) for part in wrapped(line))
    return [*wrapped(INDENT + head), *indented(docstring, 2), *lines]


def _docstring(graph: Graph, names: Sequence[str]) -> list[str]:
    shapes = [
        f"{n}: {describe(x.shape)}" for n, x in zip(names, graph.inputs.values(), strict=True)
    ]
    if len(shapes) < 2:
        return [f'"""Compiled for {shape}."""' for shape in shapes]
    return ['"""Compiled for these shapes.', "", *shapes, '"""']


def _runs(
    statements: Sequence[_Statement], read: Iterable[str]
) -> list[tuple[Origin | None, list[_Statement], set[str]]]:
    """The statements by layer, each run with those of its variables that are read after it."""
    live, kept = set(read), []
    for statement in reversed(statements):
        if not statement.is_optional or statement.targets[0] in live:
            kept.append(statement)
            live.update(statement.reads)
    live, runs = set(read), []
    for origin, group in groupby(kept, key=lambda statement: statement.origin):
        run = list(group)[::-1]
        made = {name for statement in run for name in statement.targets}
        runs.append((origin, run, made & live))
        live -= made
        live.update(_free_variables(run))
    return runs[::-1]


def _free_variables(run: Sequence[_Statement]) -> list[str]:
    free: dict[str, None] = {}
    bound: set[str] = set()
    for statement in run:
        free.update(dict.fromkeys(name for name in statement.reads if name not in bound))
        bound.update(statement.targets)
    return list(free)


def _made(run: Sequence[_Statement], live: set[str]) -> str:
    names = (name for statement in run for name in statement.targets if name in live)
    return ", ".join(dict.fromkeys(names))


class _Writer:
    def __init__(self, graph: Graph, members: Members) -> None:
        self.graph, self.members = graph, members
        self.parameters: list[str] = []
        self._names = Identifiers((*helpers.reserved(), "self", "device"))
        self._temporaries = (self._names(f"t{n}") for n in count(1))
        self._scope = Scope(members.uses, self._tensor, self._symbol, self._device)
        self._reads: list[str] = []
        self._variables: dict[Value, str] = {}
        self._holders: dict[str, Value] = {}  # by blob, the latest value that has a variable

        sources = graph.symbol_sources()
        self._symbols = {symbol: self._names(symbol) for symbol in sources}
        self._sized: dict[Value, list[tuple[str, int]]] = {}
        for symbol, (value, axis) in sources.items():
            self._sized.setdefault(value, []).append((self._symbols[symbol], axis))
        self._nested = self._find_nested()
        self._position: dict[Node[Op], int] = {}  # of the statement that computes the node
        for i, node in reversed(list(enumerate(graph.nodes))):
            is_nested = node in self._nested
            self._position[node] = self._position[next(iter(node.output.users))] if is_nested else i
            if isinstance(node.op, ops.Output):
                self._position[node] = len(graph.nodes)

    def statements(self, node: Node[Op]) -> Iterator[_Statement]:
        origin = None
        if isinstance(node.op, ops.Input):
            self.parameters.append(name := self._assign(node.output))
            if len(self.parameters) == 1:
                yield _Statement(("device",), f"{name}.device", (name,), is_optional=True)
        elif not isinstance(node.op, ops.Output | ops.Stored) and node not in self._nested:
            self._reads, origin = [], node.origin
            expression = self._expression(node)
            targets = [
                self._assign(v) if v.users or v in self._sized else "_" for v in node.outputs
            ]
            if node in self.members.calls:
                targets += ["_"] * (self.members.calls[node][1].results - len(targets))
            yield _Statement(tuple(targets), expression, tuple(self._reads), origin)
        for value in node.outputs:
            for symbol, axis in self._sized.get(value, ()):
                name = self._variables[value]
                yield _Statement((symbol,), f"{name}.shape[{axis}]", (name,), origin, True)

    def results(self) -> tuple[list[str], list[str]]:
        """What `forward` returns, and the variables in that."""
        self._reads = []
        return [self._tensor(value) for value in self.graph.outputs.values()], self._reads

    def _find_nested(self) -> dict[Node[Op], int]:
        """The nodes that are written inside their one user: temporaries, and in-place chains."""
        sizes: dict[Node[Op], int] = {}
        taken: dict[Node[Op], int] = {}  # how many nodes are inside each user so far
        for node in self.graph.operations:
            if len(node.outputs) != 1 or len(node.output.users) != 1 or node.output in self._sized:
                continue
            value, (user,) = node.output, node.output.users
            if isinstance(node.op, ops.Recurrent) or not _is_anonymous(value, user):
                continue
            size = 1 + taken.get(node, 0)
            if user.inputs.count(value) == 1 and size + taken.get(user, 0) < _MOST_NESTED:
                sizes[node], taken[user] = size, size + taken.get(user, 0)
        return sizes

    def _expression(self, node: Node[Op]) -> str:
        if node not in self.members.calls:
            return functional.write(self._scope, node)
        name, module = self.members.calls[node]
        arguments = [self._tensor(value) for value in module.arguments]
        static = None if module.static is None else Code(self._tensor(module.static))
        return call(f"self.{name}", *arguments, static=static)

    def _assign(self, value: Value) -> str:
        """Chooses a value's variable: that of its blob, unless the old version is still needed."""
        if value.blob is None:
            name = next(self._temporaries)
        else:
            old, now = self._holders.get(value.name), self._position[value.node]
            if old is not None and all(self._position[user] <= now for user in old.users):
                name = self._variables[old]
            else:
                name = self._names(value.name)
            self._holders[value.name] = value
        self._variables[value] = name
        return name

    def _tensor(self, value: Value) -> str:
        if value.is_stored:
            return self.members.reference(value)
        if value.node in self._nested:
            return self._expression(value.node)
        return self._read(self._variables[value])

    def _symbol(self, symbol: str) -> str:
        return self._read(self._symbols[symbol])

    def _device(self) -> str:
        return self._read("device") if self.parameters else "None"

    def _read(self, name: str) -> str:
        self._reads.append(name)
        return name


def _is_anonymous(value: Value, user: Node[Op]) -> bool:
    """Whether a value needs no variable, and can be written inside its user's expression."""
    if not user.outputs:
        return False
    if value.blob is None:
        return value.node.origin in user.origins
    return user.outputs[0].blob is not None and user.outputs[0].name == value.name
