"""Turns guesses into fixes, each one checked by planning with it."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import replace
from typing import Mapping, NamedTuple, Sequence

from tf1_restore.core.names import natural_key
from tf1_restore.core.roles import TRAINING_STATE
from tf1_restore.planning.filters.patterns import Pattern, exact_pattern
from tf1_restore.planning.fixes.likeness import all_alike, unfounded
from tf1_restore.planning.fixes.rename_search import RenameSearch
from tf1_restore.planning.options import Options
from tf1_restore.planning.pairing.matching import Matching
from tf1_restore.planning.renames.rules import PRESETS, Preset, Replace, Rule

_MAX_READINGS = 3
_MAX_SHIFT = 50
_MAX_LAYER_VARIABLES = 4


class _Reading(NamedTuple):
    rules: tuple[Rule, ...]
    pairs: dict[str, str]  # the missing variables that the rules match, with their source names


def suggest_renames(
    matching: Matching, missing: Sequence[str], known: Mapping[str, str], sure: bool
) -> str:
    """Lines that offer the fewest renames that would match `missing`; empty if none is found.

    A reading that contradicts the `known` pairs is offered only if they are not `sure`, and then
    only behind one that agrees.
    """
    readings, certain = _founded_readings(matching, missing, known if sure else {})
    agreeing = [each for each in readings if not known or each.pairs.items() <= known.items()]
    if sure or agreeing[:1] != readings[:1]:
        readings = agreeing
    if not readings:
        return ""
    matched = len(readings[0].pairs)
    reach = f"all {matched:,}" if matched == len(missing) else f"{matched:,} of them"
    reach = "it" if len(missing) == 1 else reach
    if len(readings) > 1:
        heading = f"Each of these would match {reach}, with different pairs. Check which is right:"
    elif certain:
        heading = f"This would match {reach}:"
    else:
        heading = f"One of several readings, which would match {reach}. Check its pairs:"
    spell = matching.options.spell
    lines = [heading]
    for rules, _ in readings:
        if isinstance(rules[0], Preset):
            lines.append("  " + spell("rename_preset", rules[0].name))
        else:
            lines.append("  " + spell("rename", *map(str, rules)))
    return "\n".join(lines)


def sure_renames(matching: Matching) -> tuple[Rule, ...]:
    """The rules of the only reading that matches most of what is missing; else none."""
    readings, _ = _founded_readings(matching, list(matching.missing), {})
    only = readings[0].rules if len(readings) == 1 else ()
    return only if all(isinstance(rule, Replace) for rule in only) else ()


def _founded_readings(
    matching: Matching, missing: Sequence[str], in_the_graphs: Mapping[str, str]
) -> tuple[list[_Reading], bool]:
    """If every reading has unfounded pairs, the search goes again without those variables."""
    wanted = list(missing)
    for _ in range(2):
        readings, certain = _readings(matching, missing, wanted)
        faults = [
            set()
            if isinstance(rules[0], Preset)
            else unfounded(matching, pairs, len(missing), pairs.items() <= in_the_graphs.items())
            for rules, pairs in readings
        ]
        founded = [reading for reading, names in zip(readings, faults) if not names]
        if founded or not readings:
            break
        wanted = [name for name in wanted if name not in faults[0]]
    # Where unlike layers could take the same tensors in several ways, each way is a guess.
    ways = Counter(frozenset(reading.pairs.values()) for reading in founded)
    return [
        reading
        for reading in founded
        if ways[frozenset(reading.pairs.values())] == 1
        or reading.pairs.items() <= in_the_graphs.items()
        or all_alike(matching, reading.pairs)
    ], certain


def _readings(
    matching: Matching, missing: Sequence[str], wanted: Sequence[str]
) -> tuple[list[_Reading], bool]:
    """Rules that are found for the `wanted`, each with all of the `missing` that it matches."""
    renames = matching.options.renames
    for preset in map(Preset, PRESETS):
        rename = preset.renamer()
        if preset not in renames and any(map(rename, matching.source.leaders)):
            # The option puts a preset before the user's own rules, so the check must too.
            at = sum(not isinstance(rule, Replace) for rule in renames)
            pairs = _check(matching, missing, (*renames[:at], preset, *renames[at:]))
            if len(pairs) == len(missing):
                return [_Reading((preset,), pairs)], True
    search = _search(matching, wanted)
    guesses = search.best()
    readings = [
        _Reading(rules, _check(matching, missing, renames + rules))
        for rules in guesses[:_MAX_READINGS]
    ]
    most = max((len(reading.pairs) for reading in readings), default=0)
    if not most or most * 2 < len(wanted):
        return [], False
    readings = [reading for reading in readings if len(reading.pairs) == most]
    shift = _shift(matching, readings[0].rules)
    trial = replan(matching, replace(matching.options, renames=renames + shift)) if shift else None
    if (
        trial
        and not trial.findings.problems
        and len(trial.assigned) >= len(matching.assigned) + most
    ):
        pairs = {name: trial.found[name] for name in missing if name in trial.found}
        if pairs != readings[0].pairs:
            readings = [_Reading(shift, pairs)]  # the others would put layers out of order
    return readings, search.exhaustive and len(guesses) <= _MAX_READINGS


def _shift(matching: Matching, rules: Sequence[Rule]) -> tuple[Rule, ...]:
    """For layers 0-2 against 1-3, `0=3` is the fewest rules, but all may have moved up by one."""
    for rule in rules:
        if not isinstance(rule, Replace):
            continue
        stems = [re.fullmatch(r"([^/]*?)_?\d*", side) for side in (rule.old, rule.new)]
        if not (stems[0] and stems[1] and stems[0].group(1) == stems[1].group(1) != ""):
            continue
        sibling = re.compile(re.escape(stems[0].group(1)) + r"_?\d*")
        old, new = (
            sorted(
                {s for name in names for s in name.split("/") if sibling.fullmatch(s)},
                key=natural_key,
            )
            for names in (matching.renaming.origin, matching.wanted.values())
        )
        moves = [Replace(a, b) for a, b in zip(old, new) if a != b]
        if len(old) == len(new) and 1 < len(moves) <= _MAX_SHIFT:
            upward = natural_key(moves[0].new) > natural_key(moves[0].old)
            others = (other for other in rules if other is not rule)
            return (*(reversed(moves) if upward else moves), *others)
    return ()


def _search(matching: Matching, missing: Sequence[str]) -> RenameSearch:
    source, target = matching.source, matching.target
    taken = set(matching.found.values())
    offered = {
        new: old for new, old in matching.renaming.origin.items() if old in source.classified
    }
    leaders = {new: old for new, old in offered.items() if old not in source.followers}
    idle = set(matching.wanted.values()) - {matching.wanted[name] for name in missing}
    return RenameSearch(
        wanted={
            matching.wanted[name]: target.entries[name].shape
            for name in missing
            if name not in target.followers
        },
        spare={
            new: source.entries[old].shape
            for new, old in leaders.items()
            if old not in taken
            and new not in idle
            and (
                matching.options.settings["training_state"]
                or source.classified[old].role not in TRAINING_STATE
            )
        },
        settled=[new for new, old in leaders.items() if old in taken],
    )


def _check(matching: Matching, missing: Sequence[str], rules: tuple[Rule, ...]) -> dict[str, str]:
    """The pairs that the rules gain; none if they break anything that worked."""
    trial = replan(matching, replace(matching.options, renames=rules))
    new_problems = set(trial.findings.problems) - set(matching.findings.problems)
    if new_problems or any(trial.found.get(name) != old for name, old in matching.found.items()):
        return {}
    return {name: trial.found[name] for name in missing if name in trial.assigned}


def suggest_exclude(matching: Matching) -> list[str]:
    """Patterns for the one layer whose shapes differ; none if the mismatch is wider than that."""
    target = matching.target
    names = [name for name in matching.mismatched if name not in target.followers]
    layers = list(dict.fromkeys(name.rpartition("/")[0] or name for name in names))
    if (
        not names
        or len(names) > _MAX_LAYER_VARIABLES
        or matching.options.settings["match"] != "auto"
    ):
        return []
    patterns = []
    for layer in layers:
        inside = [name for name in target.leaders if name.startswith(layer + "/")]
        if len(inside) > _MAX_LAYER_VARIABLES + 2 or len(inside) == len(target.leaders):
            patterns += [exact_pattern(name, target) for name in names if name in inside]
            continue
        exact, short = exact_pattern(layer, target), layer.rpartition("/")[2]
        plain = not exact.startswith("re:") and short.strip() == short != ""
        unique = plain and Pattern(short).find(target).places == (layer,)
        patterns.append(short if unique else exact)
    exclude = matching.options.exclude + tuple(map(Pattern, patterns))
    trial = replan(matching, replace(matching.options, exclude=exclude))
    return patterns if trial.assigned and not trial.mismatched else []


def replan(matching: Matching, options: Options) -> Matching:
    return Matching(matching.target, matching.indexed._replace(options=options), 0)
