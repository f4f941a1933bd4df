"""What netc tells the user: held as data, rendered as text or JSON."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Literal, NamedTuple

from netc.source import Span

Severity = Literal["error", "warning", "note"]

_EXCERPT_WIDTH = 100


class Label(NamedTuple):
    span: Span
    text: str = ""


class Diagnostic(NamedTuple):
    """`code` is stable and names the fault. `message` stands alone, without the excerpt."""

    severity: Severity
    code: str
    message: str
    span: Span | None = None
    label: str = ""
    related: tuple[Label, ...] = ()
    help: str = ""

    def __str__(self) -> str:
        lines = [f"{self.severity}[{self.code}]: {self.message}"]
        marks = [(label, "-") for label in self.related]
        if self.span:
            marks.insert(0, (Label(self.span, self.label), "^"))
        positions = (label.span.position for label, _ in marks)
        margin = " " * max((len(str(at[0])) for at in positions if at), default=1)
        for label, mark in marks:
            lines += _excerpt(label, mark, margin)
        if self.help:
            lines.append(f"{margin} = help: {self.help}")
        return "\n".join(map(printable, lines))

    def to_json(self) -> dict[str, object]:
        return {
            "severity": self.severity,
            "code": self.code,
            "message": self.message,
            **(_location(Label(self.span, self.label)) if self.span else {}),
            "related": [_location(label) for label in self.related],
            "help": self.help,
        }


class NetcError(Exception):
    """The one exception that netc raises for bad input. `diagnostics` says what and where."""

    def __init__(self, *diagnostics: Diagnostic) -> None:
        super().__init__(*diagnostics)
        self.diagnostics = diagnostics

    def __str__(self) -> str:
        return "\n\n".join(map(str, self.diagnostics))


def error(
    code: str,
    message: str,
    span: Span | None = None,
    *,
    label: str = "",
    related: Sequence[Label] = (),
    help: str = "",
) -> NetcError:
    return NetcError(Diagnostic("error", code, message, span, label, tuple(related), help))


class Report:
    """Collects diagnostics, so that one run shows every independent fault."""

    def __init__(self) -> None:
        self._seen: dict[Diagnostic, None] = {}

    def __iter__(self) -> Iterator[Diagnostic]:
        return iter(self._seen)

    @property
    def has_errors(self) -> bool:
        return any(diagnostic.severity == "error" for diagnostic in self)

    def add(self, *failures: NetcError) -> None:
        for failure in failures:
            self.extend(failure.diagnostics)

    def extend(self, diagnostics: Iterable[Diagnostic]) -> None:
        self._seen.update(dict.fromkeys(diagnostics))

    def warn(self, code: str, message: str, span: Span | None = None, *, help: str = "") -> None:
        self._seen[Diagnostic("warning", code, message, span, help=help)] = None

    def note(self, code: str, message: str, span: Span | None = None, *, help: str = "") -> None:
        self._seen[Diagnostic("note", code, message, span, help=help)] = None

    def progress(self, task: str, done: int = 0, total: int = 0) -> None:
        """Long work says what it is doing. Only the command line shows it, on a terminal."""

    @contextmanager
    def recover(self) -> Iterator[None]:
        """Records a failure of the block and carries on after it."""
        try:
            yield
        except NetcError as failure:
            self.add(failure)

    def stop_on_errors(self) -> None:
        if self.has_errors:
            raise NetcError(*self)


def suggest(word: str, choices: Iterable[str]) -> str:
    """A help line that offers the closest of `choices`, or nothing where none is close."""
    from difflib import get_close_matches

    spellings = {choice.lower(): choice for choice in choices}
    close = get_close_matches(word.lower(), spellings, n=1, cutoff=0.65)
    return f"did you mean `{spellings[close[0]]}`?" if close else ""


def listing(names: Iterable[str], most: int = 8) -> str:
    """Names for a message: `a`, `b` and `c`."""
    items = [f"`{name}`" for name in names]
    if len(items) > most:
        items[most:] = [f"{len(items) - most} more"]
    return " and ".join(filter(None, (", ".join(items[:-1]), *items[-1:])))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def printable(text: str) -> str:
    """Names come from the model, so they must not reach a terminal as control characters."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def _excerpt(label: Label, mark: str, margin: str) -> list[str]:
    span = label.span
    header = f"{margin}--> {span}"
    if span.position is None:
        return [f"{header}: {label.text}" if label.text else header]
    number, column = span.position
    line = span.source.lines[number - 1].rstrip("\r").replace("\t", " ")
    first = max(column - 1 - _EXCERPT_WIDTH // 2, 0) if len(line) > _EXCERPT_WIDTH else 0
    shown, column = line[first : first + _EXCERPT_WIDTH], column - 1 - first
    indent = len(printable(shown[:column]))
    width = len(printable(shown[column : column + span.end - span.start]))
    return [
        header,
        f"{margin} |",
        f"{number:>{len(margin)}} | {shown}",
        f"{margin} | {' ' * indent}{mark * max(width, 1)} {label.text}".rstrip(),
    ]


def _location(label: Label) -> dict[str, object]:
    line, column = label.span.position or (None, None)
    return {"file": label.span.source.name, "line": line, "column": column, "label": label.text}
