"""How many of a model's parameters a plan fills."""

from __future__ import annotations

from typing import NamedTuple

from tf1_restore.core.index import element_count
from tf1_restore.core.plan.rows import (
    KEEP_FRESH_VALUES,
    Assignment,
    Omission,
    PlanRows,
    Reason,
    StepKind,
)
from tf1_restore.core.roles import Role

# The roles that count towards coverage. The others are copies of these, or bookkeeping.
PARAMETERS = (Role.WEIGHT, Role.STATISTIC)


class Coverage(NamedTuple):
    """How many elements of a model's parameters get a value, and how many there are."""

    filled: int
    total: int

    @property
    def share(self) -> float:
        return self.filled / self.total if self.total else 0.0

    def __str__(self) -> str:
        # Rounded down, so that 100% means all.
        percent = f" ({self.filled * 1000 // self.total / 10:g}%)" if self.total else ""
        return f"{self.filled:,} of {self.total:,} parameters{percent}"


def coverage_of(plan: PlanRows) -> Coverage:
    rows = counting(plan)
    return Coverage(sum(map(filled, rows)), sum(element_count(row.shape) for row in rows))


def counting(plan: PlanRows) -> list[Assignment | Omission]:
    """Gives the rows that count as parameters. The sources of a copy within a session do not."""
    read = {row.key for row in plan.assignments}
    skipped = (
        r for r in plan.omissions if r.reason != Reason.NOT_A_DESTINATION or r.name not in read
    )
    rows: list[Assignment | Omission] = [*skipped, *plan.assignments]
    return [row for row in rows if row.role in PARAMETERS]


def filled(row: Assignment | Omission) -> int:
    """Counts the elements of a variable that come from the source."""
    if isinstance(row, Omission):
        return 0
    sizes = dict(enumerate(row.shape))
    for step in (s for s in row.steps if s.kind in KEEP_FRESH_VALUES):
        lengths = [run[-1] for run in step.runs if run]
        if step.kind == StepKind.VOCABULARY:  # all its runs lie along one axis
            covered = dict.fromkeys(step.axes[:1], sum(lengths))
        else:
            covered = dict(enumerate(lengths))
        for axis, length in covered.items():
            sizes[axis] = min(sizes.get(axis, 1), length)
    return element_count(tuple(sizes.values()))
