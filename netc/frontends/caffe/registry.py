"""Which function lowers which type of layer."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from netc.formats.caffe.schema import new_schema
from netc.formats.proto import Message
from netc.frontends.caffe import plugins
from netc.frontends.caffe.layer import Layer
from netc.ir import Value
from netc.ir.dims import Assumption, assumptions
from netc.ir.requirements import Requirement
from netc.support.settings import StrPath

_FAMILIES = (
    "activation",
    "convolution",
    "data",
    "flow",
    "linear",
    "loss",
    "mscnn",
    "normalization",
    "pooling",
    "python",
    "rcnn",
    "recurrent",
    "segmentation",
    "shape",
    "ssd",
    "text",
    "video",
    "yolo",
)


class Lowering(NamedTuple):
    function: Callable[..., Any]
    types: tuple[str, ...]
    blocks: tuple[str, ...]
    fields: str
    in_place: bool
    is_loss: bool
    is_data: bool
    fork: str
    plugin: str = ""

    @property
    def block(self) -> str | None:
        return self.blocks[0] if self.blocks else None

    @property
    def bottoms(self) -> tuple[int, int | None]:
        """The least and the most bottoms that the lowering takes."""
        function = inspect.unwrap(self.function)
        named, optional = function.__code__.co_argcount - 1, len(function.__defaults__ or ())
        return named - optional, None if function.__code__.co_flags & inspect.CO_VARARGS else named

    def __call__(self, layer: Layer, bottoms: Sequence[Value]) -> list[Value | None]:
        """Lowers a layer and returns its tops. None is an input that is unused or has no shape.

        What symbolic sizes leave open of the layer's checks becomes a requirement of the graph.
        """
        assumed: list[Assumption] = []
        with assumptions(assumed):
            tops = self._call(layer, bottoms)
        layer.graph.requirements += tuple(Requirement(*each, layer.origin) for each in assumed)
        return tops

    def _call(self, layer: Layer, bottoms: Sequence[Value]) -> list[Value | None]:
        if self.plugin:
            return [*plugins.call(self.plugin, self.function, layer, bottoms)]
        tops = self.function(layer, *bottoms)
        return [tops] if isinstance(tops, Value) else list(tops)


def lowers(
    types: str | Iterable[str],
    *blocks: str,
    fields: str = "",
    in_place: bool = False,
    is_loss: bool = False,
    is_data: bool = False,
    fork: str = "",
) -> Callable[[Callable[..., Any]], Lowering]:
    """Makes `function(layer, *bottoms)`, which returns the tops, the lowering of a layer type.

    `blocks` name the `*_param` blocks that it reads; the first is `layer.param`. For a block of
    its own, `fields` lists them as `name type default`, with commas between. `in_place` says that
    the layer's code is right when its top is its bottom. A loss has weight 1 and may omit its top.
    A data layer may hold unknown fields. A Python layer's type is `Python:module.Class`.
    """
    if not isinstance(types, Iterable):
        raise TypeError('`lowers` takes the type of the layer: `@lowers("MyLayer")`')
    names = (types,) if isinstance(types, str) else tuple(types)
    flags = in_place, is_loss, is_data
    return lambda function: Lowering(function, names, blocks, fields, *flags, fork)


def kind_of(layer: Message) -> str:
    """The layer's type, as `lowers` spells it."""
    if layer.type != "Python":
        return str(layer.type)
    return f"Python:{layer.python_param.module}.{layer.python_param.layer}"


class Registry(dict[str, Lowering]):
    """The built-in lowerings and those of the given plug-ins, which win over them."""

    def __init__(self, chosen: Iterable[StrPath] = ()) -> None:
        self.schema = new_schema()
        self.files: list[Path] = []
        for family in _FAMILIES:
            module = import_module(f"netc.frontends.caffe.layers.{family}")
            self.update(_lowerings(vars(module)))
        for plugin in map(str, chosen):
            self._add_plugin(plugin)

    def find(self, layer: Message, inputs: Container[str]) -> Lowering | None:
        """Returns a layer's lowering.

        An unknown layer without bottoms may be a fork's data layer.
        """
        kind = kind_of(layer)
        if kind in self or layer.bottom or not layer.top:
            return self.get(kind)
        is_data = "Data" in kind or layer.type == "Python" or layer.top[0] in inputs
        return self["HDF5Data"] if is_data else None

    def add_installed(self) -> bool:
        """Adds the types of installed plug-ins.

        Finding them is slow, so call it only when needed.
        """
        known = set(self)
        for plugin in plugins.installed():
            self._add_plugin(plugin, keep=known)
        return len(self) > len(known)

    def _add_plugin(self, plugin: str, keep: Container[str] = ()) -> None:
        with plugins.blaming(plugin, "cannot be loaded"):
            names = plugins.load(plugin)
            if not (found := _lowerings(names)):
                raise ValueError("it defines no layer with `@lowers`")
            found = {kind: lowering for kind, lowering in found.items() if kind not in keep}
            self.update((kind, new._replace(plugin=plugin)) for kind, new in found.items())
            for lowering in found.values():
                self._add_blocks(lowering)
            if names.get("__file__"):
                self.files.append(Path(names["__file__"]))

    def _add_blocks(self, lowering: Lowering) -> None:
        if lowering.bottoms[0] < 0:
            raise TypeError("a lowering takes the layer, and then the bottoms")
        if lowering.fields and (block := lowering.block):
            for kind, other in self.items():
                if block in other.blocks and not other.plugin:
                    raise ValueError(f"`{kind}` reads `{block}` too, so it cannot get new `fields`")
            self.schema.extend(f"{block}: {' '.join(lowering.fields.split())}")
            for holder in ("LayerParameter", "V1LayerParameter"):
                self.schema.extend(f"{holder}: {block} {block}")
            self.schema[block].check()
        for block in lowering.blocks:
            if block not in self.schema["LayerParameter"].fields:
                raise ValueError(f"`{block}` is a new block, so it needs `fields`")


def _lowerings(names: Mapping[str, Any]) -> dict[str, Lowering]:
    found = (item for item in names.values() if isinstance(item, Lowering))
    return {kind: lowering for lowering in found for kind in lowering.types}
