"""slim's functions for choosing and restoring variables: `from tf1_restore import slim`.

Signatures and selections are exactly slim's, so patterns here are regular expressions that are
matched at the start of `variable.name`. The few differences are in docs/migrating.md.
"""

from __future__ import annotations

import logging
import re
from typing import Any, Iterable, Sequence

from tf1_restore.core.errors import UsageError
from tf1_restore.core.names import bare
from tf1_restore.runtime.compat.tensorflow_v1 import tf
from tf1_restore.runtime.restore.slim_assigning import (
    CheckpointReader,
    assign_from_checkpoint,
    assign_from_checkpoint_fn,
    assign_from_values,
    assign_from_values_fn,
)
from tf1_restore.runtime.variables.model import full_name

__all__ = [
    "assign_from_checkpoint",
    "assign_from_checkpoint_fn",
    "assign_from_values",
    "assign_from_values_fn",
    "filter_variables",
    "get_local_variables",
    "get_model_variables",
    "get_trainable_variables",
    "get_unique_variable",
    "get_variable_full_name",
    "get_variables",
    "get_variables_by_name",
    "get_variables_by_suffix",
    "get_variables_to_restore",
    "list_variables",
    "load_checkpoint",
    "load_variable",
]

_log = logging.getLogger("tf1_restore")


def get_variables(
    scope: Any = None, suffix: str | None = None, collection: str = "variables"
) -> list[Any]:
    pattern = scope.name if isinstance(scope, tf.VariableScope) else scope
    if suffix is not None:
        pattern = f"{pattern or ''}.*{suffix}{'' if ':' in suffix else ':'}"
    found: list[Any] = tf.get_collection(collection, pattern)
    if pattern and not found:
        _log.warning("The pattern %r matches nothing in the collection %r.", pattern, collection)
    return found


def get_model_variables(scope: Any = None, suffix: str | None = None) -> list[Any]:
    return get_variables(scope, suffix, tf.GraphKeys.MODEL_VARIABLES)


def get_trainable_variables(scope: Any = None, suffix: str | None = None) -> list[Any]:
    return get_variables(scope, suffix, tf.GraphKeys.TRAINABLE_VARIABLES)


def get_local_variables(scope: Any = None, suffix: str | None = None) -> list[Any]:
    return get_variables(scope, suffix, tf.GraphKeys.LOCAL_VARIABLES)


def get_variables_by_suffix(suffix: str, scope: Any = None) -> list[Any]:
    return get_variables(scope, suffix)


def get_variables_by_name(given_name: str, scope: Any = None) -> list[Any]:
    return get_variables(scope, f"/{given_name}:|^{given_name}:")


def get_unique_variable(var_op_name: str) -> Any:
    candidates = tf.get_collection(tf.GraphKeys.GLOBAL_VARIABLES, var_op_name)
    exact = [variable for variable in candidates if bare(variable.name) == var_op_name]
    if not exact:
        raise UsageError(f"No variable is named {var_op_name!r}; {len(candidates)} start with it.")
    return exact[0]


def get_variable_full_name(var: Any) -> str:
    return full_name(var)


def get_variables_to_restore(
    include: Sequence[Any] | None = None, exclude: Sequence[Any] | None = None
) -> list[Any]:
    for name, patterns in (("include", include), ("exclude", exclude)):
        if not isinstance(patterns, (list, tuple, type(None))):
            raise TypeError(f"{name} must be a list or a tuple, not {patterns!r}.")
    scopes = [None] if include is None else include
    taken = [variable for scope in scopes for variable in get_variables(scope)]
    unwanted = {id(variable) for scope in exclude or () for variable in get_variables(scope)}
    return [variable for variable in taken if id(variable) not in unwanted]


def filter_variables(
    var_list: Iterable[Any],
    include_patterns: Iterable[str] | None = None,
    exclude_patterns: Iterable[str] | None = None,
    reg_search: bool = True,
) -> list[Any]:
    variables = list(var_list)
    test = re.search if reg_search else re.match

    def matched(patterns: Iterable[str]) -> set[str]:
        if isinstance(patterns, str):
            _log.warning("As in slim, %r is taken letter by letter. Put it in a list.", patterns)
        names: set[str] = set()
        for pattern in patterns:
            found = {variable.name for variable in variables if test(pattern, variable.name)}
            if not found:
                _log.warning("The pattern %r matches none of the variables.", pattern)
            names |= found
        return names

    names = {v.name for v in variables} if include_patterns is None else matched(include_patterns)
    names -= matched(exclude_patterns or ())
    return [variable for variable in variables if variable.name in names]


def load_checkpoint(filepattern: Any) -> CheckpointReader:
    return CheckpointReader(filepattern)


def load_variable(checkpoint_dir: Any, name: str) -> Any:
    return load_checkpoint(checkpoint_dir).get_tensor(bare(name))


def list_variables(checkpoint_dir: Any) -> list[tuple[str, list[int]]]:
    return sorted(load_checkpoint(checkpoint_dir).get_variable_to_shape_map().items())
