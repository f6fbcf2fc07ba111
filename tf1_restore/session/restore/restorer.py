"""`Restorer`, and the one-call forms `restore` and `copy_variables`.

A restore passes through these objects, in this order:

1. A `Request` holds the caller's arguments.
2. A `Job` makes the `Plan`, and makes it again if the graph grows. It is `FromSources`, or `Resume`
   if the training directory has a checkpoint.
3. A `Transfer` reads the planned values and assigns them, all or none.
4. `watch` then guards the session against an initializer that would undo them.
"""

from __future__ import annotations

import logging
import sys
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Callable, Mapping

from typing_extensions import TypedDict

from tf1_restore.core.argument_types import Graph, Named, Path, Saver, Scaffold, Session, VarList
from tf1_restore.core.errors import Error, UsageError
from tf1_restore.core.options import SessionKeywords
from tf1_restore.core.plan.document import headline
from tf1_restore.core.plan.plan import Plan
from tf1_restore.core.wording import first_few
from tf1_restore.operations.arguments.parts import Sources
from tf1_restore.operations.records.recording import Recorder
from tf1_restore.session.compat import internals
from tf1_restore.session.compat.tensorflow_v1 import tf
from tf1_restore.session.restore.choosing import job_for
from tf1_restore.session.restore.from_sources import FromSources
from tf1_restore.session.restore.request import Request
from tf1_restore.session.restore.restart_checks import require_harmless_resume
from tf1_restore.session.restore.saver import build_saver, protect_other_folders
from tf1_restore.session.restore.scaffold import (
    PlainScaffold,
    RestoringScaffold,
    require_restore_lasts,
)
from tf1_restore.session.restore.transfer import Transfer
from tf1_restore.session.restore.watching import unwatched, watch
from tf1_restore.session.variables.initializing import initialize, initialize_after_restore
from tf1_restore.session.variables.model import in_collection
from tf1_restore.session.variables.probing import uninitialized
from tf1_restore.session.variables.reading import SessionSource, require_session
from tf1_restore.session.variables.replicas import is_chief

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from tf1_restore.tools.compare.gate import ComparisonGate

_log = logging.getLogger("tf1_restore")


class ScaffoldKeywords(TypedDict, total=False):
    """The keywords that `Restorer.scaffold` passes on to `tf.train.Scaffold`."""

    init_fn: Callable[[Any, Session], object] | None
    ready_op: Named | None
    ready_for_local_init_op: Named | None
    local_init_op: Named | None
    local_init_feed_dict: Mapping[Any, object] | None
    summary_op: Named | None
    saver: object


