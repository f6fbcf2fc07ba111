"""Finds the variables that have no value yet, and initializes them in a safe order."""

from __future__ import annotations

import contextlib
from typing import Any, Iterator, Sequence

from tf1_restore.errors import Error
from tf1_restore.runtime.tensorflow_v1 import Variable, gist, tf
from tf1_restore.runtime.variables import building_in, consumers
from tf1_restore.storage.graph_nodes import VARIABLE_OPS

_PROBES = ("VarIsInitializedOp", "IsVariableInitialized")


def initializer_op(variable: Any) -> Any:
    """After `init_from_checkpoint`, a ref variable's initializer is a tensor."""
    initializer = variable.initializer
    return initializer.op if isinstance(initializer, tf.Tensor) else initializer


def reading_op(variable: Any) -> Any:
    """An op that is in the graph already, and fails if the variable has no value."""
    if isinstance(variable, tf.Tensor):
        return variable.op
    if variable.dtype != variable.dtype.base_dtype:
        return variable.value().op
    return variable.graph.as_graph_element(variable).op


def uninitialized(session: Any, variables: Sequence[Any]) -> list[Any]:
    variables = [variable for variable in variables if isinstance(variable, Variable)]
    probes = {variable.name: _probe(variable) for variable in variables}
    known = {name: probe for name, probe in probes.items() if probe is not None}
    has_value = session.run(known) if known else {}
    unknown = [variable for variable in variables if variable.name not in known]
    has_value.update({variable.name: False for variable in _failing_reads(session, unknown)})
    return [variable for variable in variables if not has_value.get(variable.name, True)]


def _probe(variable: Any) -> Any:
    for op in consumers(variable):
        if op.type in _PROBES and not op.control_inputs:
            return op.outputs[0]
    if variable.graph.finalized:
        return None
    with building_in(variable.graph), variable.graph.colocate_with(variable.op):
        return tf.is_variable_initialized(variable)


def _failing_reads(session: Any, variables: Sequence[Any]) -> list[Any]:
    """A finalized graph takes no probes, so this tries reading, and halves the list on failure."""
    try:
        if variables:
            session.run([reading_op(variable) for variable in variables])
        return []
    except (tf.errors.FailedPreconditionError, tf.errors.NotFoundError):
        if len(variables) == 1:
            return list(variables)
    half = len(variables) // 2
    return _failing_reads(session, variables[:half]) + _failing_reads(session, variables[half:])


def initialize(session: Any, variables: Sequence[Any]) -> None:
    """A variable whose initial value reads another goes after it; run together, they race."""
    waiting = {variable.op.name: initializer_op(variable) for variable in variables}
    needs = {name: _variables_read(op) - {name} for name, op in waiting.items()}
    while waiting:
        ready = [name for name in waiting if waiting.keys().isdisjoint(needs[name])]
        with computing_initial_values():
            session.run([waiting.pop(name) for name in ready or list(waiting)])


@contextlib.contextmanager
def computing_initial_values() -> Iterator[None]:
    try:
        yield
    except tf.errors.InvalidArgumentError as error:
        raise Error(
            f"An initial value cannot be computed: {gist(error)}. If it needs a feed, initialize "
            "that variable yourself first, and restore with restorer.restore(session)."
        ) from error


def _variables_read(initializer: Any) -> set[str]:
    found, seen, stack = set(), {initializer.name}, [initializer]
    while stack:
        op = stack.pop()
        if op.type in VARIABLE_OPS:
            found.add(op.name)
        for before in (*(tensor.op for tensor in op.inputs), *op.control_inputs):
            if before.name not in seen:
                seen.add(before.name)
                stack.append(before)
    return found
