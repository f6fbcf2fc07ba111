"""Recognises a model that holds several copies of the source's network, and offers `Part`s."""

from __future__ import annotations

import json
from dataclasses import replace
from typing import NamedTuple, Sequence

from tf1_restore.core.names import scope_of
from tf1_restore.planning.catalog import Catalog
from tf1_restore.planning.filters.patterns import exact_pattern
from tf1_restore.planning.fixes.renames import only_renames
from tf1_restore.planning.matching import Matching, match, rematch

_MAX_TOWERS = 4
_MAX_DEPTH = 2  # of a tower's scope


class _Part(NamedTuple):
    """The `Part` that fills one copy, and the tensors that it takes."""

    text: str
    tensors: set[str]


def offer_parts(matching: Matching, missing: Sequence[str]) -> str:
    """Gives lines that list the source once for each copy. It is empty if there are no copies."""
    if matching.indexed.is_target or matching.options.settings["match"] != "auto":
        return ""
    towers = _towers(matching, missing)
    parts = []
    for tower in towers[:_MAX_TOWERS]:
        part = _part_for(matching, tower, towers)
        if part is None:
            return ""
        parts.append(part)
    if not parts or not _share_a_network(matching, parts[0].tensors, parts[1].tensors, towers):
        return ""
    lead = "A source gives each tensor to one variable. To fill every copy, list it once for each"
    spell = matching.options.spell
    if spell.flag_prefix is not None:
        lead += f" (as a flag, --{spell.flag_name('also')})"
    lines = [f"{lead}:", *(f"  {part.text}," for part in parts)]
    if len(towers) > _MAX_TOWERS:
        lines.append("  and so on")
    return "\n".join(lines)


def _towers(matching: Matching, missing: Sequence[str]) -> list[str]:
    """Finds the first missing variable's scope and the scopes beside it that hold the same.

    It gives none, or at least two. The empty scope stands for a copy at the root.
    """
    target = matching.target
    names = [name for name in missing if name not in target.followers]
    if not names:
        return []
    for depth in range(1, min(names[0].count("/"), _MAX_DEPTH) + 1):
        scope = "/".join(names[0].split("/")[:depth]) + "/"
        inside = {
            name[len(scope) :]: target.shape(name) for name in names if name.startswith(scope)
        }
        first = next(iter(inside))
        prefixes = [n[: -len(first)] for n in target.entries if f"/{n}".endswith(f"/{first}")]
        towers = [
            prefix.rstrip("/")
            for prefix in prefixes
            if prefix.count("/") in (0, depth)
            if all(
                prefix + name in target.entries and target.shape(prefix + name) == shape
                for name, shape in inside.items()
            )
        ]
        # One more block in a stack of equal ones is no copy of the network.
        are_most_of_the_model = len(towers) * len(inside) * 2 > len(target.leaders)
        if len(towers) > 1 and are_most_of_the_model:
            return towers
    return []


def _part_for(matching: Matching, tower: str, towers: Sequence[str]) -> _Part | None:
    """Matches one copy on its own. None if it needs renames, and no single list of them fits."""
    # A copy at the root is whatever the others are not.
    option, scopes = (
        ("include", [tower]) if tower else ("exclude", [each for each in towers if each])
    )
    prefixes = tuple(f"{scope}/" for scope in scopes)
    copy = {
        name: entry
        for name, entry in matching.target.entries.items()
        if name.startswith(prefixes) == bool(tower) and name not in matching.left_out
    }
    options = replace(matching.options, renames=(), include=None, exclude=())
    trial = match(Catalog(copy), matching.indexed._replace(options=options))
    patterns = ",".join(exact_pattern(scope, matching.target) for scope in scopes)
    arguments = f"{option}={_quoted(patterns)}"
    if trial.missing:
        rules = only_renames(trial)
        if not rules:
            return None
        trial = rematch(trial, replace(options, renames=rules))
        arguments += f", rename={_quoted(','.join(map(str, rules)))}"
    return _Part(f"Part(source, {arguments})", set(trial.found.values()))


def _share_a_network(
    matching: Matching, first: set[str], second: set[str], towers: Sequence[str]
) -> bool:
    """Tells whether two copies would take the same tensors, which nothing else takes."""
    prefixes = tuple(f"{tower}/" if tower else "" for tower in towers)
    taken_elsewhere = {old for name, old in matching.found.items() if not name.startswith(prefixes)}
    if not (first & second) - taken_elsewhere:
        return False
    # One layer that fits in several places, as a projection fits a query and a key, is no network.
    layers = set(map(scope_of, first))
    return len(layers) > 1 or layers.issuperset(map(scope_of, matching.source.leaders))


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
