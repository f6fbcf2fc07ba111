"""Joins what each of several sources does into one plan. A restore and a rewrite share it."""

from __future__ import annotations

from typing import Iterable, Iterator, Mapping, Sequence

from tf1_restore.core.plan.rows import Assignment, Leftover, Problem, ProblemKind, Reason
from tf1_restore.core.wording import counted
from tf1_restore.planning.indexed_source import IndexedSource


def numbered(lines_by_source: Sequence[Sequence[str]]) -> tuple[str, ...]:
    """Joins the lines of all sources. If there are several, each line says whose it is."""
    several = len(lines_by_source) > 1
    return tuple(
        f"source {number}: {line}" if several else line
        for number, lines in enumerate(lines_by_source, 1)
        for line in lines
    )


def unused_once(
    leftovers: Iterable[Leftover],
    assignments: Iterable[Assignment],
    sources: Sequence[IndexedSource],
) -> tuple[Leftover, ...]:
    """Lists each unused tensor once, although its source may be listed in several parts.

    A tensor that any of those parts takes is not unused.
    """
    firsts = _first_positions(sources)
    taken = {(firsts[row.source], key) for row in assignments for key in row.keys}
    unused: dict[tuple[int, str], Leftover] = {}
    for row in leftovers:
        tensor = firsts[row.source], row.key
        # Any other reason says more than "not in the model".
        is_news = tensor not in unused or unused[tensor].reason == Reason.NOT_IN_MODEL
        if is_news and tensor not in taken:
            unused[tensor] = row
    return tuple(unused.values())


def double_claims(
    claims: Mapping[str, Sequence[Assignment]], sources: Sequence[IndexedSource]
) -> Iterator[Problem]:
    """Refuses the names to which more than one source would give a value."""
    contested = {name: rows for name, rows in claims.items() if len(rows) > 1}
    if not contested:
        return
    details = tuple(
        f"{name}: sources {' and '.join(str(row.source + 1) for row in rows)}"
        for name, rows in contested.items()
    )
    message = f"{counted(len(contested), 'variable', 'is', 'are')} claimed by several sources:"
    fix = "Give each source an include or an exclude, so that only one supplies each variable."
    firsts = _first_positions(sources)
    one, other = (row.source for row in next(iter(contested.values()))[:2])
    if firsts[one] == firsts[other]:
        fix = f"Sources {one + 1} and {other + 1} are the same, so one may be enough.\n{fix}"
    yield Problem(ProblemKind.CONFLICT, message, fix, tuple(contested), details)


def _first_positions(sources: Sequence[IndexedSource]) -> list[int]:
    """Gives, for each part, the position at which its source is first listed."""
    repeats = (source.options.repeats for source in sources)
    return [number if first is None else first for number, first in enumerate(repeats)]
