"""A value that is derived from a source's tensors, and the steps by which rules build one."""

from __future__ import annotations

import enum
import itertools
from dataclasses import dataclass, replace
from typing import Callable, Iterable, Sequence, Tuple

from tf1_restore.core.index import Shape
from tf1_restore.core.plan.rows import Operand, Step, StepKind
from tf1_restore.planning.catalog import Catalog
from tf1_restore.planning.layouts.axes import Axes, moves_axes, reshape_step, transpose_step

# Its old start, its new start, its length, its old stride and its new stride.
Run = Tuple[int, int, int, int, int]


class AxesBy(enum.Enum):
    """What decides the order of a tensor's axes."""

    USER = enum.auto()  # a `transpose` rule, or else they stay as they are stored
    LAYOUT = enum.auto()  # `layout="torch"`, by how the model uses the variable
    RULE = enum.auto()  # a rule that knows the whole layer on both sides
    NOTHING = enum.auto()  # the layout should, and cannot tell


@dataclass(frozen=True)
class Derived:
    """One tensor with the steps that change it, which may bring in others.

    Each method gives a new value, and adds no step that would change nothing.

    Attributes:
        shape: The shape after `steps`.
        last_steps: Those that must follow the user's own rules. They keep the shape.
    """

    key: str
    dtype: str
    shape: Shape
    steps: tuple[Step, ...] = ()
    last_steps: tuple[Step, ...] = ()
    axes_by: AxesBy = AxesBy.USER

    @staticmethod
    def of(source: Catalog, name: str) -> Derived:
        return Derived(source.keys[name], source.entries[name].dtype, source.shape(name))

    def then(self, *steps: Step) -> Derived:
        shape = steps[-1].shape if steps else self.shape
        return replace(self, steps=(*self.steps, *steps), shape=shape)

    def transposed(self, axes: Axes) -> Derived:
        return self._silently(transpose_step(self.shape, axes)) if moves_axes(axes) else self

    def reshaped(self, shape: Shape) -> Derived:
        return self._silently(reshape_step(self.shape, shape)) if shape != self.shape else self

    def part(self, axis: int, start: int, length: int) -> Derived:
        if length == self.shape[axis]:
            return self
        return self.then(take_step(self.shape, axis, [(start, 0, length, 1, 1)]))

    def zeros(self, length: int) -> Derived:
        return self.then(Step(StepKind.TAKE, (length,), "", (0,)))

    def plus(self, other: Derived, factor: float = 1.0) -> Derived:
        return self.then(Step(StepKind.ADD, self.shape, "", operand=other.operand, number=factor))

    def plus_number(self, number: float, start: int, length: int) -> Derived:
        """For a vector."""
        run = (start, start, length)
        step = Step(StepKind.ADD, self.shape, "", (0,), (run,), number=number)
        return self.then(step) if number else self

    def explained(self, summary: str, since: Derived | None = None) -> Derived:
        """Gives the line that the plan shows for all its steps, or for those after `since`."""
        if len(self.steps) == len(since.steps if since else ()):
            return self
        return replace(self, steps=(*self.steps[:-1], replace(self.steps[-1], summary=summary)))

    def decided_by(self, decider: AxesBy) -> Derived:
        return replace(self, axes_by=decider)

    def with_tensors(self, stand_in: Callable[[str], Derived]) -> Derived:
        """The same steps on other tensors. `stand_in` gives the one for each key."""

        def replaced(operand: Operand) -> Operand:
            steps = (replace(s, operand=s.operand and replaced(s.operand)) for s in operand.steps)
            other = stand_in(operand.key)
            return Operand(other.key, other.dtype, tuple(steps))

        whole = replaced(self.operand)
        return replace(self, key=whole.key, dtype=whole.dtype, steps=whole.steps)

    @property
    def operand(self) -> Operand:
        return Operand(self.key, self.dtype, self.steps)

    def _silently(self, step: Step) -> Derived:
        return self.then(replace(step, summary=""))


def take_step(shape: Shape, axis: int, runs: Iterable[Run], summary: str = "") -> Step:
    runs = tuple(runs)
    return Step(
        StepKind.TAKE, _resized(shape, axis, sum(r[2] for r in runs)), summary, (axis,), runs
    )


def joined(parts: Sequence[Derived], axis: int) -> Derived:
    """Concatenates them."""
    whole = parts[0]
    for part in parts[1:]:
        shape = _resized(whole.shape, axis, whole.shape[axis] + part.shape[axis])
        whole = whole.then(Step(StepKind.JOIN, shape, "", (axis,), operand=part.operand))
    return whole


def rearranged(pieces: Sequence[tuple[Derived, int]], axis: int, length: int) -> Derived:
    """Concatenates stretches of one length. Each is a value, with a start along the axis.

    Neighbours from the same value are one take, and none at all if they are all of it in order.
    """
    parts = []
    for value, group in itertools.groupby(pieces, key=lambda piece: piece[0]):
        runs = [(start, n * length, length, 1, 1) for n, (_, start) in enumerate(group)]
        is_whole = len(runs) * length == value.shape[axis] and all(r[0] == r[1] for r in runs)
        parts.append(value if is_whole else value.then(take_step(value.shape, axis, runs)))
    return joined(parts, axis)


def _resized(shape: Shape, axis: int, size: int) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])
