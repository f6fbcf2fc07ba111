"""The job of restoring from the user's sources, under the user's options."""

from __future__ import annotations

from dataclasses import replace
from functools import lru_cache, partial
from typing import Callable, Collection, Container, Mapping

from tf1_restore.core.argument_types import Graph, Session, VarList
from tf1_restore.core.errors import UsageError
from tf1_restore.core.names import bare
from tf1_restore.operations.arguments.accepting import accept
from tf1_restore.operations.arguments.parts import Sources, index_source, open_parts
from tf1_restore.planning.catalog import Catalog
from tf1_restore.planning.checks.unlisted import untrained_state
from tf1_restore.planning.leaves import last_word
from tf1_restore.planning.restore_planner import plan_restore
from tf1_restore.session.restore.job import Job
from tf1_restore.session.restore.saveables import SaveableLoading, saveable_keys
from tf1_restore.session.variables.live_structure import live_structure
from tf1_restore.session.variables.model import index_of, model_variables
from tf1_restore.session.variables.reading import SessionSource, open_any


class FromSources(Job):
    """Opens the sources, and plans how the graph's variables take their tensors.

    Args:
        graph: The graph to restore into.
        source: One source or a list of them.
        variables: The variables to restore, or None for the global ones. A function chooses them
            anew when the graph has grown, and their layers' statistics and moving averages then
            come along.
        options: The options that the sources share.
        feed: Whether all values must go through this process.
        target_session: The session to restore into, if it is known. It may be a source too.
        optional: The variables that the sources need not have.
        ignored: The variables to plan without.

    Attributes:
        parts: Each opened source, with its options.
    """

    def __init__(
        self,
        graph: Graph,
        source: Sources,
        variables: VarList | Callable[[], VarList] | None,
        options: Mapping[str, object],
        *,
        feed: bool,
        target_session: Session | None,
        optional: Collection[str] = (),
        ignored: Collection[str] = (),
    ) -> None:
        super().__init__(graph, feed=feed)
        self._variables, self._optional, self._ignored = variables, optional, ignored
        named = list(variables) if isinstance(variables, Mapping) else []
        if named:
            options = {"training_state": True, **options}  # they were asked for by name
        self.parts = open_parts(source, options, lambda each: open_any(each, named))
        self._indexed = []
        for opened, parsed in self.parts:
            own = isinstance(opened, SessionSource) and opened.session is target_session
            self._indexed.append(index_source(opened, parsed, is_target=own and not named))
        self._first_variables: Container[str] | None = None
        self.refresh()

    def _plan(self) -> None:
        graph = self.graph
        chosen = self._variables() if callable(self._variables) else self._variables
        model = {n: v for n, v in model_variables(graph, chosen).items() if n not in self._ignored}
        if chosen is not None and not model:
            raise UsageError(
                "`variables` is empty, so nothing would be restored. Check the expression that "
                "chose them, or pass variables=None for all the global variables."
            )
        if self._first_variables is None:
            self._first_variables = set(model)
        # The source may lack a variable that was made after the first plan, such as a new head.
        optional = {name for name in model if name not in self._first_variables}
        optional.update(self._optional)
        everything = {} if chosen is None else model_variables(graph)
        structure = lru_cache(maxsize=None)(partial(live_structure, graph))
        if callable(self._variables):
            state = untrained_state(Catalog(index_of(everything), structure=structure), model)
            model.update({name: everything[name] for name in state})
            optional.update(state)
        tables = SaveableLoading(graph, self._offered_tables())
        plan = plan_restore(
            {**index_of(model), **tables.index()},
            self._indexed,
            unlisted=index_of(everything),
            structure=structure,
            optional=optional,
        )
        plan = replace(plan, problems=plan.problems or tuple(tables.problems(plan.restored)))
        # A warning that an earlier plan gave is not given again.
        accept(
            replace(plan, warnings=tuple(w for w in plan.warnings if w not in self.plan.warnings))
        )
        self._adopt(plan, model, tables, [opened for opened, _ in self.parts])

    def _offered_tables(self) -> list[str]:
        """Gives the keys of the graph's tables that some source holds, under whatever scope."""
        keys = [] if isinstance(self._variables, Mapping) else saveable_keys(self.graph)
        if not keys:
            return []
        held: set[str] = set()
        for (source, _), indexed in zip(self.parts, self._indexed):
            held.update(last_word(bare(k)) for k, e in source.index.items() if e.dtype != "variant")
            if isinstance(source, SessionSource) and not indexed.is_target:
                held.update(map(last_word, saveable_keys(source.session.graph)))
        return [key for key in keys if last_word(key) in held]
