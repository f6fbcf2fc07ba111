"""What `list_tensors` gives, and how it is shown."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Iterator, List, NamedTuple, Sequence

from tf1_restore.core.index import Shape, element_count
from tf1_restore.core.roles import TRAINING_STATE, Role
from tf1_restore.core.wording import counted, shape_text, size_text
from tf1_restore.render.document import (
    Bar,
    Column,
    Document,
    Leaf,
    Line,
    Outcome,
    Picture,
    Row,
    Section,
    Status,
    Style,
    Table,
    Tree,
)

_STATUSES = {
    Role.WEIGHT: Status.GOOD,
    Role.STATISTIC: Status.NEW,
    Role.MOVING_AVERAGE: Status.ALTERED,
}
_shape_text = lru_cache(maxsize=4096)(shape_text)  # a long listing has few distinct shapes


@dataclass(frozen=True)
class Tensor:
    """One row of `list_tensors`.

    Attributes:
        name: The tensor's name.
        shape: Its shape.
        dtype: TensorFlow's name for its dtype.
        role: Its `Role`.
        size: Its size in bytes.
        variable: In an object-based checkpoint, the name of the variable that the key holds.

    Example:
        >>> tr.list_tensors("run/")[0]
        Tensor(name='body/w', shape=(3, 4), dtype='float32', role='weight', size=48)
    """

    name: str
    shape: Shape
    dtype: str
    role: Role
    size: int
    variable: str | None = field(default=None, repr=False, compare=False)


class Listing(List[Tensor]):
    """What `list_tensors` gives: a list of `Tensor`s that a notebook shows as a tree.

    Example:
        >>> tr.list_tensors("run/")
        <Listing: 2 tensors, 20 values, 80 B>
    """

    def __repr__(self) -> str:
        return f"<Listing: {_Totals.of(self)}>"

    def _repr_html_(self) -> str:
        from tf1_restore.render import html

        return html.fragment(ListingDocument(self).picture())


class _Totals(NamedTuple):
    tensors: int
    values: int
    size: int

    @classmethod
    def of(cls, tensors: Sequence[Tensor]) -> _Totals:
        shapes = Counter(tensor.shape for tensor in tensors)
        values = sum(element_count(shape) * count for shape, count in shapes.items())
        return cls(len(tensors), values, sum(tensor.size for tensor in tensors))

    def __str__(self) -> str:
        tensors, values = counted(self.tensors, "tensor"), counted(self.values, "value")
        return f"{tensors}, {values}, {size_text(self.size)}"


class ListingDocument(Document):
    """Shows a row for each tensor, and the totals of each role."""

    def __init__(self, tensors: Sequence[Tensor], prefix: str = "") -> None:
        self._tensors, self._prefix = tensors, prefix
        self._has_variables = any(tensor.variable for tensor in tensors)

    def body(self) -> Iterator[Table]:
        size = Column("size", align_right=True)
        columns = [Column("name"), Column("shape"), Column("dtype"), size, Column("role")]
        if self._has_variables:
            columns.append(Column("variable"))
        rows = [
            Row(
                self._cells(tensor, size_text(tensor.size)),
                Style.MUTED if tensor.role in TRAINING_STATE else Style.PLAIN,
            )
            for tensor in self._tensors
        ]
        yield Table(columns, rows)

    def records(self) -> Iterator[Sequence[str]]:
        return (self._cells(tensor, str(tensor.size)) for tensor in self._tensors)

    def _cells(self, tensor: Tensor, size: str) -> tuple[str, ...]:
        cells = (tensor.name, _shape_text(tensor.shape), tensor.dtype, size, tensor.role)
        return (*cells, tensor.variable or "") if self._has_variables else cells

    def summary(self) -> Iterator[Line]:
        yield Line()
        yield Line(self._prefix, Style.HEADING)
        by_role: dict[str, list[Tensor]] = {role: [] for role in Role}
        for tensor in self._tensors:
            by_role[tensor.role].append(tensor)
        for label, group in (*by_role.items(), ("total", self._tensors)):
            if group:
                count, values, size = _Totals.of(group)
                amounts = f"{counted(count, 'tensor'):>15}{counted(values, 'value'):>24}"
                yield Line(f"  {label:15}{amounts}{size_text(size):>11}")

    def data(self) -> object:
        keys = ["name", "shape", "dtype", "role"]
        if self._has_variables:
            keys.append("variable")
        rows = [{key: getattr(tensor, key) for key in keys} for tensor in self._tensors]
        return {"prefix": self._prefix, "tensors": rows}

    def picture(self) -> Picture:
        parameters = [_leaf(each) for each in self._tensors if each.role not in TRAINING_STATE]
        state = [_leaf(each) for each in self._tensors if each.role in TRAINING_STATE]
        return Picture(
            str(_Totals.of(self._tensors)),
            [
                Section("Parameters", Tree(parameters)),
                Section("Training state", Tree(state, collapsed=True)),
            ],
        )


def _leaf(tensor: Tensor) -> Leaf:
    remark = " ".join(filter(None, (tensor.variable, tensor.dtype, _shape_text(tensor.shape))))
    outcome = Outcome(tensor.role, _STATUSES.get(tensor.role, Status.IDLE))
    return Leaf(tensor.name, element_count(tensor.shape), outcome, remark)


class ListingByScope(ListingDocument):
    """Shows a row for each scope, down to `depth`. Without one, it shows every scope."""

    def __init__(self, tensors: Sequence[Tensor], prefix: str, depth: int | None) -> None:
        super().__init__(tensors, prefix)
        self._depth = depth
        has_slashes = any("/" in tensor.name for tensor in tensors)
        self._separator = "/" if has_slashes else "."  # PyTorch's names have dots

    def body(self) -> Iterator[Table]:
        rows = []
        for path, group, share in self._scopes():
            label = "  " * (len(path) - 1) + path[-1]
            if any(tensor.name != self._separator.join(path) for tensor in group):
                label += self._separator
            count, _, size = _Totals.of(group)
            rows.append(Row((label, f"{count:,}", size_text(size), f"{share:.1%}", Bar.of(share))))
        numbers = (Column(heading, align_right=True) for heading in ("tensors", "size", "share"))
        if rows:
            yield Table([Column("scope"), *numbers, Column()], rows)

    def records(self) -> Iterator[Sequence[str]]:
        for path, group, share in self._scopes():
            yield [self._separator.join(path), *map(str, _Totals.of(group)), f"{share:.1%}"]

    def _scopes(self) -> Iterator[tuple[tuple[str, ...], list[Tensor], float]]:
        """Gives each scope's segments, its tensors, and its share of the bytes."""
        groups: dict[tuple[str, ...], list[Tensor]] = {}
        for tensor in self._tensors:
            path = tuple(tensor.name.split(self._separator))
            deepest = min(self._depth, len(path)) if self._depth else max(len(path) - 1, 1)
            for length in range(1, deepest + 1):
                groups.setdefault(path[:length], []).append(tensor)
        total = sum(tensor.size for tensor in self._tensors) or 1
        for path, group in groups.items():
            yield path, group, sum(tensor.size for tensor in group) / total
