"""Makes one plan from the matchings of one or more sources."""

from __future__ import annotations

from typing import Callable, Container, Iterable, Iterator, Mapping, Sequence

from tf1_restore.core.index import OBJECT_GRAPH_KEY, Index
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
from tf1_restore.planning.catalog import Catalog
from tf1_restore.planning.coverage_gate import gated
from tf1_restore.planning.filters.include_exclude import NOT_INCLUDED, Why
from tf1_restore.planning.fixes import advice
from tf1_restore.planning.fixes.layouts import layout_doubts
from tf1_restore.planning.fixes.pytorch import guessed_axes, open_axes, torch_doubts
from tf1_restore.planning.pairing.matching import IndexedSource, Matching
from tf1_restore.planning.pairing.swap_guard import check_numbered_names
from tf1_restore.planning.pairing.unlisted import (
    left_behind,
    left_behind_warning,
    stale_averages,
)
from tf1_restore.planning.torch_layout.names import is_counter
from tf1_restore.structure.layers import Structure


def plan_restore(
    index: Index,
    indexed_sources: Sequence[IndexedSource],
    *,
    unlisted: Index | None = None,
    structure: Callable[[], Structure] | None = None,
) -> Plan:
    """The plan that gives the variables of `index` their values. It may have problems.

    `unlisted` holds the model's other variables, which the caller left out of `index`.
    `structure` reads the model's graph, if the plan comes to need it.
    """
    everything = unlisted or {}
    unlisted = {name: entry for name, entry in everything.items() if name not in index}
    target = Catalog(index, structure=structure)
    matchings = [
        Matching(target, indexed, number) for number, indexed in enumerate(indexed_sources)
    ]
    claims: dict[str, list[Assignment]] = {}
    for matching in matchings:
        for name, assignment in matching.assigned.items():
            claims.setdefault(name, []).append(assignment)
    assignments = tuple(claims[name][0] for name in target.entries if name in claims)
    problems = _unless_alive([p for m in matchings for p in m.findings.problems], matchings)
    problems += [problem for matching in matchings for problem in open_axes(matching)]
    problems += double_claims(claims, indexed_sources)
    problems += _unmet(matchings, claims)
    if not problems:
        problems += [advice.nothing_restored(m, claims) for m in matchings if not m.assigned]
    omissions = [
        Omission(name, entry.shape, target.classified[name].role, *_reason(name, matchings))
        for name, entry in target.entries.items()
        if name not in claims
    ]
    stranded = left_behind(unlisted, matchings, claims)
    warnings = _unless_alive([w for m in matchings for w in m.findings.warnings], matchings)
    warnings += [doubt for matching in matchings for doubt in layout_doubts(matching)]
    warnings += [doubt for m in matchings if not problems for doubt in torch_doubts(m)]
    warnings += left_behind_warning(stranded) + stale_averages(unlisted, index, claims)
    verdicts = [] if problems else list(map(check_numbered_names, matchings))
    warnings += [warning for verdict in verdicts for warning in verdict.warnings]
    unchecked = sorted({segment for verdict in verdicts for segment in verdict.unchecked})
    if not problems:
        warnings += advice.skipped(matchings, claims)
    leftovers = (it for number, m in enumerate(matchings) for it in _leftovers(number, m, unlisted))
    plan = Plan(
        Action.RESTORE,
        tuple(indexed.label for indexed in indexed_sources),
        assignments,
        (*omissions, *stranded),
        unused_once(leftovers, assignments, indexed_sources),
        numbered([matching.findings.rules for matching in matchings]),
        tuple(dict.fromkeys(problems)),
        tuple(dict.fromkeys(warnings)),
        (
            *numbered([m.findings.notes for m in matchings]),
            *_notes(assignments, matchings, unchecked),
        ),
    )
    return gated(plan, [indexed.options for indexed in indexed_sources], everything)


def _unless_alive(problems: list[Problem], matchings: Sequence[Matching]) -> list[Problem]:
    """An `exclude` that matches in one source is not dead in the others."""
    alive = {text for matching in matchings for text in matching.findings.live_excludes}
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
        yield from guessed_axes(matching)
        if matching.options.settings["ema"]:
            yield "Weights are taken from their moving averages."
