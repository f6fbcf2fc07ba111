"""Runs initializers in a safe order, and keeps them from changing any other variable."""

from __future__ import annotations

import contextlib
import logging
import re
from typing import Callable, Container, Iterable, Iterator, Mapping, Sequence, cast

import numpy as np

from tf1_restore.core.argument_types import Named, Operation, Session, Tensor, Variable
from tf1_restore.core.errors import Error
from tf1_restore.core.names import bare
from tf1_restore.core.plan.coverage import PARAMETERS
from tf1_restore.core.wording import first_few
from tf1_restore.graph import op_kinds
from tf1_restore.graph.walking import walk
from tf1_restore.planning.roles.classify import classify
from tf1_restore.session.compat import internals
from tf1_restore.session.compat.tensorflow_v1 import gist, tf
from tf1_restore.session.variables.assigning import (
    Assigner,
    feedable,
    initial_value,
    initializer_op,
    make_feedable,
)
from tf1_restore.session.variables.model import global_and_local, index_of, model_variables
from tf1_restore.session.variables.probing import uninitialized
from tf1_restore.session.variables.reading import live_values
from tf1_restore.session.variables.replicas import all_copies, copies

_log = logging.getLogger("tf1_restore")

# The ops with state that filling a table may use. A saved graph must not get to run any other.
_TABLE_OP = re.compile("Table|Dataset$|^(VarHandleOp|ReadVariableOp|Variable|VariableV2|Assert)$")


def initialize(
    session: Session,
    variables: Sequence[Variable],
    initializer: Callable[[Variable], Operation] = initializer_op,
) -> None:
    """Runs the variables' initializers.

    A variable whose initial value reads another goes after it, because in one run they would race.
    """
    # Replicas go in one run, or each would get a random draw of its own.
    groups = {group[0].op.name: group for group in map(copies, variables)}
    waiting = {name: list(map(initializer, group)) for name, group in groups.items()}
    needs = {
        name: {op.name for op in ancestors(ops) if op.type in op_kinds.VARIABLES} - {name}
        for name, ops in waiting.items()
    }
    while waiting:
        ready = [name for name in waiting if waiting.keys().isdisjoint(needs[name])]
        ops = [op for name in ready or list(waiting) for op in waiting.pop(name)]
        with computing_initial_values(session, ops) as feeds:
            if feeds:
                internals.runner(session, list(feeds), ops)(*feeds.values())
            else:
                session.run(ops)


def initialize_after_restore(session: Session, variables: Sequence[Variable]) -> None:
    """Initializes the variables that a restore left alone.

    This cannot go first, because an initial value may read restored ones. So its error says that
    the restore has already happened.
    """
    try:
        initialize(session, variables)
    except (tf.errors.UnavailableError, tf.errors.AbortedError):
        raise  # a MonitoredSession recovers from these
    except (Error, tf.errors.OpError) as error:
        blank = [bare(variable.name) for variable in uninitialized(session, variables)]
        raise Error(
            "The restore is complete, so its variables have already changed. But initializing the "
            f"rest failed, and these have no value: {first_few(blank)}. {gist(error)}"
        ) from error


def initialize_unsaved_state(session: Session) -> None:
    """Initializes the training state and the moving averages that a resumed run never saved."""
    model = model_variables(session.graph)
    roles = classify(index_of(model))
    state = [
        v for name in model if roles[name].role not in PARAMETERS for v, _ in model[name].parts
    ]
    initialize_after_restore(session, uninitialized(session, state))


@contextlib.contextmanager
def computing_initial_values(
    session: Session, ops: Sequence[Operation]
) -> Iterator[dict[Tensor, np.ndarray]]:
    """Encloses a run of `ops`, and keeps it from resetting variables that have their values.

    An initial value may depend on another variable's initializer. That variable gets its value back
    afterwards. With the feeds that this yields, `ops` read that value too.
    """
    running = ancestors(ops)
    triggered = running.difference(ops)
    everything = all_copies(global_and_local(session.graph))
    exposed = [variable for variable in everything if initializer_op(variable) in triggered]
    blank = {variable.name for variable in uninitialized(session, exposed)}
    exposed = [variable for variable in exposed if variable.name not in blank]
    make_feedable(exposed)
    values = live_values(session, exposed)
    feeds = {}
    for variable, value in zip(exposed, values):
        tensor = initial_value(variable)
        # Feeding a shared tensor would hand the value to its other users.
        if tensor is not None and len(running.intersection(tensor.consumers())) == 1:
            feeds[tensor] = feedable(value.copy(), variable.dtype)
    try:
        yield feeds
    except tf.errors.InvalidArgumentError as error:
        raise Error(
            f"An initial value cannot be computed: {gist(error)}. If it needs a feed, initialize "
            "that variable yourself first, and restore with restorer.restore(session)."
        ) from error
    finally:
        assigner = Assigner(session, exposed)
        assigner.assign(assigner.compile(), {v.name: value for v, value in zip(exposed, values)})


def fill_static_tables(
    session: Session, initializers: Sequence[Operation | Tensor], feeds: Mapping[str, str]
) -> None:
    """Runs the initializers of static lookup tables, whose contents no checkpoint holds.

    One that cannot run is only logged: the rest of the model may not need it, and a look-up fails.
    """
    for item in initializers:
        op = _op_of(item)
        stateful = (each.type for each in ancestors([op]) if each.op_def.is_stateful)
        effects = sorted({kind for kind in stateful if not _TABLE_OP.search(kind)})
        reason = f"it would also run {first_few(effects)}" if effects else ""
        try:
            if not effects:
                session.run(op, feeds)
        except tf.errors.OpError as error:
            reason = gist(error)
        if reason:
            _log.info(
                "A lookup table stays empty, because its initializer %s cannot be run: %s. Run it "
                "yourself. To give it another vocabulary file, feed or map its input.",
                op.name,
                reason,
            )


def initialized_by(fetches: object, variables: Sequence[Variable]) -> list[Variable]:
    """Gives those of the variables whose initializers run when `fetches` does."""
    if not variables:
        return []
    graph = variables[0].graph
    items = (graph.as_graph_element(item) for item in tf.nest.flatten(fetches) if item is not None)
    running = ancestors(map(_op_of, items))
    return [v for v in variables if not running.isdisjoint(map(initializer_op, copies(v)))]


def _op_of(item: Named) -> Operation:
    """Gives an op itself, or the op of a tensor."""
    return item if isinstance(item, tf.Operation) else cast(Tensor, item).op


def ancestors(
    ops: Iterable[Operation], fed: Container[str] = (), stop_at: Container[Operation] = ()
) -> set[Operation]:
    """Gives the ops that run when `ops` do, themselves included.

    The search does not pass the tensors named in `fed`, nor go beyond the ops in `stop_at`.
    """

    def earlier(op: Operation) -> list[Operation]:
        inputs = (tensor.op for tensor in op.inputs if not fed or tensor.name not in fed)
        return [] if op in stop_at else [*inputs, *op.control_inputs]

    return set(walk(ops, earlier))