class Restorer:
    """Plans a restore now, or raises `PlanError`, and runs it later.

    It restores variables, also those that are made later, and mutable lookup tables. Until a
    restored value is used, a run that would initialize them all again raises `UsageError`.

    Args:
        source: A path, an opened checkpoint, a dict of arrays, a session, or a list of these and
            `Part`s.
        graph: The graph to restore into. It is that of `variables`, or the default graph.
        variables: A list that stands in for the global variables, or a mapping from the source's
            names to variables.
        train_dir: If this directory holds a checkpoint, resume from that one instead.
        initialize_rest: Initialize whatever has no value afterwards. An initial value that runs a
            restored variable's initializer does not undo the restore.
        **options: Options from docs/options.md.

    Example:
        >>> build_model(classes=5)
        >>> restorer = tr.Restorer("run/", exclude="head")
        >>> restorer.plan.restored
        ('body/w',)
        >>> with tf.Session() as session:
        ...     restorer.saver.restore(session, restorer.save_path)
        ...     restorer.init_fn(session)  # does the same
    """

    def __init__(
        self,
        source: Sources,
        graph: Graph | None = None,
        *,
        variables: VarList | None = None,
        train_dir: Path | None = None,
        initialize_rest: bool = False,
        **options: Unpack[SessionKeywords],
    ) -> None:
        self._begin(Request.of(source, graph, variables, train_dir, initialize_rest, **options))

    def _begin(self, request: Request) -> None:
        self._request = request
        self._job = job_for(request)
        self._prepared_for: Plan | None = None
        self._gate: ComparisonGate | None = None
        self._recorder: Recorder | None = None
        self._savers: dict[Transfer, Saver] = {}  # only that of the latest plan
        self._prepare()

    def _prepare(self) -> None:
        """Plans again if the graph has grown, and checks that `compare` and `record` can work."""
        job, request = self._job, self._request
        job.refresh()
        if not isinstance(job, FromSources) or job.plan is self._prepared_for:
            return
        if request.settings["compare"]:
            from tf1_restore.tools.compare import gate  # a plain restore needs no tool

            transfer = job.require_transfer()
            self._gate = gate.ComparisonGate(
                transfer.plan, transfer.sources, request.settings["sample"], request.spell
            )
        record = request.settings["record"]
        if record and is_chief(job.restored()):
            self._recorder = Recorder(record, job.plan, job.parts, tf.__version__)
        self._prepared_for = job.plan

    def __bool__(self) -> bool:
        return self._job.transfer is not None

    @property
    def plan(self) -> Plan:
        """The `Plan`."""
        return self._job.plan

    @property
    def saver(self) -> Any:
        """A real Saver over the selection, built on first use. Its `restore` takes `save_path`.

        This raises `Error` where a Saver cannot do the whole plan: a cast or a shape rule, a source
        that is no checkpoint, one tensor for two variables, a finalized graph, a path with
        brackets, a table, `compare` or `record`. A Saver is not all or nothing.
        """
        self._prepare()
        transfer = self._job.require_transfer()
        if self._gate or self._recorder:
            task = "compare" if self._gate else "write the record"
            raise Error(f"A Saver cannot {task} afterwards. Use restore, init_fn or scaffold.")
        if transfer not in self._savers:
            saver = build_saver(self._job.graph, self.plan, transfer.model, transfer.sources)
            plain_restore = saver.restore

            def restore(sess: Session, save_path: str) -> None:
                session = require_session(sess)
                with unwatched(session):
                    plain_restore(sess, save_path)
                watch(session, transfer.weights())

            saver.restore = restore
            protect_other_folders(saver)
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
        """`restore` as a function that is called as `f(session)` or as `f(scaffold, session)`."""

        def init_fn(first: Session | Scaffold, session: Session | None = None) -> None:
            if session is None:
                self.restore(require_session(first))
            else:
                require_restore_lasts(first, self._job.restored())
                self.restore(session)

        return init_fn

    def scaffold(self, **arguments: Unpack[ScaffoldKeywords]) -> Any:
        """Gives a `tf.train.Scaffold` that restores, and then initializes everything else.

        Args:
            **arguments: The Scaffold's own keywords, except for those that initialize. An `init_fn`
                runs after the restore.

        Example:
            >>> build_model(classes=5)
            >>> scaffold = tr.Restorer("run/", exclude="head").scaffold()
            >>> with tf.train.MonitoredTrainingSession(scaffold=scaffold) as session:
            ...     session.run("y:0", {"x:0": [[1, 1, 1]]}).shape
            (1, 5)
        """
        job = self._job
        if not job.transfer:
            return PlainScaffold(**arguments)

        def start(given: Session) -> None:
            """Does what the stock `init_op` would, with the restore in its midst."""
            session = self._own(given)
            shared = job.graph.get_collection(tf.GraphKeys.RESOURCES)
            if shared:
                session.run([resource.create for resource in shared])
            self._run(session, lambda: initialize_after_restore(session, job.left_alone()))

        check_resume = partial(require_harmless_resume, self._request)
        return RestoringScaffold(job, start, check_resume, arguments)

    def restore(self, session: Session) -> Plan:
        """Sets all the planned variables, or on an error none, and gives the `Plan`.

        Args:
            session: An open session. It may be a `MonitoredSession`, whose hooks are not run.

        Example:
            >>> build_model()
            >>> with tf.Session() as session:
            ...     tr.Restorer("run/").restore(session).restored
            ('body/w', 'head/w')
        """
        session = self._own(session)

        def initialize_rest() -> None:
            local = in_collection(session.graph, tf.GraphKeys.LOCAL_VARIABLES)
            run = initialize_after_restore if self else initialize
            run(session, uninitialized(session, self._job.left_alone() + local))

        self._run(session, initialize_rest if self._request.initialize_rest else None)
        return self.plan

    def verify(self, session: Session) -> None:
        """Raises `Error` if a live value differs from the source.

        Args:
            session: An open session. It may be a `MonitoredSession`, whose hooks are not run.

        Example:
            >>> build_model()
            >>> restorer = tr.Restorer("run/")
            >>> with tf.train.MonitoredTrainingSession(scaffold=restorer.scaffold()) as session:
            ...     restorer.verify(session)
        """
        if self._job.transfer:
            self._job.transfer.verify(self._own(session))

    def _run(self, session: Session, initialize_rest: Callable[[], None] | None) -> None:
        """Carries the whole restore out: the values, the comparison, the rest, and the record."""
        for check in self._request.late_checks:
            check()
        self._prepare()
        with unwatched(session):
            self._job.run(session, self._request.spell)
            if self:
                self._announce()
            if self._gate:
                self._gate.check(SessionSource(session))
            if initialize_rest:
                initialize_rest()
        if self._job.transfer:
            watch(session, self._job.transfer.weights())
        if self._recorder:
            self._recorder.write()

    def _announce(self) -> None:
        """Logs the plan. A binary that shows no such log still shows one line."""
        _log.info("%s", self.plan)
        if self._request.is_from_flags and not _is_shown(logging.INFO):
            print(f"{headline(self.plan)} from {first_few(self.plan.sources)}", file=sys.stderr)

    def __repr__(self) -> str:
        return f"<Restorer: {self.plan!r}>"

    def _own(self, given: Session) -> Session:
        """Gives the raw session, and refuses one that is on another graph."""
        session = require_session(given)
        if session.graph is not self._job.graph:
            raise UsageError(
                "The session's graph is not the one that this Restorer planned for. "
                "Pass graph=session.graph to the Restorer."
            )
        return session


