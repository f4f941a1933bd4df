"""Python source as text: names, literals, expressions and long lines.

Whatever comes from a model goes through `Identifiers` or `literal`, so it can never become code.
"""

from __future__ import annotations

import keyword
import linecache
import math
import re
import sys
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from itertools import count, pairwise
from types import ModuleType

import numpy as np

from netc.ir import Dim, DType
from netc.ir.types import FLT_MAX
from netc.support.names import Namer

WIDTH = 100
INDENT = "    "

# What `nn.Module` already has. A test compares this with the installed PyTorch.
MODULE_ATTRIBUTES = (
    *("T_destination", "add_module", "apply", "bfloat16", "buffers", "call_super_init", "children"),
    *("compile", "cpu", "cuda", "double", "dump_patches", "eval", "extra_repr", "float", "forward"),
    *("get_buffer", "get_extra_state", "get_parameter", "get_submodule", "half", "ipu", "modules"),
    *("load_state_dict", "mtia", "named_buffers", "named_children", "named_modules", "parameters"),
    *("named_parameters", "register_backward_hook", "register_buffer", "register_forward_hook"),
    *("register_forward_pre_hook", "register_full_backward_hook", "register_module", "to", "type"),
    *("register_full_backward_pre_hook", "register_load_state_dict_post_hook", "requires_grad_"),
    *("register_load_state_dict_pre_hook", "register_parameter", "register_state_dict_post_hook"),
    *("register_state_dict_pre_hook", "set_extra_state", "set_submodule", "share_memory", "xpu"),
    *("state_dict", "to_empty", "train", "training", "zero_grad"),
)

_BINDING = {
    "==": 1,
    ">=": 1,
    ">": 1,
    "<": 1,
    "|": 2,
    "&": 3,
    "+": 4,
    "-": 4,
    "*": 5,
    "/": 5,
    "@": 5,
}
_UNARY, _ATOM = 6, 7
_TOKENS = re.compile(r'"(?:[^"\\]|\\.)*"|[][(){},]')
_serial_numbers = count()


class Identifiers(Namer):
    """Turns any names into distinct ASCII identifiers: `conv1/7x7` becomes `conv1_7x7`."""

    def __init__(self, reserved: Iterable[str] = ()) -> None:
        super().__init__((*keyword.kwlist, *reserved))

    def __call__(self, wanted: str) -> str:
        plain = unicodedata.normalize("NFKD", wanted).encode("ascii", "ignore").decode()
        name = re.sub(r"\W+", "_", plain).strip("_") or "unnamed"
        return super().__call__(f"n{name}" if name[0].isdigit() else name)


class Code(str):
    """An expression that knows how tightly it binds. A plain `str` is taken to need no brackets."""

    binding: int

    def __new__(cls, text: str, binding: int = _ATOM) -> Code:
        code = super().__new__(cls, text)
        code.binding = binding
        return code


def atom(code: str, binding: int = _ATOM) -> str:
    """`code` in brackets, if it needs them before a dot or beside an operator of this binding."""
    return f"({code})" if isinstance(code, Code) and code.binding < binding else code


def infix(left: str, operator: str, right: str) -> Code:
    binding = _BINDING[operator]
    return Code(f"{atom(left, max(binding, 2))} {operator} {atom(right, binding + 1)}", binding)


def prefix(operator: str, operand: str) -> Code:
    return Code(operator + atom(operand), _UNARY)


def dimension(dim: Dim, symbol: Callable[[str], str]) -> Code:
    """The source of a size. `symbol` gives the variable of each of its symbols."""
    if isinstance(dim, int):
        return Code(str(dim))
    return Code(dim.format(symbol), _ATOM if dim.name else _BINDING["+"])


def call(function: str, *arguments: str, **settings: object) -> str:
    """The source of a call. `arguments` are source; `settings` are values, left out if None."""
    named = (f"{name}={literal(value)}" for name, value in settings.items() if value is not None)
    return f"{function}({', '.join((*arguments, *named))})"


def method(receiver: str, name: str, *arguments: str, **settings: object) -> str:
    return call(f"{atom(receiver)}.{name}", *arguments, **settings)


def sequence(items: Iterable[str]) -> Code:
    """The source of a tuple."""
    parts = list(items)
    return Code(f"({parts[0]},)" if len(parts) == 1 else f"({', '.join(parts)})")


def literal(value: object) -> str:
    """The source of a string, a number, a `DType` or a tuple of them. `Code` stays as it is."""
    match value:
        case Code():
            return value
        case DType():
            return f"torch.{value}"
        case str():
            escaped = value.encode("unicode_escape").decode().replace('"', '\\"')
            return f'"{escaped}"'
        case tuple():
            return sequence(map(literal, value))
        case float():
            return _float(value)
    return repr(value)


def _float(value: float) -> str:
    if not math.isfinite(value):
        return "-torch.inf" if value < 0 else f"torch.{value}"
    # A float32 needs no more than its own digits, but the largest must not be rounded up.
    if abs(value) < FLT_MAX and float(np.float32(value)) == value:
        value = float(str(np.float32(value)))
    return repr(value)


def indented(lines: Iterable[str], levels: int = 1) -> Iterator[str]:
    return (INDENT * levels + line if line else "" for line in lines)


def wrapped(line: str) -> list[str]:
    """One statement, broken inside its brackets to fit `WIDTH` where it can be."""
    if len(line) <= WIDTH or (cuts := _widest_brackets(line)) is None:
        return [line]
    margin = line[: len(line) - len(line.lstrip())]
    items = [line[a + 1 : b].strip() for a, b in pairwise(cuts)]
    body = [margin + INDENT + line[cuts[0] + 1 : cuts[-1]]]
    if len(items) > 1 and len(body[0]) > WIDTH:
        body = [f"{margin}{INDENT}{item}," for item in items if item]
    inner = (part for item in body for part in wrapped(item))
    return [*wrapped(line[: cuts[0] + 1]), *inner, margin + line[cuts[-1] :]]


def _widest_brackets(line: str) -> list[int] | None:
    """Where the widest outer pair of brackets opens, has its own commas, and closes."""
    pairs: list[list[int]] = [[]]
    depth = 0
    for token in _TOKENS.finditer(line):
        opens, closes = token[0] in "([{", token[0] in ")]}"
        depth += opens
        if depth == 1 and not token[0].startswith('"'):
            pairs[-1].append(token.start())
            if closes:
                pairs.append([])
        depth -= closes
    filled = (cuts for cuts in pairs[:-1] if cuts[-1] - cuts[0] > 1)
    return max(filled, key=lambda cuts: cuts[-1] - cuts[0], default=None)


def execute(text: str, path: str | None = None) -> ModuleType:
    """Imports generated source without writing anything. `path` becomes its `__file__`.

    The text stays in `linecache`, where tracebacks, `torch.compile` and `triton.jit` look for it.
    """
    module = ModuleType(f"netc_generated_{next(_serial_numbers)}")
    filename = f"<{module.__name__}>"
    module.__file__ = path or filename
    linecache.cache[filename] = (len(text), None, text.splitlines(keepends=True), filename)
    sys.modules[module.__name__] = module
    exec(compile(text, filename, "exec", dont_inherit=True), vars(module))
    return module
