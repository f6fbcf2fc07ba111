"""Checks the pairs that rest on the order of building: two layers may have traded places."""

from __future__ import annotations

from collections import Counter
from typing import Mapping, NamedTuple

from tf1_restore.core.errors import Error
from tf1_restore.core.plan.rows import Problem, ProblemKind
from tf1_restore.core.wording import counted
from tf1_restore.planning.pairing.automatic_names import AutomaticNames
from tf1_restore.planning.pairing.by_order import pair_by_order
from tf1_restore.planning.pairing.by_structure import pair_by_structure
from tf1_restore.planning.pairing.matching import Matching
from tf1_restore.planning.pairing.pairs import Request


class SwapCheck(NamedTuple):
    problems: list[Problem]
    unchecked: list[str]  # automatic segments on whose numbers the plan rests


def check_for_swaps(matching: Matching) -> SwapCheck:
    method = matching.options.given.get("pair_by")
    if method == "names" or matching.indexed.is_target:
        return SwapCheck([], [])
    if method == "order":
        pairs = matching.pairs.origins
        by_order = {n: old for n, old in pairs.items() if n in matching.assigned and n != old}
        origins = _by_structure(matching) if by_order else {}
        swapped = {
            name: origins[name] for name, old in by_order.items() if origins.get(name, old) != old
        }
        if swapped:
            return SwapCheck(
                [_problem(matching, swapped, "The order and the graphs", "structure")], []
            )
    return _check_numbered_names(matching)


def _check_numbered_names(matching: Matching) -> SwapCheck:
    source, target = matching.source, matching.target
    automatic = AutomaticNames((*source.leaders, *target.leaders))
    is_by_order = matching.options.settings["pair_by"] == "order"
    by_name = {
        name: source.followers.get(matching.found[name], matching.found[name])
        for name in matching.assigned
        if name in automatic
        and name not in target.followers
        and (is_by_order or name not in matching.pairs.origins)
    }
    # A rename that changes a number says which layer is meant. One that changes a scope does not.
    numbered = {
        name: old
        for name, old in by_name.items()
        if automatic.segments(name) == automatic.segments(old)
    }
    origins: Mapping[str, str] = {}
    sides, method = "The names and the graphs", "structure"
    if any(source.entries[old].hints.made_up for old in numbered.values()):
        origins = pair_by_order(_request(matching)).origins
        sides, method = "The file numbers its layers by their places. Names and places", "order"
    elif _have_rivals(numbered, matching, automatic):
        origins = _by_structure(matching)
    swapped = {
        name: origins[name]
        for name, old in numbered.items()
        if origins.get(name, old) != old
        and automatic.unnumbered(origins[name]) == automatic.unnumbered(old)
    }
    unchecked = (s for name in numbered if name not in origins for s in automatic.segments(name))
    return SwapCheck(
        [_problem(matching, swapped, sides, method)] if swapped else [],
        sorted({segment for segment in unchecked if segment[-1].isdigit()}),
    )


def _have_rivals(numbered: dict[str, str], matching: Matching, automatic: AutomaticNames) -> bool:
    """Whether another variable of the same shape could have had one of these names."""
    sides = ((matching.target, numbered.keys()), (matching.source, set(numbered.values())))
    for catalog, names in sides if numbered else ():
        kinds = {n: (automatic.unnumbered(n), catalog.entries[n].shape) for n in catalog.leaders}
        counts = Counter(kinds.values())
        if any(counts[kinds[name]] > 1 for name in names):
            return True
    return False


def _request(matching: Matching) -> Request:
    target = matching.target
    return Request(matching.source, target, target.entries.keys() - matching.passed_over.keys(), {})


def _by_structure(matching: Matching) -> dict[str, str]:
    source, target = matching.source, matching.target
    try:
        pairs = pair_by_structure(_request(matching), source.structure(), target.structure())
    except Error:  # with no graph there is no evidence
        return {}
    unlike = {name for layer in pairs.unlike for name in layer}

    def could_be_mistaken(one: str, other: str) -> bool:
        """A graph that lacks either, or uses them otherwise, is damaged or is another model's."""
        places = [source.place(source.followers.get(name, name)) for name in (one, other)]
        return all(places) and len({(p[1].use, p[1].shape) for p in places if p}) == 1

    return {
        name: old
        for name, old in pairs.origins.items()
        if name in matching.found and old in source.entries and name not in unlike
        if could_be_mistaken(old, matching.found[name])
    }


def _problem(matching: Matching, swapped: dict[str, str], sides: str, method: str) -> Problem:
    spell, found = matching.options.spell, matching.found
    fix = f"To go by the {method}, add {spell('pair_by', method)}\n"
    if matching.options.settings["pair_by"] == "order":
        fix += "If the order is right, say which tensors these variables take, with renames."
    else:
        if any(matching.source.followers.get(found[n], found[n]) != n for n in swapped):
            fix += "Leave out the renames that lead to these variables, as a rename comes first.\n"
        fix += f"If the names are right, add {spell('pair_by', 'names')}"
    return Problem(
        ProblemKind.SWAPPED,
        f"{sides} disagree on {counted(len(swapped), 'variable')}. The layers were probably built "
        "in another order, so these would get the wrong weights:",
        fix,
        tuple(swapped),
        tuple(
            f"{name} takes {found[name]}, but the source has {old} in its place"
            for name, old in swapped.items()
        ),
    )
