"""The exceptions, but for `PlanError`, which lies beside the plan. `errors.py` offers them."""

from __future__ import annotations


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
