"""Runs initializers in a safe order, and keeps them from changing any other variable."""

from __future__ import annotations

import contextlib
from typing import Any, Iterable, Iterator, Sequence

from tf1_restore.errors import Error
from tf1_restore.runtime import internals
from tf1_restore.runtime.assigning import (
    Assigner,
    add_missing_inlets,
    feedable,
    initial_value,
    initializer_op,
)
from tf1_restore.runtime.probing import uninitialized
from tf1_restore.runtime.sessions import live_values
from tf1_restore.runtime.tensorflow_v1 import gist, tf
from tf1_restore.runtime.variables import global_and_local
from tf1_restore.storage.graph_nodes import VARIABLE_OPS


def initialize(session: Any, variables: Sequence[Any]) -> None:
    """A variable whose initial value reads another goes after it; run together, they race."""
    waiting = {variable.op.name: initializer_op(variable) for variable in variables}
    needs = {
        name: {op.name for op in _ancestors([initializer]) if op.type in VARIABLE_OPS} - {name}
        for name, initializer in waiting.items()
    }
    while waiting:
        ready = [name for name in waiting if waiting.keys().isdisjoint(needs[name])]
        ops = [waiting.pop(name) for name in ready or list(waiting)]
        with computing_initial_values(session, ops) as feeds:
            if feeds:
                internals.runner(session, list(feeds), ops)(*feeds.values())
            else:
                session.run(ops)


@contextlib.contextmanager
def computing_initial_values(session: Any, ops: Sequence[Any]) -> Iterator[dict[Any, Any]]:
    """For running `ops`, which may depend on the initializer of a variable that has its value.

    Such a variable gets that value back afterwards. With the feeds, `ops` read that value too.
    """
    running = _ancestors(ops)
    triggered = running.difference(ops)
    exposed = [v for v in global_and_local(session.graph) if initializer_op(v) in triggered]
    blank = {variable.name for variable in uninitialized(session, exposed)}
    exposed = [variable for variable in exposed if variable.name not in blank]
    add_missing_inlets(exposed)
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


def initialized_by(fetches: Any, variables: Sequence[Any]) -> list[Any]:
    """Those of the variables whose initializers run when `fetches` does."""
    if not variables:
        return []
    graph = variables[0].graph
    items = (graph.as_graph_element(item) for item in tf.nest.flatten(fetches) if item is not None)
    running = _ancestors(item if isinstance(item, tf.Operation) else item.op for item in items)
    return [variable for variable in variables if initializer_op(variable) in running]


def _ancestors(ops: Iterable[Any]) -> set[Any]:
    stack = list(ops)
    seen = set(stack)
    while stack:
        op = stack.pop()
        for before in (*(tensor.op for tensor in op.inputs), *op.control_inputs):
            if before not in seen:
                seen.add(before)
                stack.append(before)
    return seen
