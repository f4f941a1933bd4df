"""The Torch7 front end: a network that `torch.save` wrote to the IR. It always infers."""

from __future__ import annotations

from netc.formats.t7.reader import read_object
from netc.frontends.model import Model, SourceLayer
from netc.frontends.reading import Reading
from netc.frontends.t7 import boundary
from netc.frontends.t7.lower import INPUT, Lowerer
from netc.frontends.t7.module import Module, Network
from netc.frontends.versions import needed_for
from netc.ir import DType, Graph, Tensor
from netc.ir.requirements import Requirement
from netc.passes.simplify.dead_code import remove_unused
from netc.support import files
from netc.support.diagnostics import Report, error
from netc.support.source import Source, Span

_MOST_NAMED = 20


def read(options: Reading, report: Report) -> Model:
    if options.weights:
        raise error("bad-option", "a Torch7 file holds its own weights, so it takes no `-w`")
    path, graph = options.model, Graph(options.model.stem)
    root = boundary.find_network(read_object(path), path)
    network = Network(graph, Span(Source(str(path))), len(files.view(path)))
    module, lowerer = Module(root, (), network), Lowerer(network)
    x = lowerer.add_input(Tensor(DType.FLOAT32, boundary.input_shape(module, options)))
    outputs = boundary.choose_outputs(lowerer.run(module, x), lowerer, options)

    layers, _ = needed_for((view.current for view in outputs.values()), lowerer.layers)
    _report_faults(layers, lowerer, report)
    for name, view in outputs.items():
        if lowerer.is_lowered(view):
            lowerer.add_output(name, view)
    remove_unused(graph)
    graph.requirements = tuple(
        Requirement(*each, layer.origin)
        for layer in layers
        for each in lowerer.assumed.get(layer.tops[0], ())
    )
    return Model(graph, layers, path, [path])


def _report_faults(layers: list[SourceLayer], lowerer: Lowerer, report: Report) -> None:
    unknown = [layer for layer in layers if not layer.supported]
    if unknown:
        firsts: dict[str, str] = {}
        for layer in unknown:
            firsts.setdefault(layer.origin.type, str(lowerer.modules[layer.tops[0]]))
        message = f"netc does not know {', '.join([*firsts.values()][:_MOST_NAMED])}"
        before = ",".join(blob.name for blob in unknown[0].bottoms if blob.name != INPUT)
        advice = f"stop before the first with `--outputs {before}`" if before else ""
        report.add(error("unknown-layer", message, lowerer.network.file, help=advice))
    report.add(*(lowerer.faults[top] for _, _, (top,), *_ in layers if top in lowerer.faults))
