"""How C holds the elements of each type."""

from __future__ import annotations

from typing import NamedTuple

from netc.ir import DType


class Element(NamedTuple):
    c_type: str
    bytes: int
    name: str = ""  # in the library's `Type`, for one that kernels take


_ELEMENTS = {
    DType.FLOAT32: Element("float", 4, "F32"),
    DType.BOOL: Element("float", 4, "F32"),  # 0 or 1, so that it can stay in a kernel's vectors
    DType.FLOAT16: Element("uint16_t", 2, "F16"),
    DType.BFLOAT16: Element("uint16_t", 2, "BF16"),
    DType.UINT8: Element("uint8_t", 1, "U8"),
    DType.INT8: Element("int8_t", 1, "S8"),
    DType.INT64: Element("int64_t", 8),
}


def element(dtype: DType) -> Element:
    return _ELEMENTS[dtype]


def member(dtype: DType) -> str:
    """A `Type` as a member of an initialiser, from which float32 is left out."""
    return "" if (name := element(dtype).name) == "F32" else name
