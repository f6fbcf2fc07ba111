"""What `diff` gives, and how it is shown."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import Callable, Iterable, Iterator, Mapping, NamedTuple, Sequence

from tf1_restore.core.index import Shape
from tf1_restore.core.names import natural_key, scope_at, scope_of
from tf1_restore.core.roles import TRAINING_STATE, Role
from tf1_restore.core.string_enum import StringEnum
from tf1_restore.core.wording import shape_text
from tf1_restore.render import json
from tf1_restore.render.document import (
    Bar,
    Chart,
    Column,
    Document,
    Leaf,
    Line,
    Outcome,
    Picture,
    Point,
    Row,
    Section,
    Status,
    Style,
    Table,
    Tree,
)

_MAX_SCOPES = 24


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
    """What the totals of a scope need to know about a tensor, whether it changed or not."""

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
        measures: Each tensor's role, size and norms. This is for the reports, is not in the JSON,
            and may change.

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
    measures: Mapping[str, Measure] = field(default_factory=dict, compare=False, repr=False)

    def __bool__(self) -> bool:
        return bool(self.added or self.removed or self.reshaped or self.changed)

    def __repr__(self) -> str:
        return f"<Difference: {_tally(self) or 'no tensors'}>"

    def _repr_html_(self) -> str:
        from tf1_restore.render import html

        return html.fragment(DifferenceDocument(self).picture())


def relative_change(moved: float, base: float) -> float:
    """Divides the norm of a change by that of the old values. Any change from zero is infinite."""
    if math.isnan(moved):
        return math.nan
    if base:
        return moved / base
    return math.inf if moved else 0.0


class _Kind(StringEnum):
    """How a tensor compared. Each value is the field of `Difference` that lists such tensors."""

    ADDED = "added"
    REMOVED = "removed"
    RESHAPED = "reshaped"
    CHANGED = "changed"
    SAME = "same"
    FRESH = "fresh"


_STYLES = {
    _Kind.ADDED: Style.GOOD,
    _Kind.REMOVED: Style.BAD,
    _Kind.RESHAPED: Style.NOTABLE,
    _Kind.CHANGED: Style.WARNING,
}
_STATUSES = {
    _Kind.ADDED: Status.NEW,
    _Kind.REMOVED: Status.BAD,
    _Kind.RESHAPED: Status.BAD,
    _Kind.CHANGED: Status.ALTERED,
    _Kind.SAME: Status.GOOD,
    _Kind.FRESH: Status.IDLE,
}


class _TensorChange(NamedTuple):
    name: str
    kind: _Kind
    detail: str
    measure: Measure

    @property
    def differs(self) -> bool:
        return self.kind not in (_Kind.SAME, _Kind.FRESH)


@dataclass(frozen=True)
class _ScopeChange:
    """The totals of a scope. The fields are keys in the JSON of `diff --depth`."""

    scope: str
    differ: int
    tensors: int
    relative_change: float  # of all its floats together, those that did not move included


class DifferenceDocument(Document):
    """Shows the tensors that differ, and then the change of each scope.

    A terminal gets the training state in one line, unless `list_state` is set or there is nothing
    else. A pipe gets every tensor that differs.
    """

    def __init__(self, difference: Difference, list_state: bool = False) -> None:
        self._difference, self._list_state = difference, list_state

    def body(self) -> Iterator[Line | Table]:
        main, state = self._main_and_state()
        rows = [Row((t.name, t.kind, t.detail), _STYLES[t.kind]) for t in main if t.differs]
        if rows:
            yield Table([Column("name"), Column(), Column("by how much")], rows)
            yield Line()
            yield _scope_table(_deepest_that_fits(main))
            yield Line()
        yield from _state_line(state)

    def records(self) -> Iterator[Sequence[str]]:
        return ((t.kind, t.name, t.detail) for t in _tensor_changes(self._difference) if t.differs)

    def summary(self) -> Iterator[Line]:
        yield Line(_headline(self._difference), Style.HEADING)

    def data(self) -> object:
        return self._difference

    def picture(self) -> Picture:
        main, state = self._main_and_state()
        return Picture(
            _headline(self._difference),
            [
                Section("Parameters", Tree([_leaf(each) for each in main])),
                Section(
                    "Relative change by layer",
                    Chart([_point(each) for each in _scope_changes(main, scope_of)]),
                ),
                Section("Training state", Tree([_leaf(each) for each in state], collapsed=True)),
            ],
        )

    def _main_and_state(self) -> tuple[list[_TensorChange], list[_TensorChange]]:
        tensors = _tensor_changes(self._difference)
        main = [each for each in tensors if each.measure.role not in TRAINING_STATE]
        if self._list_state or not main:
            return tensors, []
        return main, [each for each in tensors if each.measure.role in TRAINING_STATE]


class DifferenceByScope(DifferenceDocument):
    """Shows only the change of each scope at one depth."""

    def __init__(self, difference: Difference, list_state: bool, depth: int) -> None:
        super().__init__(difference, list_state)
        main, self._state = self._main_and_state()
        self._scopes = _at_depth(main, depth)

    def body(self) -> Iterator[Line | Table]:
        yield _scope_table(self._scopes)
        yield Line()

    def records(self) -> Iterator[Sequence[str]]:
        for each in self._scopes:
            yield each.scope, str(each.differ), str(each.tensors), f"{each.relative_change:.3g}"

    def summary(self) -> Iterator[Line]:
        yield from _state_line(self._state)
        yield from super().summary()

    def data(self) -> object:
        return {**json.fields_of(self._difference), "scopes": self._scopes}


def _tensor_changes(difference: Difference) -> list[_TensorChange]:
    """Gives all the tensors in one list, in natural order."""
    listed = [(each.name, _Kind.CHANGED, _how_much(each)) for each in difference.changed]
    for each in difference.reshaped:
        shapes = f"{shape_text(each.old_shape)} to {shape_text(each.new_shape)}"
        listed.append((each.name, _Kind.RESHAPED, shapes))
    for kind in (_Kind.ADDED, _Kind.REMOVED, _Kind.SAME, _Kind.FRESH):
        listed += [(name, kind, "") for name in getattr(difference, kind)]
    listed.sort(key=lambda row: natural_key(row[0]))
    unknown = Measure(Role.WEIGHT, 0)
    return [
        _TensorChange(name, kind, detail, difference.measures.get(name, unknown))
        for name, kind, detail in listed
    ]


def _how_much(change: Changed) -> str:
    parts = [f"{change.count:,} of {change.elements:,}"]
    if change.max_change is not None and change.relative_change is not None:
        from_zero = math.isinf(change.relative_change) and math.isfinite(change.max_change)
        relative = "from all zeros" if from_zero else f"relative {change.relative_change:.3g}"
        parts = [f"max {change.max_change:.3g}", relative]
    if change.old_dtype != change.new_dtype:
        parts.insert(0, f"{change.old_dtype} to {change.new_dtype}")
    return ", ".join(parts)


def _scope_changes(
    tensors: Iterable[_TensorChange], scope: Callable[[str], str]
) -> list[_ScopeChange]:
    """Sums the compared tensors, grouped by the scope that `scope` gives for each name."""
    groups: dict[str, list[_TensorChange]] = {}
    for tensor in tensors:
        if tensor.kind is not _Kind.FRESH:
            groups.setdefault(scope(tensor.name), []).append(tensor)
    changes = []
    for name, group in groups.items():
        moved = base = 0.0
        for measure in (tensor.measure for tensor in group):
            moved = math.hypot(moved, measure.moved)
            # A mask that holds an infinity would hide its neighbours' change.
            if math.isfinite(measure.base):
                base = math.hypot(base, measure.base)
        differ = sum(tensor.differs for tensor in group)
        changes.append(_ScopeChange(name, differ, len(group), relative_change(moved, base)))
    return changes


def _at_depth(tensors: Iterable[_TensorChange], depth: int) -> list[_ScopeChange]:
    """Sums by the first `depth` segments, but never by less than a whole layer."""
    return _scope_changes(tensors, lambda name: min(scope_at(name, depth), scope_of(name), key=len))


def _deepest_that_fits(tensors: Sequence[_TensorChange]) -> list[_ScopeChange]:
    for depth in (3, 2):
        scopes = _at_depth(tensors, depth)
        if len(scopes) <= _MAX_SCOPES:
            return scopes
    return _at_depth(tensors, 1)


def _scope_table(scopes: Sequence[_ScopeChange]) -> Table:
    longest = max(filter(math.isfinite, (s.relative_change for s in scopes)), default=0) or 1
    rows = []
    for each in scopes:
        change = each.relative_change
        cells = (
            each.scope,
            f"{each.differ:,} of {each.tensors:,}",
            "unbounded" if math.isinf(change) else f"{change:.3g}",
            Bar.of(change / longest if math.isfinite(change) else 1),
        )
        rows.append(Row(cells, Style.PLAIN if each.differ else Style.MUTED))
    numbers = (Column(heading, align_right=True) for heading in ("differ", "relative"))
    return Table([Column("scope"), *numbers, Column()], rows)


def _state_line(state: Iterable[_TensorChange]) -> Iterator[Line]:
    kinds = Counter(tensor.kind for tensor in state if tensor.differs)
    if kinds:
        counts = ", ".join(f"{count:,} {kind}" for kind, count in kinds.items())
        yield Line(f"Training state: {counts}. To list it: --roles=optimizer,step", Style.MUTED)


def _tally(difference: Difference) -> str:
    counts = {kind: len(getattr(difference, kind)) for kind in _Kind}
    words = {_Kind.FRESH: "not restored and so not compared"}
    return ", ".join(f"{n:,} {words.get(kind, kind)}" for kind, n in counts.items() if n)


def _headline(difference: Difference) -> str:
    return _tally(difference) if difference else f"No difference: {_tally(difference)}"


def _leaf(tensor: _TensorChange) -> Leaf:
    outcome = Outcome(tensor.kind, _STATUSES[tensor.kind])
    return Leaf(tensor.name, tensor.measure.elements, outcome, tensor.detail)


def _point(change: _ScopeChange) -> Point:
    outcome = Outcome("same", Status.GOOD)
    if change.differ:
        outcome = Outcome(f"{change.differ:,} of {change.tensors:,} differ", Status.ALTERED)
    return Point(change.scope, change.relative_change, outcome)
