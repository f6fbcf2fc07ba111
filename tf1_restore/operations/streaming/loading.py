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


def keys_of(group: Group) -> list[str]:
    """Gives the tensor that the group takes, and any that are joined to it or added."""
    return list(dict.fromkeys(key for item in group for key in item.keys))


def size_of(sources: Sequence[Source], group: Group) -> int:
    return sources[group[0].source].byte_size(group[0].key)


def loaded(
    sources: Sequence[Source], groups: Sequence[Group], fresh: Mapping[str, np.ndarray]
) -> Iterator[tuple[str, np.ndarray]]:
    """Gives each assignment's name with its converted value, in any order.

    `fresh` has the own values of the variables that keep some.
    """
    fetched: dict[int, dict[str, np.ndarray]] = {}  # by group
    for position, source in enumerate(sources):
        own = {n: keys_of(g) for n, g in enumerate(groups) if g[0].source == position}
        if own and source.in_memory:
            values = iter(source.read_many([key for keys in own.values() for key in keys]))
            fetched.update({n: dict(zip(keys, values)) for n, keys in own.items()})

    def load(number: int) -> list[tuple[str, np.ndarray]]:
        group = groups[number]
        source = sources[group[0].source]
        stored = fetched.pop(number, None) or {key: source.read(key) for key in keys_of(group)}
        for key, raw in stored.items():
            if raw.shape != source.index[key].shape:
                raise Error(f"{key} has changed its shape to {list(raw.shape)} since the plan.")
        return [
            (item.name, convert(stored, item, fresh.get(item.seeded_from or item.name)))
            for item in group
        ]

    reads = [[(sources[group[0].source], key) for key in keys_of(group)] for group in groups]
    for _, converted in run_reads(load, reads):
        yield from converted
