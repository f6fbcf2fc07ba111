"""`run`: puts a restore into a trainer, between its initializing and its first use of a weight.

The trainer's own steps run as they are, and a `_Start` notes what they load. The first step that
uses a variable waits while `_begin` reads those notes, and then restores, lets a resume stand, or
refuses. Once a session trains, only initializing all its weights makes it start again.
"""

from __future__ import annotations

import contextlib
import sys
import weakref
from dataclasses import dataclass, field, replace
from typing import Callable, Collection, Iterable, Mapping, NoReturn

from tf1_restore.core.argument_types import Graph, Session, Variable
from tf1_restore.core.errors import Error, UsageError
from tf1_restore.core.names import bare
from tf1_restore.core.plan.plan import Plan, PlanError
from tf1_restore.core.spelling import spelled_as
from tf1_restore.core.wording import first_few
from tf1_restore.planning.catalog import Catalog
from tf1_restore.session.compat import hooks, internals
from tf1_restore.session.compat.hooks import RawStep
from tf1_restore.session.compat.tensorflow_v1 import tf
from tf1_restore.session.restore.request import Request
from tf1_restore.session.restore.restorer import Restorer, recorder_of, restorer_for
from tf1_restore.session.variables.assigning import Assigner
from tf1_restore.session.variables.initializing import initialize
from tf1_restore.session.variables.model import (
    flatten,
    full_name,
    in_collection,
    index_of,
    model_variables,
)
from tf1_restore.session.variables.reading import live_values
from tf1_restore.session.variables.replicas import all_copies
from tf1_restore.storage.fs import files
from tf1_restore.tools.launch.checkpoints import RECORD, KnownCheckpoints, fits
from tf1_restore.tools.launch.read_only import protect_checkpoints, without_saving
from tf1_restore.tools.launch.script import end_process, trainers_line
from tf1_restore.tools.launch.steps import Setting, Step, Write, own_initializer
from tf1_restore.tools.launch.values import checksum, values_of
from tf1_restore.tools.launch.watcher import Results, Watcher


@dataclass(frozen=True, eq=False)
class _Load:
    """A value that the trainer gave a variable from outside."""

    variable: Variable
    path: str | None  # None for an array from Python
    key: str
    place: str

    @property
    def renaming(self) -> tuple[str, str]:
        """The scopes in which the key and the name differ, which a load's variables share."""
        old, new = bare(self.key).split("/"), full_name(self.variable).split("/")
        while old and new and old[-1] == new[-1]:
            old, new = old[:-1], new[:-1]
        return "/".join(old), "/".join(new)


