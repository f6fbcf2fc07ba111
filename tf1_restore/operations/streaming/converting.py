"""Carries out an assignment's cast and steps on an array."""

from __future__ import annotations

import numpy as np

from tf1_restore.core.plan.rows import Assignment, Step, StepKind
from tf1_restore.operations.streaming.casting import cast
from tf1_restore.storage.tensors.arrays import numbers, owned_copy


def convert(raw: np.ndarray, assignment: Assignment, fresh: np.ndarray | None) -> np.ndarray:
    """`fresh` has the values to keep where the source has none. Neither input is changed."""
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
    """The sum over input channels stays, so an image with equal channels gets the same response."""
    old_count = kernel.shape[-2]
    if count < old_count:
        return np.stack([kernel[..., c::count, :].sum(axis=-2) for c in range(count)], axis=-2)
    origins = np.arange(count) % old_count
    spread: np.ndarray = kernel[..., origins, :] / np.bincount(origins)[origins][:, None]
    return spread
