"""Protobuf text to a syntax tree with source positions."""

from netc.grammar.parser import parse
from netc.grammar.syntax import Block, Field, List, Scalar

__all__ = ["Block", "Field", "List", "Scalar", "parse"]
