"""`Restorer`, and the one-call forms `restore` and `copy_variables`."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING, Any, Callable, Mapping

from tf1_restore.core.argument_types import Graph, Path, Sample, Session, VarList
from tf1_restore.core.errors import Error, UsageError
from tf1_restore.core.plan.plan import Plan
from tf1_restore.core.signatures import RESTORE_CALL, RESTORER, SCAFFOLD, takes
from tf1_restore.core.spelling import PYTHON
from tf1_restore.operations.arguments.keywords import parse_options
from tf1_restore.operations.arguments.parts import Sources, parts_of
from tf1_restore.operations.records.recording import Recorder
from tf1_restore.session.compat.tensorflow_v1 import tf
from tf1_restore.session.restore.chief import is_chief
from tf1_restore.session.restore.from_sources import FromSources
from tf1_restore.session.restore.job import Job
from tf1_restore.session.restore.restart_checks import (
    refuse_to_resume_from_the_source,
    require_the_recorded_start,
)
from tf1_restore.session.restore.resuming import Resume, checkpoint_in, mend_state_file
from tf1_restore.session.restore.saver import build_saver, keep_to_its_folders
from tf1_restore.session.restore.scaffold import (
    PlainScaffold,
    RestoringScaffold,
    require_restore_lasts,
)
from tf1_restore.session.restore.transfer import Transfer
from tf1_restore.session.restore.watching import unwatched, watch
from tf1_restore.session.variables.initializing import initialize, initialize_after_restore
from tf1_restore.session.variables.model import (
    flatten,
    graph_or_default,
    in_collection,
    listed,
)
from tf1_restore.session.variables.probing import uninitialized
from tf1_restore.session.variables.reading import SessionSource, require_session

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from tf1_restore.core.options import RestoreKeywords
    from tf1_restore.core.signatures import RestoreCallKeywords, ScaffoldKeywords
    from tf1_restore.session.restore.comparison_gate import ComparisonGate

_log = logging.getLogger("tf1_restore")

# The flags pass this. `None` is refused: it is what `latest_checkpoint` gives for a wrong path.
NO_SOURCE: Any = object()


@takes(*RESTORER)
class Restorer:
    """Plans a restore now, or raises `PlanError`, and runs it later.

    It restores variables, also those that are made later, and mutable lookup tables. Until a
    restored value is used, a run that would initialize them all again raises `UsageError`.

    Args:
        source: A path, an opened checkpoint, a dict of arrays, a session, or a list of these and
            `Part`s.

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
        feed: bool = False,
        compare: bool = False,
        sample: Sample | None = None,
        record: Path | None = None,
        **options: Unpack[RestoreKeywords],
    ) -> None:
        keywords: dict[str, Any] = dict(options)  # with the private ones
        variables = listed(variables)
        if graph is None and variables:
            given = variables.values() if isinstance(variables, Mapping) else variables
            graph = next((variable.graph for variable in flatten(given)), None)
        graph = graph_or_default(graph)
        self._initialize_rest = initialize_rest
        spell = self._spell = keywords.get("_spell", PYTHON)
        if sample is not None and not compare:
            raise UsageError(f"A sample is only for comparing. Add {spell('compare')}")
        self._compare, self._sample, self._record_path = compare, sample, record
        self._gate: ComparisonGate | None = None
        self._recorder: Recorder | None = None
        self._savers: dict[Transfer, Any] = {}
        self._checks: list[Callable[[], None]] = []  # what must hold by the time of a restore
        session = keywords.pop("_target_session", None)
        choose = keywords.pop("_choose_variables", None)
        is_a_dry_run = keywords.pop("_dry_run", False)
        parts = [] if source is None or source is NO_SOURCE else parts_of(source)
        shared = {**keywords, "variables": variables}
        if choose:  # slim's and BERT's flags skip what is missing as a matter of course
            shared.pop("on_missing", None)

        def check_resume(resumed: str) -> None:
            refuse_to_resume_from_the_source(resumed, parts, shared, spell)
            require_the_recorded_start([each for each, _ in parts], record, resumed)

        self._check_resume = check_resume
        checkpoint = checkpoint_in(train_dir)
        parse_options(dict.fromkeys(keywords))  # a misspelling is an error even where unused
        self._job: Job
        if train_dir is not None and checkpoint:
            check_resume(checkpoint.prefix)
            pairings = (each.get("pair_by") for each in (keywords, *(own for _, own in parts)))
            self._job = Resume(graph, checkpoint, spell, feed=feed, by_names="names" in pairings)
            if is_chief(self._job.restored()) and not is_a_dry_run:
                mend_state_file(train_dir, checkpoint)
        elif source is None:
            raise UsageError(
                "The source is None. If it came from tf.train.latest_checkpoint, pass the "
                "directory itself."
            )
        elif source is NO_SOURCE:
            if keywords.get("min_coverage"):
                raise UsageError(
                    "No source is given, so 0% of the parameters get a value, and min_coverage "
                    f"asks for more. To start afresh, add {spell('min_coverage', '0')}"
                )
            self._job = Job(graph)
        else:
            self._job = FromSources(
                graph,
                source,
                variables if variables is not None else choose,
                keywords,
                feed=feed,
                target_session=session,
            )
        self._prepared_for: Plan | None = None
        self._prepare()

    def _prepare(self) -> None:
        """Plans again if the graph has grown. Raises what must not wait until after the restore."""
        job = self._job
        job.refresh()
        if isinstance(job, FromSources) and job.plan is not self._prepared_for:
            transfer = job.require_transfer()
            if self._compare:
                from tf1_restore.session.restore import comparison_gate  # it is large

                self._gate = comparison_gate.ComparisonGate(
                    transfer.plan, transfer.sources, self._sample, self._spell
                )
            if self._record_path and is_chief(job.restored()):
                self._recorder = Recorder(self._record_path, job.plan, job.parts, tf.__version__)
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
            keep_to_its_folders(saver)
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

        def init_fn(first: Any, session: Session | None = None) -> None:
            if session is not None:
                require_restore_lasts(first, self._job.restored())
            self.restore(first if session is None else session)

        return init_fn

    @takes(*SCAFFOLD)
    def scaffold(self, **arguments: Unpack[ScaffoldKeywords]) -> Any:
        """Gives a `tf.train.Scaffold` that restores, and then initializes everything else.

        The keywords are the Scaffold's own, except for those that initialize.

        Args:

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
            session = self._own(given)
            shared = job.graph.get_collection(tf.GraphKeys.RESOURCES)
            if shared:
                session.run([resource.create for resource in shared])
            self._run(session, lambda: initialize_after_restore(session, job.left_alone()))

        return RestoringScaffold(job, start, self._check_resume, arguments)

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

        self._run(session, initialize_rest if self._initialize_rest else None)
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
        for check in self._checks:
            check()
        self._prepare()
        with unwatched(session):
            self._job.run(session, self._spell("feed"))
            if self:
                _log.info("%s", self.plan)
            if self._gate:
                self._gate.check(SessionSource(session))
            if initialize_rest:
                initialize_rest()
        if self._job.transfer:
            watch(session, self._job.transfer.weights())
        if self._recorder:
            self._recorder.write()

    def __repr__(self) -> str:
        return f"<Restorer: {self.plan!r}>"

    def _own(self, given: Session) -> Session:
        session = require_session(given)
        if session.graph is not self._job.graph:
            raise UsageError(
                "The session's graph is not the one that this Restorer planned for. "
                "Pass graph=session.graph to the Restorer."
            )
        return session


@takes(*RESTORE_CALL)
def restore(session: Session, source: Sources, **options: Unpack[RestoreCallKeywords]) -> Plan:
    """Plans and restores in one call, and gives the `Plan`.

    Args:
        session: An open session. It may be a `MonitoredSession`, whose hooks are not run.
        source: A path, an opened checkpoint, a dict of arrays, a session, or a list of these and
            `Part`s.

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
    keywords: dict[str, Any] = {**options, "_target_session": session}
    return Restorer(source, session.graph, **keywords).restore(session)


@takes(*RESTORE_CALL)
def copy_variables(
    source_session: Session, target_session: Session, **options: Unpack[RestoreCallKeywords]
) -> Plan:
    """Restores from a live session, and gives the `Plan`. To do so often, use a `Copier`.

    Args:
        source_session: The session to read from.
        target_session: The session to restore into. It may be the same one.

    Example:
        >>> online, target = tf.get_variable("online/w", [2]), tf.get_variable("target/w", [2])
        >>> with tf.Session() as session:
        ...     session.run(online.initializer)
        ...     tr.copy_variables(session, session, rename={"online": "target"}).origins
        ...     tr.copy_variables(session, session, variables={"target/w": online}).origins
        {'target/w': 'online/w'}
        {'online/w': 'target/w'}
    """
    return restore(target_session, require_session(source_session), **options)
