"""`run`: puts a restore into a trainer, between its initializing and its first use of a weight.

The trainer's own steps run as they are, and a `Start` notes what they load. The first step that
uses a variable waits while `_begin` reads those notes, and then restores, lets a resume stand, or
refuses. Once a session trains, only initializing all its weights, or loading the source into
them, makes it start again.
"""

from __future__ import annotations

import contextlib
import sys
import weakref
from dataclasses import replace
from typing import Callable, Collection, Iterable, Mapping, NoReturn

from tf1_restore.core.argument_types import Graph, Session, Variable
from tf1_restore.core.errors import Error, UsageError
from tf1_restore.core.plan.plan import Plan, PlanError
from tf1_restore.core.spelling import spelled_as
from tf1_restore.planning.catalog import Catalog
from tf1_restore.session.compat import hooks, internals
from tf1_restore.session.compat.hooks import RawStep
from tf1_restore.session.compat.tensorflow_v1 import tf
from tf1_restore.session.restore.request import Request
from tf1_restore.session.restore.restorer import Restorer, recorder_of, restorer_for
from tf1_restore.session.variables.initializing import initialize
from tf1_restore.session.variables.model import (
    flatten,
    full_name,
    in_collection,
    index_of,
    model_variables,
)
from tf1_restore.session.variables.replicas import all_copies
from tf1_restore.storage.fs import files
from tf1_restore.tools.launch.checkpoints import RECORD, KnownCheckpoints, fits
from tf1_restore.tools.launch.heads import is_a_head, layers_of
from tf1_restore.tools.launch.read_only import protect_checkpoints, without_saving
from tf1_restore.tools.launch.replacing import restore_in_place_of_loads
from tf1_restore.tools.launch.script import end_process
from tf1_restore.tools.launch.start import Load, Start, weights_in
from tf1_restore.tools.launch.steps import Setting, Step, Write, own_initializer
from tf1_restore.tools.launch.watcher import Results, Watcher


