"""Restores an imported graph by the keys of its own saver, lookup tables included."""

from __future__ import annotations

import logging
from dataclasses import replace
from functools import partial
from typing import Mapping, Sequence

import numpy as np

from tf1_restore.core.argument_types import Graph, Session, Variable
from tf1_restore.core.index import ANY_SHAPE, Entry, Hints
from tf1_restore.core.names import bare
from tf1_restore.core.plan.plan import Plan
from tf1_restore.core.plan.rows import Omission, ProblemKind, Reason
from tf1_restore.core.roles import Role
from tf1_restore.core.wording import counted, first_few
from tf1_restore.graph.savers import Loader
from tf1_restore.operations.arguments.accepting import accept
from tf1_restore.operations.arguments.parts import index_source
from tf1_restore.planning.options import Options
from tf1_restore.planning.restore_planner import plan_restore
from tf1_restore.session.compat import internals
from tf1_restore.session.importing.repairing import RepairedGraph
from tf1_restore.session.restore.transfer import Transfer
from tf1_restore.session.variables.assigning import feedable
from tf1_restore.session.variables.live_structure import structure_under
from tf1_restore.session.variables.model import ModelVariable, index_of, model_variables
from tf1_restore.storage.graphs.graph_files import graph_beside
from tf1_restore.storage.source import Source

_log = logging.getLogger("tf1_restore")


class GraphLoading:
    """Plans the restore of an imported graph, and carries it out.

    The plan's names are the graph's own, without the scope that it was imported under.

    Args:
        repaired: The saved graph, whose saver says which key each variable and table has.
        graph: The graph that it was imported into.
        variables: The imported variables to restore.
        scope_prefix: The scope of the import with its slash, or "".
        source: The weights.
        options: The user's options.
        for_an_export: Whether `variables` are only those that an export needs. The export itself
            then reports those that the source lacks.

    Attributes:
        plan: The plan, for variables and tables.
        transfer: Carries out the variables' part of it.
    """

    def __init__(
        self,
        repaired: RepairedGraph,
        graph: Graph,
        variables: Sequence[Variable],
        scope_prefix: str,
        source: Source,
        options: Options,
        for_an_export: bool = False,
    ) -> None:
        self._graph, self._prefix, self._source = graph, scope_prefix, source
        scoped = model_variables(graph, variables)
        everything = {name[len(scope_prefix) :]: variable for name, variable in scoped.items()}
        model = self._keyed(everything, repaired.keys.variables)
        self._loaders = [
            loader
            for loader in repaired.keys.loaders
            if loader.variable not in model
            and loader.op not in repaired.lost
            and all(stored.dtype != "variant" for stored in loader.inputs)
        ]
        others = {
            stored.key: Entry(ANY_SHAPE, stored.dtype, Hints(alias=stored.key, trainable=False))
            for loader in self._loaders
            for stored in loader.inputs
        }
        beside = graph_beside(source.prefix) if source.saver_path else None
        # With its own checkpoint, a graph has no names to doubt.
        own = beside and beside.path == repaired.label and options.settings["pair_by"] == "names"
        plan = plan_restore(
            {**others, **index_of(model)},
            [index_source(source, options)],
            unlisted=index_of(model_variables(graph)) if for_an_export else None,
            structure=None if own else partial(structure_under, graph, everything),
        )
        if for_an_export:
            plan = replace(
                plan,
                problems=tuple(p for p in plan.problems if p.kind != ProblemKind.UNLISTED),
                warnings=tuple(w for w in plan.warnings if w.kind != ProblemKind.SKIPPED),
            )
        loaded = {loader.variable for loader in self._loaders}
        unsaved = {n: v for n, v in everything.items() if n not in model and n not in loaded}
        self.plan = accept(_with_unsaved(plan, unsaved))
        assignments = tuple(item for item in plan.assignments if item.name in model)
        self.transfer = Transfer(graph, replace(plan, assignments=assignments), model, [source])

    @property
    def is_plain(self) -> bool:
        """Whether no op of the graph's own saver takes part."""
        return not self._loaders

    def _keyed(
        self, everything: Mapping[str, ModelVariable], keys: Mapping[str, str]
    ) -> dict[str, ModelVariable]:
        """Gives the variables that were saved, each with its key as an alias if that differs.

        One that the graph's saver does not know counts too, if it is in the source by name.
        """
        claimed = {bare(key) for key in keys.values()}
        unclaimed = {bare(key) for key in self._source.index} - claimed
        model = {}
        for name, (entry, parts) in everything.items():
            key = keys.get(parts[0][0].op.name[len(self._prefix) :])
            if key is not None and bare(key) != name:
                entry = replace(entry, hints=replace(entry.hints, alias=key))
            if key is not None or not keys or name in unclaimed:
                model[name] = ModelVariable(entry, parts)
        return model

    def run(self, session: Session) -> None:
        """Sets the planned variables and tables."""
        origins = self.plan.origins
        ready = [each for each in self._loaders if all(s.key in origins for s in each.inputs)]
        values = [[self._source.read(origins[s.key]) for s in each.inputs] for each in ready]

        def load_tables() -> None:
            for loader, arrays in zip(ready, values):
                self._run_loader(session, loader, arrays)

        self.transfer.run(session, first=load_tables)

    def _run_loader(self, session: Session, loader: Loader, arrays: Sequence[np.ndarray]) -> None:
        feeds = [self._graph.get_tensor_by_name(self._prefix + s.tensor) for s in loader.inputs]
        op = self._graph.get_operation_by_name(self._prefix + loader.op)
        internals.runner(session, feeds, [op])(*map(feedable, arrays, (f.dtype for f in feeds)))


def _with_unsaved(plan: Plan, unsaved: Mapping[str, ModelVariable]) -> Plan:
    """Adds the variables that the graph's saver never saved to the plan, as omissions."""
    if not unsaved:
        return plan
    reason = Reason.NOT_SAVED
    omissions = (
        Omission(name, each.entry.shape, Role.WEIGHT, reason) for name, each in unsaved.items()
    )
    # Reading one fails, so no wrong value can come of it.
    _log.info(
        "%s %s: %s. They get a value only from initialize_rest=True, or in freeze from an "
        "initializer node.",
        counted(len(unsaved), "variable", "is", "are"),
        reason,
        first_few(list(unsaved)),
    )
    return replace(plan, omissions=(*plan.omissions, *omissions))
