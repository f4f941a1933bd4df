"""The Caffe front end: prototxt and weights to the IR."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from netc.formats.caffe.weights import Weights, read_weights
from netc.formats.safetensors import is_safetensors
from netc.frontends.caffe.forks import settle_fork
from netc.frontends.caffe.lower import lower
from netc.frontends.caffe.net import Net, read_net
from netc.frontends.caffe.registry import Registry, kind_of
from netc.frontends.caffe.rounding import settle_rounding
from netc.frontends.caffe.search import find_weights
from netc.frontends.model import Model
from netc.frontends.reading import Reading
from netc.support.diagnostics import NetcError, Report


def read(options: Reading, report: Report) -> Model:
    registry = Registry(options.plugins)
    try:
        net = _read_net(registry, options, report)
    except NetcError as failure:
        report.add(failure)
        if options.weights:
            _read_weights(options.weights, report)
        raise NetcError(*report) from None
    if net.is_binary and not options.weights:
        weights: Weights | None = Weights(options.model, {})  # its layers hold their own blobs
    else:
        weights = _read_weights(options.weights or find_weights(options.model), report)
    if net.is_binary:
        settle_rounding(net, lambda trial: lower(net, weights, registry, options, trial), report)
    whole = replace(options, outputs=(), part=None)
    net = settle_fork(net, lambda net, trial: lower(net, weights, registry, whole, trial), report)
    model = lower(net, weights, registry, options, report)
    paths = [options.model, model.weights, *registry.files, *model.files]
    model.files = [*dict.fromkeys(filter(None, paths))]
    return model


def _read_net(registry: Registry, options: Reading, report: Report) -> Net:
    first_try = Report()
    net = read_net(registry.schema, options, first_try)
    if any(kind_of(layer) not in registry for layer in net.layers) and registry.add_installed():
        return read_net(registry.schema, options, report)  # the schema may have grown
    report.extend(first_try)
    return net


def _read_weights(path: Path | None, report: Report) -> Weights | None:
    """Reads the weights, or reports why not.

    A file that cannot be read is reported, and the net is still checked for its own faults.
    """
    if path is None:
        return None
    if not is_safetensors(path):  # the driver reads those, once the layers are known
        with report.recover():
            return read_weights(path)
    return Weights(path, {}, is_unreadable=True)
