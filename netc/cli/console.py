"""Everything that goes to standard error."""

from __future__ import annotations

import argparse
import json
import os
import sys
import time
from typing import TYPE_CHECKING

from netc.support import files
from netc.support.diagnostics import Diagnostic, NetcError, Report, Severity, printable
from netc.support.settings import comma_separated

if TYPE_CHECKING:
    from netc.ir import Graph
    from netc.passes.manager import PassRun

_PATIENCE = 0.5  # seconds; work that is over sooner shows no progress
_BAR_WIDTH = 20
_ERASE_LINE = "\r\x1b[K"


def add_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("messages")
    group.add_argument("-q", "--quiet", action="store_true", help="print only errors and warnings")
    group.add_argument("--werror", action="store_true", help="treat warnings as errors")
    group.add_argument(
        "--accept",
        action="extend",
        type=comma_separated,
        default=[],
        metavar="CODE",
        help="make the warnings of this code notes, which `--werror` lets pass",
    )
    group.add_argument(
        "--diagnostics",
        choices=("text", "json"),
        default="text",
        help="json prints one object a line",
    )


class Console(Report):
    """A report that prints what it collects."""

    def __init__(self, args: argparse.Namespace) -> None:
        super().__init__()
        self.quiet: bool = getattr(args, "quiet", False)
        self.werror: bool = getattr(args, "werror", False)
        self.accepted: list[str] = getattr(args, "accept", [])
        self.as_json: bool = getattr(args, "diagnostics", "text") == "json"
        self._shown: set[Diagnostic] = set()
        self._start = time.monotonic()
        self._progress_line = ""

    def flush(self) -> None:
        """Prints the new diagnostics, or fails on an error. Call it before writing a result."""
        files.check_unchanged(files.mapped())
        if any(found.severity == "warning" and self._severity(found) == "error" for found in self):
            raise NetcError()
        self.stop_on_errors()
        self.show()

    def fail(self, failure: NetcError) -> int:
        self.add(failure)
        self.show()
        return 1

    def show(self) -> None:
        """Prints the new diagnostics, errors included, and erases the progress."""
        self.clear_progress()
        for diagnostic in self:
            if diagnostic not in self._shown:
                self._shown.add(diagnostic)
                self.print(diagnostic)

    def print(self, diagnostic: Diagnostic) -> None:
        diagnostic = diagnostic._replace(severity=self._severity(diagnostic))
        if self.quiet and diagnostic.severity == "note":
            return
        text = json.dumps(diagnostic.to_json()) if self.as_json else str(diagnostic)
        self.write(f"{text}\n" if "\n" in text else text)

    def _severity(self, diagnostic: Diagnostic) -> Severity:
        if diagnostic.severity != "warning":
            return diagnostic.severity
        if diagnostic.code in self.accepted:
            return "note"
        return "error" if self.werror else "warning"

    def say(self, *lines: str) -> None:
        """Prints lines for a person, unless `--quiet` or JSON was asked for."""
        if not (self.quiet or self.as_json):
            self.write("\n".join(map(printable, lines)))

    def write(self, text: str) -> None:
        self.clear_progress()
        print(text, file=sys.stderr)

    def progress(self, task: str, done: int = 0, total: int = 0) -> None:
        """Shows one line of progress on a terminal, which the next output erases."""
        is_wanted = not (self.quiet or self.as_json or os.environ.get("TERM") == "dumb")
        if is_wanted and time.monotonic() - self._start > _PATIENCE and sys.stderr.isatty():
            line = printable(f"{_bar(done, total)} {task} ..." if total else f"{task} ...")
            if line != self._progress_line:
                self._progress_line = line
                width = os.get_terminal_size(sys.stderr.fileno()).columns or 80
                print(_ERASE_LINE + line[: width - 1], end="", file=sys.stderr, flush=True)

    def watch(self, step: PassRun, graph: Graph) -> None:
        self.progress(f"compiling: `{step.name}` is done")

    def clear_progress(self) -> None:
        if self._progress_line:
            self._progress_line = ""
            print(_ERASE_LINE, end="", file=sys.stderr, flush=True)


def _bar(done: int, total: int) -> str:
    filled = "#" * (_BAR_WIDTH * done // total)
    return f"[{filled:-<{_BAR_WIDTH}}] {done}/{total}"
