"""How far apart two arrays are, whichever way round each model keeps its axes."""

from __future__ import annotations

import math
from typing import Iterable, Iterator, NamedTuple, Sequence

import numpy as np

from tf1_restore.core.index import Shape
from tf1_restore.graph.nodes import Node
from tf1_restore.storage.tensors.arrays import peak

# Each is a few dozen roundings, and for float32 well under the effect of a usual epsilon.
_TOLERANCES = {"bfloat16": 5e-2, "float16": 1e-2, "float32": 2e-5, "float64": 1e-10}
_TOLERANCES.update(complex64=_TOLERANCES["float32"], complex128=_TOLERANCES["float64"])
COARSEST = max(_TOLERANCES.values())


class Match(NamedTuple):
    """How close an array came to the expected one."""

    error: float  # infinite if no arrangement fits
    value: np.ndarray | None  # the expected array, arranged as the actual one
    transposed: bool = False


def tolerance(dtype: str, nodes: Iterable[Node] = ()) -> float:
    """The error that rounding explains in a result of this dtype, which these nodes compute.

    The coarsest dtype among them decides. Integers must be equal.
    """
    if dtype not in _TOLERANCES:
        return 0.0
    used = (str(node.attribute(key)) for node in nodes for key in ("T", "DstT", "dtype"))
    return max(_TOLERANCES.get(each, 0.0) for each in (dtype, *used))


def computable(array: np.ndarray) -> np.ndarray:
    """The array in a dtype in which differences neither wrap round nor overflow early."""
    plain = array.dtype in (np.dtype("float32"), np.dtype("float64"))
    return (
        array if plain else array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)
    )


def error_between(expected: np.ndarray, actual: np.ndarray) -> float:
    """The largest difference, as a share of the largest value."""
    old, new = computable(expected), computable(actual)
    with np.errstate(all="ignore"):
        difference = peak(np.abs(old - new))
        if not math.isfinite(difference):
            alike = (old == new) | (np.isnan(old) & np.isnan(new))
            finite = np.isfinite(old) & np.isfinite(new)
            if not (alike | finite).all():
                return 1.0
            old, new = old[finite].astype(np.float64), new[finite].astype(np.float64)
            difference = peak(np.abs(old - new))
    return difference and difference / max(peak(np.abs(old)), peak(np.abs(new)))


def arrangements(array: np.ndarray, shape: Shape) -> Iterator[tuple[np.ndarray, bool]]:
    """The array in that shape, the likeliest way first, each with whether it is transposed."""
    if array.size != np.prod(shape, dtype=np.int64):
        return
    if array.shape == shape:
        yield array, False
    if array.ndim > 1:  # channels first or last, and time first or second
        for moved in (np.moveaxis(array, -1, 1), np.moveaxis(array, 1, -1), array.swapaxes(0, 1)):
            if moved.shape == shape and moved.strides != array.strides:
                yield moved, True
    if array.shape != shape:
        yield array.reshape(shape), False


def match(expected: np.ndarray, actual: np.ndarray, limit: float) -> Match:
    """The first arrangement within the limit, or else the likeliest."""
    likeliest = None
    for value, transposed in arrangements(expected, actual.shape):
        found = Match(error_between(value, actual), value, transposed)
        if found.error <= limit:
            return found
        likeliest = likeliest or found
    return likeliest or Match(math.inf, None)


class Samples:
    """A few elements of each of many arrays of one size, to search them all at once."""

    def __init__(self, arrays: Sequence[np.ndarray]) -> None:
        self._places = np.linspace(0, arrays[0].size - 1, 16).astype(np.int64)
        self._elements = np.array([computable(each.flat[self._places]) for each in arrays])
        self._peaks = np.array([peak(np.abs(computable(each))) for each in arrays])
        self._shapes: dict[Shape, int] = {}
        self._kinds = np.array(
            [self._shapes.setdefault(a.shape, len(self._shapes)) for a in arrays]
        )

    def close_to(self, array: np.ndarray) -> list[int]:
        """The positions of the arrays that may lie within `COARSEST` of this one."""
        own = computable(array)
        with np.errstate(all="ignore"):
            limits = COARSEST * np.maximum(self._peaks, peak(np.abs(own)))
            is_far = np.abs(self._elements - own.flat[self._places]) > limits[:, None]
        # In any other arrangement, only the first and the last element keep their places.
        is_far[self._kinds != self._shapes.get(array.shape, -1), 1:-1] = False
        return np.flatnonzero(~is_far.any(axis=1)).tolist()


def is_reordering(expected: np.ndarray, actual: np.ndarray, limit: float) -> bool:
    """Whether the arrays hold the same values, in any order."""
    if expected.size != actual.size:
        return False
    return error_between(*(np.sort(computable(a), None) for a in (expected, actual))) <= limit
