"""Running the user's Python. Whatever goes wrong in it becomes a diagnostic with its line."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

from netc.frontends.caffe.layer import Layer
from netc.ir import DType, ShapeError, Value
from netc.support import files
from netc.support.diagnostics import NetcError, error
from netc.support.source import Source, Span

ENTRY_POINT_GROUP = "netc.plugins"


def installed() -> list[str]:
    from importlib.metadata import entry_points

    return sorted({entry.module for entry in entry_points(group=ENTRY_POINT_GROUP)})


def load(plugin: str) -> dict[str, Any]:
    """The globals of a file or a module."""
    import runpy

    if Path(plugin).is_file():
        files.view(Path(plugin))  # so that a change to it from here on is noticed
    elif not plugin.endswith(".py"):
        return vars(import_module(plugin))
    return runpy.run_path(plugin)


def call(
    plugin: str, function: Callable[..., Any], layer: Layer, bottoms: Sequence[Value]
) -> list[Value]:
    with blaming(plugin, f"failed on {layer.origin}", (NetcError, ShapeError), layer.origin.span):
        result = function(layer, *bottoms)
        tops = list(result) if isinstance(result, list | tuple) else [result]
        for top in tops:
            if not isinstance(top, Value) or top.graph is not layer.graph:
                raise TypeError(f"it returned a `{type(top).__name__}`, not a value of this net")
        return [top.cast(DType.FLOAT32) for top in tops]


@contextmanager
def blaming(
    plugin: str, what: str, passing: tuple[type[Exception], ...] = (), span: Span | None = None
) -> Iterator[None]:
    try:
        yield
    except passing:
        raise
    except (Exception, SystemExit) as fault:
        message = f"the plug-in `{plugin}` {what}: {type(fault).__name__}: {fault}"
        raise error("plugin", message, _culprit(fault, plugin) or span) from fault


def _culprit(fault: BaseException, plugin: str) -> Span | None:
    """The last line of the plug-in's own code that was running."""
    from traceback import walk_tb

    places = [
        (frame.f_code.co_filename, line)
        for frame, line in walk_tb(fault.__traceback__)
        if plugin in (frame.f_code.co_filename, frame.f_globals.get("__name__"))
    ]
    if not places or not Path(name := places[-1][0]).is_file():
        return None
    return Source.decode(name, Path(name).read_bytes()).line_span(places[-1][1])
