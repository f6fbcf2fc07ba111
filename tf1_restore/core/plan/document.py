"""How a plan is shown: as a report that fits one screen, and as a picture."""

from __future__ import annotations

import textwrap
from typing import Iterable, Iterator, Sequence

from tf1_restore.core.index import element_count
from tf1_restore.core.names import bare
from tf1_restore.core.plan.coverage import coverage_of
from tf1_restore.core.plan.rows import (
    Action,
    Assignment,
    Omission,
    PlanRows,
    Problem,
    Reason,
    reason_text,
)
from tf1_restore.core.plan.stored import to_json_data
from tf1_restore.core.roles import TRAINING_STATE
from tf1_restore.core.wording import at_most, counted, fold, printable
from tf1_restore.render.document import (
    Document,
    Leaf,
    Line,
    Outcome,
    Paragraphs,
    Picture,
    Preformatted,
    Section,
    Status,
    Style,
    Tree,
)

_WIDTH = 80
_RESTORED_LINES = 6
_LINES_PER_GROUP = 4
_LINES_PER_GROUP_IN_A_PICTURE = 8
_MAX_GROUPS = 6
_MAX_PAIRS = 40

_NO_SOURCE = "Nothing to restore: no source was given."
_SKIPPED = Outcome("skipped", Status.IDLE)
_NOT_FILLED = {
    Reason.MISSING: Outcome("missing", Status.BAD),
    Reason.MISMATCH: Outcome("mismatched", Status.BAD),
    Reason.UNDECIDED: Outcome("undecided", Status.BAD),
}


class PlanDocument(Document):
    """Shows a plan with its problems first, and with long lists of names folded by scope."""

    def __init__(self, plan: PlanRows) -> None:
        self.plan = plan

    def body(self) -> Iterator[Line]:
        plan = self.plan
        if not plan.sources:
            yield Line(_NO_SOURCE)
        elif plan.action == Action.SELECT:
            yield from (Line(text) for each in plan.problems for text in str(each).split("\n"))
        else:
            stopped = f"{counted(len(plan.problems), 'problem')}, so nothing is changed:"
            yield from _problem_lines(Line(stopped, Style.BAD), plan.problems)
            warned = f"{counted(len(plan.warnings), 'warning')}:"
            yield from _problem_lines(Line(warned, Style.WARNING), plan.warnings)
            yield from map(Line, _sources_and_rules(plan))
            yield Line(headline(plan), Style.HEADING)
            yield from map(Line, _outcomes(plan))

    def data(self) -> object:
        return to_json_data(self.plan)

    def picture(self) -> Picture:
        plan = self.plan
        if not plan.sources:
            return Picture(_NO_SOURCE, [])
        leaves = [(row.role, _assignment_leaf(plan, row)) for row in plan.assignments]
        leaves += [(row.role, _omission_leaf(row)) for row in plan.omissions]
        parameters = [leaf for role, leaf in leaves if role not in TRAINING_STATE]
        state = [leaf for role, leaf in leaves if role in TRAINING_STATE]
        unused = [
            "\n  ".join([f"{reason} ({len(keys):,}):", *fold(keys, _LINES_PER_GROUP_IN_A_PICTURE)])
            for reason, keys in _by_label((reason_text(r), r.key) for r in plan.leftovers).items()
        ]
        problems, warnings = list(map(str, plan.problems)), list(map(str, plan.warnings))
        return Picture(
            headline(plan),
            [
                Section("", Paragraphs(list(_sources_and_rules(plan)))),
                Section("Problems, so nothing is changed", Preformatted(problems)),
                Section("Warnings", Preformatted(warnings)),
                Section("Parameters", Tree(parameters)),
                Section("Training state", Tree(state, collapsed=True)),
                Section("Unused in the source", Preformatted(unused)),
                Section("Notes", Paragraphs(plan.notes)),
            ],
        )


def headline(plan: PlanRows) -> str:
    taken = len(plan.assignments)
    if plan.action == Action.WRITE:
        return f"Writes {counted(taken, 'tensor')}"
    return (
        f"{'Matches' if plan.problems else 'Restores'} {taken:,} of "
        f"{counted(taken + len(plan.omissions), 'variable')}, {coverage_of(plan)}"
    )


def _problem_lines(heading: Line, problems: Sequence[Problem]) -> Iterator[Line]:
    if not problems:
        return
    yield heading
    for problem in problems:
        first, *rest = str(problem).split("\n")
        yield Line(f"- {first}")
        yield from (Line(f"  {text}") for text in rest)
    yield Line()


