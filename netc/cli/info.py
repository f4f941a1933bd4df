"""`netc info`."""

from __future__ import annotations

import argparse
import json
from typing import TYPE_CHECKING, Any

from netc.cli import flags
from netc.cli.console import Console
from netc.cli.table import format_bytes, format_count, format_table
from netc.support.diagnostics import counted, listing, printable

if TYPE_CHECKING:
    from netc.ir import Shape
    from netc.tools.info import Cost, Row, Survey


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    flags.add_model(parser)


def main(args: argparse.Namespace, console: Console) -> int:
    from netc.driver.outline import Outline
    from netc.tools.info import Survey

    options = flags.options(args, target="ir")
    outline = Outline.read(options)
    survey = Survey.of(outline)
    document, paragraphs = _to_json(survey), [_table(survey), _totals(survey)]
    if options.reading.model.suffix == ".t7ios":
        from netc.frontends import t7ios

        document["records"] = t7ios.describe(options.reading.model)
        paragraphs.insert(0, t7ios.listing(options.reading.model))
    console.clear_progress()
    print(json.dumps(document, indent=2) if args.json else "\n\n".join(paragraphs), flush=True)
    console.extend(outline.remarks)
    return 0


def _table(survey: Survey) -> str:
    rows = [["layer", "type", "tops", "shapes", "parameters", "FLOPs", "memory", ""]]
    for row in survey.rows:
        tops = ", ".join(top.name for top in row.layer.tops)
        shapes = ", ".join(map(_shape, row.shapes))
        mark = "" if row.is_supported else "UNSUPPORTED"
        rows.append([*row.layer.origin[:2], tops, shapes, *_figures(row.cost), mark])
    return format_table(rows, right=(4, 5, 6))


def _figures(cost: Cost | None) -> list[str]:
    if cost is None:
        return ["?"] * 3
    spellings = ("{:,}".format, format_count, format_bytes)
    return [
        "?" if number is None else spell(number) if number else "-"
        for spell, number in zip(spellings, cost, strict=True)
    ]


def _shape(shape: Shape | None) -> str:
    from netc.ir.types import describe

    return "?" if shape is None else describe(shape)


def _totals(survey: Survey) -> str:
    parameters, flops, memory = _figures(survey.total)
    unknown = sum(row.cost is None for row in survey.rows)
    unsupported = dict.fromkeys(r.layer.origin.type for r in survey.rows if not r.is_supported)
    sizes = ", ".join(f"{name} = {size}" for name, size in survey.assumed.items())
    rows = [
        ("name", survey.name),
        ("weights", str(survey.weights or "none")),
        ("layers", f"{len(survey.rows):,}"),
        ("unsupported", listing(unsupported, 100)),
        ("parameters", f"{parameters} ({format_bytes(4 * survey.total.parameters)})"),
        ("FLOPs", flops),
        ("memory", f"{memory} in all blobs"),
        ("counted for", sizes),
        ("not counted", f"{counted(unknown, 'layer')} of unknown shape" * bool(unknown)),
    ]
    if unknown == len(survey.rows):
        del rows[4:8]
    if survey.total.flops is None:
        rows[5:7] = [("FLOPs", "depend on the input's size; give numbers in `--input-shape`")]
    return "\n".join(f"{key:>11}  {printable(text)}" for key, text in rows if text)


def _to_json(survey: Survey) -> dict[str, Any]:
    return {
        "version": 1,
        "name": survey.name,
        "weights": survey.weights and str(survey.weights),
        "inputs": {name: _dims(shape) for name, shape in survey.inputs.items()},
        "outputs": {name: _dims(shape) for name, shape in survey.outputs.items()},
        "assumed": survey.assumed,
        "layers": [*map(_layer_to_json, survey.rows)],
        "total": survey.total._asdict(),
    }


def _layer_to_json(row: Row) -> dict[str, Any]:
    layer = row.layer
    return {
        "name": layer.origin.layer,
        "type": layer.origin.type,
        "supported": row.is_supported,
        "bottoms": [blob.name for blob in layer.bottoms],
        "tops": [blob.name for blob in layer.tops],
        "shapes": [*map(_dims, row.shapes)],
        **(row.cost._asdict() if row.cost else dict.fromkeys(("parameters", "flops", "memory"))),
    }


def _dims(shape: Shape | None) -> list[int | str] | None:
    from netc.ir.types import plain_shape

    return None if shape is None else list(plain_shape(shape))
