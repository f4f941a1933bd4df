"""The text of one kernel and the arguments of its launch, as the templates fill them in."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from textwrap import dedent, indent
from typing import TYPE_CHECKING

from netc.ir import Dim, Value
from netc.support.names import Namer
from netc.targets.python.source import INDENT, call, wrapped

if TYPE_CHECKING:
    from netc.targets.triton.tensors import Tensors

_HOOK = re.compile(r"^( *)\$(\w+)\n", re.MULTILINE)

# A kernel may be launched before the one ahead of it ends, so it has to wait before it touches
# anything but weights. By then its launch and its index arithmetic have been paid for.
WAIT = """\
if OVERLAP:
    tl.extra.cuda.gdc_wait()
    tl.extra.cuda.gdc_launch_dependents()
"""


def fill(template: str, **hooks: str) -> str:
    """Replaces each line `$name` by the statements given for it."""
    return _HOOK.sub(lambda hook: indent(hooks[hook[2]], hook[1]), dedent(template).lstrip("\n"))


def statements(lines: Iterable[str]) -> str:
    return "".join(f"{line}\n" for line in lines)


class Kernel:
    """A kernel under construction. Lower-case parameters are pointers, and upper-case ones sizes.

    A size is a compile-time constant unless it is symbolic, so a new input size needs no new code.
    """

    def __init__(self, tensors: Tensors, config: Mapping[str, int]) -> None:
        self.tensors = tensors
        self.config = config
        self.name = Namer()
        self.pointers: dict[str, str] = {}
        self.sizes: dict[str, Dim] = {"BLOCK_M": config["block_m"], "BLOCK_N": config["block_n"]}
        self.called: set[str] = set()
        self.grid: tuple[Dim, ...] = ()
        self.body = ""

    def declare(self, **sizes: Dim) -> None:
        """Makes parameters of sizes that the text uses."""
        self.sizes.update(sizes)

    def call(self, function: str, *arguments: str) -> str:
        """A call of a function of device.py."""
        self.called.add(function)
        return call(function, *arguments)

    def pointer(self, wanted: str, source: str) -> str:
        name = self.name(wanted)
        self.pointers[name] = source
        return name

    def matrix(self, wanted: str, value: Value) -> str:
        """A pointer to a computed tensor. Its row stride is the size `NAME_STRIDE`."""
        name = self.pointer(wanted, self.tensors.source(value))
        self.sizes[f"{name.upper()}_STRIDE"] = self.tensors.places[value].stride
        return name

    @property
    def decorator(self) -> str:
        """The `@triton.jit` line, which keeps Triton from specialising on symbolic sizes."""
        varying = tuple(name for name, size in self.sizes.items() if not isinstance(size, int))
        if not varying:
            return "@triton.jit"
        return "\n".join(wrapped(call("@triton.jit", do_not_specialize=varying)))

    def definition(self) -> str:
        """The kernel's source after `def name`."""
        sizes = [
            f"{name}: tl.constexpr" if isinstance(size, int) else name
            for name, size in self.sizes.items()
        ]
        parameters = packed([*self.pointers, *sizes, "OVERLAP: tl.constexpr"], INDENT)
        lines = indent(self.body, INDENT).splitlines()
        body = (part for line in lines for part in ([line] if "#" in line else wrapped(line)))
        return statements(["(", *parameters, "):", *body])


def packed(items: Iterable[str], margin: str, width: int = 100) -> list[str]:
    """Items with a comma after each, as many to a line as fit."""
    lines: list[str] = []
    for item in items:
        if lines and len(lines[-1]) + len(item) + 2 <= width:
            lines[-1] += f" {item},"
        else:
            lines.append(f"{margin}{item},")
    return lines
