"""The package's exceptions. `PlanError` lies beside the plan, and `errors.py` exports them all."""

from __future__ import annotations


class Error(Exception):
    """The root of every error that this package raises.

    It is raised as it is for a value that does not fit, and for what no subclass describes.

    Example:
        >>> try:
        ...     tr.open_checkpoint("nowhere/")
        ... except tr.Error as error:
        ...     print(type(error).__name__)
        NoCheckpointError
    """


class CheckpointError(Error):
    """A file is absent, damaged, or cannot be read or written.

    Example:
        >>> try:
        ...     tr.write_checkpoint("run/model.ckpt", {"w": [1.0]})
        ... except tr.CheckpointError:
        ...     print("It exists already.")
        It exists already.
    """


class NoCheckpointError(CheckpointError):
    """A `CheckpointError` that says that nothing is there, rather than something damaged.

    Example:
        >>> try:
        ...     tr.open_checkpoint("nowhere/")
        ... except tr.NoCheckpointError:
        ...     print("Starting afresh.")
        Starting afresh.
    """


class UsageError(Error, ValueError):
    """An argument or a flag makes no sense. It is a `ValueError` too.

    Example:
        >>> try:
        ...     tr.list_tensors("run/", exlude="head")
        ... except tr.UsageError as error:
        ...     print(error)
        There is no option 'exlude' here. Did you mean exclude or include?
    """


class MissingDependencyError(Error, ImportError):
    """The job needs a package that is absent or does not import. It is an `ImportError` too.

    Example:
        >>> try:
        ...     from tf1_restore import Restorer
        ... except tr.MissingDependencyError as error:
        ...     print(error)  # says how to install TensorFlow
    """
