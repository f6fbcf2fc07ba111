"""Converts dtypes, and refuses a value that would not fit."""

from __future__ import annotations

import numpy as np

from tf1_restore.core.dtypes import needs_ml_dtypes, raw_code
from tf1_restore.core.errors import Error
from tf1_restore.core.index import is_float
from tf1_restore.core.wording import printable
from tf1_restore.storage.tensors.arrays import ml_dtype, numbers


def cast(raw: np.ndarray, old: str, new: str, name: str) -> np.ndarray:
    """Converts the raw array of the tensor `name` from the dtype `old` to `new`.

    A float may be rounded to a narrower float. Any other change of value is an error.
    """
    if old == new:
        return raw
    values = numbers(raw, old).reshape(-1)
    with np.errstate(all="ignore"):
        real = values if "complex" in new else values.real
        converted = _convert(real, new)
        result = numbers(converted, new)
        if values.dtype.kind in "fc" and (is_float(new) or "complex" in new):
            lost = (np.isfinite(values) != np.isfinite(result)) | (
                np.isnan(values) != np.isnan(result)
            )
            if real.dtype != values.dtype:
                lost |= values.imag != 0
        else:
            back = (result if values.dtype.kind == "c" else result.real).astype(values.dtype)
            lost = (back != values) | (result.astype(np.complex128) != values.astype(np.complex128))
    if lost.any():
        raise Error(
            f"{printable(name)} holds {values[lost][0]}, which does not fit {new} "
            f"({int(lost.sum()):,} of {values.size:,} values do not). "
            "Exclude it, or use a wider dtype."
        )
    return converted.reshape(raw.shape)


def _convert(values: np.ndarray, dtype: str) -> np.ndarray:
    if dtype == "bfloat16":
        return _to_bfloat16(values.astype(np.float32))
    if needs_ml_dtypes(dtype):
        return values.astype(ml_dtype(dtype)).view(raw_code(dtype))
    return values.astype(raw_code(dtype))


def _to_bfloat16(values: np.ndarray) -> np.ndarray:
    """Rounds to nearest, ties to even. ml_dtypes has no release for Python 3.7 with NumPy 1.18."""
    bits = values.view(np.uint32)
    rounded = (bits + (np.uint32(0x7FFF) + ((bits >> 16) & 1))) >> 16
    return np.where(np.isnan(values), 0x7FC0, rounded).astype(np.uint16)
