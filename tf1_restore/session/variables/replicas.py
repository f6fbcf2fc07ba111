"""Looks through a distributed variable to the plain variables that hold its value.

A strategy's wrapper answers differently inside and outside its scope, and some of its properties
add ops. So the wrapper is asked nothing but its name, shape, dtype and graph.
"""

from __future__ import annotations

import itertools
import json
import os
import weakref
from typing import Iterable, NamedTuple, Sequence

import numpy as np

from tf1_restore.core.argument_types import Graph, Operation, Variable
from tf1_restore.core.dtypes import raw_code
from tf1_restore.core.errors import UsageError
from tf1_restore.operations.streaming.casting import cast
from tf1_restore.session.compat import internals
from tf1_restore.session.compat.tensorflow_v1 import tf
from tf1_restore.storage.tensors.arrays import numbers, same_bits

# For each graph, what `_listed` gave at a version of it.
_listed_names: weakref.WeakKeyDictionary[Graph, tuple[int, set[str]]] = weakref.WeakKeyDictionary()

# For each graph, the variables for which `_imported` found nothing.
_without_replicas: weakref.WeakKeyDictionary[Graph, set[str]] = weakref.WeakKeyDictionary()


class Pooling(NamedTuple):
    """How the value of an `ON_READ` variable is made from replicas that each go their own way."""

    summed: bool  # else averaged
    replicas: int  # on all workers


def primary(variable: Variable) -> Variable:
    """Gives the plain variable after which a distributed one is named. A plain one is its own."""
    return internals.components(variable)[0]


def copies(variable: Variable) -> list[Variable]:
    """Gives the plain variable of each replica in this graph, the primary first."""
    components = internals.components(variable)
    return components if components[0] is not variable else [variable, *_imported(variable)]


def all_copies(variables: Iterable[Variable]) -> list[Variable]:
    return list({copy.name: copy for each in variables for copy in copies(each)}.values())


def is_chief(variables: Sequence[Variable]) -> bool:
    """Says whether this process is the one that writes files, among workers that all restore.

    The variables show which strategy is in use. A process that is in no cluster is the chief.
    """
    strategy = next(filter(None, map(internals.replicating_strategy, variables)), None)
    if strategy and not strategy.extended.should_checkpoint:
        return False
    try:
        config = json.loads(os.environ.get("TF_CONFIG") or "{}")
        jobs, task = config.get("cluster", {}), config.get("task")
        if not task or task["type"] in ("chief", "master"):
            return True
        is_first = task["type"] == "worker" and int(task.get("index", 0)) == 0
    except (ValueError, LookupError, AttributeError, TypeError) as error:
        raise UsageError(f"TF_CONFIG does not say whether this is the chief: {error!r}") from None
    return is_first and "chief" not in jobs and "master" not in jobs


def pooling(variable: Variable) -> Pooling | None:
    """Says how a variable's replicas are combined, or None if the first stands for all."""
    first = primary(variable)
    if getattr(first, "synchronization", None) != tf.VariableSynchronization.ON_READ:
        return None
    if first is variable:
        count, aggregation = len(copies(variable)), _imported_aggregation(variable)
    else:
        strategy = internals.replicating_strategy(variable)
        count = strategy.num_replicas_in_sync if strategy else 1
        aggregation = variable.aggregation.name
    pooled = count > 1 and aggregation in ("SUM", "MEAN")
    return Pooling(aggregation == "SUM", count) if pooled else None


def share_of(variable: Variable, value: np.ndarray) -> np.ndarray:
    """Gives what each replica holds when the variable has this value. A sum is split evenly."""
    pooled = pooling(variable)
    if not (pooled and pooled.summed):
        return value
    dtype = variable.dtype.base_dtype.name
    return _divided(numbers(value, dtype), pooled.replicas, dtype, variable.name)


def combined(variable: Variable, values: Sequence[np.ndarray]) -> np.ndarray:
    """Gives a variable's value from those of its replicas, which stand for other workers' too."""
    pooled = pooling(variable)
    if not pooled or (not pooled.summed and all(same_bits(values[0], v) for v in values[1:])):
        return values[0]
    dtype = variable.dtype.base_dtype.name
    total = np.asarray(sum(numbers(value, dtype) for value in values))
    if pooled.summed:
        return _divided(total * (pooled.replicas // len(values)), 1, dtype, variable.name)
    return _divided(total, len(values), dtype, variable.name)


def _divided(values: np.ndarray, count: int, dtype: str, name: str) -> np.ndarray:
    if values.dtype.kind in "iu":
        return np.asarray(np.sign(values) * (np.abs(values) // count), raw_code(dtype))
    # TensorFlow multiplies by the reciprocal, which rounds otherwise than dividing.
    result = np.asarray(values * values.dtype.type(1 / count))
    return cast(result, result.dtype.name, dtype, name)


def _imported(variable: Variable) -> list[Variable]:
    """Finds the further replicas of an imported variable, which a meta graph has as bare ops."""
    if isinstance(variable, tf.Tensor) or variable.op.type != "VarHandleOp":
        return []
    graph = variable.graph
    found: list[Variable] = []
    known = _without_replicas.setdefault(graph, set())  # asking for an absent op is slow
    if variable.name in known:
        return []
    for number in itertools.count(1):
        name = f"{variable.op.name}/replica_{number}"
        try:
            users = graph.get_operation_by_name(name).outputs[0].consumers()
        except (KeyError, IndexError):
            if not found:
                known.add(variable.name)
            break
        # The variable's own ops were made first, so they have the shortest names.
        own = sorted((op for op in users if op.name.startswith(f"{name}/")), key=_name_length)
        assigns = [op for op in own if op.type == "AssignVariableOp"]
        reads = [op for op in own if op.type == "ReadVariableOp"]
        if not (assigns and reads) or f"{name}:0" in _listed(graph):
            break
        found.append(internals.resource_variable(assigns[0], reads[0]))
    return found


def _name_length(op: Operation) -> int:
    return len(op.name)


def _listed(graph: Graph) -> set[str]:
    """Gives the names of the global and local variables."""
    if _listed_names.get(graph, (None,))[0] != graph.version:
        keys = (tf.GraphKeys.GLOBAL_VARIABLES, tf.GraphKeys.LOCAL_VARIABLES)
        names = {getattr(item, "name", "") for key in keys for item in graph.get_collection(key)}
        _listed_names[graph] = (graph.version, names)
    return _listed_names[graph][1]


def _imported_aggregation(variable: Variable) -> str:
    """Gives how an imported variable's replicas are combined.

    TensorFlow 1 does not record that, but the ops of the graph's saver show it.
    """
    if variable.aggregation != tf.VariableAggregation.NONE:
        return str(variable.aggregation.name)
    users = variable.op.outputs[0].consumers()
    assigned = (op.inputs[1].op for op in users if op.type == "AssignVariableOp")
    if any(op.type == "Mul" and op.inputs[0].op.type == "RestoreV2" for op in assigned):
        return "SUM"
    reads = (op.outputs[0] for op in users if op.type == "ReadVariableOp")
    return "MEAN" if any(op.type == "AddN" for r in reads for op in r.consumers()) else "NONE"
