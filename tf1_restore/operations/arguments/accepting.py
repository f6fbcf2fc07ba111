"""Turns what planning found into errors and warnings, for a plan or for a plain selection."""

from __future__ import annotations

import logging
from typing import Callable, Mapping

from tf1_restore.core.names import natural_key
from tf1_restore.core.options import FILTERS
from tf1_restore.core.plan.plan import Plan, require_sound
from tf1_restore.core.plan.rows import Action, Problem, ProblemKind
from tf1_restore.operations.arguments.keywords import parse_options
from tf1_restore.operations.arguments.roles import catalog_for_filters
from tf1_restore.planning.catalog import Catalog
from tf1_restore.planning.filters.include_exclude import left_out
from tf1_restore.planning.findings import Findings
from tf1_restore.planning.options import Options
from tf1_restore.storage.source import Source

_log = logging.getLogger("tf1_restore")


def accept(plan: Plan) -> Plan:
    """Raises the plan's problems, and logs its warnings."""
    require_sound(plan)
    for warning in plan.warnings:
        _log.warning("%s", warning)
    return plan


def accept_findings(label: str, findings: Findings) -> None:
    """Does the same for a job that has no plan of its own. `label` names its source."""
    problems, warnings = tuple(findings.problems), tuple(findings.warnings)
    accept(Plan(Action.SELECT, (label,), problems=problems, warnings=warnings))


def select(
    label: str, catalog: Catalog, options: Options, elsewhere: Callable[[], Catalog] | None = None
) -> list[str]:
    """Gives the names that the filters take, in the catalog's order. It is an error if none is.

    `elsewhere` gives a wider catalog, in which an exclude may match instead.
    """
    findings = Findings(options)
    dropped = left_out(catalog, findings, elsewhere=elsewhere)
    names = [name for name in catalog.entries if name not in dropped]
    if catalog.entries and not names and not findings.problems:
        message = f"The filters leave nothing of {label}."
        findings.problems.append(Problem(ProblemKind.EMPTY, message, "Widen them."))
    accept_findings(label, findings)
    return names


def selected_keys(source: Source, filters: Mapping[str, object]) -> list[str]:
    """Gives the source's keys that a call's filter keywords take, in natural order."""
    options = parse_options(filters, FILTERS)
    catalog = catalog_for_filters(source, options)
    return [catalog.keys[name] for name in selected_in_order(source, catalog, options)]


def selected_in_order(source: Source, catalog: Catalog, options: Options) -> list[str]:
    return sorted(select(source.label, catalog, options), key=natural_key)
