"""The values of tensors, with their statistics."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Callable, Iterator, Mapping

import numpy as np

from tf1_restore.core.dtypes import raw_code
from tf1_restore.core.errors import UsageError
from tf1_restore.core.index import Shape
from tf1_restore.core.wording import printable, shape_text
from tf1_restore.operations.arguments.accepting import selected_keys
from tf1_restore.operations.streaming.picking import NumpyIndex, Pick
from tf1_restore.operations.streaming.scheduling import reading
from tf1_restore.storage.opening import StoredSource, open_source
from tf1_restore.storage.source import Source
from tf1_restore.storage.tensors.slices import CHUNK_ELEMENTS

if TYPE_CHECKING:
    from types import EllipsisType

    from typing_extensions import Unpack

    from tf1_restore.core.options import FilterKeywords

_BLOCK = 1 << 16
_BINS = 10
_HELD_ELEMENTS = 4 * CHUNK_ELEMENTS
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


def summarize(
    source: StoredSource, *, slice: str | None = None, **filters: Unpack[FilterKeywords]
) -> Iterator[Summary]:
    """Gives an iterator that reads one tensor at a time, and yields its `Summary`.

    Args:
        source: A path, an opened checkpoint or a dict of arrays.
        slice: The part of each tensor to take, written as in NumPy: "0, :3, ...".
        **filters: The options from docs/options.md that choose tensors.

    Example:
        >>> {summary.name: summary.statistics.max for summary in tr.summarize("run/")}
        {'body/w': 1.0, 'head/w': 1.0}
    """
    return (summary for summary, _ in summaries(source, slice, filters))


def summaries(
    source: StoredSource,
    part: str | None,
    filters: Mapping[str, object],
    edge: Callable[[int], int] | None = None,
) -> Iterator[tuple[Summary, bool]]:
    """Gives each tensor's `Summary`, and whether its values are abridged.

    With `edge`, a large tensor keeps only `edge(rank)` values at each end of an axis.
    """
    opened = open_source(source)
    keys, index = selected_keys(opened, filters), _parse_slice(part or "...")
    for key in keys:
        shape = opened.index[key].shape
        try:
            np.broadcast_to(0, shape)[index]
        except (IndexError, ValueError, OverflowError) as error:
            raise UsageError(
                f"The slice {part} does not fit {printable(key)} {shape_text(shape)}: {error}."
            ) from None

    def each() -> Iterator[tuple[Summary, bool]]:
        with reading((opened, key) for key in keys):
            yield from (_summary(opened, key, index, edge) for key in keys)

    return each()


def _parse_slice(text: str) -> NumpyIndex:
    """Parses a slice such as "0, :3" into a NumPy index that has an ellipsis."""
    axes: list[int | slice | EllipsisType] = []
    for item in re.sub(r"\s", "", text).strip("[]").rstrip(",").split(","):
        found = _AXIS.fullmatch(item)
        if item == "...":
            axes.append(...)
        elif not (found and item):
            raise UsageError(f"{text!r} is not a slice. Write it as in NumPy: '0, :3, ...'.")
        elif ":" in item:
            axes.append(slice(*(None if bound is None else int(bound) for bound in found.groups())))
        else:
            axes.append(int(item))
    return tuple(axes) if ... in axes else (*axes, ...)


def _summary(
    source: Source, key: str, index: NumpyIndex, edge: Callable[[int], int] | None
) -> tuple[Summary, bool]:
    entry = source.index[key]
    if not raw_code(entry.dtype):
        return Summary(key, entry.shape, entry.dtype, None, None), False
    pick = Pick(source, key, index)
    kept = edge(pick.rank) if edge and pick.size > _HELD_ELEMENTS else None
    values = pick.values(kept)

    def held_runs() -> Iterator[np.ndarray]:
        yield values.reshape(-1)

    statistics = None if entry.dtype == "string" else _statistics(pick.runs if kept else held_runs)
    return Summary(key, entry.shape, entry.dtype, values, statistics), bool(kept)


def _statistics(runs: Callable[[], Iterator[np.ndarray]]) -> Statistics:
    """Computes the statistics of the chunks, in two passes since the histogram needs the range."""
    zeros = nan = total = count = 0
    ends = []
    for run in _blocks(runs()):
        finite = _finite(run)
        zeros, total = zeros + int(np.count_nonzero(run == 0)), total + run.size
        count += finite.size
        nan += int(np.isnan(run).sum()) if finite.size < run.size else 0
        ends += [finite.min().item() + 0, finite.max().item() + 0] if finite.size else []
    if not count:
        return Statistics(None, None, None, None, (), zeros, nan, total - nan)
    low, high = min(ends), max(ends)
    # Scaled to about 1, so that neither squares nor the range can overflow.
    scale = 2.0 ** min(max(math.frexp(max(abs(low), abs(high)))[1], -1000), 1000)
    edges = np.linspace(low / scale, high / scale, _BINS + 1)[1:-1] * scale
    moments, above = [], np.zeros(_BINS - 1, np.int64)
    with np.errstate(all="ignore"):
        narrow_edges = _rounded_up(edges)
        for block in (each for each in map(_finite, _blocks(runs())) if each.size):
            wide = block.astype(np.float64)
            values, own = (block, narrow_edges) if block.dtype == np.float32 else (wide, edges)
            above += [np.count_nonzero(values >= edge) for edge in own]
            wide *= 1 / scale
            centre = float(wide.sum()) / wide.size
            wide -= centre
            moments.append((wide.size, centre, float(np.einsum("i,i", wide, wide))))
    mean = sum(size / count * centre for size, centre, _ in moments)
    variance = (
        sum(squares + size * (centre - mean) ** 2 for size, centre, squares in moments) / count
    )
    bars = tuple((-np.diff([count, *above, 0])).tolist()) if float(low) < float(high) else (count,)
    return Statistics(
        low, high, mean * scale, variance**0.5 * scale, bars, zeros, nan, total - count - nan
    )


def _rounded_up(edges: np.ndarray) -> np.ndarray:
    """Gives float32 edges that split float32 values as these do, at half the cost."""
    narrow = edges.astype(np.float32)
    return np.where(narrow < edges, np.nextafter(narrow, np.float32("inf")), narrow)


def _blocks(runs: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
    """Cuts runs so small that each pass over one finds it in the processor's cache."""
    return (run[at : at + _BLOCK] for run in runs for at in range(0, run.size, _BLOCK))


def _finite(run: np.ndarray) -> np.ndarray:
    """Gives the finite values, with each complex one as its magnitude."""
    is_finite = np.isfinite(run)
    finite = run if is_finite.all() else run[is_finite]
    return np.abs(finite) if finite.dtype.kind == "c" else finite
