"""Prints a plan so that it fits one screen: problems first, siblings folded."""

from __future__ import annotations

import textwrap
from typing import Iterable, Iterator, Sequence

from tf1_restore.planning.index import element_count
from tf1_restore.planning.plan import Assignment, Omission, Plan, Problem
from tf1_restore.planning.roles import TRAINING_STATE
from tf1_restore.planning.text import bare, counted, fold, printable

_WIDTH = 80
_LINES_PER_GROUP = 4
_GROUPS = 6


def report(plan: Plan) -> str:
    if not plan.sources:
        return "Nothing to restore: no source was given."
    if plan._action == "select":
        return "\n".join(map(str, plan.problems))
    lines = [
        *_problems("problem", plan.problems, ", so nothing is changed"),
        *_problems("warning", plan.warnings, ""),
        *(printable(line) for line in _body(plan)),
    ]
    return "\n".join(lines)


def _problems(noun: str, problems: Sequence[Problem], consequence: str) -> Iterator[str]:
    if problems:
        yield f"{counted(len(problems), noun)}{consequence}:"
        for problem in problems:
            yield "- " + str(problem).replace("\n", "\n  ")
        yield ""


def _body(plan: Plan) -> Iterator[str]:
    several = len(plan.sources) > 1
    yield f"{plan._action.capitalize()} from {'these sources:' if several else plan.sources[0]}"
    for number, source in enumerate(plan.sources if several else ()):
        taken = sum(assignment.source == number for assignment in plan._assignments)
        yield f"  {number + 1}. {source} ({counted(taken, 'variable')})"
    yield from (f"  {rule}" for rule in plan._rules)
    yield _headline(plan)
    yield from (f"  {line}" for line in fold(plan.restored, _LINES_PER_GROUP + 2))
    changes = [(change, item.name) for item in plan._assignments for change in _changes(item)]
    yield from _grouped("Changed on the way", changes, len({name for _, name in changes}))
    skipped = [(item.reason, item.name) for item in plan._omissions]
    yield from _grouped("Skipped", skipped, len(skipped))
    unused = [(item.reason, item.key) for item in plan._leftovers]
    yield from _grouped("Unused in the source", unused, len(unused))
    for note in plan.notes:
        yield from textwrap.wrap(
            f"Note: {printable(note)}",
            _WIDTH,
            subsequent_indent="  ",
            break_long_words=False,
            break_on_hyphens=False,
        )


def _headline(plan: Plan) -> str:
    taken = len(plan._assignments)
    if plan._action == "write":
        return f"Writes {counted(taken, 'tensor')}"
    restored = sum(_filled(item) for item in plan._assignments if item.role not in TRAINING_STATE)
    total = _parameters(plan._assignments) + _parameters(plan._omissions)
    # Rounded down, so that 100% means all.
    share = f" ({restored * 1000 // total / 10:g}%)" if total else ""
    return (
        f"{'Matches' if plan.problems else 'Restores'} {taken:,} of "
        f"{counted(taken + len(plan._omissions), 'variable')}, "
        f"{restored:,} of {total:,} parameters{share}"
    )


def _parameters(variables: Iterable[Assignment | Omission]) -> int:
    return sum(element_count(item.shape) for item in variables if item.role not in TRAINING_STATE)


def _filled(assignment: Assignment) -> int:
    """How many elements come from the source."""
    sizes = dict(enumerate(assignment.shape))
    for step in assignment.steps:
        lengths = [run[-1] for run in step.runs if run]
        covered = (
            zip(step.axes, [sum(lengths)]) if step.kind == "vocabulary" else enumerate(lengths)
        )
        for axis, length in covered:
            sizes[axis] = min(sizes.get(axis, 1), length)
    return element_count(tuple(sizes.values()))


def _changes(assignment: Assignment) -> Iterator[str]:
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
