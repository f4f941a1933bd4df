"""A Python layer's `param_str`, which is YAML or a dict. It is matched, and never evaluated."""

from __future__ import annotations

import re
from typing import Any

from netc.frontends.caffe.layer import Layer
from netc.support.diagnostics import listing

_NUMBER = r"\d{1,6}(?:\.\d*)?|\.\d+"
_LIST = r"[\[(][\s\d.,]*[\])]|(?:-\s+[\d.]+\s*)+"
_SETTING = re.compile(
    rf"""["']?\b(\w+)["']?\s*:\s*(?:!!python/tuple\s*)?["']?({_NUMBER}|{_LIST}|[A-Za-z]+)["']?"""
)


def read_param_str(layer: Layer, **keys: Any) -> dict[str, Any]:
    """The value of each of `keys`, which gives its default or, where it needs one, its type.

    The types are `int`, `float`, `str`, and `tuple` for a list of numbers.
    """
    text = layer.param.param_str
    given = dict(_SETTING.findall(text))
    needed = [name for name, key in keys.items() if isinstance(key, type)]
    predicate = f"needs `param_str` to hold {listing(needed)}"
    if optional := [name for name in keys if name not in needed]:
        predicate += f", perhaps {listing(optional)}"
    failure = layer.error(f"{predicate}, and no more", "param_str")
    if _SETTING.sub("", text).strip("{}, \t\r\n") or not {*needed} <= given.keys() <= keys.keys():
        raise failure
    values = dict(keys)
    for name, spelling in given.items():
        kind = keys[name] if name in needed else type(keys[name])
        try:
            values[name] = _numbers(spelling) if kind is tuple else kind(spelling)
        except ValueError:
            raise failure from None
    return values


def _numbers(text: str) -> tuple[float, ...]:
    return tuple(map(float, re.findall(_NUMBER, text)))
