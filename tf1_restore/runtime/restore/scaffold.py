"""A Scaffold under which no variable is ever seen with a value that a restore will replace."""

from __future__ import annotations

import logging
import os.path
from typing import Any, Callable, Mapping, Sequence

from tf1_restore.core.argument_types import Graph, Session, Variable
from tf1_restore.core.errors import UsageError
from tf1_restore.core.names import bare
from tf1_restore.core.wording import first_few
from tf1_restore.runtime.compat.tensorflow_v1 import tf
from tf1_restore.runtime.restore.job import Job
from tf1_restore.runtime.session.assigning import initializer_op
from tf1_restore.runtime.session.initializing import initialized_by
from tf1_restore.runtime.variables.model import building_in, in_collection
from tf1_restore.runtime.variables.replicas import all_copies

_log = logging.getLogger("tf1_restore")


class RestoringScaffold(tf.train.Scaffold):  # type: ignore[misc]
    """Workers start once all variables have values. So `init_op` gives none, and `start` all."""

    def __init__(
        self, job: Job, start: Callable[[Session], None], arguments: Mapping[str, Any]
    ) -> None:
        graph, restored = job.graph, job.restored()
        local = {v.name for v in in_collection(graph, tf.GraphKeys.LOCAL_VARIABLES)}
        if any(part.name in local for part in restored):
            raise UsageError(
                "A Scaffold initializes local variables after the restore. Restore those in a "
                "hook's after_create_session."
            )
        self._restored = restored
        self._redirects = {os.path.abspath(wrong): right for wrong, right in job.redirects.items()}
        self._announced = job.resumes_from and os.path.abspath(job.resumes_from)
        for name in ("init_op", "init_feed_dict", "copy_from_scaffold"):
            if arguments.get(name) is not None:
                raise UsageError(
                    f"scaffold() does the initializing, so it takes no {name}. Build your own "
                    "Scaffold with init_fn=restorer.init_fn."
                )
        afterwards = arguments.get("init_fn")
        self._started = False

        def init_fn(scaffold: Any, session: Session) -> None:
            if scaffold is not self:  # under a strategy, an Estimator copies it into its own
                require_restore_lasts(scaffold, restored)
            self._started = True
            start(session)
            if afterwards:
                afterwards(scaffold, session)

        with building_in(graph):
            super().__init__(**{**arguments, "init_op": tf.no_op("init"), "init_fn": init_fn})

    def finalize(self) -> Any:
        super().finalize()
        # Here, since workers and resumed runs have a local_init_op but never call `init_fn`.
        require_restore_lasts(self, self._restored)
        saver = self.saver
        if "restore" not in vars(saver):
            # Calling its saver is the only sign that TensorFlow gives of skipping `init_fn`.
            def restore(sess: Session, save_path: str) -> Any:
                del saver.restore
                if os.path.abspath(save_path) in self._redirects:
                    save_path = self._redirects[os.path.abspath(save_path)]
                    # Otherwise max_to_keep would go on to delete the original's checkpoints.
                    saver.recover_last_checkpoints = lambda _: delattr(
                        saver, "recover_last_checkpoints"
                    )
                if not self._started and os.path.abspath(save_path) != self._announced:
                    _log.warning("Resuming from %s, which wins over the source.", save_path)
                return saver.restore(sess, save_path)

            saver.restore = restore
        return self


def require_restore_lasts(scaffold: Any, restored: Sequence[Variable]) -> None:
    trouble = _undoing(getattr(scaffold, "local_init_op", None), restored)
    if trouble:
        raise UsageError(trouble)


def warn_unless_restore_lasts(graph: Graph, restored: Sequence[Variable]) -> None:
    """A Supervisor does not show its local_init_op to `init_fn`, so this takes the usual one."""
    keys = tf.GraphKeys
    local = in_collection(graph, keys.LOCAL_VARIABLES)
    usual = [
        *map(initializer_op, all_copies(local)),
        *graph.get_collection(keys.TABLE_INITIALIZERS),
    ]
    trouble = _undoing(graph.get_collection(keys.LOCAL_INIT_OP) or usual, restored)
    if trouble:
        _log.warning("%s", trouble)


def _undoing(local_init_op: Any, restored: Sequence[Variable]) -> str | None:
    names = [bare(variable.name) for variable in initialized_by(local_init_op, restored)]
    if not names:
        return None
    return (
        "The local_init_op follows the restore, and runs initializers that undo it: "
        f"{first_few(names)}. Keep those out of it. A local variable can start from another's "
        "read_value(), with no dependency on that one's initializer."
    )
