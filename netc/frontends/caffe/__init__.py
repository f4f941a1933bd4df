"""The Caffe front end: prototxt and weights to the IR."""

from __future__ import annotations

from netc.diagnostics import Report
from netc.frontends.caffe.lower import lower
from netc.frontends.caffe.net import read_net
from netc.frontends.caffe.registry import Registry, kind_of
from netc.frontends.caffe.weights import find_weights, read_weights
from netc.frontends.model import Model
from netc.options import Options


def read(options: Options, report: Report) -> Model:
    registry = Registry(options.plugins)
    net = read_net(registry.schema, options, report)
    if any(kind_of(layer) not in registry for layer in net.layers) and registry.add_installed():
        net = read_net(registry.schema, options, report)  # the schema may have grown

    path = options.weights or (options.model if net.is_binary else find_weights(options.model))
    model = lower(net, read_weights(path) if path else None, registry, options, report)
    model.files = [
        *dict.fromkeys([options.model, *filter(None, [path]), *registry.files, *model.files])
    ]
    return model
