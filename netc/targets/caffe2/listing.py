"""The short listing of a NetDef, as NetUtil's `Short()` prints it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from netc.formats.proto import Message
from netc.support.diagnostics import printable

_LONGEST_LIST = 64


def short(net: Message) -> str:
    return "".join(f"{printable(line)}\n" for line in _lines(net))


def _lines(net: Message) -> Iterator[str]:
    yield f"net: ------------- {net.name} -------------"
    yield from (" ".join(_words(op)) for op in net.op)
    yield from _device(net)
    if net.has("num_workers"):
        yield f"num_workers: {net.num_workers}"
    for field in ("external_input", "external_output"):
        if net[field]:
            yield f"{field}: {_list(net[field])}"


def _words(op: Message) -> Iterator[str]:
    yield f"op: {op.type}"
    if op.name:
        yield f'"{op.name}"'
    if op.input or op.output:
        yield f"{_list(op.input, brackets='()')}->{_list(op.output, brackets='()')}"
    yield from (f"{argument.name}:{_value(argument)}" for argument in op.arg)
    if op.has("engine"):
        yield f"engine:{op.engine}"
    yield from _device(op)
    if op.is_gradient_op:  # NetUtil prints this for an explicit `false` too
        yield "is_gradient_op:true"


def _device(owner: Message) -> Iterator[str]:
    for field, label in (("device_type", "device_type"), ("device_id", "cuda_gpu_id")):
        if owner.device_option.has(field):
            yield f"{label}:{owner.device_option[field]}"


def _value(argument: Message) -> str:
    for field, spell in (("f", _float), ("i", str), ("s", _text)):
        if argument.has(field):
            return spell(argument[field])
    return _list(argument.ints) + _list(argument.floats, _float) + _list(argument.strings, _text)


def _list(items: Sequence[Any], spell: Callable[[Any], str] = str, brackets: str = "[]") -> str:
    if len(items) > _LONGEST_LIST:
        return f"[#{len(items)}]"
    return f"{brackets[0]}{' '.join(map(spell, items))}{brackets[1]}" if len(items) else ""


def _float(number: Any) -> str:
    return f"{float(number):g}"


def _text(data: Any) -> str:
    return str(data, "utf-8", "backslashreplace")
