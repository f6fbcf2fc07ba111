"""Compares the variables themselves, which also finds a change that these inputs do not reach."""

from __future__ import annotations

from typing import Iterable, Iterator, Mapping, NamedTuple

import numpy as np

from tf1_restore.core.errors import Error
from tf1_restore.core.index import is_number
from tf1_restore.core.plan.rows import Assignment
from tf1_restore.operations.streaming.converting import convert
from tf1_restore.storage.tensors.arrays import numbers, same_bits
from tf1_restore.tools.compare.closeness import error_between


class ChangedWeight(NamedTuple):
    name: str
    source_name: str
    error: float
    text: str


def changed_weights(
    rows: Iterable[Assignment],
    origins: Mapping[str, str],
    stored: Mapping[str, np.ndarray],
    live: Mapping[str, np.ndarray],
) -> Iterator[ChangedWeight]:
    """`stored` has the source's raw arrays, and `live` the target's."""
    for row in rows:
        origin = origins[row.name]
        if origin not in stored:
            raise Error(f"{origin} has no value in the source. Initialize or restore it first.")
        if row.name not in live:
            raise Error(f"{row.name} has no value in the target. Restore first, and then compare.")
        old, new = convert(stored[origin], row, None), live[row.name]
        if same_bits(old, new):
            continue
        if old.shape != new.shape or not is_number(row.dtype):
            yield ChangedWeight(row.name, origin, 1.0, row.name)
            continue
        old, new = numbers(old, row.dtype), numbers(new, row.dtype)
        error = error_between(old, new)
        if error:
            count = np.count_nonzero(old != new)
            yield ChangedWeight(
                row.name, origin, error, f"{row.name} ({count:,} of {old.size:,} values)"
            )
