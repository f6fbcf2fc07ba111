"""Prints the plan of a command that plans or writes."""

from __future__ import annotations

from typing import Callable

from tf1_restore.cli import screen
from tf1_restore.cli.main import FINDING, FINE
from tf1_restore.core.plan.as_text import Emphasis, report
from tf1_restore.core.plan.plan import Plan, PlanError
from tf1_restore.operations.streaming.progress import Progress

_STYLES = {Emphasis.PROBLEM: "red", Emphasis.WARNING: "yellow", Emphasis.HEADLINE: "bold"}


def print_plan(
    work: Callable[[Progress], Plan], as_json: bool, describe: Callable[[Plan], None] | None = None
) -> int:
    """A plan with problems is a result too. `describe` prints a sound plan in another way."""
    try:
        with screen.progress_bar("Writing") as progress:
            plan = work(progress)
    except PlanError as error:
        plan = error.plan
    if as_json:
        print(plan.to_json())
    elif describe and not plan.problems:
        describe(plan)
    else:
        for text, emphasis in report(plan):
            print(screen.paint(text, _STYLES[emphasis]) if emphasis else text)
    return FINDING if plan.problems else FINE
