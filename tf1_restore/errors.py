"""The exceptions that this package raises."""

from tf1_restore.core.errors import (
    CheckpointError,
    Error,
    MissingDependencyError,
    NoCheckpointError,
    UsageError,
)
from tf1_restore.core.plan.plan import PlanError

__all__ = [
    "CheckpointError",
    "Error",
    "MissingDependencyError",
    "NoCheckpointError",
    "PlanError",
    "UsageError",
]

# Tracebacks and pickles name this module, wherever the classes are defined.
for _name in __all__:
    globals()[_name].__module__ = __name__
