"""Makes one plan from the matchings of one or more sources."""

from __future__ import annotations

import re
from typing import Container, Iterable, Iterator, Mapping, Sequence

from tf1_restore.planning import advice
from tf1_restore.planning.catalog import Catalog
from tf1_restore.planning.index import OBJECT_GRAPH_KEY, Index
from tf1_restore.planning.layouts import layout_doubts
from tf1_restore.planning.matching import Matching, Offer
from tf1_restore.planning.plan import Assignment, Leftover, Omission, Plan, Problem
from tf1_restore.planning.roles import MOVING_AVERAGE, STATISTIC, TRAINING_STATE
from tf1_restore.planning.selection import LEFT_FRESH, NOT_INCLUDED
from tf1_restore.planning.text import counted, first_few
from tf1_restore.planning.unlisted import (
    NOT_LISTED,
    left_behind,
    left_behind_warning,
    stale_averages,
)

_NOT_IN_MODEL = "not in the model"
_AUTOMATIC_NAME = re.compile(
    r"(?:^|/)((?:Variable|Conv|Conv2d_transpose|SeparableConv2d|BatchNorm|LayerNorm|fully_connected"
    r"|dense|conv[123]d|conv[123]d_transpose|separable_conv2d|depthwise_conv2d|embedding|lstm|gru"
    r"|batch_normalization|layer_normalization)_\d+)(?=/|$)"
)


def plan_restore(index: Index, offers: Sequence[Offer], *, unlisted: Index | None = None) -> Plan:
    """The plan that gives the variables of `index` their values. It may have problems.

    `unlisted` holds the model's other variables, which the caller left out of `index`.
    """
    unlisted = {name: entry for name, entry in (unlisted or {}).items() if name not in index}
    target = Catalog(index)
    matchings = [Matching(target, offer, number) for number, offer in enumerate(offers)]
    claims: dict[str, list[Assignment]] = {}
    for matching in matchings:
        for name, assignment in matching.assigned.items():
            claims.setdefault(name, []).append(assignment)
    assignments = tuple(claims[name][0] for name in target.entries if name in claims)
    problems = _unless_alive([p for m in matchings for p in m.findings.problems], matchings)
    problems += double_claims(claims, offers)
    problems += _unmet(matchings, claims)
    if not problems:
        problems += [advice.nothing_restored(m, claims) for m in matchings if not m.assigned]
    omissions = [
        Omission(name, entry.shape, target.kin[name].role, _reason(name, matchings))
        for name, entry in target.entries.items()
        if name not in claims
    ]
    stranded = left_behind(unlisted, matchings, claims)
    warnings = _unless_alive([w for m in matchings for w in m.findings.warnings], matchings)
    warnings += [doubt for matching in matchings for doubt in layout_doubts(matching)]
    warnings += left_behind_warning(stranded) + stale_averages(unlisted, index, claims)
    if not problems:
        warnings += advice.skipped(matchings, claims)
    leftovers = (it for number, m in enumerate(matchings) for it in _leftovers(number, m, unlisted))
    return Plan(
        "restore",
        tuple(offer.label for offer in offers),
        assignments,
        (*omissions, *stranded),
        unused_once(leftovers, assignments, offers),
        numbered([matching.findings.rules for matching in matchings]),
        tuple(dict.fromkeys(problems)),
        tuple(dict.fromkeys(warnings)),
        (*numbered([m.findings.notes for m in matchings]), *_notes(assignments, matchings)),
    )


def _unless_alive(problems: list[Problem], matchings: Sequence[Matching]) -> list[Problem]:
    """An `exclude` that matches in one source is not dead in the others."""
    alive = {text for matching in matchings for text in matching.findings.live_excludes}
    return [p for p in problems if p.kind != "unmatched" or alive.isdisjoint(p.names)]


def numbered(lines_by_source: Sequence[Sequence[str]]) -> tuple[str, ...]:
    several = len(lines_by_source) > 1
    return tuple(
        f"source {number}: {line}" if several else line
        for number, lines in enumerate(lines_by_source, 1)
        for line in lines
    )


