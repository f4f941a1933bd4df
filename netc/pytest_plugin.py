"""Makes a test of each golden set that pytest comes across.

Every run of pytest imports this, so the compiler is imported only when there is a set to check.
"""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("netc")
    group.addoption(
        "--netc-update", action="store_true", help="accept changes to netc's golden sets"
    )
    group.addoption(
        "--netc-numbers-only", action="store_true", help="check golden sets on their numbers alone"
    )


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.File | None:
    if file_path.name != "golden.json":
        return None
    from netc.tools.golden.golden_set import is_set

    return _Index.from_parent(parent, path=file_path) if is_set(file_path.parent) else None


class _Index(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        yield _Check.from_parent(self, name="check")


class _Check(pytest.Item):
    def runtest(self) -> None:
        from netc.support.diagnostics import Report
        from netc.tools.golden.actions import check

        update = self.config.getoption("netc_update")
        numbers_only = self.config.getoption("netc_numbers_only") and not update
        outcome = check(self.path.parent, Report(), update=update, numbers_only=numbers_only)
        if outcome.faults or (outcome.changes and not update):
            paragraphs = [*map(str, outcome.changes + outcome.faults)]
            if not outcome.faults:
                paragraphs.append("if the change is meant, `--netc-update` accepts it")
            pytest.fail("\n\n".join(paragraphs), pytrace=False)

    def reportinfo(self) -> tuple[Path, None, str]:
        return self.path, None, f"golden set {self.path.parent.name}"
