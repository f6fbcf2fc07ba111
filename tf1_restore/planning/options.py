"""The options of a restore, once loose input has been normalised."""

from __future__ import annotations

from dataclasses import dataclass, field
from numbers import Rational, Real
from typing import TYPE_CHECKING, Mapping, cast

from tf1_restore.core.errors import UsageError
from tf1_restore.core.options import OPTIONS, RESTORE_OPTIONS, Form
from tf1_restore.core.plan.rows import StepKind
from tf1_restore.core.roles import Role
from tf1_restore.core.spelling import PYTHON, Spelling
from tf1_restore.planning.filters.patterns import Pattern
from tf1_restore.planning.renames.rules import Rule

if TYPE_CHECKING:
    from tf1_restore.core.options import RestoreKeywords


def settings_from(keywords: Mapping[str, object]) -> RestoreKeywords:
    """The switches, choices and shares among the keywords, checked, with the others' defaults."""
    settings: dict[str, object] = {}
    for option in map(OPTIONS.__getitem__, RESTORE_OPTIONS):
        if option.form is Form.SHARE:
            settings[option.name] = _share(option.name, keywords.get(option.name))
        allowed = (True, False) if option.form is Form.SWITCH else option.choices
        if not allowed:
            continue
        value = keywords.get(option.name)
        if value is not None and value not in allowed:
            choices = " or ".join(map(repr, allowed))
            raise UsageError(f"{option.name} must be {choices}, not {value!r}.")
        settings[option.name] = option.default if value is None else value
    return cast("RestoreKeywords", settings)


def _share(name: str, value: object) -> float | None:
    if value is None:
        return None
    if isinstance(value, bool) or not (isinstance(value, Real) and 0 <= float(value) <= 1):
        raise UsageError(f"{name} must be a number from 0 to 1, such as 0.9, not {value!r:.40}.")
    # A float32 0.6 is a little more than 0.6, so go by what it prints as.
    return float(value if isinstance(value, Rational) else str(value))


@dataclass(frozen=True, eq=False)  # hashing a vocabulary on every look-up would be slow
class ShapeRule:
    """Leave to change the shape of the variables that `pattern` names."""

    kind: StepKind
    pattern: Pattern
    axes: tuple[int, ...] = ()  # transpose: the permutation; vocabulary: the token axis
    old_tokens: tuple[str, ...] = ()
    new_tokens: tuple[str, ...] = ()


@dataclass(frozen=True)
class Options:
    include: tuple[Pattern, ...] | None = None
    exclude: tuple[Pattern, ...] = ()
    roles: tuple[Role, ...] | None = None
    renames: tuple[Rule, ...] = ()
    shape_rules: tuple[ShapeRule, ...] = ()
    # The switches and choices, each as given or else its default.
    settings: RestoreKeywords = field(default_factory=lambda: settings_from({}))
    spell: Spelling = PYTHON
    given: Mapping[str, object] = field(default_factory=dict)  # the keywords, for a record
    # What opening the source showed.
    repeats: int | None = None  # the position of an earlier part that has the same source
    from_saver: bool = True  # the keys are those that some graph's saver asks for
