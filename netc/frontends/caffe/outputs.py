"""What `--outputs` asks for: a blob after its last in-place layer, or what one layer wrote."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from netc.frontends.caffe.wiring import Step, Wiring
from netc.ir import Blob
from netc.support.diagnostics import Report, error, suggest

LAYER_PREFIX = "layer:"


def resolve_outputs(names: Sequence[str], wiring: Wiring, report: Report) -> list[tuple[str, Blob]]:
    """Each output's name and blob. A name that both a blob and a layer have is the blob's."""
    tops = dict(layer_tops(wiring.steps))
    found = []
    for name in dict.fromkeys(names):
        layer = name if name in tops else name.removeprefix(LAYER_PREFIX)
        if name in wiring.latest:
            found.append((name, wiring.latest[name]))
        elif layer in tops:
            found.append((layer, tops[layer]))
        else:
            what = "no blob and no layer with a top" if layer == name else "no layer with a top"
            advice = suggest(layer, [*tops, *wiring.latest] if layer == name else tops)
            message = f"`--outputs` names `{layer}`, which is {what} in the net"
            report.add(error("unknown-blob", message, help=advice))
    return found


def layer_tops(steps: Sequence[Step]) -> Iterator[tuple[str, Blob]]:
    """As OpenCV names them: `slice`, `slice.1`, and `relu_1` for the second layer called `relu`."""
    repeats: dict[str, int] = {}
    own_names = {step.layer.name for step in steps}
    for step in steps:
        repeat = repeats[step.layer.name] = repeats.get(step.layer.name, -1) + 1
        layer = f"{step.layer.name}_{repeat}" if repeat else step.layer.name
        for index, top in enumerate(step.tops):
            name = f"{layer}.{index}" if index else layer
            if name not in own_names or not (repeat or index):
                yield name, top
