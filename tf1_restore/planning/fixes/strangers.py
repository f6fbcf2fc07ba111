"""Offers a rename for two sources that have no weight's name in common."""

from __future__ import annotations

from tf1_restore.core.index import Shape
from tf1_restore.core.plan.rows import Problem, ProblemKind
from tf1_restore.core.roles import Role
from tf1_restore.planning.catalog import Catalog
from tf1_restore.planning.findings import Findings
from tf1_restore.planning.fixes.rename_search import RenameSearch
from tf1_restore.planning.options import Options


def renames_for_strangers(before: Catalog, after: Catalog, options: Options) -> Findings:
    """A warning, if just one list of rules fits best."""
    old, new, findings = _weights(before), _weights(after), Findings(options)
    readings = RenameSearch(new, old, ()).best() if old.keys().isdisjoint(new) else []
    if len(readings) == 1:
        fix = f"If they are the same model, add {options.spell('rename', *map(str, readings[0]))}"
        message = "No weight has the same name in both sources."
        findings.warnings.append(Problem(ProblemKind.MISSING, message, fix))
    return findings


def _weights(catalog: Catalog) -> dict[str, Shape]:
    roles = catalog.classified
    return {n: entry.shape for n, entry in catalog.entries.items() if roles[n].role == Role.WEIGHT}
