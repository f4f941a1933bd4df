"""What netc tells the user: held as data, rendered as text or JSON."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Literal, NamedTuple

from netc.support.source import Span

Severity = Literal["error", "warning", "note"]

_EXCERPT_WIDTH = 100
_NEAR_LINES = 5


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
        labels = [Label(self.span, self.label), *self.related] if self.span else self.related
        positions = (label.span.position for label in labels)
        margin = " " * max((len(str(at[0])) for at in positions if at), default=1)
        for neighbours in _neighbourhoods(labels):
            lines += _excerpt(neighbours, self.span, margin)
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


def _neighbourhoods(labels: Sequence[Label]) -> list[list[Label]]:
    """Labels that are near enough to share an excerpt. The first of each gives its address."""
    groups: list[list[Label]] = []
    for label in labels:
        if groups and _are_near(groups[-1][0].span, label.span):
            groups[-1].append(label)
        else:
            groups.append([label])
    return groups


def _are_near(a: Span, b: Span) -> bool:
    if a.source is not b.source or a.position is None or b.position is None:
        return False
    return abs(a.position[0] - b.position[0]) <= _NEAR_LINES


def _excerpt(labels: list[Label], primary: Span | None, margin: str) -> Iterator[str]:
    span, text = labels[0]
    if span.position is None:
        yield f"{margin}--> {span}" + f": {text}" * bool(text)
        return
    yield from (f"{margin}--> {span}", f"{margin} |")
    last = None
    for span, text in sorted(labels, key=lambda label: label.span.start):
        number, shown, indent, width = _quote(span)
        if last != (number, shown):
            yield f"{number:>{len(margin)}} | {shown}".rstrip()
        marks = ("^" if span == primary else "-") * max(width, 1)
        yield f"{margin} | {' ' * indent}{marks} {text}".rstrip()
        last = number, shown


def _quote(span: Span) -> tuple[int, str, int, int]:
    """A span's line number, that line cut to fit, and the span's indent and width in it."""
    number, column = span.source.position(span.start)
    line = span.source.lines[number - 1].rstrip("\r").replace("\t", " ")
    first = max(min(column - 1 - _EXCERPT_WIDTH // 2, len(line) - _EXCERPT_WIDTH), 0)
    first *= column + span.end - span.start > _EXCERPT_WIDTH
    stop, lead = first + _EXCERPT_WIDTH, "..." * bool(first)
    before = lead + line[first : column - 1]
    marked = line[column - 1 : min(column - 1 + span.end - span.start, stop)]
    shown = lead + line[first:stop] + "..." * (stop < len(line))
    return number, shown, len(printable(before)), len(printable(marked))


def _location(label: Label) -> dict[str, object]:
    line, column = label.span.position or (None, None)
    return {"file": label.span.source.name, "line": line, "column": column, "label": label.text}
