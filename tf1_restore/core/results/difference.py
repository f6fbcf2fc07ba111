"""What `diff` gives, and its rows and totals for people."""

from __future__ import annotations

import math
from dataclasses import dataclass, fields
from typing import Callable, Iterable, Mapping, NamedTuple, Sequence

from tf1_restore.core.index import Shape
from tf1_restore.core.names import natural_key, scope_of
from tf1_restore.core.pictures.chart import Point, chart
from tf1_restore.core.pictures.page import Look, picture, section
from tf1_restore.core.pictures.scope_tree import Leaf, Outcome, scope_tree
from tf1_restore.core.roles import TRAINING_STATE, Role
from tf1_restore.core.wording import shape_text

_LOOKS = {
    "added": Look.NEW,
    "removed": Look.BAD,
    "reshaped": Look.BAD,
    "changed": Look.ALTERED,
    "same": Look.GOOD,
    "fresh": Look.IDLE,
}


@dataclass(frozen=True)
class Reshaped:
    """A tensor whose shape differs between two sources.

    Attributes:
        name: The tensor's name.
        old_shape: Its shape in the first source.
        new_shape: Its shape in the second.

    Example:
        >>> tr.diff({"w": [1.0]}, {"w": [1.0, 2.0]}).reshaped
        (Reshaped(name='w', old_shape=(1,), new_shape=(2,)),)
    """

    name: str
    old_shape: Shape
    new_shape: Shape


@dataclass(frozen=True)
class Changed:
    """A tensor whose values differ by more than the tolerance, or whose dtype differs.

    Attributes:
        name: The tensor's name.
        old_dtype: Its dtype in the first source.
        new_dtype: Its dtype in the second.
        count: How many elements differ.
        elements: How many it has.
        max_change: The largest change, or None unless both sides are numbers.
        relative_change: The norm of the change over the norm of the old values, or likewise None.

    Example:
        >>> changed = tr.diff({"w": [1.0, 2.0]}, {"w": [1.0, 2.5]}).changed[0]
        >>> changed.count, changed.elements, changed.max_change
        (1, 2, 0.5)
    """

    name: str
    old_dtype: str
    new_dtype: str
    count: int
    elements: int
    max_change: float | None
    relative_change: float | None


class Measure(NamedTuple):
    """What a diff has learnt of any tensor, changed or not."""

    role: Role
    elements: int
    # The norms of the old values and of the change, for floats that both sides have.
    base: float = 0.0
    moved: float = 0.0


@dataclass(frozen=True, repr=False)
class Difference:
    """What `diff` gives. It is true if anything differs.

    Names are the second source's, where it has them.

    Attributes:
        added: The names that only the second source has.
        removed: The names that only the first has.
        reshaped: A `Reshaped` for each tensor with another shape.
        changed: A `Changed` for each tensor with other values or another dtype.
        same: The names of the tensors that do not differ.
        fresh: Against a record, the names that the restore gave no value, which are not compared.

    Example:
        >>> difference = tr.diff({"a": 1, "b": 2}, {"b": 2, "c": 3})
        >>> difference.added, difference.removed, difference.same
        (('c',), ('a',), ('b',))
    """

    added: tuple[str, ...]
    removed: tuple[str, ...]
    reshaped: tuple[Reshaped, ...]
    changed: tuple[Changed, ...]
    same: tuple[str, ...]
    fresh: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.added or self.removed or self.reshaped or self.changed)

    def __repr__(self) -> str:
        return f"<Difference: {tally(self) or 'no tensors'}>"

    def _repr_html_(self) -> str:
        main, state = apart_from_state(rows_of(self))
        layers = [
            Point(each.scope, each.relative_change, *_verdict(each))
            for each in scope_changes(main, scope_of)
        ]
        return picture(
            headline(self),
            section("Parameters", scope_tree(map(_leaf, main))),
            section("Relative change by layer", chart(layers)),
            section("Training state", scope_tree(map(_leaf, state), opened=False)),
        )


