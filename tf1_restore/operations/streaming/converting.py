"""Carries out an assignment's cast and steps on an array."""

from __future__ import annotations

from typing import Callable, Iterable, Iterator, Mapping, Sequence

import numpy as np

from tf1_restore.core.index import Entry
from tf1_restore.core.plan.rows import KEEP_FRESH_VALUES, Assignment, Operand, Step, StepKind
from tf1_restore.operations.streaming.casting import cast
from tf1_restore.storage.fs.read_ahead import Extent
from tf1_restore.storage.source import Source
from tf1_restore.storage.tensors.arrays import numbers, owned_copy
from tf1_restore.storage.tensors.slices import Box


def keeps_some(assignment: Assignment) -> bool:
    """Says whether the variable may keep some of its own elements."""
    return any(step.kind in KEEP_FRESH_VALUES for step in assignment.steps)


def convert(
    stored: Mapping[str, np.ndarray], assignment: Assignment, fresh: np.ndarray | None
) -> np.ndarray:
    """Gives a variable's value, from the raw arrays of its `keys`. No input is changed.

    `fresh` has the values to keep where the source has none.
    """
    whole = Operand(assignment.key, assignment.source_dtype, assignment.steps)
    return _value_of(whole, stored, assignment.dtype, fresh)


def _value_of(
    tensor: Operand, stored: Mapping[str, np.ndarray], dtype: str, fresh: np.ndarray | None = None
) -> np.ndarray:
    value = cast(stored[tensor.key], tensor.dtype, dtype, tensor.key)
    for position, step in enumerate(tensor.steps):
        operand = _value_of(step.operand, stored, dtype) if step.operand else None
        if step.kind == StepKind.TRANSPOSE:
            value = value.transpose(step.axes)
        elif step.kind == StepKind.RESHAPE:
            value = value.reshape(step.shape)
        elif step.kind == StepKind.TAKE:
            value = _take(value, step)
        elif step.kind == StepKind.JOIN:
            value = np.concatenate([value, operand], step.axes[0])
        elif step.kind == StepKind.ADD:
            value = cast(_add(value, operand, step, dtype), "float64", dtype, tensor.key)
        elif step.kind == StepKind.INPUT_CHANNELS:
            adapted = _spread_channels(numbers(value, dtype).astype(np.float64), step.shape[-2])
            value = cast(adapted, "float64", dtype, tensor.key)
        else:
            assert fresh is not None
            kept = owned_copy(fresh, dtype)
            # A take may still deal the rows out to shards, where `fresh` has them already.
            for later in tensor.steps[position + 1 :]:
                kept = _take(kept, later, backwards=True) if later.kind == StepKind.TAKE else kept
            is_by_token = step.kind == StepKind.VOCABULARY
            value = _move_tokens(value, step, kept) if is_by_token else _overlay(value, kept)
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
        stored = {key: self._source.read(key) for key in row.keys}
        fresh = self._fresh(row) if self._fresh and keeps_some(row) else None
        value = convert(stored, row, fresh)
        return value if row.verbatim else owned_copy(value, row.dtype)

    def chunks(self, name: str, part: Box | None = None) -> Iterator[np.ndarray]:
        row = self._rows[name]
        return self._source.chunks(row.key, part) if row.verbatim else super().chunks(name, part)

    def extents(self, name: str) -> list[Extent]:
        return self._source.extents(self._rows[name].key)

    def check_available(self, names: Sequence[str]) -> None:
        self._source.check_available([key for name in names for key in self._rows[name].keys])

    def byte_size(self, name: str) -> int:
        row = self._rows[name]
        return self._source.byte_size(row.key) if row.verbatim else super().byte_size(name)


def _take(old: np.ndarray, step: Step, backwards: bool = False) -> np.ndarray:
    new = np.zeros(step.shape, old.dtype)
    old_rows, new_rows = (np.moveaxis(array, step.axes[0], 0) for array in (old, new))
    for old_start, new_start, length, old_stride, new_stride in step.runs:
        here, there = slice(old_start, None, old_stride), slice(new_start, None, new_stride)
        if backwards:
            here, there = there, here
        new_rows[there][:length] = old_rows[here][:length]
    return new


def _add(value: np.ndarray, operand: np.ndarray | None, step: Step, dtype: str) -> np.ndarray:
    total = numbers(value, dtype).astype(np.float64)
    if operand is not None:
        total += step.number * numbers(operand, dtype).astype(np.float64)
    for _, start, length in step.runs:
        total[start : start + length] += step.number
    return total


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
