"""The state that a checkpoint holds beside variables: lookup tables and iterators' positions."""

from __future__ import annotations

from typing import Callable, Container, Iterable, Iterator, Sequence

from tf1_restore.core.argument_types import Graph, Operation, Session, Tensor
from tf1_restore.core.errors import CheckpointError
from tf1_restore.core.index import ANY_SHAPE, Entry, Hints
from tf1_restore.core.plan.plan import Plan
from tf1_restore.core.plan.rows import Problem, ProblemKind
from tf1_restore.core.roles import Role
from tf1_restore.core.wording import first_few
from tf1_restore.graph.walking import walk
from tf1_restore.operations.streaming.loading import grouped, loaded
from tf1_restore.session.compat import internals
from tf1_restore.session.compat.tensorflow_v1 import gist, tf
from tf1_restore.session.variables.assigning import feedable
from tf1_restore.session.variables.model import building_in
from tf1_restore.storage.source import Source


def saveable_keys(graph: Graph) -> list[str]:
    """Gives the keys under which a Saver stores this state."""
    keys = []
    for item in graph.get_collection(tf.GraphKeys.SAVEABLE_OBJECTS):
        if hasattr(item, "specs"):
            keys += [spec.name for spec in item.specs]
        elif isinstance(item, tf.Operation):  # after an import, only the saver's ops know
            fed = (t for out in item.outputs for op in out.consumers() for t in op.inputs)
            keys += [_keys(t.op)[t.value_index] for t in fed if _keys(t.op)]
    return list(dict.fromkeys(keys))


class SaveableLoading:
    """Loads tables and iterators by feeding the restore ops of a Saver.

    It builds that Saver. In a finalized graph it relies on one that is there already.

    Args:
        graph: The graph to restore into.
        keys: Those of `saveable_keys` that planning may choose from.
    """

    def __init__(self, graph: Graph, keys: Sequence[str]) -> None:
        self._keys = keys
        items = graph.get_collection(tf.GraphKeys.SAVEABLE_OBJECTS)
        items = [item for item in items if hasattr(item, "specs")]
        if keys and items and not graph.finalized:
            with building_in(graph):
                tf.train.Saver(items)
        wanted = set(saveable_keys(graph)) if keys else set()
        ops = graph.get_operations() if wanted else ()
        # Of several Savers the last wins, and ours reads nothing else.
        self._stored: dict[str, Tensor] = {
            key: op.outputs[number]
            for op in ops
            for number, key in enumerate(_keys(op))
            if key in wanted
        }

    def index(self) -> dict[str, Entry]:
        """Describes the keys to planning as variables. An iterator's position is training state."""
        dtypes = {key: self._stored[key].dtype.name for key in self._keys if key in self._stored}
        return {
            key: Entry(
                ANY_SHAPE,
                dtype,
                Hints(trainable=False, settled_role=Role.OPTIMIZER if dtype == "variant" else None),
            )
            for key, dtype in dtypes.items()
        }

    def problems(self, restored: Container[str]) -> Iterator[Problem]:
        """Finds the keys that no op can load, and the tables that would be restored in part."""
        unreachable = [key for key in self._keys if key not in self._stored]
        if unreachable:
            message = f"The graph is finalized, and has no op that loads {first_few(unreachable)}."
            fix = "Create the Restorer, or a Saver, before the graph is finalized."
            yield Problem(ProblemKind.MISSING, message, fix, tuple(unreachable))
        loaders = set(_last_users([t for key, t in self._stored.items() if key in restored]))
        halves = [
            key
            for key, tensor in self._stored.items()
            if key not in restored and loaders.intersection(_last_users([tensor]))
        ]
        if halves:
            message = f"A table would be restored without {first_few(halves)}."
            fix = "Take its keys and its values, or exclude both."
            yield Problem(ProblemKind.MISSING, message, fix, tuple(halves))

    def loader(self, session: Session, plan: Plan, sources: Sequence[Source]) -> Callable[[], None]:
        """Reads what the plan gives these keys, and gives the function that sets them."""
        rows = [row for row in plan.assignments if row.name in self._stored]
        tables = grouped([row for row in rows if row.dtype != "variant"])
        feeds: dict[str, object] = {
            self._stored[name].name: feedable(value, self._stored[name].dtype)
            for name, value in loaded(sources, tables, {})
        }
        for row in rows:
            if row.dtype == "variant":  # only TensorFlow's own op can read it
                path = self._stored[row.name].op.inputs[0]
                feeds[path.name] = sources[row.source].saver_path

        def load() -> None:
            fed = list(map(session.graph.get_tensor_by_name, feeds))
            ops = _last_users([self._stored[row.name] for row in rows])
            try:
                if rows:
                    internals.runner(session, fed, ops)(*feeds.values())
            except (tf.errors.UnavailableError, tf.errors.AbortedError):
                raise  # a MonitoredSession recovers from these
            except tf.errors.OpError as error:
                raise CheckpointError(
                    f"Cannot load {first_few([row.name for row in rows])} from "
                    f"{first_few(plan.sources)}, so no variable was changed: {gist(error)}"
                ) from error

        return load


def _keys(op: Operation) -> list[str]:
    """Gives the key of each output of a restore op, and nothing for any other op."""
    if op.type != "RestoreV2" or op.inputs[1].op.type != "Const":
        return []
    stored = op.inputs[1].op.get_attr("value").string_val
    return [key.decode("utf-8", "surrogateescape") for key in stored]


def _last_users(tensors: list[Tensor]) -> list[Operation]:
    """Gives the ops in which these tensors end up."""

    def users(outputs: Iterable[Tensor]) -> list[Operation]:
        return [op for tensor in outputs for op in tensor.consumers()]

    reached = walk(users(tensors), lambda op: users(op.outputs))
    return sorted((op for op in reached if not users(op.outputs)), key=lambda op: op.name)
