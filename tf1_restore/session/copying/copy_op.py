"""Builds one op that carries out a plan between variables of the same session."""

from __future__ import annotations

from typing import Any, Mapping, Sequence

from tf1_restore.core.argument_types import Graph, Variable
from tf1_restore.core.plan.rows import Assignment
from tf1_restore.session.compat.tensorflow_v1 import tf
from tf1_restore.session.copying.blending import blending_dtype
from tf1_restore.session.variables.model import ModelVariable, building_in, dtype_of, is_variable
from tf1_restore.session.variables.replicas import copies, pooling, primary

_Model = Mapping[str, ModelVariable]


def obstacle(row: Assignment, source: _Model, target: _Model) -> str:
    """Why ops cannot do this assignment just as a restore would; empty if they can."""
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
) -> Any:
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


def _value(origin: Variable) -> Any:
    return origin.read_value() if is_variable(origin) else origin


def _is_ref(variable: Variable) -> bool:
    return bool(variable.dtype != variable.dtype.base_dtype)


def _assign(variable: Variable, value: Any, is_from_a_ref: bool, tau: float | None) -> Any:
    wide = blending_dtype(dtype_of(variable))
    if tau is not None and wide:
        old, new = (tf.cast(each, wide) for each in (variable.read_value(), value))
        value = tf.cast((1 - tau) * old + tau * new, dtype_of(variable))
    elif is_from_a_ref and not _is_ref(variable):
        # A resource variable would adopt the ref variable's memory, and follow its updates.
        value = tf.raw_ops.DeepCopy(x=value)
    return variable.assign(value, read_value=False)
