"""Collects what the planner has to say while it works."""

from __future__ import annotations

from dataclasses import dataclass, field

from tf1_restore.core.plan.rows import Problem, ProblemKind
from tf1_restore.planning.options import Options

_MAX_OFFERS = 5


@dataclass
class Findings:
    options: Options
    problems: list[Problem] = field(default_factory=list)
    warnings: list[Problem] = field(default_factory=list)
    rules: list[str] = field(default_factory=list)  # what each pattern and rule did
    live_excludes: set[str] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)
    _unmatched: int = 0

    @property
    def may_search(self) -> bool:
        """Whether another dead pattern or rule gets an offer, which takes a pass over all names."""
        return self._unmatched < _MAX_OFFERS

    def unmatched(
        self,
        message: str,
        fix: str,
        names: tuple[str, ...] = (),
        kind: ProblemKind = ProblemKind.UNMATCHED,
    ) -> None:
        """A pattern or rule that has no effect: a problem, unless the user chose a warning."""
        self._unmatched += 1
        tolerated = self.options.settings["on_unmatched"] == "warn"
        (self.warnings if tolerated else self.problems).append(Problem(kind, message, fix, names))
