"""Groups of options. Each field declares its flag, so nothing else has to list the options."""

from __future__ import annotations

import operator
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias, TypeVar

from netc.support.diagnostics import error, listing, suggest

StrPath: TypeAlias = str | os.PathLike[str]
T = TypeVar("T")


class Option(NamedTuple):
    """What the command line and the stored formats need to know of a field."""

    default: Any
    flags: tuple[str, ...]  # none for a positional argument
    parser: Mapping[str, Any]  # the keywords of argparse's `add_argument`
    normalise: Callable[[Any], Any] | None
    holds_paths: bool  # they are stored relative to the file that holds them
    is_recorded: bool  # in golden sets


def option(
    default: T,
    *flags: str,
    normalise: Callable[[Any], Any] | None = None,
    holds_paths: bool = False,
    is_recorded: bool = True,
    **parser: Any,
) -> T:
    """A field of `Settings`. `normalise` evens out the forms in which Python may give its value."""
    declared = Option(default, flags, parser, normalise, holds_paths, is_recorded)
    return field(default_factory=lambda: default, metadata={"option": declared})


@dataclass(frozen=True, kw_only=True)
class Settings:
    title: ClassVar[str]  # of its part of `--help-all`

    @classmethod
    def declared(cls) -> dict[str, Option]:
        return {each.name: each.metadata["option"] for each in fields(cls) if each.metadata}

    @classmethod
    def take(cls, keywords: Mapping[str, Any], **others: Any) -> Self:
        """Makes the group from those of `keywords` that are its fields."""
        own = {name: keywords[name] for name in cls.declared() if name in keywords}
        return cls(**own, **others)

    def keywords(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.declared()}

    def __post_init__(self) -> None:
        for name, declared in self.declared().items():
            object.__setattr__(self, name, normalised(name, declared, getattr(self, name)))


def normalised(name: str, declared: Option, value: Any) -> Any:
    if value is None and declared.default is None:
        return None
    if (choices := declared.parser.get("choices")) and value not in choices:
        words = [str(choice) for choice in choices]
        message = f"`{name}` is one of {listing(words)}, not {value!r}"
        raise error("bad-option", message, help=suggest(str(value), words))
    try:
        value = (declared.normalise or partial(_as_its_flag_gives, declared))(value)
    except (TypeError, ValueError):
        raise error("bad-option", f"`{name}` cannot be {value!r}") from None
    if declared.holds_paths:
        for path in value.values() if isinstance(value, Mapping) else [value]:
            check_path(path)
    return value


def check_path(path: object) -> None:
    """Refuses a path with a NUL in it, for which Python would raise ValueError."""
    if isinstance(path, str | os.PathLike) and "\0" in os.fspath(path):
        raise error("bad-option", f"the path `{path}` has a NUL character in it")


def _as_its_flag_gives(declared: Option, value: Any) -> Any:
    """Checks a keyword against its flag's type, so that `deploy="no"` is not taken for yes."""
    parser = declared.parser
    if parser.get("type") is int:
        return operator.index(value)
    if parser.get("action") == "store_true":
        if value not in (False, True, None):
            raise TypeError
        return bool(value)
    if "type" not in parser and "action" not in parser and not isinstance(value, str):
        raise TypeError
    return value


def as_tuple(value: StrPath | Iterable[Any]) -> tuple[Any, ...]:
    """Makes a tuple of names. A lone name becomes a tuple of one, and not its letters."""
    names = (value,) if isinstance(value, str | os.PathLike) else tuple(value)
    if not all(isinstance(name, str | os.PathLike) for name in names):
        raise TypeError
    return names


def comma_separated(text: str) -> list[str]:
    return [name for name in text.split(",") if name]