class Row(NamedTuple):
    name: str
    kind: str  # the field of `Difference` that lists it
    detail: str
    measure: Measure

    @property
    def differs(self) -> bool:
        return self.kind not in ("same", "fresh")


@dataclass(frozen=True)
class ScopeChange:
    scope: str
    differ: int
    tensors: int
    relative_change: float  # of all its floats together, those that did not move included


def with_measures(difference: Difference, measures: Mapping[str, Measure]) -> Difference:
    """They are no field, so that they stay out of its JSON and of comparisons."""
    vars(difference)["_measures"] = measures
    return difference


def rows_of(difference: Difference) -> list[Row]:
    measures, unknown = vars(difference).get("_measures", {}), Measure(Role.WEIGHT, 0)
    listed = [(each.name, "changed", _size(each)) for each in difference.changed]
    listed += [
        (each.name, "reshaped", f"{shape_text(each.old_shape)} to {shape_text(each.new_shape)}")
        for each in difference.reshaped
    ]
    for kind in ("added", "removed", "same", "fresh"):
        listed += [(name, kind, "") for name in getattr(difference, kind)]
    listed.sort(key=lambda row: natural_key(row[0]))
    return [Row(*row, measures.get(row[0], unknown)) for row in listed]


def _size(change: Changed) -> str:
    parts = [f"{change.count:,} of {change.elements:,}"]
    if change.max_change is not None and change.relative_change is not None:
        from_zero = math.isinf(change.relative_change) and math.isfinite(change.max_change)
        relative = "from all zeros" if from_zero else f"relative {change.relative_change:.3g}"
        parts = [f"max {change.max_change:.3g}", relative]
    if change.old_dtype != change.new_dtype:
        parts.insert(0, f"{change.old_dtype} to {change.new_dtype}")
    return ", ".join(parts)


def apart_from_state(rows: Sequence[Row]) -> tuple[Sequence[Row], Sequence[Row]]:
    """The rows that matter, and the training state. Where there is nothing else, that matters."""
    main = [row for row in rows if row.measure.role not in TRAINING_STATE]
    state = [row for row in rows if row.measure.role in TRAINING_STATE]
    return (main, state) if main else (state, [])


def relative_change(moved: float, base: float) -> float:
    if math.isnan(moved):
        return math.nan
    return moved / base if base else math.inf if moved else 0.0


def scope_changes(rows: Iterable[Row], scope: Callable[[str], str]) -> list[ScopeChange]:
    groups: dict[str, list[Row]] = {}
    for row in rows:
        if row.kind != "fresh":
            groups.setdefault(scope(row.name), []).append(row)
    changes = []
    for name, group in groups.items():
        moved = base = 0.0
        for measure in (row.measure for row in group):
            moved = math.hypot(moved, measure.moved)
            # A mask that holds an infinity would hide its neighbours' change.
            base = math.hypot(base, measure.base) if math.isfinite(measure.base) else base
        differ = sum(row.differs for row in group)
        changes.append(ScopeChange(name, differ, len(group), relative_change(moved, base)))
    return changes


def tally(difference: Difference) -> str:
    counts = {each.name: len(getattr(difference, each.name)) for each in fields(difference)}
    words = {"fresh": "not restored and so not compared"}
    return ", ".join(f"{n:,} {words.get(kind, kind)}" for kind, n in counts.items() if n)


def headline(difference: Difference) -> str:
    return ("" if difference else "No difference: ") + tally(difference)


def _leaf(row: Row) -> Leaf:
    return Leaf(row.name, row.measure.elements, Outcome(row.kind, _LOOKS[row.kind]), row.detail)


def _verdict(change: ScopeChange) -> tuple[Look, str]:
    if change.differ:
        return Look.ALTERED, f"{change.differ:,} of {change.tensors:,} differ"
    return Look.GOOD, "same"
