"""Carries out an assignment's cast and steps on an array."""

from __future__ import annotations

from typing import Callable, Iterable, Iterator, Sequence

import numpy as np

from tf1_restore.core.index import Entry
from tf1_restore.core.plan.rows import Assignment, Step, StepKind
from tf1_restore.operations.streaming.casting import cast
from tf1_restore.storage.fs.read_ahead import Extent
from tf1_restore.storage.source import Source
from tf1_restore.storage.tensors.arrays import numbers, owned_copy
from tf1_restore.storage.tensors.slices import Box


def keeps_some(assignment: Assignment) -> bool:
    """Says whether the variable may keep some of its own elements."""
    return any(step.kind in (StepKind.OVERLAP, StepKind.VOCABULARY) for step in assignment.steps)


def convert(raw: np.ndarray, assignment: Assignment, fresh: np.ndarray | None) -> np.ndarray:
    """Turns a source's raw array into its variable's value. Neither input is changed.

    `fresh` has the values to keep where the source has none.
    """
    dtype = assignment.dtype
    value = cast(raw, assignment.source_dtype, dtype, assignment.key)
    for step in assignment.steps:
        if step.kind == StepKind.TRANSPOSE:
            value = value.transpose(step.axes)
        elif step.kind == StepKind.RESHAPE:
            value = value.reshape(step.shape)
        elif step.kind == StepKind.INPUT_CHANNELS:
            adapted = _spread_channels(numbers(value, dtype).astype(np.float64), step.shape[-2])
            value = cast(adapted, "float64", dtype, assignment.key)
        else:
            # These come last. Moving tokens also copies only the overlap of the other axes.
            assert fresh is not None
            kept = owned_copy(fresh, dtype)
            return (
                _overlay(value, kept)
                if step.kind == StepKind.OVERLAP
                else _move_tokens(value, step, kept)
            )
    return value


class Converted(Source):
    """Shows a source as these assignments would deliver it: renamed, cast and reshaped."""

    def __init__(
        self,
        source: Source,
        rows: Iterable[Assignment],
        fresh: Callable[[Assignment], np.ndarray] | None = None,
    ) -> None:
        """`fresh` gives the own values of a variable that keeps some."""
        self._source, self._rows, self._fresh = source, {row.name: row for row in rows}, fresh
        self.prefix, self.paths = source.prefix, source.paths
        self.index = {name: Entry(row.shape, row.dtype) for name, row in self._rows.items()}

    def read(self, name: str) -> np.ndarray:
        row = self._rows[name]
        raw = self._source.read(row.key)
        fresh = self._fresh(row) if self._fresh and keeps_some(row) else None
        return raw if row.verbatim else owned_copy(convert(raw, row, fresh), row.dtype)

    def chunks(self, name: str, part: Box | None = None) -> Iterator[np.ndarray]:
        row = self._rows[name]
        return self._source.chunks(row.key, part) if row.verbatim else super().chunks(name, part)

    def extents(self, name: str) -> list[Extent]:
        return self._source.extents(self._rows[name].key)

    def check_available(self, names: Sequence[str]) -> None:
        self._source.check_available([self._rows[name].key for name in names])

    def byte_size(self, name: str) -> int:
        row = self._rows[name]
        return self._source.byte_size(row.key) if row.verbatim else super().byte_size(name)


def _overlay(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    common = tuple(slice(min(a, b)) for a, b in zip(old.shape, new.shape))
    new[common] = old[common]
    return new


def _move_tokens(old: np.ndarray, step: Step, new: np.ndarray) -> np.ndarray:
    old_rows, new_rows = (np.moveaxis(array, step.axes[0], 0) for array in (old, new))
    for old_start, new_start, length in step.runs:
        _overlay(old_rows[old_start : old_start + length], new_rows[new_start : new_start + length])
    return new


def _spread_channels(kernel: np.ndarray, count: int) -> np.ndarray:
    """Adapts a kernel to `count` input channels.

    The sum over them stays, so an image with equal channels gets the same response.
    """
    old_count = kernel.shape[-2]
    if count < old_count:
        return np.stack([kernel[..., c::count, :].sum(axis=-2) for c in range(count)], axis=-2)
    origins = np.arange(count) % old_count
    spread: np.ndarray = kernel[..., origins, :] / np.bincount(origins)[origins][:, None]
    return spread
