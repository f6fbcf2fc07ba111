"""The values of tensors, with their statistics."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Iterator

import numpy as np

from tf1_restore.core.errors import UsageError
from tf1_restore.core.index import Shape
from tf1_restore.core.options import FILTERS
from tf1_restore.core.signatures import takes
from tf1_restore.core.wording import printable, shape_text
from tf1_restore.operations.arguments.accepting import selected_keys
from tf1_restore.storage.opening import StoredSource, open_source
from tf1_restore.storage.source import Source
from tf1_restore.storage.tensors.arrays import numbers
from tf1_restore.storage.tensors.dtypes import raw_code
from tf1_restore.storage.tensors.slices import CHUNK_ELEMENTS

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from tf1_restore.core.options import FilterKeywords

_BINS = 10
_AXIS = re.compile(r"(-?\d+)?(?::(-?\d+)?(?::(-?\d+)?)?)?")


@dataclass(frozen=True)
class Statistics:
    """The statistics of a tensor's values.

    All but the last three are over the finite values, and None or empty if there are none. A
    complex value counts by its magnitude.

    Attributes:
        min: The smallest value.
        max: The largest.
        mean: The mean.
        deviation: The standard deviation.
        histogram: The counts in equal bins from `min` to `max`.
        zeros: How many values are zero.
        nan: How many are NaN.
        infinite: How many are infinite.

    Example:
        >>> statistics = next(tr.summarize({"w": [0.0, 4.0, np.nan]})).statistics
        >>> statistics.mean, statistics.zeros, statistics.nan
        (2.0, 1, 1)
    """

    min: float | None
    max: float | None
    mean: float | None
    deviation: float | None
    histogram: tuple[int, ...]
    zeros: int
    nan: int
    infinite: int


@dataclass(frozen=True, eq=False, repr=False)
class Summary:
    """One tensor from `summarize`.

    Attributes:
        name: The tensor's name.
        shape: Its whole shape.
        dtype: TensorFlow's name for its dtype.
        values: Its values or their slice, or None if they cannot be decoded.
        statistics: The `Statistics` of `values`, or None unless they are numbers.

    Example:
        >>> summary = next(tr.summarize("run/", include="head", slice="0"))
        >>> summary.shape, summary.values.tolist()
        ((4, 2), [1.0, 1.0])
    """

    name: str
    shape: Shape
    dtype: str
    values: np.ndarray | None
    statistics: Statistics | None

    def __repr__(self) -> str:
        return f"<Summary {printable(self.name)}: {self.dtype} {shape_text(self.shape)}>"


@takes(*FILTERS)
def summarize(
    source: StoredSource, *, slice: str | None = None, **filters: Unpack[FilterKeywords]
) -> Iterator[Summary]:
    """Gives an iterator that reads one tensor at a time, and yields its `Summary`.

    Args:
        source: A path, an opened checkpoint or a dict of arrays.
        slice: The part of each tensor to take, written as in NumPy: "0, :3, ...".

    Example:
        >>> {summary.name: summary.statistics.max for summary in tr.summarize("run/")}
        {'body/w': 1.0, 'head/w': 1.0}
    """
    opened = open_source(source)
    keys, index = selected_keys(opened, filters), _parse_slice(slice or "...")
    for key in keys:
        shape = opened.index[key].shape
        try:
            np.broadcast_to(0, shape)[index]
        except (IndexError, ValueError, OverflowError) as error:
            raise UsageError(
                f"The slice {slice} does not fit {printable(key)} {shape_text(shape)}: {error}."
            ) from None
    return (_summary(opened, key, index) for key in keys)


def _parse_slice(text: str) -> tuple[Any, ...]:
    axes: list[Any] = []
    for item in re.sub(r"\s", "", text).strip("[]").rstrip(",").split(","):
        found = _AXIS.fullmatch(item)
        if item != "..." and not (found and item):
            raise UsageError(f"{text!r} is not a slice. Write it as in NumPy: '0, :3, ...'.")
        bounds = (
            [None if bound is None else int(bound) for bound in found.groups()] if found else []
        )
        axes.append(... if not found else slice(*bounds) if ":" in item else bounds[0])
    return tuple(axes) if ... in axes else (*axes, ...)


def _summary(source: Source, key: str, index: tuple[Any, ...]) -> Summary:
    entry = source.index[key]
    if not raw_code(entry.dtype):
        return Summary(key, entry.shape, entry.dtype, None, None)
    values = numbers(source.read(key)[index], entry.dtype)
    statistics = None if entry.dtype == "string" else _statistics(values.reshape(-1))
    return Summary(key, entry.shape, entry.dtype, values, statistics)


def _statistics(values: np.ndarray) -> Statistics:
    zeros, nan = int((values == 0).sum()), int(np.isnan(values).sum())
    finite = values[np.isfinite(values)]
    counts = (zeros, nan, values.size - finite.size - nan)
    if not finite.size:
        return Statistics(None, None, None, None, (), *counts)
    finite = np.abs(finite) if finite.dtype.kind == "c" else finite
    low, high = finite.min().item() + 0, finite.max().item() + 0
    # Scaled into [-1, 1], so that neither squares nor the range can overflow.
    scale = float(max(abs(low), abs(high))) or 1.0

    def runs() -> Iterator[np.ndarray]:
        for start in range(0, finite.size, CHUNK_ELEMENTS):
            yield finite[start : start + CHUNK_ELEMENTS].astype(np.float64) / scale

    with np.errstate(all="ignore"):
        mean = sum(float(run.sum()) for run in runs()) / finite.size
        variance = sum(float(np.square(run - mean).sum()) for run in runs()) / finite.size
        start, width = low / scale, high / scale - low / scale
        histogram = np.array([finite.size])
        if width > 0:
            bins = (np.clip((run - start) / width * _BINS, 0, _BINS - 1) for run in runs())
            histogram = np.sum([np.bincount(b.astype(int), minlength=_BINS) for b in bins], axis=0)
    return Statistics(
        low, high, mean * scale, variance**0.5 * scale, tuple(histogram.tolist()), *counts
    )
