"""`Restorer`, and the one-call forms `restore` and `copy_variables`."""

from __future__ import annotations

import logging
from dataclasses import replace
from functools import partial
from typing import Any, Callable, Mapping

from tf1_restore.errors import Error, UsageError
from tf1_restore.operations.request import offer, open_parts, parse_options
from tf1_restore.operations.selecting import accept
from tf1_restore.planning.catalog import Catalog
from tf1_restore.planning.plan import Plan
from tf1_restore.planning.planner import plan_restore
from tf1_restore.planning.roles import TRAINING_STATE
from tf1_restore.planning.spelling import PYTHON
from tf1_restore.planning.text import first_few
from tf1_restore.runtime import resuming
from tf1_restore.runtime.initializing import initialize, initialize_after_restore
from tf1_restore.runtime.probing import uninitialized
from tf1_restore.runtime.saveables import SaveableLoading, left_empty, saveable_keys
from tf1_restore.runtime.saver import build_saver
from tf1_restore.runtime.scaffold import (
    RestoringScaffold,
    require_restore_lasts,
    warn_unless_restore_lasts,
)
from tf1_restore.runtime.sessions import SessionSource, open_any, require_session
from tf1_restore.runtime.tensorflow_v1 import tf
from tf1_restore.runtime.transfer import Transfer
from tf1_restore.runtime.variables import (
    flatten,
    graph_or_default,
    in_collection,
    index_of,
    model_variables,
)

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
        self._graph = graph_or_default(graph)
        self._initialize_rest, self._feed = initialize_rest, feed
        self._spell = options.get("_spell", PYTHON)
        self._target_session = options.pop("_target_session", None)
        self._saver: Any = None
        self._tables: SaveableLoading | None = None
        self._known = {variable.name for variable in self._globals()}
        self._watches_graph = variables is None
        self._checkpoint_to_resume = resuming.checkpoint_in(train_dir)
        self._transfer: Transfer | None = None
        self._redirects: dict[str, str] = {}
        self._checks: list[Callable[[], None]] = []  # what must hold by the time of a restore
        parse_options(dict.fromkeys(options))  # a misspelt keyword is an error even where unused
        if self._checkpoint_to_resume:
            self._plan_resume()
            self._announce_resume(train_dir)
        elif source is None:
            raise UsageError(
                "The source is None. If it came from tf.train.latest_checkpoint, pass the "
                "directory itself."
            )
        elif source is not NO_SOURCE:
            self._plan(source, variables, options)

    def __bool__(self) -> bool:
        return self._transfer is not None

    @property
    def plan(self) -> Plan:
        return self._transfer.plan if self._transfer else Plan("restore", ())

    @property
    def saver(self) -> Any:
        """A real Saver over the selection. Give `save_path` to its `restore`."""
        if self._saver is None:
            transfer = self._require_source()
            self._saver = build_saver(self._graph, self.plan, transfer.model, transfer.sources)
        return self._saver

    @property
    def save_path(self) -> str:
        """The source's path in the form that a Saver needs."""
        sources = self._require_source().sources
        if len(sources) > 1 or sources[0].saver_path is None:
            raise Error("Only a single TensorFlow checkpoint has a path that a Saver can read.")
        return sources[0].saver_path

    @property
    def init_fn(self) -> Callable[..., None]:
        """`restore`, callable as `f(session)` or as `f(scaffold, session)`."""

        def init_fn(first: Any, session: Any = None) -> None:
            if session is None:
                warn_unless_restore_lasts(self._graph, self._restored())
            else:
                require_restore_lasts(first, self._restored())
            self.restore(first if session is None else session)

        return init_fn

    def scaffold(self, **arguments: Any) -> Any:
        """A `Scaffold(**arguments)` that restores, and then initializes everything else."""
        if not self._transfer:
            return tf.train.Scaffold(**arguments)
        local = {v.name for v in in_collection(self._graph, tf.GraphKeys.LOCAL_VARIABLES)}
        restored = self._restored()
        if any(part.name in local for part in restored):
            raise UsageError(
                "A Scaffold initializes local variables after the restore. Restore those in a "
                "hook's after_create_session."
            )
        return RestoringScaffold(self._graph, self._start, restored, arguments, self._redirects)

    def restore(self, session: Any) -> Plan:
        """Sets the planned variables: all of them, or on an error none."""
        session = self._own(session)
        rest = self._restore(session)
        if self._initialize_rest:
            local = in_collection(self._graph, tf.GraphKeys.LOCAL_VARIABLES)
            run = initialize_after_restore if self._transfer else initialize
            run(session, uninitialized(session, rest + local))
        return self.plan

    def verify(self, session: Any) -> None:
        """Raises `Error` if a live value differs from the source."""
        if self._transfer:
            self._transfer.verify(self._own(session))

    def _plan(self, source: Any, variables: Any, options: dict[str, Any]) -> None:
        named = list(variables) if isinstance(variables, Mapping) else []
        if named:
            options = {"training_state": True, **options}  # they were asked for by name
        parts = open_parts(source, options, lambda each: open_any(each, named))
        offers = []
        for opened, parsed in parts:
            own = isinstance(opened, SessionSource) and opened.session is self._target_session
            offers.append(offer(opened, parsed, is_target=own and not named))
        model = model_variables(self._graph, variables)
        if variables is not None and not model:
            raise UsageError(
                "`variables` is empty, so nothing would be restored. Check the expression that "
                "chose them, or pass variables=None for all the global variables."
            )
        everything = {} if variables is None else index_of(model_variables(self._graph))
        plan = plan_restore(index_of(model), offers, unlisted=everything)
        plan = accept(replace(plan, warnings=(*plan.warnings, *left_empty(self._graph, plan))))
        sources = [opened for opened, _ in parts]
        self._transfer = Transfer(self._graph, plan, model, sources, feed=self._feed)

    def _announce_resume(self, train_dir: Any) -> None:
        assert self._checkpoint_to_resume
        ours = self.save_path
        _log.warning("Resuming from %s: train_dir holds it, and it wins over the source.", ours)
        if not resuming.state_file_is_utf8(train_dir):
            _log.warning(
                "The file `checkpoint` in %s is not UTF-8, so TensorFlow's training loops will "
                "fail on it with a UnicodeDecodeError. Save it as UTF-8.",
                train_dir,
            )
        theirs = resuming.misleading_path(train_dir, self._checkpoint_to_resume)
        if theirs:
            self._redirects[theirs] = ours
            _log.warning(
                "The state file in train_dir names %s. scaffold() and restore() take the "
                "directory's own files; a Supervisor would not, until that file is mended.",
                theirs,
            )

    def _plan_resume(self) -> None:
        assert self._checkpoint_to_resume
        model, checkpoint = model_variables(self._graph), self._checkpoint_to_resume
        plan = resuming.plan_resume(model, checkpoint)
        tables = self._tables = SaveableLoading(self._graph, checkpoint)
        plan = replace(
            plan,
            problems=(*plan.problems, *tables.problems()),
            _leftovers=tuple(item for item in plan._leftovers if item.key not in tables.keys),
        )
        self._transfer = Transfer(self._graph, plan, model, [checkpoint], feed=self._feed)
        self._saver = None

    def _restore(self, session: Any) -> list[Any]:
        """Gives the global variables that were left alone."""
        for check in self._checks:
            check()
        if not self._transfer:
            return self._globals()
        late = [variable for variable in self._globals() if variable.name not in self._known]
        if self._tables and (late or saveable_keys(self._graph) != self._tables.keys):
            self._plan_resume()
        elif late and self._watches_graph:
            self._warn_of(late)
        self._known.update(variable.name for variable in late)
        load_tables = partial(self._tables.run, session) if self._tables else None
        self._transfer.run(session, self._spell("feed"), load_tables)
        _log.info("%s", self.plan)
        restored = {part.name for part in self._restored()}
        return [variable for variable in self._globals() if variable.name not in restored]

    def _start(self, session: Any) -> None:
        session = self._own(session)
        shared = self._graph.get_collection(tf.GraphKeys.RESOURCES)
        if shared:
            session.run([resource.create for resource in shared])
        initialize_after_restore(session, self._restore(session))

    def _warn_of(self, late: list[Any]) -> None:
        roles = Catalog(index_of(model_variables(self._graph))).kin
        names = [
            n for n in model_variables(self._graph, late) if roles[n].role not in TRAINING_STATE
        ]
        if names:
            _log.warning(
                "These variables were created after the Restorer, so they are not restored: %s. "
                "Create the Restorer once the graph is complete.",
                first_few(names),
            )

    def _restored(self) -> list[Any]:
        return self._transfer.variables(self.plan._assignments) if self._transfer else []

    def _globals(self) -> list[Any]:
        return in_collection(self._graph, tf.GraphKeys.GLOBAL_VARIABLES)

    def _own(self, given: Any) -> Any:
        session = require_session(given)
        if session.graph is not self._graph:
            raise UsageError(
                "The session's graph is not the one that this Restorer planned for. "
                "Pass graph=session.graph to the Restorer."
            )
        return session

    def _require_source(self) -> Transfer:
        if not self._transfer:
            raise Error("There is no source to restore from. Test `if restorer:` first.")
        return self._transfer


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
