"""`Restorer`, and the one-call forms `restore` and `copy_variables`."""

from __future__ import annotations

import logging
from typing import Any, Callable, Mapping

from tf1_restore.core.errors import Error, UsageError
from tf1_restore.core.plan.plan import Plan
from tf1_restore.core.spelling import PYTHON
from tf1_restore.operations.arguments.keywords import parse_options
from tf1_restore.runtime.compat.tensorflow_v1 import tf
from tf1_restore.runtime.restore.from_sources import FromSources
from tf1_restore.runtime.restore.job import Job
from tf1_restore.runtime.restore.resuming import Resume, checkpoint_in
from tf1_restore.runtime.restore.saver import build_saver
from tf1_restore.runtime.restore.scaffold import (
    RestoringScaffold,
    require_restore_lasts,
    warn_unless_restore_lasts,
)
from tf1_restore.runtime.restore.transfer import Transfer
from tf1_restore.runtime.session.initializing import initialize, initialize_after_restore
from tf1_restore.runtime.session.reading import require_session
from tf1_restore.runtime.variables.model import (
    flatten,
    graph_or_default,
    in_collection,
)
from tf1_restore.runtime.variables.probing import uninitialized

_log = logging.getLogger("tf1_restore")

# The flags pass this. `None` is refused: it is what `latest_checkpoint` gives for a wrong path.
NO_SOURCE = object()


class Restorer:
    """Plans a restore now, or raises `PlanError`, and runs it later.

    `source` is a path, an opened checkpoint, a dict of arrays, a session, or a list of these and
    of `Part`s. `variables` narrows the target to a list, or maps source names to variables. The
    other options are in docs/patterns.md.
    """

    def __init__(
        self,
        source: Any,
        graph: Any = None,
        *,
        variables: Any = None,
        train_dir: Any = None,
        initialize_rest: bool = False,
        feed: bool = False,
        **options: Any,
    ) -> None:
        if variables is not None and not isinstance(variables, Mapping):
            variables = list(flatten(variables))
        if graph is None and variables:
            listed = variables.values() if isinstance(variables, Mapping) else variables
            graph = next((variable.graph for variable in flatten(listed)), None)
        graph = graph_or_default(graph)
        self._initialize_rest = initialize_rest
        self._feed_option = options.get("_spell", PYTHON)("feed")
        self._savers: dict[Transfer, Any] = {}
        self._checks: list[Callable[[], None]] = []  # what must hold by the time of a restore
        session = options.pop("_target_session", None)
        checkpoint = checkpoint_in(train_dir)
        parse_options(dict.fromkeys(options))  # a misspelt keyword is an error even where unused
        self._job: Job
        if checkpoint:
            self._job = Resume(graph, train_dir, checkpoint, feed=feed)
        elif source is None:
            raise UsageError(
                "The source is None. If it came from tf.train.latest_checkpoint, pass the "
                "directory itself."
            )
        elif source is NO_SOURCE:
            self._job = Job(graph)
        else:
            self._job = FromSources(
                graph, source, variables, options, feed=feed, target_session=session
            )

    def __bool__(self) -> bool:
        return self._job.transfer is not None

    @property
    def plan(self) -> Plan:
        return self._job.plan

    @property
    def saver(self) -> Any:
        """A real Saver over the selection. Give `save_path` to its `restore`."""
        transfer = self._job.require_transfer()
        if transfer not in self._savers:
            saver = build_saver(self._job.graph, transfer.plan, transfer.model, transfer.sources)
            self._savers = {transfer: saver}
        return self._savers[transfer]

    @property
    def save_path(self) -> str:
        """The source's path in the form that a Saver needs."""
        sources = self._job.require_transfer().sources
        if len(sources) > 1 or sources[0].saver_path is None:
            raise Error("Only a single TensorFlow checkpoint has a path that a Saver can read.")
        return sources[0].saver_path

    @property
    def init_fn(self) -> Callable[..., None]:
        """`restore`, callable as `f(session)` or as `f(scaffold, session)`."""

        def init_fn(first: Any, session: Any = None) -> None:
            if session is None:
                warn_unless_restore_lasts(self._job.graph, self._job.restored())
            else:
                require_restore_lasts(first, self._job.restored())
            self.restore(first if session is None else session)

        return init_fn

    def scaffold(self, **arguments: Any) -> Any:
        """A `Scaffold(**arguments)` that restores, and then initializes everything else."""
        job = self._job
        if not job.transfer:
            return tf.train.Scaffold(**arguments)

        def start(given: Any) -> None:
            session = self._own(given)
            shared = job.graph.get_collection(tf.GraphKeys.RESOURCES)
            if shared:
                session.run([resource.create for resource in shared])
            self._run(session)
            initialize_after_restore(session, job.left_alone())

        return RestoringScaffold(job.graph, start, job.restored(), arguments, job.redirects)

    def restore(self, session: Any) -> Plan:
        """Sets the planned variables: all of them, or on an error none."""
        session = self._own(session)
        self._run(session)
        if self._initialize_rest:
            local = in_collection(session.graph, tf.GraphKeys.LOCAL_VARIABLES)
            run = initialize_after_restore if self else initialize
            run(session, uninitialized(session, self._job.left_alone() + local))
        return self.plan

    def verify(self, session: Any) -> None:
        """Raises `Error` if a live value differs from the source."""
        if self._job.transfer:
            self._job.transfer.verify(self._own(session))

    def _run(self, session: Any) -> None:
        for check in self._checks:
            check()
        self._job.run(session, self._feed_option)
        if self:
            _log.info("%s", self.plan)

    def _own(self, given: Any) -> Any:
        session = require_session(given)
        if session.graph is not self._job.graph:
            raise UsageError(
                "The session's graph is not the one that this Restorer planned for. "
                "Pass graph=session.graph to the Restorer."
            )
        return session


def restore(session: Any, source: Any, **options: Any) -> Plan:
    """Plans and restores in one call, and gives the plan. Takes the options of `Restorer`."""
    session = require_session(session)
    for name in ("graph", "train_dir"):
        if name in options:
            raise UsageError(f"Only Restorer takes {name}.")
    return Restorer(source, session.graph, _target_session=session, **options).restore(session)


def copy_variables(source_session: Any, target_session: Any, **options: Any) -> Plan:
    """`restore`, with a live session as the source. The two may be one session."""
    return restore(target_session, require_session(source_session), **options)
