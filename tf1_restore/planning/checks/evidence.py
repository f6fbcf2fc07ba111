"""Runs the checks on a plan, each once the plan is far enough along for it."""

from __future__ import annotations

from typing import Iterator, Sequence

from tf1_restore.core.plan.coverage import PARAMETERS
from tf1_restore.core.plan.rows import PlanRows, Problem, ProblemKind, Reason
from tf1_restore.planning.catalog import Catalog
from tf1_restore.planning.checks.axes import scrambling_reshapes, untransposed_squares
from tf1_restore.planning.checks.pytorch import torch_problems
from tf1_restore.planning.checks.swaps import check_for_swaps
from tf1_restore.planning.checks.unlisted import left_behind
from tf1_restore.planning.checks.whole_layers import layer_scope, partly_taken
from tf1_restore.planning.pairing.matching import Matching

_WITH_SETTLED_NAMES = (ProblemKind.MISMATCH, ProblemKind.LAYOUT)


def evidence_against(
    plan: PlanRows, matchings: Sequence[Matching], graph: Catalog
) -> tuple[list[Problem], list[str]]:
    """The plan's further problems, and the automatic names that nothing could check.

    `graph` has all the model's variables, listed or not.
    """
    problems, unchecked = [], set()
    if not plan.problems:
        for matching in matchings:
            verdict = check_for_swaps(matching)
            problems += [*verdict.problems, *torch_problems(matching)]
            unchecked.update(verdict.unchecked)
        problems += left_behind(graph, matchings, {row.name: row for row in plan.assignments})
    # While variables are missing, an unused tensor may just be one of theirs under another name.
    if all(problem.kind in _WITH_SETTLED_NAMES for problem in plan.problems):
        problems += _incomplete_layers(plan, matchings, graph)
    for matching in matchings:
        problems += [*untransposed_squares(matching), *scrambling_reshapes(matching)]
    return problems, sorted(unchecked)


def _incomplete_layers(
    plan: PlanRows, matchings: Sequence[Matching], graph: Catalog
) -> Iterator[Problem]:
    lacking = {
        (plan.sources[row.source], row.key)
        for row in plan.leftovers
        if row.reason == Reason.NOT_IN_MODEL
    }
    fresh = {
        (layer_scope(name), graph.entries[name].shape)
        for name in graph.entries.keys() - set(plan.restored)
        if graph.classified[name].role in PARAMETERS
    }
    for matching in matchings:
        label, taken = matching.indexed.label, set(matching.found.values())
        keys = matching.source.keys
        unused = [name for name in keys if (label, keys[name]) in lacking and name not in taken]
        yield from partly_taken(matching, unused, fresh)
