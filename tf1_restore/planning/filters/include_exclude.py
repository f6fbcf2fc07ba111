"""Applies `include`, `exclude` and `roles`, and explains the patterns that do not work."""

from __future__ import annotations

from functools import lru_cache
from typing import Callable, Iterator, NamedTuple, Sequence

from tf1_restore.core.names import natural_key
from tf1_restore.core.plan.rows import Problem, ProblemKind, Reason
from tf1_restore.core.roles import TRAINING_STATE, Role
from tf1_restore.core.wording import counted, first_few, fold
from tf1_restore.planning.catalog import Catalog
from tf1_restore.planning.filters.patterns import Found, Pattern, exact_pattern
from tf1_restore.planning.findings import Findings


class Why(NamedTuple):
    reason: Reason
    pattern: str | None = None  # the one that excludes it


NOT_INCLUDED = Why(Reason.NOT_INCLUDED)


def left_out(
    catalog: Catalog,
    findings: Findings,
    *,
    training_state: bool = True,
    elsewhere: Callable[[], Catalog] | None = None,
) -> dict[str, Why]:
    """Name to reason, for each name that is not selected.

    An `exclude` that matches only in `elsewhere()` is alive.
    """
    options = findings.options
    reasons: dict[str, Why] = {}
    if not training_state:
        reasons = {
            n: Why(Reason.TRAINING_STATE)
            for n, each in catalog.classified.items()
            if each.role in TRAINING_STATE
        }
    if options.include is not None:
        if not options.include:
            fix = "Name the scopes to take, or pass include=None for all."
            findings.problems.append(
                Problem(ProblemKind.UNMATCHED, "include is an empty list.", fix)
            )
        included: set[str] = set()
        for pattern in options.include:
            names = resolve("include", pattern, catalog, findings)
            if names and all(name in reasons for name in names):
                findings.unmatched(
                    f"include {pattern.text!r} matches only optimizer state or the step, "
                    "which a restore leaves fresh.",
                    f"To take them, add {options.spell('training_state')}",
                )
            included |= names
        for name in catalog.entries.keys() - included:
            reasons.setdefault(name, NOT_INCLUDED)
    if options.roles:
        others = [n for n, each in catalog.classified.items() if each.role not in options.roles]
        label = f"roles {','.join(options.roles)}"
        findings.rules.append(f"{label}: {counted(len(catalog.entries) - len(others), 'variable')}")
        if not training_state and set(options.roles) & set(TRAINING_STATE):
            findings.unmatched(
                f"{label} names training state, which a restore leaves fresh.",
                f"To take it, add {options.spell('training_state')}",
            )
        for name in others:
            reasons.setdefault(name, NOT_INCLUDED)
    elsewhere = elsewhere and lru_cache(maxsize=None)(elsewhere)
    for pattern in _without_absent_scopes(options.exclude, catalog, findings):
        for name in resolve("exclude", pattern, catalog, findings, elsewhere):
            if reasons.get(name, NOT_INCLUDED) == NOT_INCLUDED:
                reasons[name] = Why(Reason.EXCLUDED, pattern.text)
    return reasons


def _without_absent_scopes(
    patterns: Sequence[Pattern], catalog: Catalog, findings: Findings
) -> Iterator[Pattern]:
    """slim's recipes list scopes, such as AuxLogits, that only some builds of a network have."""
    if not any(pattern.optional for pattern in patterns):
        yield from patterns
        return
    excluded = {name for pattern in patterns for name in pattern.find(catalog).names}
    kept = [name for name in catalog.leaders if name not in excluded]
    for pattern in patterns:
        is_absent = pattern.optional and excluded and not pattern.find(catalog).names
        if is_absent and not pattern.near_miss(kept):
            findings.rules.append(f"exclude {pattern.text}: not in this model")
        else:
            yield pattern


def resolve(
    option: str,
    pattern: Pattern,
    catalog: Catalog,
    findings: Findings,
    elsewhere: Callable[[], Catalog] | None = None,
) -> frozenset[str]:
    """The names that the pattern takes. Records what it did, or why it cannot be used."""
    found = pattern.find(catalog)
    label = f"{option} {pattern.text}"
    if found.ambiguous:
        findings.problems.append(_ambiguity(option, pattern, found, catalog))
    elif found.names:
        findings.rules.append(f"{label}: {_extent(pattern, found, catalog)}")
        _note_slim_difference(label, pattern, found, catalog, findings)
    elif elsewhere and pattern.find(elsewhere()).names:
        findings.rules.append(f"{label}: matches only in the source")
        findings.live_excludes.add(pattern.text)
    else:
        message = f"{option} {pattern.text!r} matches nothing."
        names = (pattern.text,) if elsewhere else ()
        fix = _offer(pattern, catalog) if findings.may_search else "Correct it or remove it."
        findings.unmatched(message, fix, names)
    return found.names


def _extent(pattern: Pattern, found: Found, catalog: Catalog) -> str:
    leaders = [name for name in found.names if name not in catalog.followers]
    # A slot or a shadow counts only where its weight does not stand for it.
    count = counted(
        sum(catalog.followers.get(n) not in found.names for n in found.names), "variable"
    )
    if found.places:
        return f"{found.places[0]} ({count})"
    if not pattern.is_plain:
        return count
    depth = pattern.body.count("/") + 1
    scopes = {"/".join(name.split("/")[:depth]) for name in leaders or found.names}
    return f"{first_few(sorted(scopes, key=natural_key), 3)} ({count})"


def _note_slim_difference(
    label: str, pattern: Pattern, found: Found, catalog: Catalog, findings: Findings
) -> None:
    if pattern.is_plain:
        more = pattern.taken_by_slim(catalog) - found.names - catalog.followers.keys()
        if more:
            findings.notes.append(
                f"{label}: slim's rule would also take {counted(len(more), 'variable')}: "
                + ", ".join(fold(more, 3))
            )


def _ambiguity(option: str, pattern: Pattern, found: Found, catalog: Catalog) -> Problem:
    shallowest = sorted(found.places, key=lambda place: place.count("/"))[:3]
    choices = [exact_pattern(place, catalog) for place in shallowest]
    if len(found.places) > len(choices):
        choices.append(f"and {len(found.places) - len(choices):,} more")
    fix = f"Write the one you mean, such as {choices[0]}, or **/{pattern.body} for all."
    if all(
        place in catalog.classified and catalog.classified[place].role == Role.OPTIMIZER
        for place in found.places
    ):
        fix += "\nA restore leaves all optimizer state fresh; --strip_training_state drops it."
    return Problem(
        ProblemKind.AMBIGUOUS,
        f"{option} {pattern.text!r} is found in {len(found.places):,} places:",
        fix,
        names=found.places,
        details=tuple(choices),
    )


def _offer(pattern: Pattern, catalog: Catalog) -> str:
    choices = pattern.alternatives(catalog)
    if pattern.slim:
        choices = list(filter(None, [pattern.near_miss(catalog.leaders)]))
    if choices:
        return f"Did you mean {' or '.join(choices)}?"
    if not catalog.entries:
        return "There are no variables to match."
    return f"The names are: {', '.join(fold(catalog.leaders, 6))}"
