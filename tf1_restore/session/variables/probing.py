"""Finds the variables that have no value yet, and adds nothing to the graph."""

from __future__ import annotations

from typing import Sequence

from tf1_restore.core.argument_types import Operation, Session, Tensor, Variable
from tf1_restore.session.compat.tensorflow_v1 import tf
from tf1_restore.session.variables.graph_hints import consumers
from tf1_restore.session.variables.model import is_variable
from tf1_restore.session.variables.replicas import copies

PROBE_OPS = ("VarIsInitializedOp", "IsVariableInitialized")


def reading_op(variable: Variable) -> Operation:
    """Gives an op that is in the graph already, and fails if the variable has no value."""
    if isinstance(variable, tf.Tensor):
        return variable.op
    if variable.dtype != variable.dtype.base_dtype:
        return variable.value().op
    return variable.graph.as_graph_element(variable).op


def uninitialized(session: Session, variables: Sequence[Variable]) -> list[Variable]:
    """Gives the variables that have no value, on one replica or on all."""
    groups = [(variable, copies(variable)) for variable in variables if is_variable(variable)]
    plain = [copy for _, group in groups for copy in group]
    probes = {variable.name: _probe(variable) for variable in plain}
    known = {name: probe for name, probe in probes.items() if probe is not None}
    has_value = session.run(known) if known else {}
    unknown = [variable for variable in plain if variable.name not in known]
    has_value.update({variable.name: False for variable in _unreadable(session, unknown)})
    return [each for each, group in groups if not all(has_value.get(c.name, True) for c in group)]


def _probe(variable: Variable) -> Tensor | None:
    """Finds a tensor in the graph that says whether the variable has a value."""
    probes = (op for op in consumers(variable) if op.type in PROBE_OPS and not op.control_inputs)
    return next((op.outputs[0] for op in probes), None)


def _unreadable(session: Session, variables: Sequence[Variable]) -> list[Variable]:
    """Finds the variables without a value by trying to read them.

    A failed read stops its run, and each new run costs a pass over the graph. So this halves the
    list, and does not try each variable.
    """
    if _can_read(session, variables):
        return []
    if len(variables) == 1:
        return list(variables)
    blank = _blank_in_a_trace(session, variables)
    if blank and not _can_read(session, blank[:1]):
        names = {variable.name for variable in blank}
        return blank + _unreadable(session, [each for each in variables if each.name not in names])
    half = len(variables) // 2
    return _unreadable(session, variables[:half]) + _unreadable(session, variables[half:])


def _can_read(session: Session, variables: Sequence[Variable]) -> bool:
    try:
        if variables:
            session.run([reading_op(variable) for variable in variables])
    except (tf.errors.FailedPreconditionError, tf.errors.NotFoundError):
        return False
    return True


def _blank_in_a_trace(session: Session, variables: Sequence[Variable]) -> list[Variable]:
    """Finds the ref variables without a value in one run.

    A ref variable's own op never fails, and a trace lists its output only if it has a value.
    """
    refs = [variable for variable in variables if variable.op.type != "VarHandleOp"]
    options, trace = tf.RunOptions(trace_level=tf.RunOptions.SOFTWARE_TRACE), tf.RunMetadata()
    session.run([variable.op for variable in refs], options=options, run_metadata=trace)
    nodes = [node for device in trace.step_stats.dev_stats for node in device.node_stats]
    blank = {node.node_name for node in nodes} - {node.node_name for node in nodes if node.output}
    return [variable for variable in refs if variable.op.name in blank]
