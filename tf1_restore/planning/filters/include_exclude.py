"""Applies `include`, `exclude` and `roles`, and reports what each did."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from typing import Callable, Mapping, NamedTuple

from tf1_restore.core.names import natural_key
from tf1_restore.core.plan.rows import Problem, ProblemKind, Reason
from tf1_restore.core.roles import TRAINING_STATE, Role
from tf1_restore.core.wording import counted, first_few, fold, printable
from tf1_restore.planning.catalog import Catalog
from tf1_restore.planning.filters.patterns import Found, Pattern, exact_pattern
from tf1_restore.planning.findings import Findings
from tf1_restore.planning.options import Options


class Why(NamedTuple):
    """Why a name is left out."""

    reason: Reason
    pattern: str | None = None  # the one that excludes it


NOT_INCLUDED = Why(Reason.NOT_INCLUDED)


@dataclass(frozen=True)
class Selection:
    """What the filters make of a catalog.

    Attributes:
        left_out: Each name that is not taken, with the reason.
        found: What each pattern matches.
        training_state: Whether optimizer state and the step can be taken at all.
    """

    catalog: Catalog
    left_out: Mapping[str, Why]
    found: Mapping[Pattern, Found]
    training_state: bool

    def taken(self) -> set[str]:
        return self.catalog.entries.keys() - self.left_out.keys()


def select(catalog: Catalog, options: Options, *, training_state: bool = True) -> Selection:
    """Applies the filters. `report_selection` then says what they did, and what is wrong."""
    patterns = (*(options.include or ()), *options.exclude)
    found = {pattern: pattern.find(catalog) for pattern in patterns}
    reasons: dict[str, Why] = {}
    if options.include is not None:
        included = {name for pattern in options.include for name in found[pattern].names}
        reasons = dict.fromkeys(catalog.entries.keys() - included, NOT_INCLUDED)
    for name, each in catalog.classified.items():
        if not training_state and each.role in TRAINING_STATE:
            reasons[name] = Why(Reason.TRAINING_STATE)
        elif options.roles and each.role not in options.roles:
            reasons[name] = NOT_INCLUDED
    for pattern in options.exclude:
        for name in found[pattern].names:
            if reasons.get(name, NOT_INCLUDED) == NOT_INCLUDED:
                reasons[name] = Why(Reason.EXCLUDED, pattern.text)
    return Selection(catalog, reasons, found, training_state)


def report_selection(
    selection: Selection, findings: Findings, elsewhere: Callable[[], Catalog] | None = None
) -> None:
    """Records what each filter did, and a problem for each that does nothing or is ambiguous.

    An `exclude` may match in `elsewhere()` alone. In a restore, that is the renamed source.
    """
    _report_includes(selection, findings)
    _report_roles(selection, findings)
    _report_excludes(selection, findings, elsewhere and lru_cache(maxsize=None)(elsewhere))


def left_out(
    catalog: Catalog, findings: Findings, *, elsewhere: Callable[[], Catalog] | None = None
) -> Mapping[str, Why]:
    """Selects and reports in one call, and gives the names that are not taken."""
    selection = select(catalog, findings.options)
    report_selection(selection, findings, elsewhere)
    return selection.left_out


def resolve(option: str, pattern: Pattern, catalog: Catalog, findings: Findings) -> frozenset[str]:
    """Gives the names that one pattern of some option takes, and reports it as a filter is."""
    found = pattern.find(catalog)
    _report(option, pattern, found, catalog, findings)
    return found.names


def _report_includes(selection: Selection, findings: Findings) -> None:
    catalog, options = selection.catalog, findings.options
    if options.include == ():
        fix = "Name the scopes to take, or pass include=None for all."
        findings.problems.append(Problem(ProblemKind.UNMATCHED, "include is an empty list.", fix))
    for pattern in options.include or ():
        found = selection.found[pattern]
        _report("include", pattern, found, catalog, findings)
        is_all_state = all(catalog.role(name) in TRAINING_STATE for name in found.names)
        if found.names and is_all_state and not selection.training_state:
            findings.unmatched(
                f"include {pattern.text!r} matches only optimizer state or the step, "
                "which a restore leaves fresh.",
                f"To take them, add {options.spell('training_state')}",
            )


def _report_roles(selection: Selection, findings: Findings) -> None:
    roles = findings.options.roles
    if not roles:
        return
    label = f"roles {','.join(roles)}"
    count = sum(each.role in roles for each in selection.catalog.classified.values())
    findings.rules.append(f"{label}: {counted(count, 'variable')}")
    if not selection.training_state and set(roles) & set(TRAINING_STATE):
        findings.unmatched(
            f"{label} names training state, which a restore leaves fresh.",
            f"To take it, add {findings.options.spell('training_state')}",
        )


def _report_excludes(
    selection: Selection, findings: Findings, elsewhere: Callable[[], Catalog] | None
) -> None:
    catalog, patterns = selection.catalog, findings.options.exclude
    excluded = {name for pattern in patterns for name in selection.found[pattern].names}
    kept = [name for name in catalog.leaders if name not in excluded] if excluded else []
    for pattern in patterns:
        found = selection.found[pattern]
        if found.names:
            _report("exclude", pattern, found, catalog, findings)
        elif pattern.optional and excluded and not pattern.near_miss(kept):
            # slim's recipes list scopes, such as AuxLogits, that only some builds have.
            findings.rules.append(f"exclude {pattern.text}: not in this model")
        elif elsewhere and pattern.find(elsewhere()).names:
            findings.rules.append(f"exclude {pattern.text}: matches only in the source")
            findings.in_use.add(pattern.text)
        else:
            # By this name the planner withdraws the problem, if another source has a match.
            names = (pattern.text,) if elsewhere else ()
            _report_unmatched("exclude", pattern, catalog, findings, names)


def _report(
    option: str, pattern: Pattern, found: Found, catalog: Catalog, findings: Findings
) -> None:
    if found.ambiguous:
        findings.problems.append(_ambiguity(option, pattern, found, catalog))
    elif found.names:
        label = f"{option} {pattern.text}"
        findings.rules.append(f"{label}: {_extent(pattern, found, catalog)}")
        _note_slim_difference(label, pattern, found, catalog, findings)
    else:
        _report_unmatched(option, pattern, catalog, findings)


def _report_unmatched(
    option: str, pattern: Pattern, catalog: Catalog, findings: Findings, names: tuple[str, ...] = ()
) -> None:
    fix = _offer(pattern, catalog) if findings.may_search else "Correct it or remove it."
    findings.unmatched(f"{option} {pattern.text!r} matches nothing.", fix, names)


def _extent(pattern: Pattern, found: Found, catalog: Catalog) -> str:
    """Says where a pattern matched and how much it took, as in "net/logits (2 variables)"."""
    leaders = [name for name in found.names if name not in catalog.followers]
    # A follower is counted only if the pattern does not take its weight.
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
        place in catalog.classified and catalog.role(place) == Role.OPTIMIZER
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
    """Gives the next step for a pattern that matches nothing."""
    choices = pattern.alternatives(catalog)
    if pattern.slim:
        near = pattern.near_miss(catalog.leaders)
        choices = [near] if near else []
    if choices:
        return f"Did you mean {printable(' or '.join(choices))}?"
    if not catalog.entries:
        return "There are no variables to match."
    return f"The names are: {', '.join(fold(catalog.leaders, 6))}"
