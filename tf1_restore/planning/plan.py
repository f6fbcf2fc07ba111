"""The plan: a plain value that says what happens to every name on both sides."""

from __future__ import annotations

from dataclasses import dataclass, replace

from tf1_restore.errors import PlanError
from tf1_restore.planning.index import Shape
from tf1_restore.planning.text import printable, printable_lines

_MAX_DETAILS = 10


@dataclass(frozen=True)
class Problem:
    """Something that stops a plan. `names` are all the names concerned; `fix` is the next step."""

    kind: str
    message: str
    fix: str
    names: tuple[str, ...] = ()
    details: tuple[str, ...] = ()

    def __str__(self) -> str:
        lines = [printable(self.message)]
        # One line over is shown: it may be the count that ends a folded list.
        shown = self.details[:_MAX_DETAILS] if self.details[_MAX_DETAILS + 1 :] else self.details
        lines += [f"  {printable(detail)}" for detail in shown]
        if len(shown) < len(self.details):
            lines.append(f"  and {len(self.details) - len(shown):,} more")
        return "\n".join([*lines, printable_lines(self.fix)])


@dataclass(frozen=True)
class Step:
    """One change to a value on its way. `shape` is the shape afterwards."""

    kind: str
    shape: Shape
    summary: str
    axes: tuple[int, ...] = ()
    # (old start, new start, length): along a vocabulary's axis, or one for each axis of an overlap
    runs: tuple[tuple[int, ...], ...] = ()


@dataclass(frozen=True)
class Assignment:
    """Variable `name` takes tensor `key` of source number `source`."""

    name: str
    source: int
    key: str
    shape: Shape
    dtype: str
    source_dtype: str
    role: str
    steps: tuple[Step, ...] = ()
    seeded_from: str | None = None  # a shadow that takes the same value as this weight

    @property
    def verbatim(self) -> bool:
        return not self.steps and self.dtype == self.source_dtype


@dataclass(frozen=True)
class Omission:
    """A variable that gets no value."""

    name: str
    shape: Shape
    role: str
    reason: str


@dataclass(frozen=True)
class Leftover:
    """A tensor of a source that nothing takes."""

    source: int
    key: str
    reason: str


@dataclass(frozen=True, repr=False)
class Plan:
    """What a restore or a rewrite does. Frozen, comparable, printable and JSON-ready."""

    _action: str  # "restore", "write", or "select" for the problems of a bare filter
    sources: tuple[str, ...]
    _assignments: tuple[Assignment, ...] = ()
    _omissions: tuple[Omission, ...] = ()
    _leftovers: tuple[Leftover, ...] = ()
    _rules: tuple[str, ...] = ()
    problems: tuple[Problem, ...] = ()
    warnings: tuple[Problem, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def restored(self) -> tuple[str, ...]:
        """The names that get a value."""
        return tuple(assignment.name for assignment in self._assignments)

    @property
    def origins(self) -> dict[str, str]:
        """Each restored name, with the name in the source that its value comes from."""
        return {assignment.name: assignment.key for assignment in self._assignments}

    @property
    def skipped(self) -> dict[str, str]:
        """Each variable that gets no value, with the reason."""
        return {omission.name: omission.reason for omission in self._omissions}

    @property
    def unused(self) -> tuple[str, ...]:
        """The names in the source that nothing takes."""
        return tuple(leftover.key for leftover in self._leftovers)

    def to_json(self) -> str:
        from tf1_restore.planning.plan_json import plan_to_json

        return plan_to_json(self)

    @staticmethod
    def from_json(text: str) -> Plan:
        from tf1_restore.planning.plan_json import plan_from_json

        return plan_from_json(text)

    def __str__(self) -> str:
        from tf1_restore.planning.report import report

        return report(self)

    def __repr__(self) -> str:
        return (
            f"<Plan: {len(self._assignments)} restored, {len(self._omissions)} skipped, "
            f"{len(self._leftovers)} unused, {len(self.problems)} problems>"
        )


def with_fix(plan: Plan, fix: str) -> Plan:
    """For a caller that takes none of the options that the planner's fixes name."""
    return replace(plan, problems=tuple(replace(problem, fix=fix) for problem in plan.problems))


def require_sound(plan: Plan) -> Plan:
    if plan.problems:
        raise PlanError(plan)
    return plan
