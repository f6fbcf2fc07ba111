"""Lets TensorFlow's own op read a variable from the file, where a fed value would cost memory.

That is so on a parameter server, and for a huge ref variable, which copies what it is fed.
"""

from __future__ import annotations

from typing import Callable, Mapping, Sequence

from tf1_restore.core.argument_types import Graph, Operation, Session, Tensor, Variable
from tf1_restore.core.dtypes import byte_size
from tf1_restore.core.errors import CheckpointError
from tf1_restore.core.plan.plan import Plan
from tf1_restore.core.plan.rows import Assignment
from tf1_restore.session.compat import internals
from tf1_restore.session.compat.tensorflow_v1 import gist, tf
from tf1_restore.session.restore.saver import obstacle, on_a_server
from tf1_restore.session.variables.model import ModelVariable, building_in
from tf1_restore.session.variables.replicas import all_copies, pooling
from tf1_restore.storage.source import Source

_HUGE_BYTES = 256 << 20


def is_a_huge_ref(variable: ModelVariable) -> bool:
    """Says whether this is a local ref variable whose copy in memory would matter."""
    parts = [part for part, _ in variable.parts]
    if byte_size(variable.entry) < _HUGE_BYTES * len(parts) or on_a_server(variable):
        return False
    return all(copy.op.type != "VarHandleOp" for copy in all_copies(parts))


class DirectReads:
    """The ops that read some of a plan's variables straight from their checkpoints.

    It takes the variables for which `is_wanted` holds, as far as TensorFlow's op can read them.

    Attributes:
        names: The variables that it sets. The others must be fed.
    """

    def __init__(
        self,
        graph: Graph,
        plan: Plan,
        model: Mapping[str, ModelVariable],
        sources: Sequence[Source],
        is_wanted: Callable[[ModelVariable], bool],
    ) -> None:
        self.names: set[str] = set()
        self._keys: list[tuple[Source, str]] = []
        # For each checkpoint, the placeholders of its path and of its index's bytes.
        self._feeds: dict[Source, tuple[Tensor, Tensor]] = {}
        groups: dict[tuple[Source, str], list[tuple[Assignment, Variable]]] = {}
        for assignment in plan.assignments:
            variable, source = model[assignment.name], sources[assignment.source]
            if graph.finalized or not source.shard_count or not is_wanted(variable):
                continue
            parts = [part for part, _ in variable.parts]
            as_stored = variable.entry.shape == assignment.shape and not pooling(parts[0])
            if as_stored and not obstacle(assignment, variable, source):
                self.names.add(assignment.name)
                self._keys.append((source, assignment.key))
                for copy in all_copies(parts):
                    groups.setdefault((source, _host(copy)), []).append((assignment, copy))
        if groups:
            with building_in(graph):
                self._assign_all = self._build(groups)

    def _build(
        self, groups: Mapping[tuple[Source, str], list[tuple[Assignment, Variable]]]
    ) -> Operation:
        """Gives the op that assigns them all. Each group is what one host reads from one source."""
        reads, checks = [], []
        for (bundle, host), members in groups.items():
            # The path is fed, so that it does not end up in an exported graph.
            if bundle not in self._feeds:
                self._feeds[bundle] = (tf.placeholder(tf.string, []), tf.placeholder(tf.string, []))
            path, planned_index = self._feeds[bundle]
            infos = [internals.slice_info(part) for _, part in members]
            with tf.device(host):
                values = tf.raw_ops.RestoreV2(
                    prefix=path,
                    tensor_names=[assignment.key for assignment, _ in members],
                    shape_and_slices=[info.spec if info else "" for info in infos],
                    dtypes=[part.dtype.base_dtype for _, part in members],
                )
                for (_, part), value in zip(members, values):
                    reads.append((part, tf.ensure_shape(value, part.shape)))
                # After the read, so that it also catches a checkpoint that was replaced during it.
                with tf.control_dependencies(values):
                    same = tf.equal(tf.io.read_file(tf.add(path, ".index")), planned_index)
                checks.append(tf.Assert(same, [f"{host} has another .index than the chief."]))
        assigns = []
        # No server assigns until every server has read and verified all of its part.
        with tf.control_dependencies([tf.group(*checks, *(value for _, value in reads))]):
            for part, value in reads:
                with tf.device(part.device):
                    assigns.append(part.assign(value, read_value=False))
        return tf.group(*assigns)

    def run(self, session: Session, feed_option: str) -> None:
        """Sets the variables. `feed_option` is `feed=True` as this user would write it."""
        feeds = {}
        for bundle, (path, planned_index) in self._feeds.items():
            feeds.update({path: bundle.prefix, planned_index: bundle.index_bytes()})
        try:
            session.run(self._assign_all, feeds)
        except (tf.errors.UnavailableError, tf.errors.AbortedError):
            raise  # a MonitoredSession recovers from these
        except tf.errors.OpError as error:
            for bundle in self._feeds:
                bundle.require_unchanged()
            if not internals.server_address(session):
                for source, key in self._keys:
                    source.verify(key)  # which names the damage
                raise CheckpointError(f"Cannot read the checkpoint: {gist(error)}") from error
            raise CheckpointError(
                f"A parameter server could not read the checkpoint: {gist(error)}\nIf the servers "
                f"share no file system with the chief, add {feed_option}"
            ) from error


def _host(variable: Variable) -> str:
    """Gives the CPU of the task that holds the variable."""
    device = tf.DeviceSpec.from_string(variable.device)
    host = tf.DeviceSpec(device.job, device.replica, device.task, "CPU", 0)
    return str(host.to_string())
