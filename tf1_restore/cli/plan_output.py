"""Prints the plan of a command that plans or writes."""

from __future__ import annotations

from typing import Callable

from tf1_restore.cli import screen
from tf1_restore.cli.main import FINDING, FINE
from tf1_restore.core.plan.document import PlanDocument
from tf1_restore.core.plan.plan import Plan, PlanError
from tf1_restore.operations.streaming.progress import Progress


def print_plan(
    work: Callable[[Progress], Plan], as_json: bool, document: type[PlanDocument] = PlanDocument
) -> int:
    """Does the work, shows the plan that it gives, and gives the exit status.

    A plan with problems is a finding. It always gets the full report, whatever `document` is.
    """
    try:
        with screen.progress_bar("Writing") as progress:
            plan = work(progress)
    except PlanError as error:
        plan = error.plan
    screen.show(PlanDocument(plan) if plan.problems else document(plan), as_json)
    return FINDING if plan.problems else FINE
