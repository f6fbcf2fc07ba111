"""Reads the values of a plan's assignments, each tensor once, and converts them."""

from __future__ import annotations

from typing import Iterator, Mapping, Sequence

import numpy as np

from tf1_restore.core.errors import Error
from tf1_restore.core.plan.rows import Assignment
from tf1_restore.operations.streaming.converting import convert, keeps_some
from tf1_restore.operations.streaming.scheduling import run_reads
from tf1_restore.storage.source import Source

# The assignments that take one tensor of one source.
Group = Sequence[Assignment]


def grouped(assignments: Sequence[Assignment]) -> list[Group]:
    """Groups the assignments by the tensor that they take, so that each is read once."""
    groups: dict[tuple[int, str], list[Assignment]] = {}
    for assignment in assignments:
        groups.setdefault((assignment.source, assignment.key), []).append(assignment)
    return list(groups.values())


def keeping_some(assignments: Sequence[Assignment]) -> list[Assignment]:
    """Gives the assignments that keep some of the variable's own values."""
    return [item for item in assignments if not item.seeded_from and keeps_some(item)]


def size_of(sources: Sequence[Source], group: Group) -> int:
    return sources[group[0].source].byte_size(group[0].key)


def loaded(
    sources: Sequence[Source], groups: Sequence[Group], fresh: Mapping[str, np.ndarray]
) -> Iterator[tuple[str, np.ndarray]]:
    """Gives each assignment's name with its converted value, in any order.

    `fresh` has the own values of the variables that keep some.
    """
    fetched: dict[tuple[int, str], np.ndarray] = {}
    for number, source in enumerate(sources):
        keys = [group[0].key for group in groups if group[0].source == number]
        if keys and source.in_memory:
            fetched.update(zip(((number, key) for key in keys), source.read_many(keys)))

    def load(number: int) -> list[tuple[str, np.ndarray]]:
        group = groups[number]
        source, key = sources[group[0].source], group[0].key
        raw = fetched.pop((group[0].source, key)) if source.in_memory else source.read(key)
        if raw.shape != source.index[key].shape:
            raise Error(f"{key} has changed its shape to {list(raw.shape)} since the plan.")
        return [
            (item.name, convert(raw, item, fresh.get(item.seeded_from or item.name)))
            for item in group
        ]

    for _, values in run_reads(load, [[(sources[g[0].source], g[0].key)] for g in groups]):
        yield from values
