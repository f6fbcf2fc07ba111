"""How many of a model's parameters a plan fills. Training state does not count."""

from __future__ import annotations

from typing import Iterable, NamedTuple

from tf1_restore.core.index import element_count
from tf1_restore.core.plan.rows import Assignment, Omission, PlanRows, StepKind
from tf1_restore.core.roles import TRAINING_STATE


class Coverage(NamedTuple):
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
    taken = sum(filled(row) for row in plan.assignments if row.role not in TRAINING_STATE)
    return Coverage(taken, _parameters(plan.assignments) + _parameters(plan.omissions))


def _parameters(variables: Iterable[Assignment | Omission]) -> int:
    return sum(element_count(item.shape) for item in variables if item.role not in TRAINING_STATE)


def filled(assignment: Assignment) -> int:
    """How many elements come from the source."""
    sizes = dict(enumerate(assignment.shape))
    for step in assignment.steps:
        lengths = [run[-1] for run in step.runs if run]
        covered = (
            zip(step.axes, [sum(lengths)])
            if step.kind == StepKind.VOCABULARY
            else enumerate(lengths)
        )
        for axis, length in covered:
            sizes[axis] = min(sizes.get(axis, 1), length)
    return element_count(tuple(sizes.values()))
