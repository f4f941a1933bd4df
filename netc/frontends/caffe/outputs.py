"""What `--outputs` asks for: a blob after its last in-place layer, or what one layer wrote."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence

from netc.frontends.caffe.wiring import WiredLayer, Wiring
from netc.ir import Blob
from netc.support.diagnostics import Report, error, suggest
from netc.support.names import Namer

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


def layer_tops(steps: Sequence[WiredLayer]) -> Iterable[tuple[str, Blob]]:
    return named_tops([(step.layer.name, step.tops) for step in steps]).items()


def named_tops(layers: Sequence[tuple[str, Sequence[Blob]]]) -> dict[str, Blob]:
    """Every top by the name of its layer. Further tops are `slice.1`, `slice.2` and so on."""
    names = distinct_names([name for name, _ in layers])
    fresh = Namer(names)
    return {
        fresh(f"{name}.{index}") if index else name: top
        for name, (_, tops) in zip(names, layers, strict=True)
        for index, top in enumerate(tops)
    }


def distinct_names(names: Sequence[str]) -> list[str]:
    """Numbers repeated names as OpenCV does: the second `relu` is `relu_1`."""
    fresh, repeats, distinct = Namer(names), Counter[str](), []
    for name in names:
        distinct.append(fresh(f"{name}_{repeats[name]}") if repeats[name] else name)
        repeats[name] += 1
    return distinct
