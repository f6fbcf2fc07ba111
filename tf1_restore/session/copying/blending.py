"""Moves values part of the way towards their source's."""

from __future__ import annotations

import numpy as np

from tf1_restore.core.index import is_float
from tf1_restore.operations.streaming.casting import cast
from tf1_restore.storage.tensors.arrays import numbers


def blending_dtype(dtype: str) -> str:
    """Empty for what is copied whole. In 16 bits, `1 - tau` itself would be rounded."""
    if dtype == "float64" or "complex" in dtype:
        return dtype
    return "float32" if is_float(dtype) else ""


def blended(old: np.ndarray, new: np.ndarray, tau: float, dtype: str, name: str) -> np.ndarray:
    wide = blending_dtype(dtype)
    if not wide:
        return new
    keep, take = np.array([1 - tau, tau], wide)
    with np.errstate(all="ignore"):
        mixed = keep * numbers(old, dtype).astype(wide) + take * numbers(new, dtype).astype(wide)
    return cast(np.asarray(mixed), wide, dtype, name)