def restorer_for(request: Request) -> Restorer:
    """Gives a `Restorer` for a request that says more than its public constructor can."""
    restorer = Restorer.__new__(Restorer)
    restorer._begin(request)
    return restorer


def recorder_of(restorer: Restorer) -> Callable[[str], None]:
    """Gives a function that writes the record of its restore to a path, and holds no graph."""
    assert isinstance(restorer._job, FromSources)
    plan, parts = restorer.plan, restorer._job.parts
    return lambda path: Recorder(path, plan, parts, tf.__version__).write()


def _is_shown(level: int) -> bool:
    """Whether a line of this level in our log reaches a terminal's stream."""
    loggers = [_log, logging.root] if _log.propagate else [_log]
    handlers = (each for logger in loggers for each in logger.handlers)
    shown = (
        h
        for h in handlers
        if h.level <= level and not isinstance(h, (logging.FileHandler, logging.NullHandler))
    )
    return _log.isEnabledFor(level) and any(shown)


def restore(
    session: Session,
    source: Sources,
    *,
    variables: VarList | None = None,
    initialize_rest: bool = False,
    **options: Unpack[SessionKeywords],
) -> Plan:
    """Plans and restores in one call, and gives the `Plan`.

    Args:
        session: An open session. It may be a `MonitoredSession`, whose hooks are not run.
        source: A path, an opened checkpoint, a dict of arrays, a session, or a list of these and
            `Part`s.
        variables: The variables to restore, as for `Restorer`.
        initialize_rest: Initialize whatever has no value afterwards.
        **options: Options from docs/options.md.

    Example:
        >>> build_model(classes=5)
        >>> with tf.Session() as session:
        ...     tr.restore(session, "run/", exclude="head", initialize_rest=True).restored
        ('body/w',)
    """
    session = require_session(session)
    for name in ("graph", "train_dir"):
        if name in options:
            raise UsageError(f"Only Restorer takes {name}.")
    request = Request.of(source, session.graph, variables, None, initialize_rest, **options)
    with internals.taking_in_the_graph(session):
        restorer = restorer_for(replace(request, target_session=session))
    return restorer.restore(session)


def copy_variables(
    source_session: Session,
    target_session: Session,
    *,
    variables: VarList | None = None,
    initialize_rest: bool = False,
    **options: Unpack[SessionKeywords],
) -> Plan:
    """Restores from a live session, and gives the `Plan`. To do so often, use a `Copier`.

    Args:
        source_session: The session to read from.
        target_session: The session to restore into. It may be the same one.
        variables: The variables to restore, as for `Restorer`.
        initialize_rest: Initialize whatever has no value afterwards.
        **options: Options from docs/options.md.

    Example:
        >>> online, target = tf.get_variable("online/w", [2]), tf.get_variable("target/w", [2])
        >>> with tf.Session() as session:
        ...     session.run(online.initializer)
        ...     tr.copy_variables(session, session, rename={"online": "target"}).origins
        ...     tr.copy_variables(session, session, variables={"target/w": online}).origins
        {'target/w': 'online/w'}
        {'online/w': 'target/w'}
    """
    source = require_session(source_session)
    return restore(
        target_session, source, variables=variables, initialize_rest=initialize_rest, **options
    )
