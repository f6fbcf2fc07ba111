"""slim's functions that give variables values. `tf1_restore.slim` offers them."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING, Any, Callable, Iterable, Mapping, overload

import numpy as np

from tf1_restore.core.argument_types import (
    Operation,
    Path,
    Session,
    Tensor,
    Variable,
    Variables,
    VarList,
)
from tf1_restore.core.errors import Error, NoCheckpointError, UsageError
from tf1_restore.core.names import bare
from tf1_restore.core.plan.plan import PlanError
from tf1_restore.core.plan.rows import ProblemKind
from tf1_restore.core.wording import shape_text
from tf1_restore.session.compat import internals
from tf1_restore.session.compat.tensorflow_v1 import tf
from tf1_restore.session.restore.restorer import Restorer
from tf1_restore.session.variables.assigning import feedable
from tf1_restore.session.variables.model import flatten, full_name
from tf1_restore.session.variables.replicas import copies, pooling, share_of
from tf1_restore.storage.opening import Checkpoint, open_checkpoint
from tf1_restore.storage.tensors.arrays import from_caller
from tf1_restore.storage.tensors.slices import box_index

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from typing_extensions import Literal

_log = logging.getLogger("tf1_restore")


# slim raises ValueError in some functions and TensorFlow's errors in others. Old code catches both.
class _NotFoundError(Error, ValueError, tf.errors.NotFoundError):  # type: ignore[misc]
    def __init__(self, message: str) -> None:
        tf.errors.NotFoundError.__init__(self, None, None, message)


class _MismatchError(Error, ValueError, tf.errors.InvalidArgumentError):  # type: ignore[misc]
    def __init__(self, message: str) -> None:
        tf.errors.InvalidArgumentError.__init__(self, None, None, message)


class CheckpointReader:
    """What `load_checkpoint` gives. It has the methods of TensorFlow's reader.

    Args:
        path: A directory, a prefix, or any of the checkpoint's files.

    Example:
        >>> isinstance(slim.load_checkpoint("run/"), slim.CheckpointReader)
        True
    """

    def __init__(self, path: Path) -> None:
        try:
            self._checkpoint: Checkpoint = open_checkpoint(path)
        except NoCheckpointError as error:
            raise _NotFoundError(str(error)) from None

    def has_tensor(self, name: str) -> bool:
        """Says whether the checkpoint has a tensor.

        Args:
            name: The tensor's name.

        Example:
            >>> slim.load_checkpoint("run/").has_tensor("tail/w")
            False
        """
        return name in self._checkpoint.index

    def get_tensor(self, name: str) -> Any:
        """Gives a tensor's value, or raises `tf.errors.NotFoundError`.

        Args:
            name: The tensor's name.

        Example:
            >>> slim.load_checkpoint("run/").get_tensor("head/w").shape
            (4, 2)
        """
        if not self.has_tensor(name):
            raise _NotFoundError(f"{self._checkpoint.prefix} has no tensor {name!r}.")
        return self._checkpoint.read(name)[()]

    def get_variable_to_shape_map(self) -> dict[str, list[int]]:
        """Gives each name with its shape.

        Example:
            >>> slim.load_checkpoint("run/").get_variable_to_shape_map()["head/w"]
            [4, 2]
        """
        return {name: list(entry.shape) for name, entry in self._checkpoint.index.items()}

    def get_variable_to_dtype_map(self) -> dict[str, Any]:
        """Gives each name with its `tf.DType`.

        Example:
            >>> slim.load_checkpoint("run/").get_variable_to_dtype_map()["head/w"]
            tf.float32
        """
        return {name: tf.as_dtype(entry.dtype) for name, entry in self._checkpoint.index.items()}

    def debug_string(self) -> bytes:
        """Gives a line for each tensor, as bytes.

        Example:
            >>> slim.load_checkpoint("run/").debug_string().count(b"float32")
            2
        """
        index = self._checkpoint.index
        lines = (f"{n} ({entry.dtype}) {shape_text(entry.shape)}\n" for n, entry in index.items())
        return "".join(lines).encode("utf-8", "surrogateescape")


def assign_from_values(var_names_to_values: Mapping[str, ArrayLike]) -> tuple[Any, dict[Any, Any]]:
    """Gives an op that sets variables, and its feed dict.

    Args:
        var_names_to_values: The values by name. A name is a pattern for the start of a name, and
            must single out one variable.

    Example:
        >>> w = tf.get_variable("w", [2])
        >>> op, feed_dict = slim.assign_from_values({"w": [1.0, 2.0]})
        >>> with tf.Session() as session:
        ...     session.run(op, feed_dict)
        ...     session.run(w).tolist()
        [1.0, 2.0]
    """
    pairs = []
    for name, value in var_names_to_values.items():
        matches = tf.get_collection(tf.GraphKeys.GLOBAL_VARIABLES, name)
        exact = matches if len(matches) == 1 else [v for v in matches if bare(v.name) == name]
        if not exact:
            raise UsageError(f"{name!r} must name one variable, and matches {len(matches)}.")
        pairs.append((exact[0], np.reshape(value, exact[0].shape.as_list())))
    return _assign_op(pairs)


def assign_from_values_fn(var_names_to_values: Mapping[str, ArrayLike]) -> Callable[[Session], Any]:
    """Gives a function of a session that sets variables.

    Args:
        var_names_to_values: The values by name, as for `assign_from_values`.

    Example:
        >>> w = tf.get_variable("w", [2])
        >>> with tf.Session() as session:
        ...     slim.assign_from_values_fn({"w": [1.0, 2.0]})(session)
        ...     session.run(w).tolist()
        [1.0, 2.0]
    """
    op, feed_dict = assign_from_values(var_names_to_values)
    return lambda session: session.run(op, feed_dict)


def assign_from_checkpoint(
    model_path: Path, var_list: VarList, ignore_missing_vars: bool = False
) -> tuple[Any, dict[Any, Any]]:
    """Gives an op that restores variables, and its feed dict. The values are read now.

    Args:
        model_path: A directory, a prefix, or any of the checkpoint's files.
        var_list: A list of variables, or a mapping from the checkpoint's names to variables.
        ignore_missing_vars: Skip the variables that the checkpoint lacks, with a warning.

    Example:
        >>> w = tf.get_variable("w", [4, 2])
        >>> op, feed_dict = slim.assign_from_checkpoint("run/", {"head/w": w})
        >>> with tf.Session() as session:
        ...     session.run(op, feed_dict)
        ...     session.run(w)[0].tolist()
        [1.0, 1.0]
    """
    reader, by_key = CheckpointReader(model_path), _by_key(var_list)
    pairs = []
    by_key = {key: by_key[key] for key in _present(by_key, reader, model_path, ignore_missing_vars)}
    for key in by_key:
        value = reader._checkpoint.read(key)
        for variable in flatten(by_key[key]):
            info = internals.slice_info(variable)
            shape = tf.TensorShape(list(info.full_shape)) if info else variable.shape
            if not shape.is_compatible_with(value.shape):
                raise _MismatchError(
                    f"{key} is {shape_text(value.shape)} in {model_path!s}, and "
                    f"{full_name(variable)} is {shape}. Leave it out of var_list."
                )
            box = tuple(zip(info.var_offset, info.var_shape)) if info else ()
            pairs.append((variable, value[box_index(box)]))
    if pairs:
        _restorer(reader._checkpoint, by_key, cast=True)  # for its checks
    return _assign_op(pairs)


@overload
def assign_from_checkpoint_fn(
    model_path: Path,
    var_list: VarList,
    ignore_missing_vars: Literal[False] = ...,
    reshape_variables: bool = ...,
) -> Callable[[Session], None]: ...
@overload
def assign_from_checkpoint_fn(
    model_path: Path, var_list: VarList, ignore_missing_vars: bool, reshape_variables: bool = ...
) -> Callable[[Session], None] | None: ...
def assign_from_checkpoint_fn(
    model_path: Path,
    var_list: VarList,
    ignore_missing_vars: bool = False,
    reshape_variables: bool = False,
) -> Callable[[Session], None] | None:
    """Gives a function of a session that restores variables.

    As in slim, it gives None if `ignore_missing_vars` leaves nothing to restore.

    Args:
        model_path: A directory, a prefix, or any of the checkpoint's files.
        var_list: A list of variables, or a mapping from the checkpoint's names to variables.
        ignore_missing_vars: Skip the variables that the checkpoint lacks, with a warning.
        reshape_variables: Reshape each tensor to its variable's shape.

    Example:
        >>> w = tf.get_variable("head/w", [4, 2])
        >>> with tf.Session() as session:
        ...     slim.assign_from_checkpoint_fn("run/", [w])(session)
        ...     session.run(w)[0].tolist()
        [1.0, 1.0]
    """
    if not var_list:
        raise UsageError("var_list cannot be empty.")
    by_key = _by_key(var_list)
    if ignore_missing_vars:
        present = _present(by_key, CheckpointReader(model_path), model_path, ignore_missing=True)
        by_key = {key: by_key[key] for key in present}
    if not by_key:
        _log.warning("None of the variables is in %s, so nothing will be restored.", model_path)
        return None

    def callback(session: Session) -> None:
        checkpoint = CheckpointReader(model_path)._checkpoint
        reshape = "*" if reshape_variables else None
        _restorer(checkpoint, by_key, reshape=reshape).restore(session)

    return callback


def _restorer(
    checkpoint: Checkpoint, by_key: VarList, cast: bool = False, reshape: str | None = None
) -> Restorer:
    """Plans the restore, and raises a plan's problems as the errors that slim's users catch."""
    try:
        return Restorer(checkpoint, variables=by_key, cast=cast, reshape=reshape)
    except PlanError as error:
        missing = error.plan.problems[0].kind == ProblemKind.MISSING
        text = f"{error}\nslim's functions take no such options, but tf1_restore.Restorer does."
        raise (_NotFoundError if missing else _MismatchError)(text) from None


def _by_key(var_list: VarList) -> dict[str, Variables]:
    """Gives the variables under their keys in the checkpoint. Partitions share a key."""
    if isinstance(var_list, Mapping):
        return dict(var_list)
    groups: dict[str, list[Variable]] = {}
    for variable in flatten(var_list):
        groups.setdefault(full_name(variable), []).append(variable)
    return dict(groups)


def _present(
    keys: Iterable[str], reader: CheckpointReader, path: Path, ignore_missing: bool
) -> list[str]:
    """Gives the keys that the checkpoint has. One that it lacks is an error, or a warning."""
    missing = ", ".join(key for key in keys if not reader.has_tensor(key))
    if missing and not ignore_missing:
        raise _NotFoundError(
            f"{path!s} lacks {missing}. Leave them out, or set ignore_missing_vars."
        )
    if missing:
        _log.warning("%s lacks these variables, which are skipped: %s", path, missing)
    return [key for key in keys if reader.has_tensor(key)]


def _assign_op(
    pairs: Iterable[tuple[Variable, np.ndarray]],
) -> tuple[Operation, dict[Tensor, np.ndarray]]:
    """Gives an op that sets each variable to its array, and the op's feed dict."""
    ops, feed_dict = [], {}
    for variable, value in pairs:
        dtype = variable.dtype.base_dtype
        placeholder = tf.placeholder(dtype, variable.shape, f"placeholder/{bare(variable.name)}")
        feed_dict[placeholder] = _share(variable, value) if pooling(variable) else value
        # The caller holds the feed dict, and a resource variable would adopt its arrays.
        adopts = variable.dtype == dtype and dtype != tf.string
        private = tf.raw_ops.DeepCopy(x=placeholder) if adopts else placeholder
        ops += [copy.assign(private) for copy in copies(variable)]
    return tf.group(*ops), feed_dict


def _share(variable: Variable, value: np.ndarray) -> np.ndarray:
    """Gives what each replica of an `ON_READ` variable is fed."""
    typed = np.asarray(value, variable.dtype.base_dtype.as_numpy_dtype)
    return feedable(share_of(variable, from_caller(typed, variable.name)[0]), variable.dtype)
