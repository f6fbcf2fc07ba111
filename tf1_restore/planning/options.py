"""The options of one source, checked and parsed, as planning reads them."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Mapping, cast

from tf1_restore.core.options import OPTIONS, RESTORE_OPTIONS, RestoreKeywords
from tf1_restore.core.plan.rows import StepKind
from tf1_restore.core.roles import Role
from tf1_restore.core.spelling import Spelling, current_spelling
from tf1_restore.planning.filters.patterns import Pattern
from tf1_restore.planning.renames.rules import Rule


def settings_from(keywords: Mapping[str, object]) -> RestoreKeywords:
    """Gives every option's value: the one among the keywords, checked, or else its default."""
    checked = {name: OPTIONS[name].checked(keywords.get(name)) for name in RESTORE_OPTIONS}
    return cast(RestoreKeywords, checked)


# The changes that a `ShapeRule` can ask for, in the order in which they are made.
RULE_KINDS = (
    StepKind.TRANSPOSE,
    StepKind.RESHAPE,
    StepKind.INPUT_CHANNELS,
    StepKind.VOCABULARY,
    StepKind.OVERLAP,
)


@dataclass(frozen=True, eq=False)  # hashing a vocabulary on every look-up would be slow
class ShapeRule:
    """The user's permission to change the shape of the tensors that a pattern names.

    Attributes:
        kind: The change to make.
        pattern: Which variables it is for.
        axes: The permutation of a transpose, or the axis of a vocabulary's tokens.
        old_tokens: The source's vocabulary.
        new_tokens: The model's vocabulary.
    """

    kind: StepKind
    pattern: Pattern
    axes: tuple[int, ...] = ()
    old_tokens: tuple[str, ...] = ()
    new_tokens: tuple[str, ...] = ()


@dataclass(frozen=True)
class Options:
    """What the user asked for from one source.

    A new option needs no field here: its value is in `settings`, or parsed in `patterns`. The first
    five fields hold what planning replaces when it tries a fix.

    Attributes:
        include: The patterns to take, or None for everything.
        exclude: The patterns to leave out.
        roles: The roles to take, or None for the usual ones.
        renames: The rules of all the rename options, in the order in which they apply.
        shape_rules: The rules of all the options that change shapes.
        settings: Every option's value, or its default.
        patterns: The parsed patterns of each option that takes some and was given.
        given: The keywords as the caller wrote them, which a record stores.
        spell: Writes an option in the way that this user would.
        repeats: The position of an earlier part that has the same source, if there is one.
        from_saver: Whether the source's keys are those that some graph's saver asks for.
    """

    include: tuple[Pattern, ...] | None = None
    exclude: tuple[Pattern, ...] = ()
    roles: tuple[Role, ...] | None = None
    renames: tuple[Rule, ...] = ()
    shape_rules: tuple[ShapeRule, ...] = ()
    settings: RestoreKeywords = field(default_factory=lambda: settings_from({}))
    patterns: Mapping[str, tuple[Pattern, ...]] = field(default_factory=dict)
    given: Mapping[str, object] = field(default_factory=dict)
    spell: Spelling = field(default_factory=current_spelling)
    repeats: int | None = None
    from_saver: bool = True
