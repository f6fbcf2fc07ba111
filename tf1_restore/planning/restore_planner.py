"""Makes one plan from the matchings of one or more sources."""

from __future__ import annotations

from dataclasses import replace
from typing import Callable, Container, Iterable, Iterator, Mapping, Sequence

from tf1_restore.core.index import OBJECT_GRAPH_KEY, Index
from tf1_restore.core.plan.coverage import PARAMETERS
from tf1_restore.core.plan.plan import Plan
from tf1_restore.core.plan.rows import (
    Action,
    Assignment,
    Leftover,
    Omission,
    Problem,
    ProblemKind,
    Reason,
)
from tf1_restore.core.roles import TRAINING_STATE, Role
from tf1_restore.core.wording import counted, first_few
from tf1_restore.graph.layers import Structure
from tf1_restore.planning.catalog import Catalog
from tf1_restore.planning.checks.coverage import too_little_filled
from tf1_restore.planning.checks.evidence import evidence_against
from tf1_restore.planning.checks.pytorch import open_axes
from tf1_restore.planning.checks.whole_layers import layer_scope
from tf1_restore.planning.filters.include_exclude import NOT_INCLUDED, Why
from tf1_restore.planning.fixes import advice
from tf1_restore.planning.fixes.layouts import shapes_of
from tf1_restore.planning.pairing.matching import IndexedSource, Matching
from tf1_restore.planning.torch_layout.names import is_counter


def plan_restore(
    index: Index,
    indexed_sources: Sequence[IndexedSource],
    *,
    unlisted: Index | None = None,
    structure: Callable[[], Structure] | None = None,
    optional: Container[str] = (),
    checked: bool = True,
) -> Plan:
    """The plan that gives the variables of `index` their values. It may have problems.

    `unlisted` holds the model's other variables, which the caller left out of `index`.
    `structure` reads the model's graph, if the plan comes to need it.
    An `optional` variable stays fresh with no problem, if no source has a layer that fits its own.
    Only `compare` needs no `checked` plan, as it is there to find what such a plan gets wrong.
    """
    unlisted = {name: entry for name, entry in (unlisted or {}).items() if name not in index}
    target = Catalog(index, structure=structure)
    graph = Catalog({**unlisted, **index}, structure=target.structure) if unlisted else target
    matchings = [
        Matching(target, indexed, number) for number, indexed in enumerate(indexed_sources)
    ]
    new_layers = _new_layers(matchings, optional)
    claims: dict[str, list[Assignment]] = {}
    for matching in matchings:
        matching.leave_fresh(new_layers)
        for name, assignment in matching.assigned.items():
            claims.setdefault(name, []).append(assignment)
    assignments = tuple(claims[name][0] for name in target.entries if name in claims)
    omissions = [
        Omission(name, entry.shape, target.classified[name].role, *_reason(name, matchings))
        for name, entry in target.entries.items()
        if name not in claims
    ]
    leftovers = (it for number, m in enumerate(matchings) for it in _leftovers(number, m, unlisted))
    alive = _alive_elsewhere(matchings, graph, unlisted)
    problems = _unless_alive([p for m in matchings for p in m.findings.problems], alive)
    problems += [problem for matching in matchings for problem in open_axes(matching)]
    problems += double_claims(claims, indexed_sources)
    problems += _unmet(matchings, claims)
    if not problems or not index:
        problems = [advice.nothing_restored(m, claims) for m in matchings if not m.assigned]
    plan = Plan(
        Action.RESTORE,
        tuple(indexed.label for indexed in indexed_sources),
        assignments,
        tuple(omissions),
        unused_once(leftovers, assignments, indexed_sources),
        numbered([matching.findings.rules for matching in matchings]),
        tuple(problems),
    )
    further, unchecked = evidence_against(plan, matchings, graph) if checked else ([], [])
    problems += further
    warnings = _unless_alive([w for m in matchings for w in m.findings.warnings], alive)
    if not problems:
        warnings += advice.skipped(matchings, claims)
        problems += _short_of_coverage(plan, matchings, graph)
    notes = numbered([matching.findings.notes for matching in matchings])
    return replace(
        plan,
        problems=tuple(dict.fromkeys(problems)),
        warnings=tuple(dict.fromkeys(warnings)),
        notes=(*notes, *_notes(assignments, matchings, unchecked)),
    )


def _new_layers(matchings: Sequence[Matching], optional: Container[str]) -> set[str]:
    """The optional variables that no source has, and the layers that have another shape there."""
    target = matchings[0].target
    names = [name for name in target.entries if name in optional]
    layers = {n: layer_scope(n) or n for n in names if target.classified[n].role in PARAMETERS}
    found = [(m, name) for m in matchings for name in layers if name in m.found]
    fitting = {layers[name] for _, name in found} - {
        layers[name]
        for matching, name in found
        if name in matching.mismatched and len(set(shapes_of(matching, name))) > 1
    }
    new = {name for name, layer in layers.items() if layer not in fitting}
    return new.union(
        name
        for name in names
        if name not in layers
        and (target.followers.get(name) in new or all(name in m.missing for m in matchings))
    )


def _short_of_coverage(
    plan: Plan, matchings: Sequence[Matching], graph: Catalog
) -> Iterator[Problem]:
    """The gate is on the whole graph, whichever source sets it and whatever the list has."""
    least = max(matching.options.settings["min_coverage"] or 0 for matching in matchings)
    unlisted = (
        Omission(name, entry.shape, graph.classified[name].role, Reason.NOT_LISTED)
        for name, entry in graph.entries.items()
        if name not in matchings[0].target.entries
    )
    if least:
        whole = replace(plan, omissions=(*plan.omissions, *unlisted))
        yield from too_little_filled(whole, least, matchings[0].options.spell)


