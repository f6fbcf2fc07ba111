"""`min_coverage`: a plan that fills too little of the model has a problem."""

from __future__ import annotations

from collections import Counter
from typing import Iterator, Sequence

from tf1_restore.core.index import element_count
from tf1_restore.core.plan.coverage import counting, coverage_of, filled
from tf1_restore.core.plan.rows import (
    Assignment,
    Omission,
    PlanRows,
    Problem,
    ProblemKind,
    Reason,
    reason_text,
)
from tf1_restore.core.spelling import Spelling
from tf1_restore.core.wording import counted, first_few, fold


def too_little_filled(plan: PlanRows, least: float, spell: Spelling) -> Iterator[Problem]:
    """Refuses a plan that fills less than this share of the parameters, or cannot count them."""
    coverage, rows = coverage_of(plan), counting(plan)
    if coverage.share < least:
        message = f"Only {coverage} get a value, and min_coverage asks for {least * 100:g}%:"
        enough = coverage.filled * 100 // (coverage.total or 1) / 100
        fix = (
            "Check the source, the filters and the renames. If this is meant, lower the share, as "
            f"with {spell('min_coverage', f'{enough:g}')}"
        )
        yield Problem(ProblemKind.COVERAGE, message, fix, *_gaps(rows))
    unsized = tuple(
        row.name
        for row in rows
        if isinstance(row, Omission)
        and row.reason != Reason.EXCLUDED
        and min(row.shape, default=0) < 0
    )
    if least and unsized:
        message = f"min_coverage cannot count {first_few(unsized)}, of open shape and not restored."
        fix = "Declare the whole shape, or exclude what is meant to start fresh."
        yield Problem(ProblemKind.COVERAGE, message, fix, unsized)


def _gaps(rows: Sequence[Assignment | Omission]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Gives the variables that lack values, and a line for each reason, the costliest first."""
    names: dict[str, list[str]] = {}
    sizes: Counter[str] = Counter()
    for row in rows:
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