@dataclass
class _Start:
    """What has happened in one session before it trains."""

    loads: dict[str, _Load] = field(default_factory=dict)  # by node, while the value stands
    reset: set[str] = field(default_factory=set)  # loaded from the source, and initialized again
    is_due: bool = False  # weights were set, and nothing has been decided since
    restored: set[str] = field(default_factory=set)  # the weights that we set, by their full names
    weights: set[str] = field(default_factory=set)  # all that there were then
    passed_over_at: int = -1  # how many variables the graph had when it seemed not to be the model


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
        self._starts: weakref.WeakKeyDictionary[Session, _Start] = weakref.WeakKeyDictionary()
        self._relying: weakref.WeakSet[Graph] = weakref.WeakSet()  # we dropped a load of theirs
        self._record_in: Callable[[str], None] | None = None
        self.why_not_yet = ""  # why a graph that cannot train was last passed over
        hooks.around_init_from_checkpoint(self._init_from_checkpoint)
        hooks.around_state_file_updates(self._before_a_state_file)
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
        start = self._starts.setdefault(session, _Start())
        if session in self.settled:
            if not _initializes_all(step, start.restored):
                self.settled[session].update(raw.wanted)
                return None
            del self.settled[session]  # as for the next fold of a cross-validation
            start.loads.clear()
        if self._is_a_load_to_drop(raw, step):
            self._relying.add(session.graph)
            variables = [write.variable for write in step.writes]
            initialize(session, variables, own_initializer)
            self._note(start, [w._replace(setting=Setting.INITIALIZER) for w in step.writes], raw)
            return [None] * raw.fetch_count
        if start.is_due and _uses_the_model(session.graph, step):
            self._begin(session, start, is_final=bool(step.saves))
        if step.trains:
            self.settled[session] = set(raw.wanted)
        return without_saving(raw, step) if step.saves and self._is_a_dry_run else None

    def after(self, raw: RawStep, step: Step) -> None:
        if raw.session not in self.settled:
            self._note(self._starts[raw.session], step.writes, raw)

    def _note(self, start: _Start, writes: Iterable[Write], raw: RawStep) -> None:
        """Notes what a step loaded, and whether that calls for a decision."""
        place, initialized, loaded = trainers_line(), set(), set()
        for write in writes:
            node, name = write.variable.op.name, full_name(write.variable)
            undone = start.loads.pop(node, None)
            if write.setting is not Setting.INITIALIZER:
                start.reset.discard(name)
            elif undone and self._known.is_source(undone.path):
                start.reset.add(name)
            if write.setting is Setting.RESTORE_OP:
                path, key = write.stored(raw)
                start.loads[node] = _Load(write.variable, files.absolute(path), key, place)
            elif write.setting is Setting.ARRAY and write.variable.shape.ndims != 0:
                start.loads[node] = _Load(write.variable, None, name, place)
            if node in start.loads:
                loaded.add(name)
            elif write.setting is not Setting.COMPUTED:
                initialized.add(name)
        # To initialize a part again is the trainer's way to a fresh head, and stands.
        is_undone = bool(start.restored) and (
            start.restored <= initialized or start.restored & loaded
        )
        has_new_weights = (_weights(raw.session.graph) - start.weights) & (initialized | loaded)
        if is_undone or has_new_weights:
            start.is_due = True

    # The decision

    def _begin(self, session: Session, start: _Start, is_final: bool) -> None:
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
        self._restore(session, start, restorer, own)

    def _is_covered(self, graph: Graph, start: _Start, own: list[_Load]) -> bool:
        """Whether the trainer's resume leaves nothing for the source to give."""
        loaded = {full_name(each.variable) for each in own}
        by_any_load = {full_name(each.variable) for each in start.loads.values()}
        restored_then = self._known.restored_at_the_start(own[0].path) & _weights(graph)
        return restored_then <= loaded if restored_then else _weights(graph) <= by_any_load

    def _resume(self, start: _Start, graph: Graph, load: _Load) -> None:
        if not self._known.has_saved(load.path):
            origin = load.path or "its own weights"
            print(
                f"The trainer resumes from {origin}, which wins over the source.", file=sys.stderr
            )
        if self._is_a_dry_run:
            end_process(0)
        start.weights = start.restored = _weights(graph)
        start.is_due = False
        self._succeed()

    def _restore(
        self, session: Session, start: _Start, restorer: Restorer, own: list[_Load]
    ) -> None:
        """Carries the plan out, and squares it with what the trainer has loaded."""
        planned, kept = set(restorer.plan.restored), set(own)
        overlapping = [each for each in start.loads.values() if full_name(each.variable) in planned]
        resumed = [each.variable for each in own if full_name(each.variable) in planned]
        foreign = [e for e in overlapping if e not in kept and not self._known.is_source(e.path)]
        self._refuse_other_loads([each for each in foreign if each.path])
        resumed_values = live_values(session, resumed)
        # Arrays from Python do not say where they are from. They are the source's if they equal it.
        before = list(map(checksum, values_of(session, (each.variable for each in foreign))))
        restorer.restore(session)
        internals.before_each_run(session, None)  # this class watches in the guard's place
        after = map(checksum, values_of(session, (each.variable for each in foreign)))
        self._refuse_other_loads([each for each, a, b in zip(foreign, before, after) if a != b])
        assigner = Assigner(session, resumed)
        assigner.assign(assigner.compile(), {v.name: x for v, x in zip(resumed, resumed_values)})
        # The plan takes the place of the trainer's load of the source, also in what it leaves out.
        from_the_source = [
            each for each in start.loads.values() if self._known.is_source(each.path)
        ]
        replaced = {
            each.renaming for each in from_the_source if full_name(each.variable) in planned
        }
        left_out = [
            e
            for e in from_the_source
            if e.renaming in replaced and full_name(e.variable) not in planned
        ]
        initialize(session, [each.variable for each in left_out], own_initializer)
        for each in (*left_out, *(each for each in overlapping if each not in kept)):
            del start.loads[each.variable.op.name]
        start.weights = _weights(session.graph)
        start.restored, start.is_due = planned & start.weights or planned, False
        self._record_in = recorder_of(restorer)
        self._succeed()

    def _refuse_other_loads(self, loads: list[_Load]) -> None:
        if loads:
            first, names = loads[0], first_few([full_name(each.variable) for each in loads])
            raise UsageError(
                f"At {first.place} the trainer loads {first.path or 'other values'} into variables "
                f"that the restore sets too: {names}.\n{self._known.why_not_own(first.path)}"
                "If that is its resume, name its directory with --restore_train_dir. Otherwise "
                "turn that load off, or leave the variables out with --exclude."
            )

    def _restorer_beside(self, graph: Graph, start: _Start) -> Restorer:
        """Plans without the variables that the trainer has seen to itself.

        Those are a head that it reset after its load, and any load that shares none with the plan.
        """
        loads = list(start.loads.values())
        loaded = {full_name(each.variable) for each in loads}
        if loads:
            planned = set(self._plan(graph, optional=loaded).restored)
            ours = {(e.path, e.renaming) for e in loads if full_name(e.variable) in planned}
            others = {full_name(e.variable) for e in loads if (e.path, e.renaming) not in ours}
            if any(self._known.is_source(each.path) for each in loads):
                others.update(_with_followers(graph, start.reset))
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

    def _is_a_load_to_drop(self, raw: RawStep, step: Step) -> bool:
        """Whether the step loads the source into our variables, and would fail or misfit."""
        stored = [
            (w.variable, *w.stored(raw)) for w in step.writes if w.setting is Setting.RESTORE_OP
        ]
        of_the_source = [each for each in stored if self._known.is_source(files.absolute(each[1]))]
        if all(fits(*each) for each in of_the_source):
            return False
        return self._would_restore(raw.session.graph, [each[0] for each in of_the_source])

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

    def _before_a_state_file(
        self, original: Callable[..., None], save_dir: str, *args: object, **keywords: object
    ) -> None:
        """The record goes first, so that no checkpoint can be resumed from without it."""
        with self.at_work():
            directory = files.absolute(save_dir or ".")
            if self._known.note_save(directory) and self._record_in:
                self._record_in(files.join(directory, RECORD))
        original(save_dir, *args, **keywords)


def _weights(graph: Graph) -> set[str]:
    return set(map(full_name, in_collection(graph, tf.GraphKeys.TRAINABLE_VARIABLES)))


def _with_followers(graph: Graph, names: Collection[str]) -> list[str]:
    model = Catalog(index_of(model_variables(graph)))
    return [name for name in model.entries if model.leader(name) in names]


def _initializes_all(step: Step, names: set[str]) -> bool:
    initial = (full_name(w.variable) for w in step.writes if w.setting is Setting.INITIALIZER)
    return bool(names) and names.issubset(initial)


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
