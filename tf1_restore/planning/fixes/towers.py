"""Recognises a model that holds several copies of the source's network, and offers `Part`s."""

from __future__ import annotations

import json
from dataclasses import replace
from typing import Sequence

from tf1_restore.core.names import scope_of
from tf1_restore.planning.catalog import Catalog
from tf1_restore.planning.filters.patterns import exact_pattern
from tf1_restore.planning.fixes.suggestions import replan, sure_renames
from tf1_restore.planning.pairing.matching import Matching

_MAX_TOWERS = 4


def suggest_parts(matching: Matching, missing: Sequence[str]) -> str:
    """Lines that give the source once for each copy; empty if the model has no such copies."""
    towers = [] if matching.indexed.is_target else _towers(matching, missing)
    lines, taken = [], []
    for tower in towers[:_MAX_TOWERS]:
        # A copy at the root is whatever the others are not.
        option = "include" if tower else "exclude"
        scopes = [scope for scope in ([tower] if tower else towers) if scope]
        fronts = tuple(f"{scope}/" for scope in scopes)
        copy = Catalog(
            {
                name: entry
                for name, entry in matching.target.entries.items()
                if name.startswith(fronts) == bool(tower) and name not in matching.passed_over
            }
        )
        options = replace(matching.options, renames=(), include=None, exclude=())
        trial = Matching(copy, matching.indexed._replace(options=options), 0)
        rules = sure_renames(trial) if trial.missing else ()
        if trial.missing and not rules:
            return ""
        taken.append(set(replan(trial, replace(options, renames=rules)).found.values()))
        patterns = ",".join(exact_pattern(scope, matching.target) for scope in scopes)
        rename = f", rename={_quoted(','.join(map(str, rules)))}" if rules else ""
        lines.append(f"  Part(source, {option}={_quoted(patterns)}{rename}),")
    fronts = tuple(f"{tower}/" if tower else "" for tower in towers)
    spoken_for = {old for name, old in matching.found.items() if not name.startswith(fronts)}
    if len(taken) < 2 or not (taken[0] & taken[1]) - spoken_for:
        return ""
    # One layer that fits in several places, as a projection fits a query and a key, is no network.
    layers = {scope_of(old) for old in taken[0]}
    if len(layers) < 2 and any(scope_of(old) not in layers for old in matching.source.leaders):
        return ""
    lead = "A source gives each tensor to one variable. To fill every copy, list it once for each"
    spell = matching.options.spell
    if spell.flag_prefix is not None:
        lead += f" (as a flag, --{spell.flag_name('also')})"
    return "\n".join([f"{lead}:", *lines, *(["  and so on"] if towers[_MAX_TOWERS:] else [])])


def _towers(matching: Matching, missing: Sequence[str]) -> list[str]:
    """The scope of the first missing variable, and the scopes beside it that hold the same."""
    entries = matching.target.entries
    names = [name for name in missing if name not in matching.target.followers]
    if not names or matching.options.settings["match"] != "auto":
        return []
    for depth in range(1, min(names[0].count("/"), 2) + 1):
        scope = "/".join(names[0].split("/")[:depth]) + "/"
        tails = {n[len(scope) :]: entries[n].shape for n in names if n.startswith(scope)}
        first = next(iter(tails))
        fronts = [n[: -len(first)] for n in entries if f"/{n}".endswith(f"/{first}")]
        towers = [
            front.rstrip("/")
            for front in fronts
            if front.count("/") in (0, depth)
            and all(
                front + tail in entries and entries[front + tail].shape == shape
                for tail, shape in tails.items()
            )
        ]
        # One more block in a stack of equal ones is no copy of the network.
        most = len(towers) * len(tails) * 2 > len(matching.target.leaders)
        if len(towers) > 1 and most and sum(t + "/" + first in matching.found for t in towers) < 2:
            return towers
    return []


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
