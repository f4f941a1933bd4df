"""Caffe2's NetDef files."""
