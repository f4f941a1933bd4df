"""Everything that a user can choose. The command line and `netc.compile` both end here."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from netc.frontends.reading import Reading
from netc.passes import Build
from netc.passes.edits import Edits
from netc.support.diagnostics import error, listing, suggest
from netc.support.settings import Option, Settings, normalised, option
from netc.targets import TARGETS, settings_of
from netc.targets.settings import TargetSettings


@dataclass(frozen=True, kw_only=True)
class TargetChoice(Settings):
    title = TargetSettings.title

    target: str = option(
        "onnx",
        "--target",
        choices=TARGETS,
        help="what to compile to (default: onnx, or what `-o` implies; for `run`, NumPy)",
    )


NETWORK_GROUPS: tuple[type[Settings], ...] = (Reading, Edits)
TARGET_GROUPS: tuple[type[Settings], ...] = (TargetChoice, *map(settings_of, TARGETS))


def declared_in(*groups: type[Settings]) -> dict[str, Option]:
    return {name: each for group in groups for name, each in group.declared().items()}


DECLARED = declared_in(*NETWORK_GROUPS, Build, *TARGET_GROUPS)


@dataclass(frozen=True)
class Options:
    reading: Reading
    build: Build
    settings: TargetSettings

    @classmethod
    def of(cls, **keywords: Any) -> Options:
        """From flat keywords, each of which is a field of one of the groups."""
        if unknown := [name for name in keywords if name not in DECLARED]:
            message = f"there is no option {listing(unknown)}"
            raise error("bad-option", message, help=suggest(unknown[0], DECLARED))
        target = TargetChoice.take(keywords).target
        options = cls(
            Reading.take(keywords, edits=Edits.take(keywords)),
            Build.take(keywords),
            settings_of(target).take(keywords),
        )
        taken = options.keywords()
        for name, value in keywords.items():
            declared = DECLARED[name]
            if name not in taken and normalised(name, declared, value) != declared.default:
                message = f"`{declared.flags[-1]}` does not apply to the target `{target}`"
                raise error("bad-option", message)
        return options

    @property
    def edits(self) -> Edits:
        return self.reading.edits

    @property
    def target(self) -> str:
        return self.settings.name

    def keywords(self) -> dict[str, Any]:
        """The flat keywords that give these options again."""
        network = self.reading.keywords() | self.edits.keywords()
        return network | {"target": self.target} | self.build.keywords() | self.settings.keywords()

    def replace(self, **keywords: Any) -> Options:
        return Options.of(**self.keywords() | keywords)

    def recorded(self) -> Options:
        """Without what asks for a measurement, so that another build gives the same bytes."""
        kept = {name: x for name, x in self.keywords().items() if DECLARED[name].is_recorded}
        return Options.of(**kept)
