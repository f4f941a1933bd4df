"""`NetSpec`: a prototxt written as Python, with `layers.Type(*bottoms, **fields)` for a layer."""

from __future__ import annotations

from collections import Counter, OrderedDict
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

from netc.caffe.proto import caffe_pb2


class Function:
    """One layer, with the tops that it reads."""

    def __init__(self, type_name: str, inputs: tuple[Top, ...], params: Mapping[str, Any]) -> None:
        for index, given in enumerate(inputs):
            if not isinstance(given, Top):
                raise TypeError(
                    f"input {index} of {type_name} is a {type(given).__name__}, not a Top"
                )
        self.type_name, self.inputs, self.params = type_name, inputs, dict(params)
        self.ntop, self.in_place = self.params.pop("ntop", 1), self.params.pop("in_place", False)
        self.tops = tuple(Top(self, n) for n in range(self.ntop))


class Top:
    """Top `n` of the layer `fn`."""

    def __init__(self, fn: Function, n: int) -> None:
        self.fn, self.n = fn, n

    def to_proto(self) -> Any:
        return to_proto(self)


class NetSpec:
    """Names the tops that are assigned to it, as attributes or items, and so their layers."""

    tops: OrderedDict[str, Top | Function]

    def __init__(self) -> None:
        vars(self)["tops"] = OrderedDict()

    def __setattr__(self, name: str, value: Top | Function) -> None:
        self.tops[name] = value

    def __getattr__(self, name: str) -> Top | Function:
        if name not in vars(self).get("tops", ()):
            raise AttributeError(f"the NetSpec has no top `{name}`")
        return self.tops[name]

    def __getitem__(self, name: str) -> Top | Function:
        return self.tops[name]

    def __delitem__(self, name: str) -> None:
        del self.tops[name]

    __setitem__ = __setattr__

    def __iter__(self) -> Iterator[str]:
        return iter(self.tops)

    def keys(self) -> list[str]:
        return list(self.tops)

    def to_proto(self) -> Any:
        return _Writer({top: name for name, top in self.tops.items()}).write(*self.tops.values())


def to_proto(*tops: Top | Function) -> Any:
    """Returns a NetParameter with every layer that these tops need, under made-up names."""
    return _Writer({}).write(*tops)


def assign_proto(proto: Any, name: str, val: Any) -> None:
    """Sets a field. A dict stands for a message, and one value for a list of one."""
    field = getattr(proto, name)
    items = val if isinstance(val, list | tuple) else [val]
    if not hasattr(field, "extend") and not isinstance(val, dict):
        setattr(proto, name, val)
        return
    for item in items:
        if not isinstance(item, dict):
            field.append(item)
            continue
        message = field.add() if hasattr(field, "extend") else field
        for key, value in item.items():
            assign_proto(message, key, value)


class _Writer:
    def __init__(self, names: dict[Top | Function, str]) -> None:
        self._names, self._counts = names, Counter[str]()
        self._net, self._written = caffe_pb2.NetParameter(), dict[Function, Any]()

    def write(self, *ends: Top | Function) -> Any:
        for end in ends:
            self._layer(end.fn if isinstance(end, Top) else end)
        return self._net

    def _layer(self, fn: Function) -> Any:
        if fn not in self._written:
            bottoms = [self._layer(top.fn).top[top.n] for top in fn.inputs]
            tops = bottoms if fn.in_place else [self._name(top, fn) for top in fn.tops]
            name = self._name(fn.tops[0] if fn.tops else fn, fn)
            layer = self._net.layer.add(name=name, type=fn.type_name, bottom=bottoms, top=tops)
            block = getattr(layer, _BLOCKS[fn.type_name]) if fn.type_name in _BLOCKS else layer
            for key, value in fn.params.items():
                is_own = key in block.DESCRIPTOR.fields_by_name and not key.endswith("param")
                assign_proto(block if is_own else layer, key, value)
            self._written[fn] = layer
        return self._written[fn]

    def _name(self, thing: Top | Function, fn: Function) -> str:
        if thing not in self._names:
            self._counts[fn.type_name] += 1
            self._names[thing] = f"{fn.type_name}{self._counts[fn.type_name]}"
        return self._names[thing]


class _Namespace:
    def __init__(self, find: Callable[[str], Any]) -> None:
        self._find = find

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return self._find(name)


def _add_layer(type_name: str, /, *inputs: Top, **fields: Any) -> Any:
    fn = Function(type_name, inputs, fields)
    return fn.tops[0] if len(fn.tops) == 1 else fn.tops or fn


# The block of each type of layer. Of two with one message, as Exp's, the first is BVLC's.
_BLOCKS = {
    field.message_type.name.removesuffix("Parameter"): field.name
    for field in reversed(caffe_pb2.LayerParameter.DESCRIPTOR.fields)
    if field.name.endswith("_param")
}
layers = _Namespace(lambda name: partial(_add_layer, name))
params = _Namespace(lambda name: getattr(caffe_pb2, f"{name}Parameter"))
