"""Where the marks of the plot lie: the error of each blob, on a logarithmic axis."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

_LEFT, _RIGHT, _TOP, _BOTTOM = 52, 900, 12, 232
_LOWEST = -9  # the decade at which an exact result is drawn
_NAMED_LAYERS = 12


def layers(comparisons: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The blobs that any comparison has, in order, each with its entry in every one."""
    rows: dict[int, dict[str, Any]] = {}
    for title, comparison in comparisons.items():
        for blob in comparison["blobs"]:
            rows.setdefault(blob["position"], {**blob, "by_title": {}})["by_title"][title] = blob
    return [rows[position] for position in sorted(rows)]


def plot(comparisons: Mapping[str, Any]) -> dict[str, Any]:
    rows = layers(comparisons)
    step = (_RIGHT - _LEFT) / max(len(rows), 1)
    across = {row["position"]: round(_LEFT + (i + 0.5) * step, 1) for i, row in enumerate(rows)}
    tolerances = {comparison["tolerance"] for comparison in comparisons.values()}
    errors = [blob["error"] for each in comparisons.values() for blob in each["blobs"]]
    decades = [math.log10(size) for size in (*tolerances, *errors) if size]
    low = max(math.floor(min(decades) - 0.5), _LOWEST)
    high = max(min(math.ceil(max(decades) + 0.2), 3), low + 1)

    def down(error: float | None) -> float:
        decade = high if error is None else math.log10(max(error, 10.0**low))
        return round(_BOTTOM - (min(decade, high) - low) / (high - low) * (_BOTTOM - _TOP), 1)

    named = rows[:: math.ceil(len(rows) / _NAMED_LAYERS) or 1]
    return {
        "left": _LEFT,
        "right": _RIGHT,
        "bottom": _BOTTOM,
        "decades": [(decade, down(10.0**decade)) for decade in range(low, high + 1)],
        "tolerances": [(tolerance, down(tolerance)) for tolerance in sorted(tolerances)],
        "names": [(row["layer"], across[row["position"]]) for row in named],
        "series": {
            title: [(across[blob["position"]], down(blob["error"]), blob) for blob in each["blobs"]]
            for title, each in comparisons.items()
        },
    }
