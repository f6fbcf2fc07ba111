"""Moves between raw arrays (see dtypes.py) and the arrays that callers and arithmetic use."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from tf1_restore.core.dtypes import DTYPES, needs_ml_dtypes, raw_code
from tf1_restore.core.errors import MissingDependencyError, UsageError
from tf1_restore.core.index import Shape, element_count
from tf1_restore.core.wording import printable
from tf1_restore.graph.attributes import Constant, is_read_as_numbers

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

_ALIGNMENT = 64
# From 4 MiB on, NumPy asks Linux for huge pages. They fill faster, but only whole ones can be had.
_HUGE_PAGE = 2 << 20


def allocate(shape: Shape, dtype: str) -> np.ndarray:
    """Makes an empty raw array, aligned so that TensorFlow adopts it without a copy."""
    raw = np.dtype(raw_code(dtype))
    size = element_count(shape) * raw.itemsize
    if dtype == "string" or size < 4096:
        return np.empty(shape, raw)
    alignment = _HUGE_PAGE if size >= 2 * _HUGE_PAGE else _ALIGNMENT
    padded = np.empty(size + alignment, np.uint8)
    start = -padded.ctypes.data % alignment
    return padded[start : start + size].view(raw).reshape(shape)


def owned_copy(raw: np.ndarray, dtype: str) -> np.ndarray:
    copy = allocate(raw.shape, dtype)
    copy[...] = raw
    return copy


def as_bytes(raw: np.ndarray) -> np.ndarray:
    """Gives the elements' bytes in row-major order. They are a view if the array is contiguous."""
    return np.ascontiguousarray(raw).reshape(-1).view(np.uint8)


def same_bits(first: np.ndarray, second: np.ndarray) -> bool:
    """Tells whether two raw arrays are identical. So NaN equals NaN, and 0.0 is not -0.0."""
    if first.shape != second.shape:
        return False
    if first.dtype == object:
        return bool(np.array_equal(first, second))
    a, b = as_bytes(first), as_bytes(second)
    word = np.uint8 if a.size % 8 else np.uint64
    return bool((a.view(word) == b.view(word)).all())


def peak(sizes: np.ndarray) -> float:
    """Gives the greatest value, or 0 if there is none. NumPy 1.14 has no `max(initial=0)`."""
    return float(sizes.max()) if sizes.size else 0.0


def for_caller(raw: np.ndarray, dtype: str) -> np.ndarray:
    """Gives a raw array its real dtype. Without ml_dtypes, bfloat16 becomes float32, exactly."""
    if not needs_ml_dtypes(dtype):
        return raw
    try:
        return raw.view(ml_dtype(dtype))
    except MissingDependencyError:
        if dtype != "bfloat16":
            raise
        return numbers(raw, dtype)


def numbers(raw: np.ndarray, dtype: str) -> np.ndarray:
    """Gives the values, exactly, in a dtype that plain NumPy can compute with."""
    if dtype == "bfloat16":
        wide = raw.astype(np.uint32)
        wide <<= np.uint32(16)
        return wide.view(np.float32)
    if needs_ml_dtypes(dtype):
        return raw.view(ml_dtype(dtype)).astype(np.float32 if "float" in dtype else np.int8)
    return raw


def ml_dtype(dtype: str) -> type[np.generic]:
    """Gives the scalar type of a dtype that NumPy lacks, from the optional ml_dtypes."""
    try:
        import ml_dtypes

        return getattr(ml_dtypes, dtype)
    except ImportError as error:
        raise MissingDependencyError(
            f"The dtype {dtype} needs ml_dtypes, which cannot be imported ({error}). To get it and "
            f"keep your NumPy: pip install 'tf1_restore[ml_dtypes]' numpy=={np.__version__}"
        ) from error
    except AttributeError:
        raise MissingDependencyError(
            f"The dtype {dtype} needs a later ml_dtypes than yours, which your TensorFlow may pin. "
            "Use another environment, with: pip install 'tf1_restore[ml_dtypes]'"
        ) from None


def from_caller(value: ArrayLike, name: str) -> tuple[np.ndarray, str]:
    """Turns a caller's value into a raw array and its dtype's name. The two may share memory."""
    try:
        array = np.asarray(value)
        if array.dtype.kind in "SU" and not isinstance(value, (np.ndarray, np.generic)):
            array = np.array(value, dtype=object)  # fixed-width text would lose trailing NULs
    except (ValueError, TypeError, NotImplementedError, RuntimeError) as error:
        raise UsageError(f"The value of {printable(name)} is not an array: {error}") from None
    if array.dtype.kind in "SUOT":
        return _strings(array, name), "string"
    dtype = dtype_of(array.dtype)
    if not raw_code(dtype):
        raise UsageError(
            f"{printable(name)} has the dtype {array.dtype}, which TensorFlow cannot store."
        )
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    return array.view(raw_code(dtype)), dtype


def dtype_of(numpy_dtype: np.dtype) -> str:
    """Gives TensorFlow's name for a NumPy dtype, or a name that is not in `DTYPES`."""
    if numpy_dtype.kind in "SU":
        return "string"
    fields = numpy_dtype.names or ()  # TensorFlow's quantized types are one-field records
    name = fields[0] if len(fields) == 1 else numpy_dtype.name
    return name if name in DTYPES else f"numpy_{numpy_dtype.kind}"


def _strings(array: np.ndarray, name: str) -> np.ndarray:
    strings = np.empty(array.size, object)
    for position, item in enumerate(array.reshape(-1).tolist()):
        if not isinstance(item, (str, bytes)):
            raise UsageError(
                f"{printable(name)} holds a {type(item).__name__}. Give an array of numbers or of "
                "strings."
            )
        strings[position] = item.encode("utf-8", "surrogatepass") if isinstance(item, str) else item
    return strings.reshape(array.shape)


def as_constant(array: np.ndarray, dtype: str) -> Constant:
    """The array as the value of a graph's `Const`. It must already have the bits of `dtype`."""
    if dtype == "string":
        strings = [each.encode() if isinstance(each, str) else bytes(each) for each in array.flat]
        return Constant(dtype, array.shape, strings=strings)
    small = tuple(array.ravel().tolist()) if is_read_as_numbers(dtype, array.size) else None
    return Constant(dtype, array.shape, small, content=array.tobytes)
