"""Errors and warnings for a program that was written for another library."""

from __future__ import annotations

import inspect
import re
import warnings
from collections.abc import Callable, Iterable, Mapping
from functools import cache, wraps
from typing import Any, NamedTuple, ParamSpec, TypeVar

from netc.driver.options import DECLARED
from netc.support.diagnostics import Diagnostic, NetcError
from netc.tools.standin.source import KEYWORDS

P = ParamSpec("P")
T = TypeVar("T")

_FLAG = re.compile(r"`(--[\w-]+|-w|-O\d)(?: ([^`]*))?`")
# Here the shapes are those of the caller's arrays.
_KEYWORD_OF = {DECLARED[name].flags[-1]: name for name in KEYWORDS if name != "input_shapes"}


def warn(message: str) -> None:
    """Issues a Python warning at the line of the caller's own code."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] == "netc":
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)


class Wording(NamedTuple):
    """How a stand-in words and raises diagnostics: with keywords in place of flags."""

    advice: Mapping[str, str]  # by code, in place of a help line that names a flag
    base: Callable[[], type[Exception]]  # gives the other library's class of exceptions

    def warn(self, diagnostics: Iterable[Diagnostic]) -> None:
        for found in diagnostics:
            if found.severity == "warning":
                warn(str(self._reworded(found)))

    def function(self, function: Callable[P, T]) -> Callable[P, T]:
        """Decorates a function, so that its `NetcError` is reworded and is also a `base`."""

        @wraps(function)
        def wrapper(*args: P.args, **kwargs: P.kwargs) -> T:
            try:
                return function(*args, **kwargs)
            except NetcError as failure:
                errors = [found for found in failure.diagnostics if found.severity == "error"]
                raise _error_of(self.base(), *map(self._reworded, errors)) from failure.__cause__

        return wrapper

    def methods(self, cls: type[T]) -> type[T]:
        """Decorates the constructor and each public method of a class, as `function` does."""
        for name, member in list(vars(cls).items()):
            if inspect.isfunction(member) and (name == "__init__" or not name.startswith("_")):
                setattr(cls, name, self.function(member))
        return cls

    def _reworded(self, found: Diagnostic) -> Diagnostic:
        message = _FLAG.sub(_keyword, found.message.replace("`--set-blob`", "the program"))
        help = _FLAG.search(found.help) and self.advice.get(found.code)
        label = _servable(found.label)
        return found._replace(message=message, label=label, help=help or _servable(found.help))


def _error_of(base: type[Exception], *diagnostics: Diagnostic) -> NetcError:
    """Returns a `NetcError` that `except base` also catches."""
    return _joined(base)(*diagnostics)  # type: ignore[arg-type]


@cache
def _joined(base: type[Exception]) -> type[NetcError]:
    def reduce(self: NetcError) -> tuple[Any, ...]:  # so that it can leave a worker process
        return _error_of, (base, *self.diagnostics)

    members = {"__module__": "netc", "__reduce__": reduce}
    members |= dict.fromkeys(("err", "msg"), property(str))  # as `cv2.error` has
    return type("NetcError", (NetcError, base), members)


def _servable(text: str) -> str:
    """Returns the clauses whose flags all have keywords, with those keywords."""
    clauses = text.split("; ")
    kept = [x for x in clauses if all(flag in _KEYWORD_OF for flag, _ in _FLAG.findall(x))]
    return _FLAG.sub(_keyword, "; ".join(kept))


def _keyword(match: re.Match[str]) -> str:
    flag, value = match.groups()
    if (name := _KEYWORD_OF.get(flag)) is None:
        return "`input_shapes`" if flag == "--input-shape" else match[0]
    if DECLARED[name].default is False:
        return f"`{name}=True`"
    return f'`{name}="{value}"`' if value and name != "proposal" else f"`{name}`"
