"""The state that a checkpoint holds beside variables: lookup tables and iterators' positions."""

from __future__ import annotations

from typing import Any, Iterator

from tf1_restore.core.argument_types import Graph, Session
from tf1_restore.core.errors import CheckpointError
from tf1_restore.core.plan.plan import Plan
from tf1_restore.core.plan.rows import Problem, ProblemKind
from tf1_restore.core.wording import first_few
from tf1_restore.runtime.compat import internals
from tf1_restore.runtime.compat.tensorflow_v1 import gist, tf
from tf1_restore.runtime.variables.model import building_in
from tf1_restore.storage.source import Source

_EMPTY_TRAIN_DIR = "To start from the pretrained source again, choose an empty train_dir."


def saveable_keys(graph: Graph) -> list[str]:
    """The keys under which a Saver stores this state."""
    keys = []
    for item in graph.get_collection(tf.GraphKeys.SAVEABLE_OBJECTS):
        if hasattr(item, "specs"):
            keys += [spec.name for spec in item.specs]
        elif isinstance(item, tf.Operation):  # after an import, only the saver's ops know
            fed = (t for out in item.outputs for op in out.consumers() for t in op.inputs)
            keys += [_keys(t.op)[t.value_index] for t in fed if _keys(t.op)]
    return list(dict.fromkeys(keys))


def left_empty(graph: Graph, plan: Plan) -> list[Problem]:
    """A warning for a restore, which takes variables alone."""
    unused = set(plan.unused)
    keys = [key for key in saveable_keys(graph) if key in unused]
    message = f"These are not variables, so they are not restored: {first_few(keys)}."
    fix = "Restore lookup tables with a Saver over tf.get_collection('saveable_objects')."
    return [Problem(ProblemKind.MISSING, message, fix, tuple(keys))] if keys else []


class SaveableLoading:
    """Loads it on a resume, through a Saver's ops: in a finalized graph, an earlier one's."""

    def __init__(self, graph: Graph, checkpoint: Source) -> None:
        self._checkpoint = checkpoint
        self.keys = saveable_keys(graph)
        items = graph.get_collection(tf.GraphKeys.SAVEABLE_OBJECTS)
        items = [item for item in items if hasattr(item, "specs")]
        if items and not graph.finalized:
            with building_in(graph):
                tf.train.Saver(items)
        wanted = set(self.keys)
        ops = graph.get_operations() if wanted else ()
        # Of several Savers the last wins, and ours reads nothing else.
        self._stored = {
            key: op.outputs[number]
            for op in ops
            for number, key in enumerate(_keys(op))
            if key in wanted
        }

    def problems(self) -> Iterator[Problem]:
        index = self._checkpoint.index
        absent = [key for key in self.keys if key not in index]
        if absent:
            message = f"The checkpoint lacks this table or iterator state: {first_few(absent)}."
            yield Problem(ProblemKind.MISSING, message, _EMPTY_TRAIN_DIR, tuple(absent))
        retyped = [
            key
            for key, tensor in self._stored.items()
            if key in index and index[key].dtype != tensor.dtype.name
        ]
        if retyped:
            message = f"These tables have other dtypes in the checkpoint: {first_few(retyped)}."
            yield Problem(ProblemKind.MISMATCH, message, _EMPTY_TRAIN_DIR, tuple(retyped))
        unreachable = [key for key in self.keys if key not in self._stored]
        if unreachable:
            message = f"The graph is finalized, and has no op that loads {first_few(unreachable)}."
            fix = "Create the Restorer, or a Saver, before the graph is finalized."
            yield Problem(ProblemKind.MISSING, message, fix, tuple(unreachable))

    def run(self, session: Session) -> None:
        if not self.keys:
            return
        paths = list({t.op.inputs[0].name: t.op.inputs[0] for t in self._stored.values()}.values())
        try:
            load = internals.runner(session, paths, _last_users(list(self._stored.values())))
            load(*[self._checkpoint.saver_path] * len(paths))
        except (tf.errors.UnavailableError, tf.errors.AbortedError):
            raise  # a MonitoredSession recovers from these
        except tf.errors.OpError as error:
            raise CheckpointError(
                f"Cannot load {first_few(self.keys)} from {self._checkpoint.prefix}, so no "
                f"variable was changed: {gist(error)}"
            ) from error


def _keys(op: Any) -> list[str]:
    """The key of each output of a restore op; none for any other op."""
    if op.type != "RestoreV2" or op.inputs[1].op.type != "Const":
        return []
    stored = op.inputs[1].op.get_attr("value").string_val
    return [key.decode("utf-8", "surrogateescape") for key in stored]


def _last_users(tensors: list[Any]) -> list[Any]:
    """The ops in which these tensors end up."""
    last: dict[str, Any] = {}
    stack = [op for tensor in tensors for op in tensor.consumers()]
    seen = set(stack)
    while stack:
        op = stack.pop()
        users = {user for output in op.outputs for user in output.consumers()}
        if not users:
            last[op.name] = op
        stack += users - seen
        seen |= users
    return [last[name] for name in sorted(last)]
