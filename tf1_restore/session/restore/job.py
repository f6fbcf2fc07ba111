"""The base of the jobs that a `Restorer` can have. A job plans, and keeps its plan up to date."""

from __future__ import annotations

from dataclasses import replace
from typing import Mapping, Sequence

from tf1_restore.core.argument_types import Graph, Session, Variable
from tf1_restore.core.errors import Error
from tf1_restore.core.plan.plan import Plan
from tf1_restore.core.plan.rows import Action
from tf1_restore.core.spelling import Spelling
from tf1_restore.session.compat.tensorflow_v1 import tf
from tf1_restore.session.restore.saveables import SaveableLoading, saveable_keys
from tf1_restore.session.restore.transfer import Transfer
from tf1_restore.session.variables.model import ModelVariable, in_collection
from tf1_restore.storage.source import Source


class Job:
    """Holds the plan for a graph, and what is needed to carry it out.

    This class is the job of a run with no source, and restores nothing. `FromSources` and `Resume`
    override `_plan`.

    Attributes:
        plan: The latest plan.
        transfer: Carries out the variables' part of the plan. It is None without a source.
        resumes_from: The checkpoint of the training directory, if the job is a resume.
    """

    plan = Plan(Action.RESTORE, ())
    transfer: Transfer | None = None
    resumes_from: str | None = None

    def __init__(self, graph: Graph, *, feed: bool = False) -> None:
        self.graph, self._feed = graph, feed
        self._planned_for: list[str] | None = None

    def refresh(self) -> None:
        """Plans, or plans again if the graph has gained variables or tables since the last time."""
        state = [*(each.name for each in self.global_variables()), *saveable_keys(self.graph)]
        if state != self._planned_for:
            self._plan()
            self._planned_for = state

    def _plan(self) -> None:
        """Makes a plan and passes it to `_adopt`, or raises `PlanError`."""

    def _adopt(
        self,
        plan: Plan,
        model: Mapping[str, ModelVariable],
        tables: SaveableLoading,
        sources: Sequence[Source],
    ) -> None:
        """Makes this the job's plan. `model` has its variables, and `tables` all the rest."""
        rows = tuple(row for row in plan.assignments if row.name in model)
        self.transfer = Transfer(
            self.graph, replace(plan, assignments=rows), model, sources, feed=self._feed
        )
        self.plan, self._tables = plan, tables

    def run(self, session: Session, spell: Spelling) -> None:
        """Sets the planned variables and tables, all or none."""
        if self.transfer:
            load_tables = self._tables.loader(session, self.plan, self.transfer.sources)
            self.transfer.run(session, spell("feed"), load_tables)

    def require_transfer(self) -> Transfer:
        if not self.transfer:
            raise Error("There is no source to restore from. Test `if restorer:` first.")
        return self.transfer

    def restored(self) -> list[Variable]:
        """Gives the variables that the plan sets."""
        return self.transfer.variables(self.transfer.plan.assignments) if self.transfer else []

    def left_alone(self) -> list[Variable]:
        """Gives the global variables that the plan does not set."""
        restored = {variable.name for variable in self.restored()}
        return [variable for variable in self.global_variables() if variable.name not in restored]

    def global_variables(self) -> list[Variable]:
        return in_collection(self.graph, tf.GraphKeys.GLOBAL_VARIABLES)