def _alive_elsewhere(matchings: Sequence[Matching], graph: Catalog, unlisted: Index) -> set[str]:
    """What is not dead for missing one source or the list: excludes, and the names of renames."""
    alive = {text for matching in matchings for text in matching.findings.live_excludes}
    patterns = (pattern for matching in matchings for pattern in matching.options.exclude)
    return alive.union(unlisted, (p.text for p in patterns if unlisted and p.find(graph).names))


def _unless_alive(problems: list[Problem], alive: set[str]) -> list[Problem]:
    return [p for p in problems if p.kind != ProblemKind.UNMATCHED or alive.isdisjoint(p.names)]


def numbered(lines_by_source: Sequence[Sequence[str]]) -> tuple[str, ...]:
    several = len(lines_by_source) > 1
    return tuple(
        f"source {number}: {line}" if several else line
        for number, lines in enumerate(lines_by_source, 1)
        for line in lines
    )


def unused_once(
    leftovers: Iterable[Leftover],
    assignments: Iterable[Assignment],
    indexed_sources: Sequence[IndexedSource],
) -> tuple[Leftover, ...]:
    """Of a source that is listed several times, each tensor that none of its parts takes."""
    firsts = _first_positions(indexed_sources)
    taken = {(firsts[item.source], item.key) for item in assignments}
    unused: dict[tuple[int, str], Leftover] = {}
    for item in leftovers:
        place = firsts[item.source], item.key
        if place not in taken and (
            place not in unused or unused[place].reason == Reason.NOT_IN_MODEL
        ):
            unused[place] = item
    return tuple(unused.values())


def _first_positions(indexed_sources: Sequence[IndexedSource]) -> list[int]:
    repeats = (indexed.options.repeats for indexed in indexed_sources)
    return [number if first is None else first for number, first in enumerate(repeats)]


def double_claims(
    claims: Mapping[str, Sequence[Assignment]], indexed_sources: Sequence[IndexedSource]
) -> list[Problem]:
    contested = {name: rivals for name, rivals in claims.items() if len(rivals) > 1}
    if not contested:
        return []
    details = tuple(
        f"{name}: sources {' and '.join(str(rival.source + 1) for rival in rivals)}"
        for name, rivals in contested.items()
    )
    message = f"{counted(len(contested), 'variable', 'is', 'are')} claimed by several sources:"
    fix = "Give each source an include or an exclude, so that only one supplies each variable."
    firsts = _first_positions(indexed_sources)
    one, other = (rival.source for rival in next(iter(contested.values()))[:2])
    if firsts[one] == firsts[other]:
        fix = f"Sources {one + 1} and {other + 1} are the same, so one may be enough.\n{fix}"
    return [Problem(ProblemKind.CONFLICT, message, fix, tuple(contested), details)]


def _unmet(matchings: Sequence[Matching], claims: Mapping[str, object]) -> Iterator[Problem]:
    """A variable is missing only if no source has it."""
    accounted = {*claims, *(name for matching in matchings for name in matching.mismatched)}
    for matching in matchings:
        missing = [name for name in matching.missing if name not in accounted]
        if missing and matching.options.settings["on_missing"] == "error":
            accounted.update(missing)
            yield advice.missing(matching, missing)
        if matching.mismatched and matching.options.settings["on_mismatch"] == "error":
            yield advice.mismatched(matching)


def _reason(name: str, matchings: Sequence[Matching]) -> Why:
    if any(name in matching.mismatched for matching in matchings):
        return Why(Reason.MISMATCH)
    if any(name in matching.missing for matching in matchings):
        return Why(Reason.MISSING)
    reasons = [matching.passed_over[name] for matching in matchings]
    return next((reason for reason in reasons if reason != NOT_INCLUDED), NOT_INCLUDED)


def _leftovers(number: int, matching: Matching, unlisted: Container[str]) -> Iterator[Leftover]:
    taken = {assignment.key for assignment in matching.assigned.values()}
    variables = set(matching.wanted.values())
    for name, key in matching.source.keys.items():
        if key in taken:
            continue
        new_name, role = matching.renaming.new[name].name, matching.source.classified[name].role
        if name in matching.renaming.displaced:
            reason = Reason.DISPLACED
        elif key == OBJECT_GRAPH_KEY or (matching.torch and is_counter(key)):
            reason = Reason.BOOKKEEPING
        elif role in TRAINING_STATE:
            reason = Reason.TRAINING_STATE
        elif new_name in matching.assigned:
            reason = Reason.AVERAGE_TAKEN
        elif new_name in variables:
            reason = Reason.VARIABLE_SKIPPED
        elif new_name in unlisted:
            reason = Reason.NOT_LISTED
        else:
            reason = Reason.MOVING_AVERAGE if role == Role.MOVING_AVERAGE else Reason.NOT_IN_MODEL
        yield Leftover(number, key, reason)


def _notes(
    assignments: Sequence[Assignment], matchings: Sequence[Matching], automatic: Sequence[str]
) -> Iterator[str]:
    if automatic:
        yield (
            f"Automatic names ({first_few(automatic, 3)}) depend on build order. Check "
            "that the model builds its layers in the same order as the source's did."
        )
    scalars = [
        item.name for item in assignments if item.shape == () and item.role == Role.STATISTIC
    ]
    if scalars:
        yield f"Non-trainable scalars are restored too: {', '.join(scalars)}."
    for matching in matchings:
        no_graph = matching.torch.orders.why_no_graph if matching.torch else ""
        if no_graph and any(row.steps for row in matching.assigned.values()):
            yield f"Without the model's graph, names decided the axes. {no_graph}"
        if matching.options.settings["ema"]:
            yield "Weights are taken from their moving averages."
