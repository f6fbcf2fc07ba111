"""Plans a restore: which tensor each of a model's variables takes, and what is wrong with that.

`match`, in matching.py, takes each source through the first steps:

1. `select` finds the variables that the filters take.
2. `rename_and_pair` gives the source's tensors the model's names, by the rules and by `pair_by`.
3. `look_up` finds each variable's tensor by those names.
4. `derive`, in meaning/, converts the layers that the two sides store in different forms.
   `convert` then applies the user's shape rules, and sees whether each value fits.

`plan_restore` then looks at all the sources together:

5. `leave_fresh` drops the optional layers that no source has.
6. `_draft` makes the plan's rows, and `_problems` says what is missing, unfit or claimed twice.
   The offers in those problems come from fixes/, which tries each by matching again.
7. `evidence_against` runs the checks on the draft.
8. If nothing is wrong so far, `min_coverage` is applied, and what was skipped becomes a warning.

Each step returns a frozen value, and puts what the user should know into the source's `Findings`.
A rewrite, an export and a diff call the same steps, as far as they need them.
"""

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
from tf1_restore.graph.layers.structure import Structure
from tf1_restore.planning.catalog import Catalog
from tf1_restore.planning.checks.axes import unsettled_axes
from tf1_restore.planning.checks.coverage import too_little_filled
from tf1_restore.planning.checks.evidence import evidence_against
from tf1_restore.planning.filters.include_exclude import NOT_INCLUDED, Why
from tf1_restore.planning.fixes import advice
from tf1_restore.planning.indexed_source import IndexedSource
from tf1_restore.planning.layouts.names import is_counter
from tf1_restore.planning.leaves import layer_scope
from tf1_restore.planning.matching import Matching, leave_fresh, match
from tf1_restore.planning.several_sources import double_claims, numbered, unused_once

# Each variable that gets a value, with a row from each source that would give it one.
_Claims = Mapping[str, Sequence[Assignment]]


def plan_restore(
    index: Index,
    indexed_sources: Sequence[IndexedSource],
    *,
    unlisted: Index | None = None,
    structure: Callable[[], Structure] | None = None,
    optional: Container[str] = (),
    checked: bool = True,
) -> Plan:
    """Gives the plan that fills the variables of `index`. It may have problems.

    Args:
        unlisted: The model's other variables, which the caller left out of `index`.
        structure: Reads the model's graph, if the plan comes to need it.
        optional: Variables that stay fresh with no problem, if no source has a layer that fits.
        checked: Whether to run the checks. `compare` does not, as it is there to find what a
            plan gets wrong.
    """
    unlisted = {name: entry for name, entry in (unlisted or {}).items() if name not in index}
    target = Catalog(index, structure=structure)
    model = Catalog({**unlisted, **index}, structure=target.structure) if unlisted else target

    matchings = [match(target, indexed, number) for number, indexed in enumerate(indexed_sources)]
    new_layers = _new_layers(matchings, optional)
    matchings = [leave_fresh(matching, new_layers) for matching in matchings]
    claims: dict[str, list[Assignment]] = {}
    for matching in matchings:
        for name, row in matching.assigned.items():
            claims.setdefault(name, []).append(row)

    in_use = _in_use_elsewhere(matchings, model, unlisted)
    problems = _problems(matchings, claims, in_use)
    draft = replace(_draft(matchings, claims, unlisted), problems=tuple(problems))
    if checked:
        problems += evidence_against(draft, matchings, model)

    warnings = _unless_in_use((w for m in matchings for w in m.findings.warnings), in_use)
    if not problems:
        warnings += advice.skipped(matchings, claims)
        problems += _short_of_coverage(draft, matchings, model)
    return replace(
        draft,
        problems=tuple(dict.fromkeys(problems)),
        warnings=tuple(dict.fromkeys(warnings)),
        notes=tuple(_notes(draft, matchings)),
    )


def _new_layers(matchings: Sequence[Matching], optional: Container[str]) -> set[str]:
    """Finds the optional variables that no source has, or whose layers have another shape there."""
    target = matchings[0].target
    names = [name for name in target.entries if name in optional]
    layers = {name: layer_scope(name) or name for name in names if target.role(name) in PARAMETERS}
    found = [(m, name) for m in matchings for name in layers if name in m.found]
    resized = {layers[name] for m, name in found if name in m.mismatched and m.is_resized(name)}
    fitting = {layers[name] for _, name in found} - resized
    new = {name for name, layer in layers.items() if layer not in fitting}
    return new.union(
        name
        for name in names
        if name not in layers
        if target.followers.get(name) in new or all(name in m.missing for m in matchings)
    )


def _draft(matchings: Sequence[Matching], claims: _Claims, unlisted: Index) -> Plan:
    """Makes a row for each variable, and for each tensor that nothing takes."""
    target, sources = matchings[0].target, [matching.indexed for matching in matchings]
    assignments = tuple(claims[name][0] for name in target.entries if name in claims)
    omissions = tuple(
        Omission(name, entry.shape, target.role(name), *_why_omitted(name, matchings))
        for name, entry in target.entries.items()
        if name not in claims
    )
    leftovers = (row for n, m in enumerate(matchings) for row in _leftovers(n, m, unlisted))
    return Plan(
        Action.RESTORE,
        tuple(source.label for source in sources),
        assignments,
        omissions,
        unused_once(leftovers, assignments, sources),
        numbered([matching.findings.rules for matching in matchings]),
    )


