"""Filters an index where there is no second side to plan against."""

from __future__ import annotations

import logging
from typing import Callable

from tf1_restore.planning.catalog import Catalog
from tf1_restore.planning.findings import Findings
from tf1_restore.planning.options import Options
from tf1_restore.planning.plan import Plan, Problem, require_sound
from tf1_restore.planning.selection import left_out

_log = logging.getLogger("tf1_restore")


def accept(plan: Plan) -> Plan:
    """Raises the plan's problems, and logs its warnings."""
    require_sound(plan)
    for warning in plan.warnings:
        _log.warning("%s", warning)
    return plan


def accept_findings(label: str, findings: Findings) -> None:
    problems, warnings = tuple(findings.problems), tuple(findings.warnings)
    accept(Plan("select", (label,), problems=problems, warnings=warnings))


def select(
    label: str, catalog: Catalog, options: Options, elsewhere: Callable[[], Catalog] | None = None
) -> list[str]:
    """The names that the filters take, in the catalog's order."""
    findings = Findings(options)
    dropped = left_out(catalog, findings, elsewhere=elsewhere)
    names = [name for name in catalog.entries if name not in dropped]
    if catalog.entries and not names and not findings.problems:
        message = f"The filters leave nothing of {label}."
        findings.problems.append(Problem("empty", message, "Widen them."))
    accept_findings(label, findings)
    return names
