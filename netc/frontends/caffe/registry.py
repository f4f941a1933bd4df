"""Which function lowers which type of layer."""

from __future__ import annotations

import inspect
import runpy
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from netc.diagnostics import error
from netc.frontends.caffe.schema import new_schema
from netc.options import StrPath
from netc.proto import Message

ENTRY_POINT_GROUP = "netc.plugins"

_FAMILIES = (
    "activation",
    "convolution",
    "data",
    "detection",
    "linear",
    "loss",
    "normalization",
    "pooling",
    "recurrent",
    "shape",
)


@dataclass(frozen=True)
class Lowering:
    function: Callable[..., Any]
    types: tuple[str, ...]
    blocks: tuple[str, ...]
    fields: str
    in_place: bool
    is_loss: bool
    fork: str

    @property
    def bottoms(self) -> tuple[int, int | None]:
        """The least and the most that the function takes."""
        code = self.function.__code__
        named = code.co_argcount - 1
        return named - len(
            self.function.__defaults__ or ()
        ), None if code.co_flags & inspect.CO_VARARGS else named


def lowers(
    types: str | Iterable[str],
    *blocks: str,
    fields: str = "",
    in_place: bool = False,
    is_loss: bool = False,
    fork: str = "",
) -> Callable[[Callable[..., Any]], Lowering]:
    """Makes `function(layer, *bottoms)`, which returns the tops, the lowering of a layer type.

    `blocks` name the `*_param` blocks that it reads; the first is `layer.param`. For a block of
    its own, `fields` lists them as `name type default`, with commas between. `in_place` says that
    the layer's code is right when its top is its bottom. A loss has weight 1 and may omit its top.
    A Python layer's type is `Python:module.Class`.
    """
    names = (types,) if isinstance(types, str) else tuple(types)
    return lambda function: Lowering(function, names, blocks, fields, in_place, is_loss, fork)


def kind_of(layer: Message) -> str:
    """The layer's type, as `lowers` spells it."""
    if layer.type != "Python":
        return str(layer.type)
    return f"Python:{layer.python_param.module}.{layer.python_param.layer}"


class Registry(dict[str, Lowering]):
    """The built-in lowerings and those of the given plug-ins, which win over them."""

    def __init__(self, plugins: Iterable[StrPath] = ()) -> None:
        self.schema = new_schema()
        self.files: list[Path] = []
        for family in _FAMILIES:
            self._add(vars(import_module(f"netc.frontends.caffe.layers.{family}")))
        for plugin in map(str, plugins):
            with _blaming(plugin):
                is_file = plugin.endswith(".py") or Path(plugin).is_file()
                names = runpy.run_path(plugin) if is_file else vars(import_module(plugin))
                if not self._add(names):
                    raise ValueError("it defines no lowering with `@lowers`")
                self.files += [Path(plugin if is_file else names["__file__"])]

    def add_installed(self) -> bool:
        """Adds the new types of installed plug-ins. Finding them is slow, so wait for a need."""
        from importlib.metadata import entry_points

        known = dict(self)
        for entry in sorted(entry_points(group=ENTRY_POINT_GROUP), key=lambda entry: entry.name):
            with _blaming(entry.value):
                module = import_module(entry.module)
                self._add(vars(module))
                self.files += [Path(module.__file__)] if module.__file__ else []
        self.update(known)
        return len(self) > len(known)

    def _add(self, names: dict[str, Any]) -> bool:
        lowerings = [item for item in names.values() if isinstance(item, Lowering)]
        for lowering in lowerings:
            self.update(dict.fromkeys(lowering.types, lowering))
            if lowering.fields:
                block = lowering.blocks[0]
                self.schema.extend(
                    f"{block}: {' '.join(lowering.fields.split())}\nLayerParameter: {block} {block}"
                )
                _ = self.schema[
                    block
                ].fields  # a slip in them is the plug-in's fault, so find it now
        return bool(lowerings)


@contextmanager
def _blaming(plugin: str) -> Iterator[None]:
    try:
        yield
    except Exception as fault:
        raise error(
            "plugin", f"cannot load the plug-in `{plugin}`: {type(fault).__name__}: {fault}"
        ) from fault
