"""Checks the pairs that rest on the order of building, in which two layers may trade places."""

from __future__ import annotations

from collections import Counter
from typing import Iterator, Mapping

from tf1_restore.core.plan.rows import Problem, ProblemKind
from tf1_restore.core.wording import counted, first_few
from tf1_restore.planning.catalog import Catalog
from tf1_restore.planning.matching import Matching
from tf1_restore.planning.pairing.automatic_names import AutomaticNames
from tf1_restore.planning.pairing.by_order import pair_by_order
from tf1_restore.planning.pairing.by_structure import pair_by_structure
from tf1_restore.planning.pairing.pairs import Request


def swapped_layers(matching: Matching) -> Iterator[Problem]:
    """Refuses pairs by order or by automatic names that the graphs contradict.

    Where nothing can check an automatic name, it leaves a note.
    """
    method = matching.options.given.get("pair_by")  # only an explicit "names" vouches for them
    if method == "names" or matching.indexed.is_target:
        return
    source = matching.source
    automatic = AutomaticNames((*source.leaders, *matching.target.leaders))
    by_number = _paired_by_number(matching, automatic)
    ordered = matching.pairs.origins if method == "order" else {}
    by_order = {
        name: old for name, old in ordered.items() if name in matching.assigned and name != old
    }
    is_made_up = any(source.entries[old].hints.made_up for old in by_number.values())
    numbers_matter = not is_made_up and _could_trade_places(matching, by_number, automatic)
    in_the_graphs = _by_structure(matching) if by_order or numbers_matter else {}

    swapped = _contradicted(by_order, in_the_graphs)
    if swapped:
        yield _problem(matching, swapped, "The order and the graphs", "structure")
        return

    if is_made_up:
        expected = pair_by_order(_request(matching)).origins
        sides, better = "The file numbers its layers by their places. Names and places", "order"
    else:
        expected = in_the_graphs if numbers_matter else {}
        sides, better = "The names and the graphs", "structure"
    swapped = {
        name: old
        for name, old in _contradicted(by_number, expected).items()
        if automatic.unnumbered(old) == automatic.unnumbered(by_number[name])
    }
    if swapped:
        yield _problem(matching, swapped, sides, better)
    unchecked = {s for name in by_number if name not in expected for s in automatic.segments(name)}
    numbered = sorted(segment for segment in unchecked if segment[-1].isdigit())
    if numbered:
        matching.findings.notes.append(
            f"Automatic names ({first_few(numbered, 3)}) depend on build order. Check "
            "that the model builds its layers in the same order as the source's did."
        )


def _paired_by_number(matching: Matching, automatic: AutomaticNames) -> dict[str, str]:
    """Finds the variables that take a tensor whose name has the same automatic segments.

    A rename that changes a number says which layer is meant. One that changes a scope does not.
    """
    by_structure = matching.options.settings["pair_by"] == "structure"
    tensors = {
        name: matching.source.leader(matching.found[name])
        for name in matching.assigned
        if name in automatic and name not in matching.target.followers
        if not (by_structure and name in matching.pairs.chosen)
    }
    return {
        n: old for n, old in tensors.items() if automatic.segments(n) == automatic.segments(old)
    }


def _could_trade_places(
    matching: Matching, pairs: Mapping[str, str], automatic: AutomaticNames
) -> bool:
    """Tells whether, on either side, another tensor of that shape could have had such a name."""
    if not pairs:
        return False
    for catalog, names in ((matching.target, pairs.keys()), (matching.source, pairs.values())):
        kinds = {
            name: (automatic.unnumbered(name), catalog.shape(name)) for name in catalog.leaders
        }
        counts = Counter(kinds.values())
        if any(counts[kinds[name]] > 1 for name in names):
            return True
    return False


def _contradicted(pairs: Mapping[str, str], expected: Mapping[str, str]) -> dict[str, str]:
    """Gives the variables for which another tensor is expected, each with that tensor."""
    return {name: expected[name] for name, old in pairs.items() if expected.get(name, old) != old}


def _request(matching: Matching) -> Request:
    target = matching.target
    return Request(matching.source, target, target.entries.keys() - matching.left_out.keys(), {})


def _by_structure(matching: Matching) -> dict[str, str]:
    """Gives the pairs that the two graphs show. Without both graphs there are none."""
    source, target = matching.source, matching.target
    if source.why_no_graph() or target.why_no_graph():
        return {}
    pairs = pair_by_structure(_request(matching), source.structure(), target.structure())
    unlike = {name for layer in pairs.unlike for name in layer}
    return {
        name: old
        for name, old in pairs.origins.items()
        if name in matching.found and old in source.entries and name not in unlike
        if _are_used_alike(source, old, matching.found[name])
    }


def _are_used_alike(source: Catalog, one: str, other: str) -> bool:
    """Tells whether two tensors could be mistaken for each other.

    A graph that lacks either, or uses them differently, is damaged or is another model's.
    """
    first, second = source.place(source.leader(one)), source.place(source.leader(other))
    if not first or not second:
        return False
    return (first.member.use, first.member.shape) == (second.member.use, second.member.shape)


def _problem(matching: Matching, swapped: Mapping[str, str], sides: str, method: str) -> Problem:
    spell, found = matching.options.spell, matching.found
    fix = f"To go by the {method}, add {spell('pair_by', method)}\n"
    if matching.options.settings["pair_by"] == "order":
        fix += "If the order is right, say which tensors these variables take, with renames."
    else:
        if any(matching.source.leader(found[name]) != name for name in swapped):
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
