"""Reads the keys of a section as Darknet does, and reports those that netc would not honour."""

from __future__ import annotations

import re
from collections.abc import Collection

from netc.grammar.cfg import Option, Section
from netc.ir.types import FLT_MAX
from netc.support import limits
from netc.support.diagnostics import NetcError, Report, error, suggest

_INTEGER = re.compile(r"[-+]?[0-9]{1,30}")
_REAL = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")

# Keys that change the answer in ways that netc lacks, each with the value at which it does not.
_UNSUPPORTED = {
    **dict.fromkeys(("xnor", "binary", "bin_output", "flipped", "antialiasing", "coordconv"), "0"),
    **dict.fromkeys(("dontload", "dontloadscales", "numload", "reverse", "scale_wh"), "0"),
    **dict.fromkeys(("maxpool_depth", "maxpool_zero_nonmax", "spatial"), "0"),
    **dict.fromkeys(("classfix", "background", "extra", "flatten"), "0"),
    **dict.fromkeys(("weights_type", "weights_normalization"), "none"),
    **dict.fromkeys(("share_index", "tree"), ""),
}
# Keys for training, or for Darknet's own suppression and tracking.
_IGNORED = re.compile(
    r"\w+_(thresh|normalizer|scale|loss)|dropblock\w*|(track|dets)_\w+"
    r"|stopbackward|onlyforward|learning_rate|dont_update|burnin_update|train_only_bn|dontsave|clip"
    r"|assisted_excitation|grad_centr|sway|rotate|stretch|stretch_sway|angle|dot|(wait_)?stream"
    r"|probability|jitter|random|resize|max|max_delta|rescore|bias_match|absolute|log|sqrt|map"
    r"|objectness_smooth|label_smooth_eps|counters_per_class|iou_thresh_kind|show_details"
    r"|nms_kind|beta_nms|embedding_layer|noloss|smooth|truth"
)


class Keys:
    """The options of a section. Of a repeated key the first counts, and an empty one is absent."""

    def __init__(self, section: Section, dropped: Collection[str] = ()) -> None:
        self.section = section
        options = (x for x in reversed(section.options) if x.value and x.key not in dropped)
        self._options = {option.key: option for option in options}
        self._asked: set[str] = set()

    def word(self, key: str, default: str) -> str:
        option = self._find(key)
        return option.value if option else default

    def flag(self, key: str) -> bool:
        return self.integer(key, 0, least=-limits.BLOB_ELEMENTS) != 0

    def integer(self, key: str, default: int | None = None, *, least: int = 1) -> int:
        if default is not None and not self._find(key):
            return default
        value = int(self._leading(_INTEGER, key, self._required(key)))
        if not least <= value <= limits.BLOB_ELEMENTS:
            raise self.error(f"needs `{key}` to be from {least} to {limits.BLOB_ELEMENTS:,}", key)
        return value

    def real(self, key: str, default: float) -> float:
        if not (option := self._find(key)):
            return default
        if re.match(r"-?\d+,\d", option.value):
            raise self.error(f"has a comma in `{key}`, where a decimal needs a point", key)
        return self._finite(key, option.value)

    def integers(self, key: str) -> list[int]:
        return [int(self._leading(_INTEGER, key, item)) for item in self._items(key)]

    def reals(self, key: str) -> list[float]:
        return [self._finite(key, item) for item in self._items(key, may_trail=True)]

    def has(self, key: str) -> bool:
        return self._find(key) is not None

    def ignore(self, *keys: str) -> None:
        self._asked.update(keys)

    def refuse_unsupported(self) -> None:
        for key, option in self._options.items():
            neutral = _UNSUPPORTED.get(key)
            if neutral is not None and re.split("[#;]", option.value)[0] != neutral:
                predicate = f"has `{key}`, which changes the answer in a way that netc lacks"
                raise self.error(predicate, key, code="unsupported")

    def warn_of_unread(self, report: Report) -> None:
        for key, option in reversed(self._options.items()):
            if not (key in self._asked or key in _UNSUPPORTED or _IGNORED.fullmatch(key)):
                message = f"Darknet ignores `{key}` in `[{self.section.name}]`, and so does netc"
                advice = suggest(key, sorted(self._asked))
                report.warn("unused-field", message, option.span, help=advice)

    def error(
        self, predicate: str, key: str = "", *, code: str = "bad-parameter", help: str = ""
    ) -> NetcError:
        """An error about the section that points at `key`, or else at the section's name."""
        span = self._options[key].span if key in self._options else self.section.span
        return error(code, f"`[{self.section.name}]` {predicate}", span, help=help)

    def _find(self, key: str) -> Option | None:
        self._asked.add(key)
        return self._options.get(key)

    def _required(self, key: str) -> str:
        if option := self._find(key):
            return option.value
        raise self.error(f"needs `{key}`")

    def _items(self, key: str, *, may_trail: bool = False) -> list[str]:
        text, _, remark = self._required(key).partition("#")
        if "," in remark and key in ("layers", "from"):
            predicate = f"has a comma in the remark after `{key}`, at which Darknet reads on"
            raise self.error(predicate, key, help="move the remark to a line of its own")
        return (text.rstrip(",") if may_trail else text).split(",")

    def _finite(self, key: str, text: str) -> float:
        value = float(self._leading(_REAL, key, text))
        if abs(value) > FLT_MAX:
            raise self.error(f"has a number in `{key}` that float32 cannot hold", key)
        return value

    def _leading(self, number: re.Pattern[str], key: str, text: str) -> str:
        """The number that `text` starts with. Where there is none, Darknet would take 0."""
        if found := number.match(text):
            return found[0]
        what = f"`{text[:40]}`" if text else "an empty item"
        raise self.error(f"needs a number in `{key}`, but has {what}", key, code="bad-value")
