"""Protobuf messages read and written from a schema table, with no generated code.

Protobuf's own runtime would copy every weight, knows no source positions, and allows a field number
only one meaning. The tests hold this codec to its answers.
"""

from netc.formats.proto.message import Message
from netc.formats.proto.schema import MessageType, Schema

__all__ = ["Message", "MessageType", "Schema"]
