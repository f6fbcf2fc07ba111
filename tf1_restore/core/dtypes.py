"""TensorFlow's dtypes: their numbers in files, and the NumPy types that hold their bits.

Inside the package an array is always *raw*: a dtype that NumPy lacks is held as plain integers,
and the dtype's name travels beside it.
"""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

from tf1_restore.core.index import Entry, Shape, element_count


class DType(NamedTuple):
    """How a dtype is numbered in files, and how its elements are held in a raw array."""

    number: int
    raw: str  # a NumPy type code; empty where the elements cannot be decoded


DTYPES = {
    "float32": DType(1, "f4"),
    "float64": DType(2, "f8"),
    "int32": DType(3, "i4"),
    "uint8": DType(4, "u1"),
    "int16": DType(5, "i2"),
    "int8": DType(6, "i1"),
    "string": DType(7, "O"),
    "complex64": DType(8, "c8"),
    "int64": DType(9, "i8"),
    "bool": DType(10, "b1"),
    "qint8": DType(11, "i1"),
    "quint8": DType(12, "u1"),
    "qint32": DType(13, "i4"),
    "bfloat16": DType(14, "u2"),
    "qint16": DType(15, "i2"),
    "quint16": DType(16, "u2"),
    "uint16": DType(17, "u2"),
    "complex128": DType(18, "c16"),
    "float16": DType(19, "f2"),
    "resource": DType(20, ""),
    "variant": DType(21, ""),
    "uint32": DType(22, "u4"),
    "uint64": DType(23, "u8"),
    "float8_e5m2": DType(24, "u1"),
    "float8_e4m3fn": DType(25, "u1"),
    "float8_e4m3fnuz": DType(26, "u1"),
    "float8_e4m3b11fnuz": DType(27, "u1"),
    "float8_e5m2fnuz": DType(28, "u1"),
    "int4": DType(29, "u1"),
    "uint4": DType(30, "u1"),
    "int2": DType(31, "u1"),
    "uint2": DType(32, "u1"),
    "float4_e2m1fn": DType(33, "u1"),
}
REF_OFFSET = 100

_NAMES = {dtype.number: name for name, dtype in DTYPES.items()}


def dtype_name(number: int) -> str:
    return _NAMES.get(number) or f"unknown_{number}"


def dtype_number(dtype: str) -> int:
    return DTYPES[dtype].number if dtype in DTYPES else int(dtype.partition("_")[2])


def raw_code(dtype: str) -> str:
    """Gives the NumPy type code of a dtype's raw arrays. It is empty if they cannot be decoded."""
    return DTYPES[dtype].raw if dtype in DTYPES else ""


def item_size(dtype: str) -> int:
    """Gives the bytes of one element, or 0 if they vary or are unknown."""
    return int(raw_code(dtype)[1:] or 0)


def byte_size(entry: Entry) -> int:
    return _byte_size(entry.shape, entry.dtype)


@lru_cache(maxsize=4096)
def _byte_size(shape: Shape, dtype: str) -> int:
    return element_count(shape) * item_size(dtype)


def needs_ml_dtypes(dtype: str) -> bool:
    return dtype == "bfloat16" or (dtype in DTYPES and DTYPES[dtype].number >= 24)
