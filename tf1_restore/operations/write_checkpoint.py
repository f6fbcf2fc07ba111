"""`write_checkpoint`: arrays as a V2 checkpoint, written without TensorFlow."""

from __future__ import annotations

from typing import TYPE_CHECKING, Mapping

from tf1_restore.core.argument_types import Path
from tf1_restore.core.errors import UsageError
from tf1_restore.core.plan.plan import Plan
from tf1_restore.core.plan.rows import Action, Assignment
from tf1_restore.core.roles import Role
from tf1_restore.operations.streaming.writing import check_writable, write_plan
from tf1_restore.storage.checkpoint.new_checkpoint import NewCheckpoint, output_prefix
from tf1_restore.storage.fs import inputs
from tf1_restore.storage.opening import open_source

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


@inputs.job()
def write_checkpoint(
    prefix: Path, tensors: Mapping[str, ArrayLike], *, overwrite: bool = False
) -> str:
    """Writes arrays as a V2 checkpoint, and gives its prefix.

    It becomes its directory's latest checkpoint only if the directory has no other.

    Args:
        prefix: The new checkpoint's prefix or directory.
        tensors: The arrays, which are stored under exactly these names.
        overwrite: Replace an output that exists.

    Example:
        >>> prefix = tr.write_checkpoint("made/model.ckpt", {"a/w": [[1.0, 2.0]]})
        >>> tr.open_checkpoint(prefix).index["a/w"]
        Entry(shape=(1, 2), dtype='float64')
    """
    source = open_source(tensors)
    if not source.index:
        raise UsageError("There are no tensors to write.")
    assignments = tuple(
        Assignment(name, 0, name, entry.shape, entry.dtype, entry.dtype, Role.WEIGHT)
        for name, entry in source.index.items()
    )
    plan, path = Plan(Action.WRITE, (source.prefix,), assignments), output_prefix(prefix)
    check_writable(plan, [source], link=False)
    write_plan(plan, [source], NewCheckpoint(path, overwrite), None, False, None)
    return path
