"""Parses protobuf text, and in `cfg` Darknet's text, into syntax trees with source positions."""

from netc.grammar.parser import parse
from netc.grammar.syntax import Block, Field, List, Scalar

__all__ = ["Block", "Field", "List", "Scalar", "parse"]
