"""Reads live values out of a session, which makes a session a source."""

from __future__ import annotations

import logging
from dataclasses import replace
from typing import Any, Iterable, Mapping, Sequence

import numpy as np

from tf1_restore.core.argument_types import Session, Tensor, TensorLike, Variable
from tf1_restore.core.errors import Error, UsageError
from tf1_restore.core.index import Entry
from tf1_restore.core.names import bare
from tf1_restore.core.wording import counted, first_few
from tf1_restore.graph.layers.structure import Structure
from tf1_restore.session.compat import internals
from tf1_restore.session.compat.tensorflow_v1 import gist, tf
from tf1_restore.session.variables.live_structure import live_structure
from tf1_restore.session.variables.model import (
    ModelVariable,
    dtype_of,
    index_of,
    model_variables,
    static_shape,
)
from tf1_restore.session.variables.probing import reading_op, uninitialized
from tf1_restore.session.variables.replicas import all_copies, combined, copies, pooling
from tf1_restore.storage.opening import open_source
from tf1_restore.storage.source import Source
from tf1_restore.storage.tensors.arrays import from_caller, owned_copy
from tf1_restore.storage.tensors.slices import box_index, require_tiling

_log = logging.getLogger("tf1_restore")


def require_session(given: object) -> Session:
    """Gives the raw session inside what a caller passed, and refuses what is no open session."""
    session = internals.raw_session(given)
    if session is None or internals.is_closed(session):
        found = f"{given!r:.100}" if session is None else "a closed one"
        raise UsageError(f"Expected an open Session or MonitoredSession, found {found}.")
    return session


def open_any(source: Any, tensor_names: Iterable[str] = ()) -> Source:
    """Opens a source as `open_source` does, and takes a session too."""
    if internals.raw_session(source) is None:
        return open_source(source)
    return SessionSource(require_session(source), tensor_names)


def live_values(session: Session, tensors: Sequence[TensorLike]) -> list[np.ndarray]:
    """Gives the values of tensors or plain variables, as raw arrays that nobody else holds."""
    elements = [session.graph.as_graph_element(tensor) for tensor in tensors]
    values = list(internals.runner(session, (), (), elements)()) if elements else []
    for position, element in enumerate(elements):
        values[position] = owned_copy(*from_caller(values[position], element.name))
    return values


def fetch_copies(
    session: Session, variables: Sequence[Variable], stand_ins: Mapping[str, Tensor] | None = None
) -> list[list[np.ndarray]]:
    """Gives each replica's raw array. `stand_ins` are tensors to fetch in a variable's place."""
    stand_ins = stand_ins or {}
    groups = [copies(variable) for variable in variables]
    try:
        values = live_values(session, [stand_ins.get(c.name, c) for group in groups for c in group])
    except (tf.errors.FailedPreconditionError, tf.errors.NotFoundError):
        require_initialized(session, variables)
        raise
    values.reverse()
    return [[values.pop() for _ in group] for group in groups]


def fetch(
    session: Session,
    variables: Sequence[ModelVariable],
    stand_ins: Mapping[str, Tensor] | None = None,
) -> list[np.ndarray]:
    """Gives each variable's raw array, with replicas combined and parts joined."""
    parts = [part for variable in variables for part, _ in variable.parts]
    values = fetch_copies(session, parts, stand_ins)[::-1]
    return [joined(each, [values.pop() for _ in each.parts]) for each in variables]


def joined(variable: ModelVariable, values: Sequence[Sequence[np.ndarray]]) -> np.ndarray:
    """Gives the whole tensor, from the value of each replica of each part."""
    entry, parts = variable
    arrays = [combined(part, each) for (part, _), each in zip(parts, values)]
    if parts[0][1] is None:
        return arrays[0]
    whole = np.full(entry.shape, b"" if entry.dtype == "string" else 0, arrays[0].dtype)
    for (_, box), array in zip(parts, arrays):
        whole[box_index(box or ())] = array
    return whole


def require_initialized(
    session: Session,
    variables: Sequence[Variable],
    fix: str = "Initialize or restore that session first.",
) -> None:
    names = [bare(variable.name) for variable in uninitialized(session, variables)]
    if names:
        raise Error(
            f"{counted(len(names), 'variable', 'is', 'are')} not initialized, and so cannot be "
            f"read: {first_few(names)}. {fix}"
        ) from None


def _summed_across_workers(variable: Variable) -> bool:
    pooled = pooling(variable)
    return pooled is not None and pooled.summed and pooled.replicas > len(copies(variable))


class SessionSource(Source):
    """A live session as a source, whose tensors are its global variables.

    Args:
        session: A raw session.
        tensor_names: Further names to offer, of local variables or of tensors.
    """

    in_memory = True

    def __init__(self, session: Session, tensor_names: Iterable[str] = ()) -> None:
        self.session = session
        self.prefix = "a session"
        self.model = model_variables(session.graph)
        for name in tensor_names:
            if bare(name) not in self.model:
                self._add_tensor(name)
        index = index_of(self.model)
        open_shaped = [name for name, entry in index.items() if min(entry.shape, default=0) < 0]
        for name in open_shaped:
            if not self.lacking([name]):
                index[name] = replace(index[name], shape=self.read(name).shape)
        self.index = index

    def _add_tensor(self, name: str) -> None:
        graph = self.session.graph
        local = {bare(item.name): item for item in graph.get_collection("local_variables")}
        try:
            found = local.get(bare(name))
            if found is None:
                found = graph.get_tensor_by_name(name if ":" in name else f"{name}:0")
        except (KeyError, ValueError):
            return  # the plan reports it as missing
        entry = Entry(static_shape(found), dtype_of(found))
        self.model[bare(name)] = ModelVariable(entry, [(found, None)])

    def lacking(self, names: Sequence[str]) -> set[str]:
        """Gives the variables among these that have no value."""
        owners = {part.name: name for name in names for part, _ in self.model[name].parts}
        parts = [part for name in names for part, _ in self.model[name].parts]
        return {owners[part.name] for part in uninitialized(self.session, parts)}

    def own_structure(self) -> Structure:
        return live_structure(self.session.graph)

    def read(self, name: str) -> np.ndarray:
        return self.read_many([name])[0]

    def read_many(self, names: Sequence[str]) -> list[np.ndarray]:
        for name in names:
            entry, parts = self.model[name]
            if entry.hints.partitioned:
                require_tiling([box or () for _, box in parts], entry.shape, name, self.prefix)
        summed = [name for name in names if _summed_across_workers(self.model[name].parts[0][0])]
        if summed:
            raise Error(
                f"Each worker keeps its own share of {first_few(summed)}, and this session has "
                "only one worker's. Restore them from a checkpoint, or exclude them."
            )
        try:
            return fetch(self.session, [self.model[name] for name in names])
        except tf.errors.InvalidArgumentError as error:
            raise Error(f"Cannot compute {first_few(names)}: {gist(error)}") from error

    def check_available(self, names: Sequence[str]) -> None:
        parts = [part for name in names for part, _ in self.model[name].parts]
        try:
            self.session.run([reading_op(copy) for copy in all_copies(parts)])
        except tf.errors.OpError as error:
            require_initialized(self.session, parts)
            raise Error(f"Cannot read the source session: {gist(error)}") from error
