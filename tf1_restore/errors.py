"""The exceptions that this package raises."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tf1_restore.planning.plan import Plan


class Error(Exception):
    """Root of every error that this package raises."""


class CheckpointError(Error):
    """A file is absent, damaged, or cannot be read or written."""


class NoCheckpointError(CheckpointError):
    """Nothing is there, as opposed to something that is damaged or ambiguous."""


class UsageError(Error, ValueError):
    """An argument or flag makes no sense."""


class MissingDependencyError(Error, ImportError):
    """The job needs a package that is not installed."""


class PlanError(Error, ValueError):
    """The plan, in `.plan`, has problems, so nothing was changed."""

    def __init__(self, plan: Plan) -> None:
        super().__init__(str(plan))
        self.plan = plan

    def __reduce__(self) -> Any:
        return type(self), (self.plan,)
