"""Collects what the steps of planning have to tell the user."""

from __future__ import annotations

from dataclasses import dataclass, field

from tf1_restore.core.plan.rows import Problem, ProblemKind
from tf1_restore.planning.options import Options

_MAX_OFFERS = 5


@dataclass
class Findings:
    """The messages about one source, and the options that they are worded for.

    It is the one thing that planning changes as it goes. A step only adds to it, and returns its
    result as a frozen value.

    Attributes:
        problems: What stops the plan.
        warnings: What the user chose to tolerate.
        rules: A line for what each pattern and rule did.
        notes: Whatever else a reader of the plan should know.
        in_use: What is of use although it names no variable: the `exclude` patterns that match only
            in the source, and the new names of the tensors that a conversion takes.
    """

    options: Options
    problems: list[Problem] = field(default_factory=list)
    warnings: list[Problem] = field(default_factory=list)
    rules: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    in_use: set[str] = field(default_factory=set)
    _unmatched: int = 0

    @property
    def may_search(self) -> bool:
        """Whether the next unmatched pattern or rule gets an offer, which searches all names."""
        return self._unmatched < _MAX_OFFERS

    def unmatched(
        self,
        message: str,
        fix: str,
        names: tuple[str, ...] = (),
        kind: ProblemKind = ProblemKind.UNMATCHED,
    ) -> None:
        """Records a pattern or rule that has no effect, as a problem or as `on_unmatched` says."""
        self._unmatched += 1
        tolerated = self.options.settings["on_unmatched"] == "warn"
        (self.warnings if tolerated else self.problems).append(Problem(kind, message, fix, names))
