"""The options of a restore, once loose input has been normalised."""

from __future__ import annotations

from dataclasses import dataclass

from tf1_restore.planning.patterns import Pattern
from tf1_restore.planning.rename_rules import Rule
from tf1_restore.planning.spelling import PYTHON, Spelling


@dataclass(frozen=True, eq=False)  # hashing a vocabulary on every look-up would be slow
class ShapeRule:
    """Leave to change the shape of the variables that `pattern` names."""

    kind: str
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
    match: str = "auto"
    on_missing: str = "error"
    on_mismatch: str = "error"
    on_unmatched: str = "error"
    cast: bool = False
    ema: bool = False
    training_state: bool = False
    spell: Spelling = PYTHON
    # What opening the source showed.
    repeats: int | None = None  # the position of an earlier part that has the same source
    from_saver: bool = True  # the keys are those that some graph's saver asks for
