"""The plan: a plain value that says what happens to every name on both sides."""

from __future__ import annotations

from dataclasses import dataclass, replace

from tf1_restore.core.errors import Error
from tf1_restore.core.plan.as_json import rows_from_json, rows_to_json
from tf1_restore.core.plan.as_text import report
from tf1_restore.core.plan.rows import PlanRows


@dataclass(frozen=True, repr=False)
class Plan(PlanRows):
    """What a restore or a rewrite does. Frozen, comparable, printable and JSON-ready."""

    def to_json(self) -> str:
        return rows_to_json(self)

    @staticmethod
    def from_json(text: str) -> Plan:
        return Plan(**vars(rows_from_json(text)))

    def __str__(self) -> str:
        return "\n".join(line.text for line in report(self))

    def __repr__(self) -> str:
        return (
            f"<Plan: {len(self.assignments)} restored, {len(self.omissions)} skipped, "
            f"{len(self.leftovers)} unused, {len(self.problems)} problems>"
        )


class PlanError(Error, ValueError):
    """The plan, in `.plan`, has problems, so nothing was changed."""

    def __init__(self, plan: Plan) -> None:
        super().__init__(str(plan))
        self.plan = plan

    def __reduce__(self) -> tuple[type[PlanError], tuple[Plan]]:
        return type(self), (self.plan,)


def with_fix(plan: Plan, fix: str) -> Plan:
    """For a caller that takes none of the options that the planner's fixes name."""
    return replace(plan, problems=tuple(replace(problem, fix=fix) for problem in plan.problems))


def require_sound(plan: Plan) -> Plan:
    if plan.problems:
        raise PlanError(plan)
    return plan