def _why_omitted(name: str, matchings: Sequence[Matching]) -> Why:
    if any(name in matching.mismatched for matching in matchings):
        return Why(Reason.MISMATCH)
    if any(name in matching.missing for matching in matchings):
        return Why(Reason.MISSING)
    reasons = [matching.left_out[name] for matching in matchings]
    return next((reason for reason in reasons if reason != NOT_INCLUDED), NOT_INCLUDED)


def _leftovers(number: int, matching: Matching, unlisted: Container[str]) -> Iterator[Leftover]:
    taken = {key for row in matching.assigned.values() for key in row.keys}
    asked_for = set(matching.asks_for.values())
    for name, key in matching.source.keys.items():
        if key in taken:
            continue
        new_name, role = matching.renamed.name_of(name), matching.source.role(name)
        if name in matching.renamed.displaced:
            reason = Reason.DISPLACED
        elif key == OBJECT_GRAPH_KEY or (matching.is_torch and is_counter(key)):
            reason = Reason.BOOKKEEPING
        elif role in TRAINING_STATE:
            reason = Reason.TRAINING_STATE
        elif new_name in matching.assigned:
            reason = Reason.AVERAGE_TAKEN
        elif new_name in asked_for:
            reason = Reason.VARIABLE_SKIPPED
        elif new_name in unlisted:
            reason = Reason.NOT_LISTED
        elif role == Role.MOVING_AVERAGE:
            reason = Reason.MOVING_AVERAGE
        else:
            reason = Reason.NOT_IN_MODEL
        yield Leftover(number, key, reason)


def _problems(matchings: Sequence[Matching], claims: _Claims, in_use: set[str]) -> list[Problem]:
    """Gathers the problems that show without any check."""
    problems = _unless_in_use((p for m in matchings for p in m.findings.problems), in_use)
    problems += (problem for matching in matchings for problem in unsettled_axes(matching))
    problems += double_claims(claims, [matching.indexed for matching in matchings])
    problems += _missing_and_mismatched(matchings, claims)
    if problems and matchings[0].target.entries:
        return problems
    return [advice.nothing_restored(m, claims) for m in matchings if not m.assigned]


def _missing_and_mismatched(matchings: Sequence[Matching], claims: _Claims) -> Iterator[Problem]:
    """Refuses what the options do not skip. A variable is missing only if no source has it."""
    accounted = {*claims, *(name for matching in matchings for name in matching.mismatched)}
    for matching in matchings:
        missing = [name for name in matching.missing if name not in accounted]
        if missing and matching.options.settings["on_missing"] == "error":
            accounted.update(missing)
            yield advice.missing(matching, missing)
        if matching.mismatched and matching.options.settings["on_mismatch"] == "error":
            yield advice.mismatched(matching)


def _in_use_elsewhere(matchings: Sequence[Matching], model: Catalog, unlisted: Index) -> set[str]:
    """Finds the excludes and new names that match in some source, or among unlisted variables.

    One matching alone would report their patterns and rules as matching nothing.
    """
    in_use = {text for matching in matchings for text in matching.findings.in_use}
    if unlisted:
        patterns = (pattern for matching in matchings for pattern in matching.options.exclude)
        in_use.update(unlisted, (each.text for each in patterns if each.find(model).names))
    return in_use


def _unless_in_use(problems: Iterable[Problem], in_use: set[str]) -> list[Problem]:
    return [p for p in problems if p.kind != ProblemKind.UNMATCHED or in_use.isdisjoint(p.names)]


def _short_of_coverage(
    plan: Plan, matchings: Sequence[Matching], model: Catalog
) -> Iterator[Problem]:
    """Applies the highest `min_coverage` of any source to the whole model, listed or not."""
    least = max(matching.options.settings["min_coverage"] or 0 for matching in matchings)
    if least:
        unlisted = (
            Omission(name, entry.shape, model.role(name), Reason.NOT_LISTED)
            for name, entry in model.entries.items()
            if name not in matchings[0].target.entries
        )
        whole = replace(plan, omissions=(*plan.omissions, *unlisted))
        yield from too_little_filled(whole, least, matchings[0].options.spell)


def _notes(plan: Plan, matchings: Sequence[Matching]) -> Iterator[str]:
    yield from numbered([matching.findings.notes for matching in matchings])
    scalars = [r.name for r in plan.assignments if r.shape == () and r.role == Role.STATISTIC]
    if scalars:
        yield f"Non-trainable scalars are restored too: {', '.join(scalars)}."
    for matching in matchings:
        has_steps = matching.is_torch and any(row.steps for row in matching.assigned.values())
        no_graph = matching.target.why_no_graph() if has_steps else ""
        if no_graph:
            yield f"Without the model's graph, names decided the axes. {no_graph}"
        if matching.options.settings["ema"]:
            yield "Weights are taken from their moving averages."