def unused_once(
    leftovers: Iterable[Leftover], assignments: Iterable[Assignment], offers: Sequence[Offer]
) -> tuple[Leftover, ...]:
    """Of a source that is listed several times, each tensor that none of its parts takes."""
    firsts = _first_positions(offers)
    taken = {(firsts[item.source], item.key) for item in assignments}
    unused: dict[tuple[int, str], Leftover] = {}
    for item in leftovers:
        place = firsts[item.source], item.key
        if place not in taken and (place not in unused or unused[place].reason == _NOT_IN_MODEL):
            unused[place] = item
    return tuple(unused.values())


def _first_positions(offers: Sequence[Offer]) -> list[int]:
    repeats = (offer.options.repeats for offer in offers)
    return [number if first is None else first for number, first in enumerate(repeats)]


def double_claims(
    claims: Mapping[str, Sequence[Assignment]], offers: Sequence[Offer]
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
    firsts = _first_positions(offers)
    one, other = (rival.source for rival in next(iter(contested.values()))[:2])
    if firsts[one] == firsts[other]:
        fix = f"Sources {one + 1} and {other + 1} are the same, so one may be enough.\n{fix}"
    return [Problem("conflict", message, fix, tuple(contested), details)]


def _unmet(matchings: Sequence[Matching], claims: Mapping[str, object]) -> Iterator[Problem]:
    """A variable is missing only if no source has it."""
    accounted = {*claims, *(name for matching in matchings for name in matching.mismatched)}
    for matching in matchings:
        missing = [name for name in matching.missing if name not in accounted]
        if missing and matching.options.on_missing == "error":
            accounted.update(missing)
            yield advice.missing(matching, missing)
        if matching.mismatched and matching.options.on_mismatch == "error":
            yield advice.mismatched(matching)


def _reason(name: str, matchings: Sequence[Matching]) -> str:
    if any(name in matching.mismatched for matching in matchings):
        return "shape or dtype mismatch"
    if any(name in matching.missing for matching in matchings):
        return "missing from the source"
    reasons = [matching.passed_over[name] for matching in matchings]
    return next((reason for reason in reasons if reason != NOT_INCLUDED), NOT_INCLUDED)


def _leftovers(number: int, matching: Matching, unlisted: Container[str]) -> Iterator[Leftover]:
    taken = {assignment.key for assignment in matching.assigned.values()}
    variables = set(matching.wanted.values())
    for name, key in matching.source.keys.items():
        if key in taken:
            continue
        new_name, role = matching.renaming.new[name].name, matching.source.kin[name].role
        if name in matching.renaming.displaced:
            reason = "displaced by a rename"
        elif key == OBJECT_GRAPH_KEY:
            reason = "bookkeeping"
        elif role in TRAINING_STATE:
            reason = LEFT_FRESH
        elif new_name in matching.assigned:
            reason = "its moving average is taken"
        elif new_name in variables:
            reason = "its variable is skipped"
        elif new_name in unlisted:
            reason = NOT_LISTED
        else:
            reason = "moving average" if role == MOVING_AVERAGE else _NOT_IN_MODEL
        yield Leftover(number, key, reason)


def _notes(assignments: Sequence[Assignment], matchings: Sequence[Matching]) -> Iterator[str]:
    automatic = {
        segment: None
        for item in assignments
        for name in {item.name, item.key}
        for segment in _AUTOMATIC_NAME.findall(name)
    }
    if automatic:
        yield (
            f"Automatic names ({first_few(sorted(automatic), 3)}) depend on build order. Check "
            "that the model builds its layers in the same order as the source's did."
        )
    scalars = [item.name for item in assignments if item.shape == () and item.role == STATISTIC]
    if scalars:
        yield f"Non-trainable scalars are restored too: {', '.join(scalars)}."
    for matching in matchings:
        if matching.options.ema:
            yield "Weights are taken from their moving averages."
