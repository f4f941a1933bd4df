"""The Caffe front end: prototxt and weights to the IR."""

from __future__ import annotations

from netc.diagnostics import Report
from netc.frontends.caffe.lower import lower
from netc.frontends.caffe.net import Net, read_net
from netc.frontends.caffe.registry import Registry, kind_of
from netc.frontends.caffe.rounding import settle_rounding
from netc.frontends.caffe.weights import Weights, find_weights, read_weights
from netc.frontends.model import Model
from netc.options import Options


def read(options: Options, report: Report) -> Model:
    registry = Registry(options.plugins)
    net = _read_net(registry, options, report)
    weights = _read_weights(net, options, report)
    if net.is_binary:
        settle_rounding(net, lambda trial: lower(net, weights, registry, options, trial), report)
    model = lower(net, weights, registry, options, report)
    paths = [options.model, model.weights, *registry.files, *model.files]
    model.files = [*dict.fromkeys(filter(None, paths))]
    return model


def _read_net(registry: Registry, options: Options, report: Report) -> Net:
    first_try = Report()
    net = read_net(registry.schema, options, first_try)
    if any(kind_of(layer) not in registry for layer in net.layers) and registry.add_installed():
        return read_net(registry.schema, options, report)  # the schema may have grown
    report.extend(first_try)
    return net


def _read_weights(net: Net, options: Options, report: Report) -> Weights | None:
    """A file that cannot be read is reported, and the net is still checked for its own faults."""
    if net.is_binary and not options.weights:
        return Weights(options.model, {})  # its layers hold their own blobs
    if path := options.weights or find_weights(options.model):
        with report.recover():
            return read_weights(path)
        return Weights(path, {}, is_unreadable=True)
    return None