class Restoring(Watcher):
    """Restores into each session in which the trainer starts its model afresh.

    Args:
        request_for: Gives what the flags ask for, in a graph.
        train_dir: A directory whose checkpoints are the run's own, though it has no record.
        succeed: Is called on each restore and each resume.
        end_dry_run: Shows the plan of a dry run, and ends the process.
    """

    def __init__(
        self,
        request_for: Callable[[Graph], Request],
        train_dir: str | None,
        succeed: Callable[[], None],
        end_dry_run: Callable[[Plan], NoReturn],
    ) -> None:
        super().__init__()
        self._request_for, self._succeed = request_for, succeed
        self._end_dry_run = end_dry_run
        with self.at_work():
            request = request_for(tf.Graph())
        self._is_a_dry_run, self._known = request.dry_run, KnownCheckpoints(request, train_dir)
        self._starts: weakref.WeakKeyDictionary[Session, Start] = weakref.WeakKeyDictionary()
        self._relying: weakref.WeakSet[Graph] = weakref.WeakSet()  # we dropped a load of theirs
        self._record_in: Callable[[str], None] | None = None
        self.why_not_yet = ""  # why a graph that cannot train was last passed over
        hooks.around_init_from_checkpoint(self._init_from_checkpoint)
        hooks.around_state_file_updates(self._before_a_state_file)
        hooks.around_removing_old_checkpoints(self._remove_unless_the_source)
        if self._is_a_dry_run:
            protect_checkpoints(self)

    def before(self, raw: RawStep, step: Step) -> Results | None:
        session = raw.session
        if internals.server_address(session) and (step.writes or step.reads):
            raise UsageError(
                "This trainer's session is on a cluster, which cannot be followed: its workers "
                "would train before the restore. Use restore_flags.restorer().scaffold() in its "
                "code."
            )
        start = self._starts.setdefault(session, Start())
        if session in self.settled and not self._starts_over(raw, step, start):
            return None
        if self._drops_the_load(raw, step, start):
            return [None] * raw.fetch_count
        if (start.is_due or start.reset & start.restored) and _uses_the_model(session.graph, step):
            self._judge_resets(session.graph, start)
            if start.is_due:
                self._begin(session, start, is_final=bool(step.saves))
        if step.trains:
            self.settled[session] = set(raw.wanted)
            self._known.has_trained |= bool(start.restored)
            start.reset.clear()
        return without_saving(raw, step) if step.saves and self._is_a_dry_run else None

    def after(self, raw: RawStep, step: Step) -> None:
        if raw.session not in self.settled:
            self._starts[raw.session].note(raw, step.writes, self._known.is_source)

    def _starts_over(self, raw: RawStep, step: Step, start: Start) -> bool:
        """Whether a session that trains has now set all its weights anew, as for the next fold."""
        harmless = self.settled[raw.session]
        anew = [w for w in step.writes if w.setting in (Setting.INITIALIZER, Setting.RESTORE_OP)]
        if step.trains or start.restored.isdisjoint(full_name(write.variable) for write in anew):
            harmless.update(raw.wanted)
            if step.trains:
                start.reset.clear()
            return False
        harmless.clear()  # it may take several steps, with no training between them
        start.reset.update(
            full_name(write.variable)
            for write in anew
            if write.setting is Setting.INITIALIZER or self._loads_the_source(raw, write)
        )
        if not start.restored <= start.reset:
            return False
        del self.settled[raw.session]
        start.loads.clear()
        start.reset &= start.restored
        start.is_due = True
        return True

    def _judge_resets(self, graph: Graph, start: Start) -> None:
        """To initialize the last layers again is a way to a fresh head. Any other is undone."""
        if not start.reset:
            return
        loaded = (each.name for each in start.loads.values())
        kept = start.restored.union(loaded) - start.reset
        if is_a_head(layers_of(graph), start.reset, kept & weights_in(graph)):
            start.restored -= start.reset
        else:
            start.reset.clear()
            start.is_due = True

    # The decision

    def _begin(self, session: Session, start: Start, is_final: bool) -> None:
        """`is_final` says that the step saves, so that a problem cannot wait for it to train."""
        graph = session.graph
        own = [each for each in start.loads.values() if self._known.is_own(each.path)]
        if own and self._is_covered(graph, start, own):
            self._resume(start, graph, own[0])
            return
        # A graph that cannot train yet may be a teacher's, an evaluation's or some helper's.
        is_the_model = self.reader(graph).can_train() or graph in self._relying
        size = len(in_collection(graph, tf.GraphKeys.GLOBAL_VARIABLES))
        if not is_the_model and start.loads:
            self.why_not_yet = "It loaded its variables itself, and never trained them."
            return
        if not is_the_model and size == start.passed_over_at and not is_final:
            return
        try:
            restorer = self._restorer_beside(graph, start)
        except Error as error:
            is_related = isinstance(error, PlanError) and bool(error.plan.assignments)
            if not is_the_model and not (is_final and is_related):
                start.passed_over_at = size
                self.why_not_yet = f"No graph of it trains, and one could not be restored:\n{error}"
                return
            if self._is_a_dry_run and isinstance(error, PlanError):
                self._end_dry_run(error.plan)
            raise
        if self._is_a_dry_run:
            self._end_dry_run(restorer.plan)
        restore_in_place_of_loads(session, start, restorer, self._known)
        self._record_in = recorder_of(restorer)
        self._succeed()

    def _is_covered(self, graph: Graph, start: Start, own: list[Load]) -> bool:
        """Whether the trainer's resume leaves nothing for the source to give."""
        loaded = {each.name for each in own}
        by_any_load = {each.name for each in start.loads.values()}
        restored_then = self._known.restored_at_the_start(own[0].path) & weights_in(graph)
        return restored_then <= loaded if restored_then else weights_in(graph) <= by_any_load

    def _resume(self, start: Start, graph: Graph, load: Load) -> None:
        if not (self._known.has_saved(load.path) or self._known.has_trained):
            origin = load.path or "its own weights"
            print(
                f"The trainer resumes from {origin}, which wins over the source.", file=sys.stderr
            )
        if self._is_a_dry_run:
            end_process(0)
        start.decide(graph, weights_in(graph) - start.reset)
        self._succeed()

    def _restorer_beside(self, graph: Graph, start: Start) -> Restorer:
        """Plans without the variables that the trainer has seen to itself.

        Those are a head that it reset after its load, and any load that shares none with the plan.
        """
        loads = list(start.loads.values())
        loaded = {each.name for each in loads}
        if loads or start.reset:
            planned = set(self._plan(graph, optional=loaded).restored)
            ours = {(e.path, e.renaming) for e in loads if e.name in planned}
            others = {e.name for e in loads if (e.path, e.renaming) not in ours}
            others.update(_with_followers(graph, start.reset) if start.reset else ())
            with contextlib.suppress(PlanError):  # an option may name them
                return self._restorer(graph, optional=loaded, ignored=others)
        return self._restorer(graph, optional=loaded)

    def _restorer(
        self, graph: Graph, optional: Collection[str], ignored: Collection[str] = ()
    ) -> Restorer:
        request = replace(self._request_for(graph), optional=optional, ignored=ignored)
        with spelled_as(request.spell):
            return restorer_for(request)

    def _plan(self, graph: Graph, optional: Collection[str] = ()) -> Plan:
        """Gives it with any problems, which wait for the real restore."""
        try:
            return self._restorer(graph, optional).plan
        except PlanError as error:
            return error.plan

    # The trainer's own loads of the source

    def _drops_the_load(self, raw: RawStep, step: Step, start: Start) -> bool:
        """Keeps a load of the source from undoing a resume, and from failing on a new head."""
        loads = [write for write in step.writes if self._loads_the_source(raw, write)]
        earlier = (start.loads.get(write.variable.op.name) for write in loads)
        resumed = {
            each.name for each in earlier if each and each.path and self._known.is_own(each.path)
        }
        if not (resumed and len(loads) == len(step.writes)):
            if all(fits(write.variable, *write.stored(raw)) for write in loads):
                return False
            if not self._would_restore(raw.session.graph, [write.variable for write in loads]):
                return False
            resumed = set()
        self._relying.add(raw.session.graph)
        rest = [write for write in step.writes if full_name(write.variable) not in resumed]
        initialize(raw.session, [write.variable for write in rest], own_initializer)
        as_initializers = (write._replace(setting=Setting.INITIALIZER) for write in rest)
        start.note(raw, as_initializers, self._known.is_source)
        start.reset.difference_update(full_name(write.variable) for write in rest)
        start.is_due |= bool(rest)
        return True

    def _loads_the_source(self, raw: RawStep, write: Write) -> bool:
        is_a_load = write.setting is Setting.RESTORE_OP
        return is_a_load and self._known.is_source(files.absolute(write.stored(raw)[0]))

    def _init_from_checkpoint(
        self, original: Callable[..., None], path: str, assignment_map: Mapping[str, object]
    ) -> None:
        """It raises for a new head while the graph is being built, before any session exists."""
        try:
            original(path, assignment_map)
        except (ValueError, tf.errors.NotFoundError):
            graph = tf.get_default_graph()
            with self.at_work():
                is_ours = self._known.is_source(files.absolute(path)) and self._would_restore(
                    graph, _targets(graph, assignment_map)
                )
            if not is_ours:
                raise
            self._relying.add(graph)

    def _would_restore(self, graph: Graph, variables: Iterable[Variable]) -> bool:
        """Whether the plan is about any of these variables."""
        try:
            plan = self._plan(graph)
        except Error:  # the source is gone, which a resume does not mind
            return True
        return not plan.restored or not set(plan.restored).isdisjoint(map(full_name, variables))

    # The trainer's saves

    def _remove_unless_the_source(self, original: Callable[[str], None], pattern: str) -> None:
        """`max_to_keep` would delete a source that lies in the trainer's own directory."""
        if not self._known.is_a_file_of_the_source(files.absolute(pattern)):
            original(pattern)

    def _before_a_state_file(
        self, original: Callable[..., None], save_dir: str, *args: object, **keywords: object
    ) -> None:
        """The record goes first, so that no checkpoint can be resumed from without it."""
        with self.at_work():
            directory = files.absolute(save_dir or ".")
            if self._known.note_save(directory) and self._record_in:
                self._record_in(files.join(directory, RECORD))
        original(save_dir, *args, **keywords)


def _with_followers(graph: Graph, names: Collection[str]) -> list[str]:
    model = Catalog(index_of(model_variables(graph)))
    return [name for name in model.entries if model.leader(name) in names]


def _uses_the_model(graph: Graph, step: Step) -> bool:
    """A step that initializes or loads may read variables too, and is still a part of the start."""
    if step.trains or step.saves:
        return True
    shared = {v.op.name for v in all_copies(in_collection(graph, tf.GraphKeys.GLOBAL_VARIABLES))}
    starting = (write for write in step.writes if write.setting is not Setting.COMPUTED)
    return bool(step.reads & shared) and not any(w.variable.op.name in shared for w in starting)


def _targets(graph: Graph, assignment_map: Mapping[str, object]) -> list[Variable]:
    """The variables that an assignment map names, by themselves, by name or by scope."""
    items = list(
        assignment_map.values()
        if isinstance(assignment_map, Mapping)
        else (v for _, v in assignment_map)
    )
    names = tuple(each.lstrip("/") for each in items if isinstance(each, str))
    everything = in_collection(graph, tf.GraphKeys.GLOBAL_VARIABLES)
    given = flatten([each for each in items if not isinstance(each, str)])
    return [*given, *(each for each in everything if full_name(each).startswith(names))]
