"""ONNX's messages. Importing `onnx` would take longer than most compiles, and copy each weight."""

from netc.formats.proto import Schema
from netc.ir import DType

SCHEMA = Schema.beside(__file__, "onnx.schema")

DATA_TYPES = {
    DType.FLOAT32: 1,
    DType.UINT8: 2,
    DType.INT8: 3,
    DType.INT32: 6,
    DType.INT64: 7,
    DType.BOOL: 9,
    DType.FLOAT16: 10,
    DType.BFLOAT16: 16,
}

# For each opset that netc writes, the oldest version of the file format that may hold it.
IR_VERSIONS = dict(enumerate((7, 7, 8, 8, 8, 8, 9, 9, 10, 10, 11, 12, 13, 13), start=13))
