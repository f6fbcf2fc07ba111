"""slim's functions that give variables values. `tf1_restore.slim` offers them."""

from __future__ import annotations

import logging
from typing import Any, Callable, Iterable, Mapping

import numpy as np

from tf1_restore.core.errors import Error, NoCheckpointError, UsageError
from tf1_restore.core.names import bare
from tf1_restore.core.plan.plan import PlanError
from tf1_restore.core.plan.rows import ProblemKind
from tf1_restore.core.wording import shape_text
from tf1_restore.runtime.compat import internals
from tf1_restore.runtime.compat.tensorflow_v1 import tf
from tf1_restore.runtime.restore.restorer import Restorer
from tf1_restore.runtime.session.assigning import feedable
from tf1_restore.runtime.variables.model import flatten, full_name
from tf1_restore.runtime.variables.replicas import copies, pooling, share_of
from tf1_restore.storage.opening import Checkpoint, open_checkpoint
from tf1_restore.storage.tensors.arrays import from_caller
from tf1_restore.storage.tensors.slices import box_index

_log = logging.getLogger("tf1_restore")


# slim raises ValueError in some functions and TensorFlow's errors in others. Old code catches both.
class _NotFoundError(Error, ValueError, tf.errors.NotFoundError):  # type: ignore[misc]
    def __init__(self, message: str) -> None:
        tf.errors.NotFoundError.__init__(self, None, None, message)


class _MismatchError(Error, ValueError, tf.errors.InvalidArgumentError):  # type: ignore[misc]
    def __init__(self, message: str) -> None:
        tf.errors.InvalidArgumentError.__init__(self, None, None, message)


class CheckpointReader:
    """The methods of TensorFlow's reader."""

    def __init__(self, path: Any) -> None:
        try:
            self._checkpoint: Checkpoint = open_checkpoint(path)
        except NoCheckpointError as error:
            raise _NotFoundError(str(error)) from None

    def has_tensor(self, name: str) -> bool:
        return name in self._checkpoint.index

    def get_tensor(self, name: str) -> Any:
        if not self.has_tensor(name):
            raise _NotFoundError(f"{self._checkpoint.prefix} has no tensor {name!r}.")
        return self._checkpoint.read(name)[()]

    def get_variable_to_shape_map(self) -> dict[str, list[int]]:
        return {name: list(entry.shape) for name, entry in self._checkpoint.index.items()}

    def get_variable_to_dtype_map(self) -> dict[str, Any]:
        return {name: tf.as_dtype(entry.dtype) for name, entry in self._checkpoint.index.items()}

    def debug_string(self) -> bytes:
        index = self._checkpoint.index
        lines = (f"{n} ({entry.dtype}) {shape_text(entry.shape)}\n" for n, entry in index.items())
        return "".join(lines).encode("utf-8", "surrogateescape")


def assign_from_values(var_names_to_values: Mapping[str, Any]) -> tuple[Any, dict[Any, Any]]:
    """An op and its feed dict. A name is a prefix pattern that must single out one variable."""
    pairs = []
    for name, value in var_names_to_values.items():
        matches = tf.get_collection(tf.GraphKeys.GLOBAL_VARIABLES, name)
        exact = matches if len(matches) == 1 else [v for v in matches if bare(v.name) == name]
        if not exact:
            raise UsageError(f"{name!r} must name one variable, and matches {len(matches)}.")
        pairs.append((exact[0], np.reshape(value, exact[0].shape.as_list())))
    return _assign_op(pairs)


def assign_from_values_fn(var_names_to_values: Mapping[str, Any]) -> Callable[[Any], Any]:
    op, feed_dict = assign_from_values(var_names_to_values)
    return lambda session: session.run(op, feed_dict)


def assign_from_checkpoint(
    model_path: Any, var_list: Any, ignore_missing_vars: bool = False
) -> tuple[Any, dict[Any, Any]]:
    """An op and its feed dict, with the values read now."""
    reader, by_key = CheckpointReader(model_path), _by_key(var_list)
    pairs = []
    for key in _present(by_key, reader, model_path, ignore_missing_vars):
        value = reader._checkpoint.read(key)
        for variable in flatten(by_key[key]):
            info = internals.slice_info(variable)
            shape = tf.TensorShape(list(info.full_shape)) if info else variable.shape
            if not shape.is_compatible_with(value.shape):
                raise _MismatchError(
                    f"{key} is {shape_text(value.shape)} in {model_path}, and "
                    f"{full_name(variable)} is {shape}. Leave it out of var_list."
                )
            box = tuple(zip(info.var_offset, info.var_shape)) if info else ()
            pairs.append((variable, value[box_index(box)]))
    return _assign_op(pairs)


def assign_from_checkpoint_fn(
    model_path: Any,
    var_list: Any,
    ignore_missing_vars: bool = False,
    reshape_variables: bool = False,
) -> Callable[[Any], None] | None:
    """A function of a session; None if `ignore_missing_vars` leaves nothing, as in slim."""
    if not var_list:
        raise UsageError("var_list cannot be empty.")
    by_key = _by_key(var_list)
    if ignore_missing_vars:
        present = _present(by_key, CheckpointReader(model_path), model_path, ignore_missing=True)
        by_key = {key: by_key[key] for key in present}
    if not by_key:
        _log.warning("None of the variables is in %s, so nothing will be restored.", model_path)
        return None

    def callback(session: Any) -> None:
        checkpoint = CheckpointReader(model_path)._checkpoint
        reshape = "*" if reshape_variables else None
        try:
            Restorer(checkpoint, variables=by_key, reshape=reshape).restore(session)
        except PlanError as error:
            missing = error.plan.problems[0].kind == ProblemKind.MISSING
            raise (_NotFoundError if missing else _MismatchError)(str(error)) from None

    return callback


def _by_key(var_list: Any) -> dict[str, Any]:
    if isinstance(var_list, Mapping):
        return dict(var_list)
    groups: dict[str, list[Any]] = {}
    for variable in flatten(var_list):
        groups.setdefault(full_name(variable), []).append(variable)
    return groups


def _present(
    keys: Iterable[str], reader: CheckpointReader, path: Any, ignore_missing: bool
) -> list[str]:
    missing = ", ".join(key for key in keys if not reader.has_tensor(key))
    if missing and not ignore_missing:
        raise _NotFoundError(f"{path} lacks {missing}. Leave them out, or set ignore_missing_vars.")
    if missing:
        _log.warning("%s lacks these variables, which are skipped: %s", path, missing)
    return [key for key in keys if reader.has_tensor(key)]


def _assign_op(pairs: Iterable[tuple[Any, np.ndarray]]) -> tuple[Any, dict[Any, Any]]:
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


def _share(variable: Any, value: np.ndarray) -> np.ndarray:
    typed = np.asarray(value, variable.dtype.base_dtype.as_numpy_dtype)
    return feedable(share_of(variable, from_caller(typed, variable.name)[0]), variable.dtype)
