"""Prints a plan so that it fits one screen: problems first, siblings folded."""

from __future__ import annotations

import enum
import textwrap
from typing import Iterator, NamedTuple, Sequence

from tf1_restore.core.names import bare
from tf1_restore.core.plan.coverage import coverage_of
from tf1_restore.core.plan.rows import (
    Action,
    Assignment,
    PlanRows,
    Problem,
    reason_text,
)
from tf1_restore.core.wording import counted, fold, printable

_WIDTH = 80
_LINES_PER_GROUP = 4
_GROUPS = 6
_PAIRS = 40


class Emphasis(enum.Enum):
    PROBLEM = enum.auto()
    WARNING = enum.auto()
    HEADLINE = enum.auto()


class Line(NamedTuple):
    text: str
    emphasis: Emphasis | None = None


def report(plan: PlanRows) -> Iterator[Line]:
    if not plan.sources:
        yield Line("Nothing to restore: no source was given.")
    elif plan.action == Action.SELECT:
        yield from (Line(str(problem)) for problem in plan.problems)
    else:
        stopped = f"{counted(len(plan.problems), 'problem')}, so nothing is changed:"
        yield from _problems(Line(stopped, Emphasis.PROBLEM), plan.problems)
        warned = f"{counted(len(plan.warnings), 'warning')}:"
        yield from _problems(Line(warned, Emphasis.WARNING), plan.warnings)
        yield from (Line(printable(text)) for text in origin_lines(plan))
        yield Line(headline(plan), Emphasis.HEADLINE)
        yield from (Line(printable(text)) for text in _outcomes(plan))


def _problems(heading: Line, problems: Sequence[Problem]) -> Iterator[Line]:
    if problems:
        yield heading
        yield from (Line("- " + str(problem).replace("\n", "\n  ")) for problem in problems)
        yield Line("")


def origin_lines(plan: PlanRows) -> Iterator[str]:
    several = len(plan.sources) > 1
    yield f"{plan.action.capitalize()} from {'these sources:' if several else plan.sources[0]}"
    for number, source in enumerate(plan.sources if several else ()):
        taken = sum(assignment.source == number for assignment in plan.assignments)
        yield f"  {number + 1}. {source} ({counted(taken, 'variable')})"
    yield from (f"  {rule}" for rule in plan.rules)


def _outcomes(plan: PlanRows) -> Iterator[str]:
    yield from (f"  {line}" for line in fold(plan.restored, _LINES_PER_GROUP + 2))
    yield from _pairs(plan)
    changed = [(change, item.name) for item in plan.assignments for change in changes(item)]
    yield from _grouped("Changed on the way", changed, len({name for _, name in changed}))
    skipped = [(reason_text(item), item.name) for item in plan.omissions]
    yield from _grouped("Skipped", skipped, len(skipped))
    unused = [(reason_text(item), item.key) for item in plan.leftovers]
    yield from _grouped("Unused in the source", unused, len(unused))
    for note in plan.notes:
        yield from textwrap.wrap(
            f"Note: {printable(note)}",
            _WIDTH,
            subsequent_indent="  ",
            break_long_words=False,
            break_on_hyphens=False,
        )


def _pairs(plan: PlanRows) -> Iterator[str]:
    # A pair that the names would have made too is of less interest.
    rows = [row for row in plan.assignments if row.why]
    rows.sort(key=lambda row: bare(row.key) == row.name)
    if rows:
        yield f"Pairs: {len(rows):,}"
    yield from (f"  {bare(row.key)} -> {row.name} ({row.why})" for row in rows[:_PAIRS])
    if rows[_PAIRS:]:
        yield f"  and {len(rows) - _PAIRS:,} more; to_mapping() and --write_mapping list them all"


def headline(plan: PlanRows) -> str:
    taken = len(plan.assignments)
    if plan.action == Action.WRITE:
        return f"Writes {counted(taken, 'tensor')}"
    return (
        f"{'Matches' if plan.problems else 'Restores'} {taken:,} of "
        f"{counted(taken + len(plan.omissions), 'variable')}, {coverage_of(plan)}"
    )


def changes(assignment: Assignment) -> Iterator[str]:
    if assignment.seeded_from:
        yield "seeded from its weight"
    if assignment.dtype != assignment.source_dtype:
        yield f"cast from {assignment.source_dtype} to {assignment.dtype}"
    yield from (step.summary for step in assignment.steps)


def _grouped(title: str, labelled_names: Sequence[tuple[str, str]], count: int) -> Iterator[str]:
    groups: dict[str, list[str]] = {}
    for label, name in labelled_names:
        groups.setdefault(label, []).append(bare(name))
    if groups:
        yield f"{title}: {count:,}"
    for label, names in list(groups.items())[:_GROUPS]:
        heading = f"  {label} ({len(names):,}):"
        folded = fold(names, _LINES_PER_GROUP)
        one_line = f"{heading} {', '.join(folded)}"
        if len(one_line) <= _WIDTH:
            yield one_line
        else:
            yield heading
            yield from (f"    {line}" for line in folded)
    if len(groups) > _GROUPS:
        yield f"  and {counted(len(groups) - _GROUPS, 'more kind')}; the plan's JSON has them all"
