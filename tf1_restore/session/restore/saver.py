"""Builds a selective Saver, and knows what TensorFlow's own restore op cannot do."""

from __future__ import annotations

import contextlib
import os
from typing import Mapping, Sequence

from tf1_restore.core.argument_types import Graph, Saver, Session, Variable
from tf1_restore.core.errors import Error
from tf1_restore.core.plan.plan import Plan
from tf1_restore.core.plan.rows import Assignment
from tf1_restore.session.compat import internals
from tf1_restore.session.compat.tensorflow_v1 import tf
from tf1_restore.session.variables.model import ModelVariable, building_in
from tf1_restore.session.variables.replicas import all_copies, copies, primary
from tf1_restore.storage.fs.identity import resolved
from tf1_restore.storage.source import Source

_GLOB_CHARACTERS = "[*?" if os.name == "nt" else "[*?\\"
# The dtypes whose slices TensorFlow's op can join, or cut in another way than they are stored.
_JOINABLE_DTYPES = (
    "float32 float64 int32 uint8 int16 int8 int64 bool complex64 complex128 qint8 quint8 qint32 "
    "bfloat16 int4 uint4"
).split()


def obstacle(assignment: Assignment, variable: ModelVariable, source: Source) -> str | None:
    """Says why TensorFlow's restore op cannot carry an assignment out, or None if it can."""
    if source.saver_path is None:
        return f"the source, {source.label}, is not a TensorFlow checkpoint"
    if any(character in source.prefix for character in _GLOB_CHARACTERS):
        return f"TensorFlow reads the path {source.prefix} as a glob"
    if not assignment.verbatim:
        return f"{assignment.name} is cast or reshaped on the way"
    if source.shard_count and assignment.dtype not in _JOINABLE_DTYPES:
        wanted = {box for _, box in variable.parts if box is not None}
        stored = set(source.slices(assignment.key))
        if not (wanted <= stored if wanted else not stored):
            return f"TensorFlow cannot repartition the {assignment.dtype} tensor {assignment.key}"
    return None


def on_a_server(variable: ModelVariable) -> bool:
    """Says whether all of a variable is placed on tasks of a cluster."""
    return all("/job:" in copy.device for copy in all_copies(part for part, _ in variable.parts))


def build_saver(
    graph: Graph, plan: Plan, model: Mapping[str, ModelVariable], sources: Sequence[Source]
) -> Saver:
    """Gives a Saver whose `restore` carries the plan out, or raises `Error` if none can."""
    if len(sources) != 1:
        raise _refusal("it needs exactly one source")
    var_list: dict[str, Variable | list[Variable]] = {}
    for assignment in plan.assignments:
        if assignment.name not in model:
            raise _refusal(f"{assignment.name} belongs to a lookup table or an iterator")
        variable = model[assignment.name]
        reason = obstacle(assignment, variable, sources[0])
        if assignment.key in var_list:
            reason = f"{assignment.key} goes to two variables, one of them {assignment.name}"
        parts = [part for part, _ in variable.parts]
        if primary(parts[0]) is parts[0] and len(copies(parts[0])) > 1:
            reason = f"it would set only the first replica of the imported {assignment.name}"
        if reason:
            raise _refusal(reason)
        var_list[assignment.key] = parts if variable.entry.hints.partitioned else parts[0]
    if graph.finalized:
        raise _refusal("the graph is finalized, and a Saver adds ops")
    with building_in(graph), contextlib.ExitStack() as scopes:
        for key, item in var_list.items():
            if isinstance(item, list):
                continue
            strategy = internals.replicating_strategy(item)
            if strategy and not tf.distribute.has_strategy():
                scopes.enter_context(strategy.scope())
            if strategy and not tf.distribute.in_cross_replica_context():
                raise _refusal("it cannot be built inside one replica's function")
            var_list[key] = internals.saveable(item, key) if strategy else primary(item)
        sharded = any(on_a_server(model[name]) for name in plan.restored)
        return tf.train.Saver(var_list, sharded=sharded)


def protect_other_folders(saver: Saver) -> None:
    """Keeps `max_to_keep` from deleting a checkpoint in a folder that the Saver never saved to.

    A training loop hands its Saver the paths in a state file. In a copied run, those are the
    original's.
    """
    if "save" in vars(saver) or not isinstance(saver, tf.train.Saver):
        return
    plain_save, folders = saver.save, set()

    def save(sess: Session, save_path: str, *arguments: object, **keywords: object) -> object:
        folders.add(resolved(os.path.dirname(save_path)))
        own = [
            path for path in saver.last_checkpoints if resolved(os.path.dirname(path)) in folders
        ]
        if own != saver.last_checkpoints:
            saver.recover_last_checkpoints(own)
        return plain_save(sess, save_path, *arguments, **keywords)

    saver.save = save


def _refusal(reason: str) -> Error:
    return Error(
        f"A Saver cannot do this restore: {reason}. Call restorer.restore(session), which can."
    )
