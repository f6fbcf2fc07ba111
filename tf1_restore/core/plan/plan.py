"""The plan: a plain value that says what happens to every name on both sides."""

from __future__ import annotations

from dataclasses import dataclass, replace

from tf1_restore.core.errors import Error
from tf1_restore.core.plan.coverage import coverage_of
from tf1_restore.core.plan.document import PlanDocument
from tf1_restore.core.plan.rows import PlanRows
from tf1_restore.core.plan.stored import from_json, to_json_data, to_mapping
from tf1_restore.core.wording import counted
from tf1_restore.render import json, pipe


@dataclass(frozen=True, repr=False)
class Plan(PlanRows):
    """What a restore or a rewrite does with every name on both sides.

    A plan is frozen and comparable, and `str(plan)` is its report.

    Attributes:
        action: What the plan is for, as an `Action`.
        sources: What the sources resolved to.
        assignments: An `Assignment` for each variable that gets a value.
        omissions: An `Omission` for each other variable.
        leftovers: A `Leftover` for each tensor that nothing takes.
        rules: The renames that apply, as text.
        problems: Each `Problem` that stops the plan.
        warnings: Each `Problem` that does not.
        notes: Sentences that say what else there is to know.

    Example:
        >>> build_model()
        >>> plan = tr.Restorer("run/", exclude="head").plan
        >>> plan.restored, plan.origins
        (('body/w',), {'body/w': 'body/w'})
        >>> plan.skipped, plan.unused, plan.coverage
        ({'head/w': 'excluded by head'}, ('head/w',), 0.6)
    """

    @property
    def coverage(self) -> float:
        """The share of the model's weights and statistics that get a value, by their elements."""
        return coverage_of(self).share

    def to_json(self) -> str:
        """Gives the plan as JSON text.

        Example:
            >>> import json
            >>> json.loads(tr.plan_restore("run/", "run/").to_json())["action"]
            'restore'
        """
        return json.dumps(to_json_data(self))

    @staticmethod
    def from_json(text: str) -> Plan:
        """Loads a plan.

        Args:
            text: What `to_json` gave, or the text of a restore's `record`.

        Example:
            >>> plan = tr.plan_restore("run/", "run/")
            >>> tr.Plan.from_json(plan.to_json()) == plan
            True
        """
        return from_json(text, Plan)

    def to_mapping(self, source: int | None = None) -> str:
        """Gives the pairs as the text of a mapping file, to review and to pass as `rename_file`.

        Args:
            source: In a plan of several sources, the position of the one that is meant.

        Example:
            >>> print(tr.plan_restore({"a": [1.0]}, {"b": [0.0]}, rename="a=b").to_mapping())
            old,new
            a,b
            <BLANKLINE>
        """
        return to_mapping(self, source)

    def __str__(self) -> str:
        return "\n".join(pipe.lines(PlanDocument(self)))

    def _repr_html_(self) -> str:
        from tf1_restore.render import html

        return html.fragment(PlanDocument(self).picture())

    def __repr__(self) -> str:
        return (
            f"<Plan: {len(self.assignments)} restored, {len(self.omissions)} skipped, "
            f"{len(self.leftovers)} unused, {counted(len(self.problems), 'problem')}>"
        )


class PlanError(Error, ValueError):
    """The plan has problems, so nothing was changed. It is a `ValueError` too.

    Args:
        plan: The `Plan`, which is kept as `.plan`. Its report is the message.

    Example:
        >>> build_model(classes=5)
        >>> try:
        ...     tr.Restorer("run/")
        ... except tr.PlanError as error:
        ...     print(error.plan.problems[0].names)
        ('head/w',)
    """

    def __init__(self, plan: Plan) -> None:
        super().__init__(str(plan))
        self.plan = plan

    def __reduce__(self) -> tuple[type[PlanError], tuple[Plan]]:
        return type(self), (self.plan,)


def with_fix(plan: Plan, fix: str) -> Plan:
    """Replaces each problem's fix, for a caller that lacks the options which the planner offers."""
    return replace(plan, problems=tuple(replace(problem, fix=fix) for problem in plan.problems))


def require_sound(plan: Plan) -> Plan:
    """Gives the plan back, or raises `PlanError` if it has problems."""
    if plan.problems:
        raise PlanError(plan)
    return plan
