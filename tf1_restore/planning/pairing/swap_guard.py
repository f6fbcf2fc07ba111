"""Checks names that TensorFlow numbered against the structure: two layers may have traded them."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from tf1_restore.core.errors import Error
from tf1_restore.core.plan.rows import Problem, ProblemKind
from tf1_restore.core.wording import counted, first_few
from tf1_restore.planning.pairing.automatic_names import AutomaticNames
from tf1_restore.planning.pairing.by_structure import pair_by_structure
from tf1_restore.planning.pairing.matching import Matching
from tf1_restore.planning.pairing.pairs import Request


class Verdict(NamedTuple):
    warnings: list[Problem]
    unchecked: list[str]  # automatic segments on whose numbers the plan rests


def check_numbered_names(matching: Matching) -> Verdict:
    source, target = matching.source, matching.target
    automatic = AutomaticNames((*source.leaders, *target.leaders))
    by_name = {
        name: matching.found[name]
        for name in matching.assigned
        if name in automatic and name not in matching.pairs.origins and name not in target.followers
    }
    # A rename that changes a number says which layer is meant. One that changes a scope does not.
    numbered = {
        name: source.followers.get(old, old)
        for name, old in by_name.items()
        if automatic.segments(name) == automatic.segments(source.followers.get(old, old))
    }
    origins = _by_structure(matching) if _have_rivals(numbered, matching, automatic) else {}
    swapped = {
        name: origins[name]
        for name, old in numbered.items()
        if origins.get(name, old) != old
        and automatic.unnumbered(origins[name]) == automatic.unnumbered(old)
    }
    unchecked = (s for name in numbered if name not in origins for s in automatic.segments(name))
    return Verdict(
        [_warning(matching, numbered, swapped)] if swapped else _made_up(matching, numbered),
        sorted({segment for segment in unchecked if segment[-1].isdigit()}),
    )


def _made_up(matching: Matching, numbered: dict[str, str]) -> list[Problem]:
    entries = matching.source.entries
    shapes = Counter(entry.shape for entry in entries.values() if entry.hints.made_up)
    names = [
        name
        for name, old in numbered.items()
        if entries[old].hints.made_up and shapes[entries[old].shape] > 1
    ]
    message = (
        "The file records no names, so its layers are numbered by their place in the saved model. "
        f"Layers of one shape may have traded places: {first_few(names)}."
    )
    fix = f"To go by their places here too, add {matching.options.spell('pair_by', 'order')}"
    return [Problem(ProblemKind.SWAPPED, message, fix, tuple(names))] if names else []


def _have_rivals(numbered: dict[str, str], matching: Matching, automatic: AutomaticNames) -> bool:
    """Whether another variable of the same shape could have had one of these names."""
    sides = ((matching.target, numbered.keys()), (matching.source, set(numbered.values())))
    for catalog, names in sides if numbered and not matching.indexed.is_target else ():
        kinds = {n: (automatic.unnumbered(n), catalog.entries[n].shape) for n in catalog.leaders}
        counts = Counter(kinds.values())
        if any(counts[kinds[name]] > 1 for name in names):
            return True
    return False


def _by_structure(matching: Matching) -> dict[str, str]:
    source, target = matching.source, matching.target
    request = Request(source, target, target.entries.keys() - matching.passed_over.keys(), {})
    try:
        pairs = pair_by_structure(request, source.structure(), target.structure())
    except Error:  # the plan's note on automatic names stands
        return {}
    unlike = {name for layer in pairs.unlike for name in layer}
    return {name: old for name, old in pairs.origins.items() if name not in unlike}


def _warning(matching: Matching, by_name: dict[str, str], swapped: dict[str, str]) -> Problem:
    fix = f"To go by the structure, add {matching.options.spell('pair_by', 'structure')}"
    if any(by_name[name] != name for name in swapped):
        fix += "\nLeave out the renames that lead to these variables, as a rename comes first."
    return Problem(
        ProblemKind.SWAPPED,
        f"The names and the graphs disagree on {counted(len(swapped), 'variable')}. The layers "
        "were probably built in another order, so these get the wrong weights:",
        fix,
        tuple(swapped),
        tuple(
            f"{name} takes {by_name[name]}, but the source has {old} in its place"
            for name, old in swapped.items()
        ),
    )
