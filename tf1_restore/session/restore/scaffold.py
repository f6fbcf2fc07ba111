"""A Scaffold under which no variable is ever seen with a value that a restore will replace."""

from __future__ import annotations

import logging
import os.path
from typing import Any, Callable, Mapping, Sequence

from tf1_restore.core.argument_types import Scaffold, Session, Variable
from tf1_restore.core.errors import UsageError
from tf1_restore.core.names import bare
from tf1_restore.core.wording import first_few
from tf1_restore.session.compat.tensorflow_v1 import tf
from tf1_restore.session.restore.job import Job
from tf1_restore.session.restore.saver import protect_other_folders
from tf1_restore.session.variables.initializing import initialize_unsaved_state, initialized_by
from tf1_restore.session.variables.model import building_in, in_collection

_log = logging.getLogger("tf1_restore")


class PlainScaffold(tf.train.Scaffold):  # type: ignore[misc]
    """The Scaffold of a run with no source. It differs from the stock one only in its Saver."""

    def finalize(self) -> PlainScaffold:
        super().finalize()
        protect_other_folders(self.saver)
        return self


class RestoringScaffold(PlainScaffold):
    """A Scaffold that restores first, and initializes the other variables afterwards.

    Workers start as soon as all variables have values, and would train on the random ones of the
    stock `init_op`. So this one's `init_op` does nothing, and its `init_fn` gives all the values.

    Args:
        job: What is restored.
        start: Restores, and initializes the rest.
        check_resume: Is shown the checkpoint from which TensorFlow is about to resume, if it is not
            the planned one, and may refuse it.
        arguments: The user's keywords for the Scaffold.
    """

    def __init__(
        self,
        job: Job,
        start: Callable[[Session], None],
        check_resume: Callable[[str], None],
        arguments: Mapping[str, Any],
    ) -> None:
        graph, restored = job.graph, job.restored()
        local = {v.name for v in in_collection(graph, tf.GraphKeys.LOCAL_VARIABLES)}
        if any(part.name in local for part in restored):
            raise UsageError(
                "A Scaffold initializes local variables after the restore. Restore those in a "
                "hook's after_create_session."
            )
        self._job, self._start, self._check_resume = job, start, check_resume
        for name in ("init_op", "init_feed_dict", "copy_from_scaffold"):
            if arguments.get(name) is not None:
                raise UsageError(
                    f"scaffold() does the initializing, so it takes no {name}. Build your own "
                    "Scaffold with init_fn=restorer.init_fn."
                )
        afterwards = arguments.get("init_fn")
        self._started = False

        def init_fn(scaffold: Scaffold, session: Session) -> None:
            if scaffold is not self:  # under a strategy, an Estimator copies it into its own
                require_restore_lasts(scaffold, job.restored())
            self._started = True
            start(session)
            if afterwards:
                afterwards(scaffold, session)

        with building_in(graph):
            super().__init__(**{**arguments, "init_op": tf.no_op("init"), "init_fn": init_fn})

    def finalize(self) -> RestoringScaffold:
        self._job.refresh()  # while ops can still be added
        super().finalize()
        # Here, since workers and resumed runs have a local_init_op but never call `init_fn`.
        require_restore_lasts(self, self._job.restored())
        saver = self.saver
        if "restore" not in vars(saver):
            # Calling its saver is the only sign that TensorFlow gives of skipping `init_fn`.
            def restore(sess: Session, save_path: str) -> None:
                del saver.restore
                self._resume(sess, save_path)

            saver.restore = restore
        return self

    def _resume(self, session: Session, path: str) -> None:
        """Stands in for the Saver's `restore` when the training loop finds a checkpoint."""
        planned = self._job.resumes_from
        is_planned = planned and os.path.abspath(planned) == os.path.abspath(path)
        if is_planned and self._job.plan.omissions:
            self._start(session)  # a Saver over all the variables would miss the unsaved ones
            return
        if not (is_planned or self._started):
            self._check_resume(path)
            _log.info("Resuming from %s, which wins over the source.", path)
        self.saver.restore(session, path)
        initialize_unsaved_state(session)


def require_restore_lasts(scaffold: object, restored: Sequence[Variable]) -> None:
    """Refuses a Scaffold whose `local_init_op` would initialize restored variables again."""
    undone = initialized_by(getattr(scaffold, "local_init_op", None), restored)
    if undone:
        raise UsageError(
            "The local_init_op follows the restore, and runs initializers that undo it: "
            f"{first_few([bare(variable.name) for variable in undone])}. Keep those out of it. A "
            "local variable can start from another's read_value(), with no dependency on that "
            "one's initializer."
        )
