"""Prints the plan of a command that plans or writes."""

from __future__ import annotations

import re
from typing import Callable

from tf1_restore.cli import screen
from tf1_restore.cli.main import FINDING, FINE
from tf1_restore.errors import PlanError
from tf1_restore.operations.progress import Progress
from tf1_restore.planning.plan import Plan

_STYLES = {r"\d+ problems?,": "red", r"\d+ warnings?:": "yellow", "Restores|Matches|Writes": "bold"}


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
        for line in str(plan).split("\n"):
            style = next((style for start, style in _STYLES.items() if re.match(start, line)), "")
            print(screen.paint(line, style))
    return FINDING if plan.problems else FINE
