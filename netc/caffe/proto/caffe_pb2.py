"""The messages and enums of `caffe.proto`, with the fields of the forks that netc knows."""

from typing import TYPE_CHECKING, Any

from google.protobuf.internal import builder as _builder

from netc.tools.pycaffe.descriptors import caffe_descriptor as _caffe_descriptor

DESCRIPTOR = _caffe_descriptor()
_builder.BuildTopDescriptorsAndMessages(DESCRIPTOR, __name__, globals())  # as protoc's output does

if TYPE_CHECKING:

    def __getattr__(name: str) -> Any: ...
