"""Feeds arrays to assign ops: the variables' own initializers, so a finalized graph will do."""

from __future__ import annotations

import weakref
from collections import Counter
from typing import Callable, NamedTuple, Sequence

import numpy as np

from tf1_restore.core.argument_types import DType, Graph, Operation, Session, Tensor, Variable
from tf1_restore.core.dtypes import byte_size
from tf1_restore.core.errors import Error
from tf1_restore.core.index import Entry
from tf1_restore.session.compat import internals
from tf1_restore.session.compat.tensorflow_v1 import tf
from tf1_restore.session.variables.model import building_in, dtype_of, static_shape

# Each new set of targets costs a pass over the graph; each batch is in memory twice for a moment.
_MIN_BATCH_BYTES = 128 << 20
_MAX_BATCH_BYTES = 256 << 20
_BATCHES = 12
_MAX_SHARERS = 4  # of one initial value; each takes a run of its own

# For each graph, the assign op and its fed tensor that stand in for a variable's initializer.
# Names, not ops: an op would keep its graph, and so its own entry here, alive.
_other_assigns: weakref.WeakKeyDictionary[Graph, dict[str, tuple[str, str]]] = (
    weakref.WeakKeyDictionary()
)


class _FeedableAssign(NamedTuple):
    """A way to set one variable: feed `value`, and run `op`."""

    op: Operation
    value: Tensor


def initializer_op(variable: Variable) -> Operation:
    """Gives the op that initializes a variable. `init_from_checkpoint` may have left a tensor."""
    initializer = variable.initializer
    return initializer.op if isinstance(initializer, tf.Tensor) else initializer


def initial_value(variable: Variable) -> Tensor | None:
    """Gives the tensor that a variable's initializer assigns, or None if it does anything else."""
    return _assigned_by(initializer_op(variable), variable)


def _assigned_by(op: Operation | None, variable: Variable) -> Tensor | None:
    """Gives the tensor that the op assigns to the variable, if that is all that it does."""
    if op is None or op.type not in ("Assign", "AssignVariableOp") or op.control_inputs:
        return None
    target, value = op.inputs
    return value if target.op is variable.op else None


def make_feedable(variables: Sequence[Variable]) -> None:
    """Makes sure that `Assigner` can set these variables. Call it while the graph is still open.

    Most need nothing. Another assign op is found or built for one whose initializer cannot be fed,
    or whose initial value many others share.
    """
    values = [initial_value(variable) for variable in variables]
    sharers = Counter(value.name for value in values if value is not None)
    for variable, value in zip(variables, values):
        graph = variable.graph
        is_fine = value is not None and sharers[value.name] <= _MAX_SHARERS
        if is_fine or variable.name in _other_assigns.get(graph, ()):
            continue
        assign = _borrowed_assign(variable) if graph.finalized else _new_assign(variable)
        if assign:
            _other_assigns.setdefault(graph, {})[variable.name] = assign.op.name, assign.value.name
        elif value is None:
            raise Error(
                f"{variable.name} has no initializer that can be fed, and the graph is finalized. "
                "Create the Restorer before the graph is finalized."
            )


def _new_assign(variable: Variable) -> _FeedableAssign:
    with building_in(variable.graph):
        value = tf.placeholder(variable.dtype.base_dtype, variable.shape)
        return _FeedableAssign(tf.group(variable.assign(value, read_value=False)), value)


def _borrowed_assign(variable: Variable) -> _FeedableAssign | None:
    """Finds another assign op of the variable, such as a Saver's, for a finalized graph."""
    for op in variable.op.outputs[0].consumers():
        value = _assigned_by(op, variable)
        if value is not None and op is not initializer_op(variable):
            return _FeedableAssign(op, value)
    return None


def _feedable_assign(variable: Variable) -> _FeedableAssign:
    names = _other_assigns.get(variable.graph, {}).get(variable.name)
    if names:
        return _FeedableAssign(*map(variable.graph.as_graph_element, names))
    value = initial_value(variable)
    assert value is not None, "make_feedable comes first"
    return _FeedableAssign(initializer_op(variable), value)


class Assigner:
    """Sets plain variables, in as few runs as memory allows. Call `compile`, and then `assign`."""

    def __init__(self, session: Session, variables: Sequence[Variable]) -> None:
        self._session = session
        self._runs: list[dict[str, tuple[Variable, _FeedableAssign]]] = []
        sizes = [byte_size(Entry(static_shape(each), dtype_of(each))) for each in variables]
        limit = min(max(sum(sizes) // _BATCHES, _MIN_BATCH_BYTES), _MAX_BATCH_BYTES)
        batch_start = pending = 0
        next_run: dict[str, int] = {}
        for variable, size in zip(variables, sizes):
            assign = _feedable_assign(variable)
            # A local resource variable adopts the array, so it takes no more memory.
            if assign.op.type != "AssignVariableOp" or internals.server_address(session):
                if pending + size > limit:
                    batch_start, pending = len(self._runs), 0
                pending += size
            # Variables that share an initial-value tensor would all get one value in a single run.
            fed = assign.value.name
            position = max(batch_start, next_run.get(fed, 0))
            if position == len(self._runs):
                self._runs.append({})
            self._runs[position][fed], next_run[fed] = (variable, assign), position + 1

    def compile(self) -> list[Callable[..., object]]:
        """Prepares the runs. It changes no variable, so the values may still be on their way."""
        assigns = [[assign for _, assign in run.values()] for run in self._runs]
        return [
            internals.runner(self._session, [each.value for each in run], [each.op for each in run])
            for run in assigns
        ]

    def assign(
        self, compiled: Sequence[Callable[..., object]], values: dict[str, np.ndarray]
    ) -> None:
        """Sets each variable to the array of its name, and takes that array out of `values`.

        A variable may adopt its array, so nobody else may write to it.
        """
        for run, call in zip(self._runs, compiled):
            call(*(feedable(values.pop(each.name), each.dtype) for each, _ in run.values()))


def feedable(raw: np.ndarray, dtype: DType) -> np.ndarray:
    """Gives a raw array under the NumPy type that TensorFlow expects for `dtype`."""
    value = raw if raw.flags.c_contiguous else raw.copy()
    return value if value.dtype == object else value.view(dtype.as_numpy_dtype)
