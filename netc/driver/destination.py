"""Where a build goes, for `-o` and for `Compiled.save`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from netc.driver.options import Options
from netc.support import files
from netc.support.settings import StrPath


class Destination(NamedTuple):
    path: Path  # what the target's `emit` gets
    typed: list[Path]  # the files that the user named, which may be replaced

    @classmethod
    def choose(
        cls, given: StrPath | None, options: Options, suffixes: Sequence[str], *, force: bool
    ) -> Destination:
        """Resolves `-o`. The first of `suffixes` is the default, and empty for a folder."""
        if not force:
            files.check_format(given, *suffixes)
        if suffixes[0] or given is None:
            path = files.output_path(given, options.reading.model.stem + suffixes[0])
        else:
            path = files.output_path(given, "")
        settings = options.settings
        # The target's own file options, such as the tuning file.
        named = [
            getattr(settings, name) for name, x in settings.declared().items() if x.holds_paths
        ]
        typed = [file for each in named for file in files.typed(each, ".json")]
        if not suffixes[0]:  # such a target takes the path for a file only if its suffix suits
            suffixes = [files.named_suffix(given)]
        return cls(path, [*files.typed(given, *suffixes), *typed])
