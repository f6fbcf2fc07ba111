"""The options of a restore, once loose input has been normalised."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Mapping, cast

from tf1_restore.core.errors import UsageError
from tf1_restore.core.options import OPTIONS, RESTORE_OPTIONS, Form
from tf1_restore.core.plan.rows import StepKind
from tf1_restore.core.spelling import PYTHON, Spelling
from tf1_restore.planning.filters.patterns import Pattern
from tf1_restore.planning.renames.rules import Rule

if TYPE_CHECKING:
    from tf1_restore.core.options import RestoreKeywords


def settings_from(keywords: Mapping[str, object]) -> RestoreKeywords:
    """The switches and choices among the keywords, checked, with defaults for the others."""
    settings = {}
    for option in map(OPTIONS.__getitem__, RESTORE_OPTIONS):
        allowed = (True, False) if option.form is Form.SWITCH else option.choices
        if not allowed:
            continue
        value = keywords.get(option.name)
        if value is not None and value not in allowed:
            choices = " or ".join(map(repr, allowed))
            raise UsageError(f"{option.name} must be {choices}, not {value!r}.")
        settings[option.name] = option.default if value is None else value
    return cast("RestoreKeywords", settings)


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
    renames: tuple[Rule, ...] = ()
    shape_rules: tuple[ShapeRule, ...] = ()
    # The switches and choices, each as given or else its default.
    settings: RestoreKeywords = field(default_factory=lambda: settings_from({}))
    spell: Spelling = PYTHON
    # What opening the source showed.
    repeats: int | None = None  # the position of an earlier part that has the same source
    from_saver: bool = True  # the keys are those that some graph's saver asks for
