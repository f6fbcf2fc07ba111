"""A plan as a picture."""

from __future__ import annotations

from tf1_restore.core.index import element_count
from tf1_restore.core.names import bare
from tf1_restore.core.pictures.page import Look, paragraphs, passages, picture, section
from tf1_restore.core.pictures.scope_tree import Leaf, Outcome, scope_tree
from tf1_restore.core.plan.as_text import changes, headline, origin_lines
from tf1_restore.core.plan.rows import (
    Action,
    Assignment,
    Omission,
    PlanRows,
    Reason,
    reason_text,
)
from tf1_restore.core.roles import TRAINING_STATE
from tf1_restore.core.wording import fold

_SKIPPED = Outcome("skipped", Look.IDLE)
_UNMET = {
    Reason.MISSING: Outcome("missing", Look.BAD),
    Reason.MISMATCH: Outcome("mismatched", Look.BAD),
    Reason.UNDECIDED: Outcome("undecided", Look.BAD),
}
_UNUSED_LINES = 8


def rows_to_html(plan: PlanRows) -> str:
    if not plan.sources:
        return picture("Nothing to restore: no source was given.")
    leaves = [(row.role, _taken(plan, row)) for row in plan.assignments]
    leaves += [(row.role, _skipped(row)) for row in plan.omissions]
    unused: dict[str, list[str]] = {}
    for row in plan.leftovers:
        unused.setdefault(reason_text(row), []).append(row.key)
    left = (
        "\n  ".join([f"{reason} ({len(keys):,}):", *fold(keys, _UNUSED_LINES)])
        for reason, keys in unused.items()
    )
    state = (leaf for role, leaf in leaves if role in TRAINING_STATE)
    return picture(
        headline(plan),
        paragraphs(origin_lines(plan)),
        passages("Problems, so nothing is changed", plan.problems),
        passages("Warnings", plan.warnings),
        section("Parameters", scope_tree(x for role, x in leaves if role not in TRAINING_STATE)),
        section("Training state", scope_tree(state, opened=False)),
        passages("Unused in the source", left),
        section("Notes", paragraphs(plan.notes)),
    )


def _taken(plan: PlanRows, row: Assignment) -> Leaf:
    origin = [f"source {row.source + 1}"] if len(plan.sources) > 1 else []
    if bare(row.key) != row.name:
        origin.append(bare(row.key))
    remarks = [f"from {', '.join(origin)}"] if origin else []
    remarks += changes(row)
    word = "written" if plan.action == Action.WRITE else "matched" if plan.problems else "restored"
    outcome = Outcome(word, Look.GOOD) if row.verbatim else Outcome("converted", Look.ALTERED)
    return Leaf(row.name, element_count(row.shape), outcome, "; ".join(remarks))


def _skipped(row: Omission) -> Leaf:
    outcome = _UNMET.get(row.reason, _SKIPPED)
    return Leaf(row.name, element_count(row.shape), outcome, reason_text(row))
