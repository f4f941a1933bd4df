"""Everything that goes to standard error."""

from __future__ import annotations

import argparse
import json
import sys

from netc.diagnostics import Diagnostic, NetcError, Report, printable


def add_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("messages")
    group.add_argument("-q", "--quiet", action="store_true", help="print only errors and warnings")
    group.add_argument("--werror", action="store_true", help="treat warnings as errors")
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
        self.as_json: bool = getattr(args, "diagnostics", "text") == "json"
        self._shown: set[Diagnostic] = set()

    def flush(self) -> None:
        """Prints what is new. Call it before writing a result, which `--werror` may forbid."""
        if self.werror and any(diagnostic.severity == "warning" for diagnostic in self):
            raise NetcError()
        self.stop_on_errors()
        self._show()

    def fail(self, failure: NetcError) -> int:
        self.add(failure)
        self._show()
        return 1

    def say(self, *lines: str) -> None:
        """Words for a person, which a script can do without."""
        if not (self.quiet or self.as_json):
            print("\n".join(map(printable, lines)), file=sys.stderr)

    def _show(self) -> None:
        for diagnostic in self:
            if diagnostic in self._shown or (self.quiet and diagnostic.severity == "note"):
                continue
            self._shown.add(diagnostic)
            if self.werror and diagnostic.severity == "warning":
                diagnostic = diagnostic._replace(severity="error")
            text = json.dumps(diagnostic.to_json()) if self.as_json else str(diagnostic)
            print(text, end="\n\n" if "\n" in text else "\n", file=sys.stderr)
