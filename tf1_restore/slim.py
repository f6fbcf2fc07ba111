"""slim's functions for choosing and restoring variables: `from tf1_restore import slim`.

Signatures and selections are exactly slim's, so patterns here are regular expressions that are
matched at the start of `variable.name`. The few differences are in docs/training.md.
"""

from __future__ import annotations

import logging
import re
from typing import Any, Iterable, Mapping, Sequence, TypeVar

from tf1_restore.core.argument_types import Named, Path, Variable
from tf1_restore.core.errors import UsageError
from tf1_restore.core.names import bare
from tf1_restore.session.compat.tensorflow_v1 import tf
from tf1_restore.session.restore.slim_assigning import (
    CheckpointReader as CheckpointReader,
    assign_from_checkpoint,
    assign_from_checkpoint_fn,
    assign_from_values,
    assign_from_values_fn,
)
from tf1_restore.session.variables.model import full_name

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

_Variable = TypeVar("_Variable", bound=Named)
_log = logging.getLogger("tf1_restore")


def get_variables(
    scope: str | Named | None = None, suffix: str | None = None, collection: str = "variables"
) -> list[Any]:
    """Gives the variables of a collection whose names match.

    Args:
        scope: A `tf.VariableScope`, or a regular expression that matches the start of the name.
        suffix: A regular expression that the name ends with, before its `:0`.
        collection: The collection to choose from.

    Example:
        >>> build_model()
        >>> [variable.name for variable in slim.get_variables("body")]
        ['body/w:0']
    """
    pattern = _pattern(scope)
    if suffix is not None:
        pattern = f"{pattern or ''}.*{suffix}{'' if ':' in suffix else ':'}"
    found: list[Any] = tf.get_collection(collection, pattern)
    if pattern and not found:
        _log.warning("The pattern %r matches nothing in the collection %r.", pattern, collection)
    return found


def get_model_variables(scope: str | Named | None = None, suffix: str | None = None) -> list[Any]:
    """Gives the model variables whose names match.

    Args:
        scope: A `tf.VariableScope`, or a regular expression that matches the start of the name.
        suffix: A regular expression that the name ends with, before its `:0`.

    Example:
        >>> build_model()
        >>> [variable.name for variable in slim.get_model_variables()]
        ['body/w:0']
    """
    return get_variables(scope, suffix, tf.GraphKeys.MODEL_VARIABLES)


def get_trainable_variables(
    scope: str | Named | None = None, suffix: str | None = None
) -> list[Any]:
    """Gives the trainable variables whose names match.

    Args:
        scope: A `tf.VariableScope`, or a regular expression that matches the start of the name.
        suffix: A regular expression that the name ends with, before its `:0`.

    Example:
        >>> build_model()
        >>> [variable.name for variable in slim.get_trainable_variables("head")]
        ['head/w:0']
    """
    return get_variables(scope, suffix, tf.GraphKeys.TRAINABLE_VARIABLES)


def get_local_variables(scope: str | Named | None = None, suffix: str | None = None) -> list[Any]:
    """Gives the local variables whose names match.

    Args:
        scope: A `tf.VariableScope`, or a regular expression that matches the start of the name.
        suffix: A regular expression that the name ends with, before its `:0`.

    Example:
        >>> count = tf.get_local_variable("count", [])
        >>> [variable.name for variable in slim.get_local_variables()]
        ['count:0']
    """
    return get_variables(scope, suffix, tf.GraphKeys.LOCAL_VARIABLES)


def get_variables_by_suffix(suffix: str, scope: str | Named | None = None) -> list[Any]:
    """Gives the global variables whose names end in a suffix.

    Args:
        suffix: A regular expression that the name ends with, before its `:0`.
        scope: A `tf.VariableScope`, or a regular expression that matches the start of the name.

    Example:
        >>> build_model()
        >>> [variable.name for variable in slim.get_variables_by_suffix("/w")]
        ['body/w:0', 'head/w:0']
    """
    return get_variables(scope, suffix)


def get_variables_by_name(given_name: str, scope: str | Named | None = None) -> list[Any]:
    """Gives the global variables that have a name, in whatever scope.

    Args:
        given_name: The name without its scopes.
        scope: A `tf.VariableScope`, or a regular expression that matches the start of the name.

    Example:
        >>> build_model()
        >>> [variable.name for variable in slim.get_variables_by_name("w", "head")]
        ['head/w:0']
    """
    return get_variables(scope, f"/{given_name}:|^{given_name}:")


def get_unique_variable(var_op_name: str) -> Any:
    """Gives the one global variable that has a name, or raises `UsageError`.

    Args:
        var_op_name: The whole name, without `:0`.

    Example:
        >>> build_model()
        >>> slim.get_unique_variable("body/w").name
        'body/w:0'
    """
    candidates = tf.get_collection(tf.GraphKeys.GLOBAL_VARIABLES, var_op_name)
    exact = [variable for variable in candidates if bare(variable.name) == var_op_name]
    if not exact:
        raise UsageError(f"No variable is named {var_op_name!r}; {len(candidates)} start with it.")
    return exact[0]


