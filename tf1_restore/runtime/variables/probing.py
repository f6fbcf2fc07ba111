"""Finds the variables that have no value yet, in a finalized graph too."""

from __future__ import annotations

from typing import Any, Sequence

from tf1_restore.core.argument_types import Session, Variable
from tf1_restore.runtime.compat.tensorflow_v1 import tf
from tf1_restore.runtime.variables.graph_hints import consumers
from tf1_restore.runtime.variables.model import building_in, is_variable
from tf1_restore.runtime.variables.replicas import copies

_PROBES = ("VarIsInitializedOp", "IsVariableInitialized")


def reading_op(variable: Variable) -> Any:
    """An op that is in the graph already, and fails if the variable has no value."""
    if isinstance(variable, tf.Tensor):
        return variable.op
    if variable.dtype != variable.dtype.base_dtype:
        return variable.value().op
    return variable.graph.as_graph_element(variable).op


def uninitialized(session: Session, variables: Sequence[Variable]) -> list[Variable]:
    """Those of which a replica has no value."""
    groups = [(variable, copies(variable)) for variable in variables if is_variable(variable)]
    plain = [copy for _, group in groups for copy in group]
    probes = {variable.name: _probe(variable) for variable in plain}
    known = {name: probe for name, probe in probes.items() if probe is not None}
    has_value = session.run(known) if known else {}
    unknown = [variable for variable in plain if variable.name not in known]
    has_value.update({variable.name: False for variable in failing_reads(session, unknown)})
    return [each for each, group in groups if not all(has_value.get(c.name, True) for c in group)]


def _probe(variable: Variable) -> Any:
    for op in consumers(variable):
        if op.type in _PROBES and not op.control_inputs:
            return op.outputs[0]
    if variable.graph.finalized:
        return None
    with building_in(variable.graph), variable.graph.colocate_with(variable.op):
        return tf.is_variable_initialized(variable)


def failing_reads(session: Session, variables: Sequence[Variable]) -> list[Variable]:
    """It adds no probe to the graph: it tries reading, and halves the list on failure."""
    try:
        if variables:
            session.run([reading_op(variable) for variable in variables])
        return []
    except (tf.errors.FailedPreconditionError, tf.errors.NotFoundError):
        if len(variables) == 1:
            return list(variables)
    half = len(variables) // 2
    return failing_reads(session, variables[:half]) + failing_reads(session, variables[half:])
