"""Offers `pair_by` for missing variables, where planning with it passes."""

from __future__ import annotations

from dataclasses import replace
from typing import Sequence

from tf1_restore.core.plan.rows import ProblemKind
from tf1_restore.planning.fixes.likeness import unfounded
from tf1_restore.planning.fixes.suggestions import replan, suggest_renames
from tf1_restore.planning.pairing.automatic_names import AutomaticNames
from tf1_restore.planning.pairing.matching import Matching

_LEADS = {
    "structure": "The two graphs show which tensor each variable takes. To go by them, add",
    "order": "To pair like tensors by their order, which is a weaker method, add",
}


def suggest_pairing_or_renames(matching: Matching, missing: Sequence[str]) -> str:
    """The graphs outweigh a rename's guess. The order outweighs it only among automatic names."""
    if not matching.pairs.considered.isdisjoint(missing):
        return ""  # the method has found nothing in their place, and names would only guess
    method, pairs = _passing_method(matching, missing)
    automatic = AutomaticNames((*matching.source.leaders, *matching.target.leaders))
    trusted = method == "structure" or all(name in automatic for name in pairs)
    renames = suggest_renames(matching, missing, pairs if trusted else {}, method == "structure")
    if not method or (renames and not trusted):
        return renames
    offer = f"{_LEADS[method]} {matching.options.spell('pair_by', method)}"
    return f"{renames}\n{offer}" if renames else offer


def _passing_method(matching: Matching, missing: Sequence[str]) -> tuple[str, dict[str, str]]:
    settings = matching.options.settings
    for method in _LEADS if settings["pair_by"] == "names" else ():
        changed = settings.copy()
        changed["pair_by"] = "structure" if method == "structure" else "order"
        trial = replan(matching, replace(matching.options, settings=changed))
        if any(problem.kind == ProblemKind.PAIRING for problem in trial.findings.problems):
            continue  # a side has no graph
        pairs = {name: trial.found[name] for name in missing if name in trial.found}
        unmet = (trial.missing and settings["on_missing"] == "error") or (
            trial.mismatched and settings["on_mismatch"] == "error"
        )
        cured = sum(name in trial.assigned for name in missing)
        is_founded = not unfounded(matching, pairs, len(missing), sure=method == "structure")
        if not trial.findings.problems and not unmet and is_founded and cured * 2 > len(missing):
            return method, pairs
        break
    return "", {}
