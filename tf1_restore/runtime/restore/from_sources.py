"""The job of restoring from the user's sources, under the user's options."""

from __future__ import annotations

import logging
from dataclasses import replace
from functools import partial
from typing import Mapping

from tf1_restore.core.argument_types import Graph, Session, Variable, VarList
from tf1_restore.core.errors import UsageError
from tf1_restore.core.roles import TRAINING_STATE
from tf1_restore.core.wording import first_few
from tf1_restore.operations.arguments.accepting import accept
from tf1_restore.operations.arguments.parts import Sources, index_source, open_parts
from tf1_restore.planning.catalog import Catalog
from tf1_restore.planning.restore_planner import plan_restore
from tf1_restore.runtime.restore.job import Job
from tf1_restore.runtime.restore.saveables import left_empty
from tf1_restore.runtime.restore.transfer import Transfer
from tf1_restore.runtime.session.reading import SessionSource, open_any
from tf1_restore.runtime.variables.live_structure import live_structure
from tf1_restore.runtime.variables.model import index_of, model_variables

_log = logging.getLogger("tf1_restore")


class FromSources(Job):
    def __init__(
        self,
        graph: Graph,
        source: Sources,
        variables: VarList | None,
        options: Mapping[str, object],
        *,
        feed: bool,
        target_session: Session | None,
    ) -> None:
        """`target_session`, where it is known, may be a source too."""
        super().__init__(graph)
        self._takes_the_graph = variables is None
        named = list(variables) if isinstance(variables, Mapping) else []
        if named:
            options = {"training_state": True, **options}  # they were asked for by name
        parts = self.parts = open_parts(source, options, lambda each: open_any(each, named))
        indexed = []
        for opened, parsed in parts:
            own = isinstance(opened, SessionSource) and opened.session is target_session
            indexed.append(index_source(opened, parsed, is_target=own and not named))
        model = model_variables(graph, variables)
        if variables is not None and not model:
            raise UsageError(
                "`variables` is empty, so nothing would be restored. Check the expression that "
                "chose them, or pass variables=None for all the global variables."
            )
        everything = {} if variables is None else index_of(model_variables(graph))
        plan = plan_restore(
            index_of(model), indexed, unlisted=everything, structure=partial(live_structure, graph)
        )
        plan = accept(replace(plan, warnings=(*plan.warnings, *left_empty(graph, plan))))
        self.transfer = Transfer(graph, plan, model, [opened for opened, _ in parts], feed=feed)

    def run(self, session: Session, feed_option: str) -> None:
        late = self.late_variables()
        if late and self._takes_the_graph:
            self._warn_of(late)
        self.require_transfer().run(session, feed_option)

    def _warn_of(self, late: list[Variable]) -> None:
        classified = Catalog(index_of(model_variables(self.graph))).classified
        names = model_variables(self.graph, late)
        weights = [name for name in names if classified[name].role not in TRAINING_STATE]
        if weights:
            _log.warning(
                "These variables were created after the Restorer, so they are not restored: %s. "
                "Create the Restorer once the graph is complete.",
                first_few(weights),
            )
