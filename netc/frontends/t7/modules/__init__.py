"""Lowerings of Torch7's modules, by family. Importing one registers it."""

from netc.frontends.t7.modules import activation, normalization, shape, windows

__all__ = ["activation", "normalization", "shape", "windows"]
