"""Makes one plan from the matchings of one or more sources."""

from __future__ import annotations

import re
from typing import Iterator, Mapping, Sequence

from tf1_restore.planning import advice
from tf1_restore.planning.catalog import Catalog
from tf1_restore.planning.index import OBJECT_GRAPH_KEY, Index
from tf1_restore.planning.matching import Matching, Offer
from tf1_restore.planning.plan import Assignment, Leftover, Omission, Plan, Problem
from tf1_restore.planning.roles import MOVING_AVERAGE, STATISTIC, TRAINING_STATE
from tf1_restore.planning.selection import LEFT_FRESH, NOT_INCLUDED
from tf1_restore.planning.text import counted, first_few, fold

_AUTOMATIC_NAME = re.compile(
    r"(?:^|/)((?:Variable|Conv|Conv2d_transpose|SeparableConv2d|BatchNorm|LayerNorm|fully_connected"
    r"|dense|conv[123]d|conv[123]d_transpose|separable_conv2d|depthwise_conv2d|embedding|lstm|gru"
    r"|batch_normalization|layer_normalization)_\d+)(?=/|$)"
)


def plan_restore(index: Index, offers: Sequence[Offer]) -> Plan:
    """The plan that gives the variables of `index` their values. It may have problems."""
    target = Catalog(index)
    matchings = [Matching(target, offer, number) for number, offer in enumerate(offers)]
    claims: dict[str, list[Assignment]] = {}
    for matching in matchings:
        for name, assignment in matching.assigned.items():
            claims.setdefault(name, []).append(assignment)
    assignments = tuple(claims[name][0] for name in target.entries if name in claims)
    problems = _unless_alive([p for m in matchings for p in m.findings.problems], matchings)
    problems += double_claims(claims)
    problems += _unmet(matchings, claims)
    if not problems:
        problems += [advice.nothing_restored(m, claims) for m in matchings if not m.assigned]
    return Plan(
        "restore",
        tuple(offer.label for offer in offers),
        assignments,
        tuple(
            Omission(name, entry.shape, target.kin[name].role, _reason(name, matchings))
            for name, entry in target.entries.items()
            if name not in claims
        ),
        tuple(item for number, m in enumerate(matchings) for item in _leftovers(number, m)),
        numbered([matching.findings.rules for matching in matchings]),
        tuple(dict.fromkeys(problems)),
        tuple(_unless_alive([w for m in matchings for w in m.findings.warnings], matchings)),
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


def double_claims(claims: Mapping[str, Sequence[Assignment]]) -> list[Problem]:
    contested = {name: rivals for name, rivals in claims.items() if len(rivals) > 1}
    if not contested:
        return []
    details = tuple(
        f"{name}: sources {' and '.join(str(rival.source + 1) for rival in rivals)}"
        for name, rivals in contested.items()
    )
    message = f"{counted(len(contested), 'variable', 'is', 'are')} claimed by several sources:"
    fix = "Give each source an include or an exclude, so that only one supplies each variable."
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


def _leftovers(number: int, matching: Matching) -> Iterator[Leftover]:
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
        else:
            reason = "moving average" if role == MOVING_AVERAGE else "not in the model"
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
        if matching.options.on_mismatch == "skip" and matching.mismatched:
            for line in fold(matching.mismatched, 4):
                yield f"Skipped {line}: {matching.mismatched.get(line, 'mismatch')}."
