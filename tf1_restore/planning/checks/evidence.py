"""Lists the checks of a restore's plan, and runs them.

To add a check, write a function that yields problems, and add a line to `_CHECKS`.
"""

from __future__ import annotations

from typing import Callable, Iterable, Iterator, Sequence

from tf1_restore.core.plan.rows import PlanRows, Problem, ProblemKind
from tf1_restore.planning.catalog import Catalog
from tf1_restore.planning.checks import axes, swaps, unlisted, whole_layers
from tf1_restore.planning.matching import Matching

# It is given the plan, each source's matching, and all the model's variables, listed or not.
_Check = Callable[[PlanRows, Sequence[Matching], Catalog], Iterable[Problem]]


def _each_source(check: Callable[[Matching], Iterable[Problem]]) -> _Check:
    """Adapts a check that looks at one source at a time."""
    return lambda plan, matchings, model: (p for each in matchings for p in check(each))


def _if_sound(plan: PlanRows) -> bool:
    return not plan.problems


def _if_names_are_settled(plan: PlanRows) -> bool:
    """Waits for missing variables, as an unused tensor may be one of theirs under another name."""
    return all(each.kind in (ProblemKind.MISMATCH, ProblemKind.LAYOUT) for each in plan.problems)


def _always(plan: PlanRows) -> bool:
    return True


# When each check runs, and the check. On a half-right plan, most would blame the wrong thing.
_CHECKS: Sequence[tuple[Callable[[PlanRows], bool], _Check]] = (
    (_if_sound, _each_source(swaps.swapped_layers)),
    (_if_sound, _each_source(axes.arranged_otherwise)),
    (_if_sound, _each_source(axes.doubtful_transposes)),
    (_if_sound, unlisted.left_behind),
    (_if_names_are_settled, whole_layers.incomplete_layers),
    (_always, _each_source(axes.untransposed_squares)),
    (_always, _each_source(axes.scrambling_reshapes)),
)


def evidence_against(
    plan: PlanRows, matchings: Sequence[Matching], model: Catalog
) -> Iterator[Problem]:
    """Gives the plan's further problems. `model` has all the variables, listed or not."""
    for is_due, check in _CHECKS:
        if is_due(plan):
            yield from check(plan, matchings, model)
