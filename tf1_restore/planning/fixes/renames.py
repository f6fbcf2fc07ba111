"""Offers renames or `pair_by` for missing variables, if matching with them works."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import replace
from typing import Mapping, NamedTuple, Sequence

from tf1_restore.core.index import Shape
from tf1_restore.core.names import natural_key
from tf1_restore.core.plan.rows import Problem, ProblemKind
from tf1_restore.core.roles import TRAINING_STATE, Role
from tf1_restore.planning.catalog import Catalog
from tf1_restore.planning.findings import Findings
from tf1_restore.planning.fixes.rename_evidence import unfounded
from tf1_restore.planning.fixes.rename_search import SearchResult, search_renames
from tf1_restore.planning.matching import Matching, rematch
from tf1_restore.planning.options import Options
from tf1_restore.planning.pairing.automatic_names import AutomaticNames
from tf1_restore.planning.pairing.methods import why_no_structure
from tf1_restore.planning.renames.rules import PRESETS, Preset, Replace, Rule

_MAX_CANDIDATES = 3
_MAX_SHIFT = 50
_NUMBERED_SEGMENT = re.compile(r"([^/]*?)_?\d*")
_LEADS = {
    "structure": "The two graphs show which tensor each variable takes. To go by them, add",
    "order": "To pair like tensors by their order, which is a weaker method, add",
}


class _Candidate(NamedTuple):
    """Rules that could be offered, with the tensor that they give each missing variable."""

    rules: tuple[Rule, ...]
    pairs: Mapping[str, str]


def offer_renames(matching: Matching, missing: Sequence[str]) -> str:
    """Gives lines that offer the fewest renames, a `pair_by` method, or both. They may be empty.

    No rename may contradict the graphs. Among automatic names, none may contradict the order.
    """
    if not matching.pairs.considered.isdisjoint(missing):
        return ""  # `pair_by` has found nothing in their place, and names would only guess
    method, pairs = _passing_method(matching, missing)
    automatic = AutomaticNames((*matching.source.leaders, *matching.target.leaders))
    is_trusted = method == "structure" or all(name in automatic for name in pairs)
    candidates, is_certain = _founded(matching, missing, pairs if method == "structure" else {})
    if method and is_trusted:
        candidates = [each for each in candidates if each.pairs.items() <= pairs.items()]
    lines = _lines(candidates, is_certain, len(missing), matching.options) if candidates else []
    if method and (is_trusted or not lines):
        lines.append(f"{_LEADS[method]} {matching.options.spell('pair_by', method)}")
    return "\n".join(lines)


def only_renames(matching: Matching) -> tuple[Rule, ...]:
    """Gives the `OLD=NEW` rules that match most of what is missing, if just one list does."""
    candidates, _ = _founded(matching, list(matching.missing), {})
    rules = candidates[0].rules if len(candidates) == 1 else ()
    return rules if all(isinstance(rule, Replace) for rule in rules) else ()


def findings_on_disjoint_names(before: Catalog, after: Catalog, options: Options) -> Findings:
    """Warns a diff whose sides share no weight's name, if just one list of renames fits best."""
    old, new, findings = _weights(before), _weights(after), Findings(options)
    best = search_renames(new, old, ()).best if old.keys().isdisjoint(new) else []
    if len(best) == 1:
        fix = f"If they are the same model, add {options.spell('rename', *map(str, best[0]))}"
        message = "No weight has the same name in both sources."
        findings.warnings.append(Problem(ProblemKind.MISSING, message, fix))
    return findings


def _weights(catalog: Catalog) -> dict[str, Shape]:
    return {
        n: entry.shape for n, entry in catalog.entries.items() if catalog.role(n) == Role.WEIGHT
    }


def _lines(
    candidates: Sequence[_Candidate], is_certain: bool, missing: int, options: Options
) -> list[str]:
    matched = len(candidates[0].pairs)
    reach = f"all {matched:,}" if matched == missing else f"{matched:,} of them"
    reach = "it" if missing == 1 else reach
    if len(candidates) > 1:
        lines = [f"Each of these would match {reach}, with different pairs. Check which is right:"]
    elif is_certain:
        lines = [f"This would match {reach}:"]
    else:
        lines = [f"One of several readings, which would match {reach}. Check its pairs:"]
    for rules, _ in candidates:
        if isinstance(rules[0], Preset):
            lines.append("  " + options.spell("rename_preset", rules[0].name))
        else:
            lines.append("  " + options.spell("rename", *map(str, rules)))
    return lines


def _passing_method(matching: Matching, missing: Sequence[str]) -> tuple[str, dict[str, str]]:
    """Gives the `pair_by` method that cures the plan, with its pairs; or else no method.

    It tries the order only if a side has no graph.
    """
    settings = matching.options.settings.copy()
    if settings["pair_by"] != "names":
        return "", {}
    by_structure = not (why_no_structure(matching.source) or why_no_structure(matching.target))
    settings["pair_by"] = "structure" if by_structure else "order"
    trial = rematch(matching, replace(matching.options, settings=settings))
    fails = (
        trial.findings.problems
        or (trial.missing and settings["on_missing"] == "error")
        or (trial.mismatched and settings["on_mismatch"] == "error")
    )
    cures_most = 2 * sum(name in trial.assigned for name in missing) > len(missing)
    pairs = {name: trial.found[name] for name in missing if name in trial.found}
    if fails or not cures_most or unfounded(matching, pairs, len(missing), by_structure):
        return "", {}
    return str(settings["pair_by"]), pairs