def _sources_and_rules(plan: PlanRows) -> Iterator[str]:
    if len(plan.sources) == 1:
        yield f"{plan.action.capitalize()} from {plan.sources[0]}"
    else:
        yield f"{plan.action.capitalize()} from these sources:"
        for number, source in enumerate(plan.sources):
            taken = sum(row.source == number for row in plan.assignments)
            yield f"  {number + 1}. {source} ({counted(taken, 'variable')})"
    yield from (f"  {rule}" for rule in plan.rules)


def _outcomes(plan: PlanRows) -> Iterator[str]:
    """Gives the lines under the headline, which say what becomes of each name."""
    yield from (f"  {line}" for line in fold(plan.restored, _RESTORED_LINES))
    yield from _pairs(plan)
    changed = [(change, row.name) for row in plan.assignments for change in _changes(row)]
    yield from _groups("Changed on the way", changed, len({name for _, name in changed}))
    skipped = [(reason_text(row), row.name) for row in plan.omissions]
    yield from _groups("Skipped", skipped, len(skipped))
    unused = [(reason_text(row), row.key) for row in plan.leftovers]
    yield from _groups("Unused in the source", unused, len(unused))
    for note in plan.notes:
        yield from textwrap.wrap(
            f"Note: {printable(note)}",
            _WIDTH,
            subsequent_indent="  ",
            break_long_words=False,
            break_on_hyphens=False,
        )


def _pairs(plan: PlanRows) -> Iterator[str]:
    """Lists the pairs that `pair_by` made. Those that the names would have made too come last."""
    rows = sorted((r for r in plan.assignments if r.why), key=lambda r: bare(r.key) == r.name)
    if rows:
        yield f"Pairs: {len(rows):,}"
        pairs = [f"{' and '.join(map(bare, row.keys))} -> {row.name} ({row.why})" for row in rows]
        hint = "; to_mapping() and --write_mapping list them all"
        yield from (f"  {line}" for line in at_most(pairs, _MAX_PAIRS, hint))


def _changes(row: Assignment) -> Iterator[str]:
    """Says in words how a value changes on its way."""
    if row.seeded_from:
        yield "seeded from its weight"
    if row.dtype != row.source_dtype:
        yield f"cast from {row.source_dtype} to {row.dtype}"
    yield from (step.summary for step in row.steps if step.summary)


def _groups(title: str, labelled_names: Sequence[tuple[str, str]], count: int) -> Iterator[str]:
    """Lists names under a title, grouped by their labels. An empty list gives no lines."""
    groups = _by_label((label, bare(name)) for label, name in labelled_names)
    if groups:
        yield f"{title}: {count:,}"
    for label, names in list(groups.items())[:_MAX_GROUPS]:
        heading = f"  {label} ({len(names):,}):"
        folded = fold(names, _LINES_PER_GROUP)
        one_line = f"{heading} {', '.join(folded)}"
        if len(one_line) <= _WIDTH:
            yield one_line
        else:
            yield heading
            yield from (f"    {line}" for line in folded)
    if len(groups) > _MAX_GROUPS:
        more = counted(len(groups) - _MAX_GROUPS, "more kind")
        yield f"  and {more}; the plan's JSON has them all"


def _by_label(labelled_names: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for label, name in labelled_names:
        groups.setdefault(label, []).append(name)
    return groups


def _assignment_leaf(plan: PlanRows, row: Assignment) -> Leaf:
    origin = [f"source {row.source + 1}"] if len(plan.sources) > 1 else []
    if list(map(bare, row.keys)) != [row.name]:
        origin += map(bare, row.keys)
    remarks = [f"from {', '.join(origin)}"] if origin else []
    remarks += _changes(row)
    if not row.verbatim:
        outcome = Outcome("converted", Status.ALTERED)
    elif plan.action == Action.WRITE:
        outcome = Outcome("written", Status.GOOD)
    else:
        outcome = Outcome("matched" if plan.problems else "restored", Status.GOOD)
    return Leaf(row.name, element_count(row.shape), outcome, "; ".join(remarks))


def _omission_leaf(row: Omission) -> Leaf:
    outcome = _NOT_FILLED.get(row.reason, _SKIPPED)
    return Leaf(row.name, element_count(row.shape), outcome, reason_text(row))
