"""Lowerings of Caffe2's float operators, by family. Importing one registers it."""

from netc.frontends.caffe2.operators import arithmetic, fills, normalization, shape, windows

__all__ = ["arithmetic", "fills", "normalization", "shape", "windows"]
