"""The Darknet front end: a cfg and its weights to the IR."""

from __future__ import annotations

from pathlib import Path

from netc.formats.identify import read_checked
from netc.formats.safetensors import is_safetensors
from netc.frontends.darknet import weights
from netc.frontends.darknet.keys import Keys
from netc.frontends.darknet.network import INPUT, Network, SectionBuilder
from netc.frontends.darknet.sections import LOWERINGS, connected
from netc.frontends.model import Model, SourceLayer, check_outputs, requested_input
from netc.frontends.nearby import find_beside
from netc.frontends.reading import Reading
from netc.frontends.versions import needed_for
from netc.grammar.cfg import Section, parse_cfg
from netc.ir import Blob, Shape
from netc.ir.types import describe
from netc.passes.simplify.dead_code import remove_unused
from netc.support import limits
from netc.support.diagnostics import NetcError, Report, error, suggest
from netc.support.source import Source, Span

_SIZE_KEYS = ("channels", "height", "width")


def read(options: Reading, report: Report) -> Model:
    net, *sections = _read_sections(options.model)
    keys = Keys(net)
    shape = requested_input(INPUT, options.input_shapes) or _declared_shape(keys)
    if len(shape) != 4:
        message = f"a Darknet input has four axes, but `--input-shape` gives {describe(shape)}"
        raise error("shape-mismatch", message, help=f"write it as {INPUT}=1,3,416,416")
    network = trained = _lower(net, sections, shape, options)
    has_connected = any(LOWERINGS.get(section.name) is connected for section in sections)
    if options.input_shapes and has_connected and all(map(keys.has, _SIZE_KEYS)):
        trained = _lower(net, sections, _declared_shape(keys), options)  # as the file is laid out

    layers = _add_outputs(network, options)
    _report_faults(network, layers, report)
    if trained is not network:
        _report_faults(trained, layers, report)
    path = options.weights or find_beside(options.model, [weights.default_path(options.model).name])
    with report.recover():
        if path and not is_safetensors(path):  # the driver reads those
            weights.assign(network, weights.split_file(path, trained, options, report), report)
        weights.check_fillers(network)
        if not (path or report.has_errors) and any(layer.parameters for layer in layers):
            weights.report_untrained(trained, options, report)
    thresholds = {head.top.name: head.thresholds for head in network.heads.values()}
    files = [options.model, *filter(None, [path])]
    reserved = [*files[1:], weights.default_path(options.model)]
    return Model(network.graph, layers, path, files, reserved, region_thresholds=thresholds)


def _read_sections(path: Path) -> list[Section]:
    """Parses the cfg, which must have `[net]` and at least one more section."""
    if len(data := read_checked(path)) > limits.CFG_BYTES:
        limit = f"the limit of {limits.CFG_BYTES >> 20} MiB for a cfg"
        raise error("limit", f"`{path}` is past {limit}")
    source = Source.decode(str(path), data)
    sections = parse_cfg(source)
    if sections and sections[0].name not in ("net", "network"):
        raise error("syntax", "a cfg starts with `[net]`", sections[0].span)
    if len(sections) < 2:
        raise error("no-layers", f"`{path}` has no layers", Span(source))
    return sections


def _declared_shape(keys: Keys) -> Shape:
    for key in _SIZE_KEYS:
        if not keys.has(key):
            advice = f"add it, or pass `--input-shape {INPUT}=1,3,416,416` with the net's own sizes"
            if any(option.key.lower() == key != option.key for option in keys.section.options):
                advice = "Darknet reads keys only in lower case"
            raise keys.error(f"has no `{key}`", code="missing-shape", help=advice)
    return 1, *map(keys.integer, _SIZE_KEYS)


def _lower(net: Section, sections: list[Section], shape: Shape, options: Reading) -> Network:
    """Lowers every section, without values. One that fails takes only its dependents with it."""
    network = Network(options.model.stem, shape, net.span, options.seed)
    for section in sections:
        builder = SectionBuilder(network, Keys(section, options.ignore_fields))
        try:
            if section.name not in LOWERINGS:
                advice = suggest(section.name, LOWERINGS)
                predicate = "is a section that netc does not know"
                raise builder.keys.error(predicate, code="unknown-layer", help=advice)
            builder.keys.refuse_unsupported()
            LOWERINGS[section.name](builder)
        except NetcError as failure:
            builder.fault = builder.fault or failure
            builder.add(section.name + "_{}", section.name, None)
    return network


def _add_outputs(network: Network, options: Reading) -> list[SourceLayer]:
    """Adds what `--outputs` names, or each head, or the last layer. Returns the layers to keep."""
    layers = network.layers
    check_outputs(options.outputs, [layer.origin.layer for layer in layers[1:]])
    heads = [head.top for head in network.heads.values()]
    outputs = [*map(Blob, dict.fromkeys(options.outputs))] or heads or [*layers[-1].tops]
    for blob in outputs:
        if blob in network.values:
            network.graph.add_output(blob.name, network.values[blob])
    if options.outputs:
        layers, _ = needed_for(outputs, layers)
        remove_unused(network.graph)
    return layers


def _report_faults(network: Network, layers: list[SourceLayer], report: Report) -> None:
    """Reports the sections that are kept, and any that hides where their weights begin."""
    kept, is_followed = {layer.tops for layer in layers}, False
    relevant = []
    for section in reversed(network.sections):
        is_kept = any(layer.tops in kept for layer in section.layers)
        if is_kept or (is_followed and section.is_unmeasured):
            relevant.append(section)
        is_followed |= is_kept
    for section in reversed(relevant):
        if section.fault:
            report.add(section.fault)
        else:
            section.keys.warn_of_unread(report)