def _founded(
    matching: Matching, missing: Sequence[str], in_the_graphs: Mapping[str, str]
) -> tuple[list[_Candidate], bool]:
    """Finds the best candidates for whose pairs there is evidence, and whether no other is as good.

    If each has unfounded pairs, such as a new head's, it searches once more without those.
    """
    preset = _fitting_preset(matching, missing)
    if preset:
        return [preset], True
    wanted = list(missing)
    for _ in range(2):
        candidates, is_certain = _candidates(matching, missing, wanted)
        faults = [
            unfounded(matching, pairs, len(missing), pairs.items() <= in_the_graphs.items())
            for _, pairs in candidates
        ]
        founded = [each for each, names in zip(candidates, faults) if not names]
        if founded or not candidates:
            break
        wanted = [name for name in wanted if name not in faults[0]]
    # Where the same tensors could be shared out in several ways, only the graphs can say which.
    ways = Counter(frozenset(each.pairs.values()) for each in founded)
    return [
        each
        for each in founded
        if ways[frozenset(each.pairs.values())] == 1 or each.pairs.items() <= in_the_graphs.items()
    ], is_certain


def _fitting_preset(matching: Matching, missing: Sequence[str]) -> _Candidate | None:
    given = matching.options.renames
    for preset in map(Preset, PRESETS):
        if preset not in given and any(map(preset.renamer(), matching.source.leaders)):
            # The option puts a preset before the user's own rules, so the trial must too.
            at = sum(not isinstance(rule, Replace) for rule in given)
            pairs = _gained(matching, missing, (*given[:at], preset, *given[at:]))
            if len(pairs) == len(missing):
                return _Candidate((preset,), pairs)
    return None


def _candidates(
    matching: Matching, missing: Sequence[str], wanted: Sequence[str]
) -> tuple[list[_Candidate], bool]:
    """Searches for rules for the `wanted` variables, and tries them on all the `missing` ones."""
    given, search = matching.options.renames, _search(matching, wanted)
    candidates = [
        _Candidate(rules, _gained(matching, missing, given + rules))
        for rules in search.best[:_MAX_CANDIDATES]
    ]
    most = max((len(each.pairs) for each in candidates), default=0)
    if most * 2 < len(missing):
        return [], False
    candidates = [each for each in candidates if len(each.pairs) == most]
    shifted = _as_shifts(matching, candidates[0].rules)
    if shifted != candidates[0].rules:
        trial = rematch(matching, replace(matching.options, renames=given + shifted))
        pairs = {name: trial.found[name] for name in missing if name in trial.found}
        is_as_good = len(trial.assigned) >= len(matching.assigned) + most
        if is_as_good and not trial.findings.problems and pairs != candidates[0].pairs:
            candidates = [_Candidate(shifted, pairs)]  # the others would put layers out of order
    return candidates, search.is_exhaustive and len(search.best) <= _MAX_CANDIDATES


def _search(matching: Matching, wanted: Sequence[str]) -> SearchResult:
    """Searches among the tensors that no other variable takes or asks for."""
    source, target, asks_for = matching.source, matching.target, matching.asks_for
    taken = set(matching.found.values())
    leaders = {n: old for n, old in matching.renamed.origin.items() if old not in source.followers}
    asked_by_others = set(asks_for.values()) - {asks_for[name] for name in wanted}
    with_state = matching.options.settings["training_state"]
    return search_renames(
        wanted={asks_for[n]: target.shape(n) for n in wanted if n not in target.followers},
        unused={
            new: source.shape(old)
            for new, old in leaders.items()
            if old not in taken and new not in asked_by_others
            if with_state or source.role(old) not in TRAINING_STATE
        },
        settled=[new for new, old in leaders.items() if old in taken],
    )


def _gained(matching: Matching, missing: Sequence[str], rules: tuple[Rule, ...]) -> dict[str, str]:
    """Gives the pairs that these rules gain; none if they break anything that worked."""
    trial = rematch(matching, replace(matching.options, renames=rules))
    new_problems = set(trial.findings.problems) - set(matching.findings.problems)
    if new_problems or any(trial.found.get(name) != old for name, old in matching.found.items()):
        return {}
    return {name: trial.found[name] for name in missing if name in trial.assigned}


def _as_shifts(matching: Matching, rules: Sequence[Rule]) -> tuple[Rule, ...]:
    """Replaces each rule that renumbers a layer by rules that keep the layers in their order.

    For layers 0-2 against 1-3, `0=3` is the fewest rules, but more likely all moved up by one.
    """
    shifts: list[Rule] = []
    others: list[Rule] = []
    for rule in rules:
        moves = _shift(matching, rule) if isinstance(rule, Replace) else []
        if moves:
            shifts += moves
        else:
            others.append(rule)
    return tuple(dict.fromkeys((*shifts, *others)))


def _shift(matching: Matching, rule: Replace) -> list[Replace]:
    """Pairs, in order, the segments that differ from the rule's two only in their numbers."""
    before, after = (_NUMBERED_SEGMENT.fullmatch(side) for side in (rule.old, rule.new))
    if not (before and after and before[1] and before[1] == after[1]):
        return []
    sibling = re.compile(re.escape(before[1]) + r"_?\d*")
    old, new = (
        sorted({s for n in names for s in n.split("/") if sibling.fullmatch(s)}, key=natural_key)
        for names in (matching.renamed.origin, matching.asks_for.values())
    )
    moves = [Replace(a, b) for a, b in zip(old, new) if a != b]
    if len(old) != len(new) or not 1 < len(moves) <= _MAX_SHIFT:
        return []
    # Rules apply in turn, so each must vacate its name before the next one takes it.
    is_upward = natural_key(moves[0].new) > natural_key(moves[0].old)
    return moves[::-1] if is_upward else moves
