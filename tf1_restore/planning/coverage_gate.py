"""`min_coverage`: a plan that fills too little of the model has a problem."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from typing import Sequence

from tf1_restore.core.index import Index, element_count
from tf1_restore.core.plan.coverage import PARAMETERS, Coverage, counting, coverage_of, filled
from tf1_restore.core.plan.plan import Plan
from tf1_restore.core.plan.rows import Omission, Problem, ProblemKind, reason_text
from tf1_restore.core.wording import counted, first_few, fold
from tf1_restore.planning.options import Options
from tf1_restore.planning.roles.classify import classify


def gated(plan: Plan, options: Sequence[Options], everything: Index) -> Plan:
    """The gate is on the whole plan, whichever source sets it.

    `everything` has the graph's variables, if the caller listed only some.
    """
    least = max(each.settings["min_coverage"] or 0 for each in options)
    if not least or plan.problems:
        return plan
    coverage, asked = coverage_of(plan), f"min_coverage asks for {least * 100:g}%"
    if coverage.share < least:
        message = f"Only {coverage} get a value, and {asked}:"
        fix = "Check the source, the filters and the renames. If this is meant, lower the share."
        names, details = _gaps(plan)
        return replace(
            plan, problems=(Problem(ProblemKind.COVERAGE, message, fix, names, details),)
        )
    warnings = list(plan.warnings)
    in_graph = (n for n, each in classify(everything).items() if each.role in PARAMETERS)
    whole = Coverage(coverage.filled, sum(element_count(everything[n].shape) for n in in_graph))
    if whole.total and whole.share < least:
        message = f"{asked} of the listed variables alone. Of the graph, {whole} get a value."
        fix = "To gate on the whole graph, choose the variables with include and exclude."
        warnings.append(Problem(ProblemKind.COVERAGE, message, fix))
    unsized = tuple(
        row.name for row in counting(plan) if not filled(row) and min(row.shape, default=0) < 0
    )
    if unsized:
        message = f"min_coverage cannot count {first_few(unsized)}, of open shape and not restored."
        fix = "Declare the whole shape, or check that nothing there should be restored."
        warnings.append(Problem(ProblemKind.COVERAGE, message, fix, unsized))
    return replace(plan, warnings=tuple(warnings))


def _gaps(plan: Plan) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The variables that lack values, and a line for each reason, the costliest first."""
    names: dict[str, list[str]] = {}
    sizes: Counter[str] = Counter()
    for row in counting(plan):
        reason = reason_text(row) if isinstance(row, Omission) else "filled in part"
        size = element_count(row.shape) - filled(row)
        if size:
            names.setdefault(reason, []).append(row.name)
            sizes[reason] += size
    details = tuple(
        f"{reason}: {counted(size, 'parameter')} in {', '.join(fold(names[reason], 3))}"
        for reason, size in sizes.most_common()
    )
    return tuple(name for group in names.values() for name in group), details
