"""`registerLayer`: layers that the caller writes as Python classes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from netc.formats.proto import Message
from netc.grammar import Block, List, Scalar, parse
from netc.ir import Array, Ints
from netc.ir.types import describe
from netc.support.diagnostics import NetcError, counted, error
from netc.tools.dnn.layer import Layer, matrix
from netc.tools.dnn.opencv import as_floats

registered: dict[str, list[Callable[..., Any]]] = {}  # by type; the last one counts


class CustomLayer:
    """An instance of the class that is registered for a layer's type."""

    def __init__(self, layer: Layer) -> None:
        self.source = layer.source
        params = _params(layer.source.message) if layer.source.message else {}
        self._instance = registered[layer.type][-1](params, layer.blobs)
        self._latest: tuple[list[Ints], list[Ints]] | None = None

    def shapes(self, bottoms: list[Ints]) -> list[Ints]:
        """Asks again whenever the bottoms change, since `forward` may rely on that call."""
        if self._latest is None or self._latest[0] != bottoms:
            answer = self._instance.getMemoryShapes([list(shape) for shape in bottoms])
            tops = [tuple(map(int, shape)) for shape in answer]
            if len(tops) < len(self.source.tops):
                raise self._error(f"gave {counted(len(tops), 'shape')} for its tops")
            self._latest = bottoms, tops
        return self._latest[1]

    def run(self, bottoms: Sequence[Array]) -> list[Array]:
        promised = self.shapes([x.shape for x in bottoms])
        tops = [*map(as_floats, self._instance.forward([matrix(x.copy()) for x in bottoms]))]
        if (found := [x.shape for x in tops]) != promised:
            said, gave = (", ".join(map(describe, shapes)) for shapes in (promised, found))
            raise self._error(f"promised {said} in `getMemoryShapes`, but gave {gave}")
        return tops

    def _error(self, predicate: str) -> NetcError:
        origin = self.source.origin
        return error("plugin", f"the class for {origin} {predicate}", origin.span)


def _params(layer: Message) -> dict[str, Any]:
    """Returns the fields of all the layer's `*_param` blocks in one dict, as OpenCV does.

    A field that the schema lacks is given as its text.
    """
    found: dict[str, list[Any]] = {}
    if layer.whole and layer.whole.position:  # or else the model is binary
        start, fields = layer.whole.start, parse(layer.whole.source).fields
        for text in (x.value for x in fields if x.start == start and isinstance(x.value, Block)):
            for block in (field for field in text.fields if field.name.endswith("_param")):
                for name, words in _words(block.name, block.value):
                    found.setdefault(name, []).append(words)
    found.update(_values([x for name, x in layer.given.items() if name.endswith("_param")]))
    return {name: items[0] if len(items) == 1 else tuple(items) for name, items in found.items()}


def _words(name: str, value: Scalar | Block | List) -> Iterator[tuple[str, str]]:
    if isinstance(value, Block):
        for field in value.fields:
            yield from _words(field.name, field.value)
    elif isinstance(value, List):
        for element in value.elements:
            yield from _words(name, element)
    else:
        yield name, value.text


def _values(value: Any, name: str = "") -> Iterator[tuple[str, list[Any]]]:
    items = value if isinstance(value, list) else [value]
    if name and not isinstance(items[0], Message):
        yield name, items
    for message in (item for item in items if isinstance(item, Message)):
        for inner, given in message.given.items():
            if message.schema.fields[inner].type != "any":
                yield from _values(given, inner)
