"""Copies or blends the variables of one session with a single op, and blends arrays alike."""

from __future__ import annotations

from typing import Mapping, Sequence

import numpy as np

from tf1_restore.core.argument_types import Graph, Operation, Tensor, TensorLike, Variable
from tf1_restore.core.index import is_float
from tf1_restore.core.plan.rows import Assignment
from tf1_restore.operations.streaming.casting import cast
from tf1_restore.session.compat.tensorflow_v1 import tf
from tf1_restore.session.variables.model import ModelVariable, building_in, dtype_of, is_variable
from tf1_restore.session.variables.replicas import copies, pooling, primary
from tf1_restore.storage.tensors.arrays import numbers

_Model = Mapping[str, ModelVariable]


def blending_dtype(dtype: str) -> str:
    """Gives the dtype in which values are blended, or "" for those that are copied whole.

    It has at least 32 bits, because in 16, `1 - tau` itself would be rounded.
    """
    if dtype == "float64" or "complex" in dtype:
        return dtype
    return "float32" if is_float(dtype) else ""


def blended(old: np.ndarray, new: np.ndarray, tau: float, dtype: str, name: str) -> np.ndarray:
    """Gives `(1 - tau) * old + tau * new` for raw arrays, as the op computes it."""
    wide = blending_dtype(dtype)
    if not wide:
        return new
    keep, take = np.array([1 - tau, tau], wide)
    with np.errstate(all="ignore"):
        mixed = keep * numbers(old, dtype).astype(wide) + take * numbers(new, dtype).astype(wide)
    return cast(np.asarray(mixed), wide, dtype, name)


def obstacle(row: Assignment, source: _Model, target: _Model) -> str:
    """Says why ops cannot do an assignment just as a restore would, or gives "" if they can."""
    old, new = source[row.key], target[row.name]
    if not row.verbatim:
        return "is cast or reshaped"
    if {box for _, box in old.parts} != {box for _, box in new.parts}:
        return "is partitioned otherwise than its source"
    if min((*old.entry.shape, *new.entry.shape), default=0) < 0:
        return "may change its shape"
    if any(is_variable(part) and pooling(part) for part, _ in (*old.parts, *new.parts)):
        return "is pooled over replicas"
    return ""


def copy_op(
    graph: Graph, rows: Sequence[Assignment], source: _Model, target: _Model, tau: float | None
) -> Operation:
    """Builds the op that carries out the assignments, blending by `tau` unless that is None."""
    pairs = []
    for row in rows:
        origins = {box: primary(part) for part, box in source[row.key].parts}
        for part, box in target[row.name].parts:
            pairs += [(origins[box], copy) for copy in copies(part)]
    written = {copy.name for _, copy in pairs}
    with building_in(graph):
        # As in a swap, what is both read and written must be read before anything is written.
        snapshots = {
            origin.name: tf.raw_ops.DeepCopy(x=_value(origin))
            for origin, _ in pairs
            if origin.name in written or not is_variable(origin)
        }
        assigns = []
        with graph.control_dependencies(list(snapshots.values())):
            for origin, copy in pairs:
                value = snapshots[origin.name] if origin.name in snapshots else _value(origin)
                with graph.device(copy.device):
                    assigns.append(_assign(copy, value, _is_ref(origin), tau))
        return tf.group(assigns, name="copy")


def _value(origin: Variable) -> TensorLike:
    """The source of a copy may be a tensor in place of a variable."""
    return origin.read_value() if is_variable(origin) else origin


def _is_ref(variable: Variable) -> bool:
    return bool(variable.dtype != variable.dtype.base_dtype)


def _assign(
    variable: Variable, value: TensorLike, is_from_a_ref: bool, tau: float | None
) -> Operation | Tensor:
    wide = blending_dtype(dtype_of(variable))
    if tau is not None and wide:
        old, new = (tf.cast(each, wide) for each in (variable.read_value(), value))
        value = tf.cast((1 - tau) * old + tau * new, dtype_of(variable))
    elif is_from_a_ref and not _is_ref(variable):
        # A resource variable would adopt the ref variable's memory, and follow its updates.
        value = tf.raw_ops.DeepCopy(x=value)
    return variable.assign(value, read_value=False)