def get_variable_full_name(var: Variable) -> str:
    """Gives the name under which a variable is saved. A partition has that of the whole.

    Args:
        var: The variable.

    Example:
        >>> slim.get_variable_full_name(tf.get_variable("body/w", [2]))
        'body/w'
    """
    return full_name(var)


def get_variables_to_restore(
    include: Sequence[str | Named] | None = None, exclude: Sequence[str | Named] | None = None
) -> list[Any]:
    """Gives the global variables that match an included scope and no excluded one.

    Args:
        include: A list or a tuple of scopes. By default everything is included.
        exclude: A list or a tuple of scopes to leave out.

    Example:
        >>> build_model()
        >>> [variable.name for variable in slim.get_variables_to_restore(exclude=["head"])]
        ['body/w:0']
    """
    for name, patterns in (("include", include), ("exclude", exclude)):
        if not isinstance(patterns, (list, tuple, type(None))):
            raise TypeError(f"{name} must be a list or a tuple, not {patterns!r}.")
    scopes = [None] if include is None else include
    taken = [variable for scope in scopes for variable in get_variables(scope)]
    patterns = [_pattern(scope) for scope in exclude or ()]
    collection = tf.GraphKeys.GLOBAL_VARIABLES
    matches = {p: {v.name for v in tf.get_collection(collection, p)} for p in patterns}
    return _without(taken, matches)


def filter_variables(
    var_list: Iterable[_Variable],
    include_patterns: Iterable[str] | None = None,
    exclude_patterns: Iterable[str] | None = None,
    reg_search: bool = True,
) -> list[_Variable]:
    """Gives the variables of a list that match an included pattern and no excluded one.

    Args:
        var_list: The variables.
        include_patterns: A list of regular expressions. By default everything is included.
        exclude_patterns: A list of regular expressions to leave out.
        reg_search: If this is true, a pattern may match anywhere in a name, not only at its start.

    Example:
        >>> build_model()
        >>> [v.name for v in slim.filter_variables(tf.global_variables(), ["/w"], ["head"])]
        ['body/w:0']
    """
    variables = list(var_list)
    test = re.search if reg_search else re.match

    def matched(patterns: Iterable[str]) -> dict[str, set[str]]:
        if isinstance(patterns, str):
            _log.warning("As in slim, %r is taken letter by letter. Put it in a list.", patterns)
        return {p: {v.name for v in variables if test(p, v.name)} for p in patterns}

    included = matched([""] if include_patterns is None else include_patterns)
    for pattern, found in included.items():
        if pattern and not found:
            _log.warning("The pattern %r matches none of the variables.", pattern)
    names = {name for found in included.values() for name in found}
    return _without([v for v in variables if v.name in names], matched(exclude_patterns or ()))


def _pattern(scope: str | Named | None) -> Any:
    """Gives a scope as `tf.get_collection` takes it: text, a compiled regex, or None for all."""
    return scope.name if isinstance(scope, tf.VariableScope) else scope


def _without(variables: list[_Variable], matches: Mapping[str, set[str]]) -> list[_Variable]:
    """Drops the excluded variables. `matches` has the names that each excluding pattern takes.

    It refuses a pattern that would match but for its case, since that would keep the old head.
    """
    unwanted = {name for found in matches.values() for name in found}
    kept = [variable for variable in variables if variable.name not in unwanted]
    for pattern in (pattern for pattern, found in matches.items() if pattern and not found):
        for variable in kept:
            meant = re.match(pattern, variable.name, re.IGNORECASE)
            if meant:
                raise UsageError(f"{pattern!r} excludes nothing. Did you mean {meant.group()}?")
        if not unwanted:
            _log.warning("The pattern %r matches nothing, so nothing is left out.", pattern)
    return kept


def load_checkpoint(filepattern: Path) -> CheckpointReader:
    """Gives a `CheckpointReader`.

    Args:
        filepattern: A directory, a prefix, or any of the checkpoint's files.

    Example:
        >>> slim.load_checkpoint("run/").has_tensor("body/w")
        True
    """
    return CheckpointReader(filepattern)


def load_variable(checkpoint_dir: Path, name: str) -> Any:
    """Gives one tensor of a checkpoint as an array.

    Args:
        checkpoint_dir: A directory, a prefix, or any of the checkpoint's files.
        name: The tensor's name, with or without `:0`.

    Example:
        >>> slim.load_variable("run/", "head/w").shape
        (4, 2)
    """
    return load_checkpoint(checkpoint_dir).get_tensor(bare(name))


def list_variables(checkpoint_dir: Path) -> list[tuple[str, list[int]]]:
    """Gives the names in a checkpoint, sorted, each with its shape.

    Args:
        checkpoint_dir: A directory, a prefix, or any of the checkpoint's files.

    Example:
        >>> slim.list_variables("run/")
        [('body/w', [3, 4]), ('head/w', [4, 2])]
    """
    return sorted(load_checkpoint(checkpoint_dir).get_variable_to_shape_map().items())
