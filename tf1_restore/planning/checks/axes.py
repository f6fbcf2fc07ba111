"""Finds tensors that fit their variables, and whose values would still be in the wrong places."""

from __future__ import annotations

from collections import Counter
from typing import Iterator

from tf1_restore.core.index import Shape, without_ones
from tf1_restore.core.names import scopes_around
from tf1_restore.core.plan.rows import Assignment, Problem, ProblemKind, StepKind
from tf1_restore.core.wording import counted, first_few
from tf1_restore.planning.fixes.layouts import (
    Axes,
    axes_text,
    shapes_of,
    transposable,
    transpose_option,
)
from tf1_restore.planning.pairing.matching import Matching
from tf1_restore.planning.torch_layout.axes import Order, Orders, order_by_name
from tf1_restore.planning.torch_layout.names import looks_like_torch


def untransposed_squares(matching: Matching) -> Iterator[Problem]:
    """A tensor that fits either way round goes by its nearest neighbours that fit only one way."""
    decided = matching.torch.decided if matching.torch else ()
    needed = {name: axes for axes, names in transposable(matching).items() for name in names}
    as_stored = []
    for name, row in matching.assigned.items():
        if name in decided or name in matching.target.followers:
            continue
        stored = shapes_of(matching, name)[0]
        axes = next((step.axes for step in row.steps if step.kind == StepKind.TRANSPOSE), None)
        if axes and not hides(axes, stored) and list(axes) != sorted(axes):
            needed[name] = axes
        elif not axes and stored[1:] and order_by_name(name) is not Order.SAME:
            as_stored.append(name)
    usual = _pytorch_axes(matching, as_stored)
    for axes in dict.fromkeys((*needed.values(), *usual.values())):
        alike = [name for name in as_stored if len(shapes_of(matching, name)[0]) == len(axes)]
        squares = dict.fromkeys(n for n in alike if hides(axes, shapes_of(matching, n)[0]))
        moved = Counter(s for name in needed if needed[name] == axes for s in scopes_around(name))
        kept = Counter(
            scope
            for name in alike
            if name not in squares and without_ones(shapes_of(matching, name)[0])[1:]
            for scope in scopes_around(name)
        )
        names = []
        for name in squares:
            scope = next((s for s in scopes_around(name) if s in moved or s in kept), None)
            is_due = usual.get(name) == axes if scope is None else moved[scope] >= kept[scope]
            if is_due:
                names.append(name)
        if names:
            yield _either_way_round(matching, names, axes, has_neighbours=bool(moved))


def _pytorch_axes(matching: Matching, names: list[str]) -> dict[str, Axes]:
    """For the kernels that have PyTorch's names, the axes that its layout would need."""
    names = [name for name in names if looks_like_torch([matching.found[name]])]
    orders = Orders(matching.target) if names and not matching.torch else None
    return {
        name: (*range(2, len(shapes_of(matching, name)[0])), 1, 0)
        for name in names
        if orders and orders.of(name) is not Order.SAME
    }


def _either_way_round(
    matching: Matching, names: list[str], axes: Axes, has_neighbours: bool
) -> Problem:
    cause = "others of this source need a transpose"
    cure = f"To transpose them too, add {transpose_option(matching, names, axes)}"
    if not has_neighbours:
        cause = "the source has PyTorch's names, and so its axes"
        cure = f"To transpose them, add {matching.options.spell('layout', 'torch')}"
    return Problem(
        ProblemKind.LAYOUT,
        f"{counted(len(names), 'variable', 'fits', 'fit')} either way round, and {cause}: "
        f"{first_few(names)}.",
        f"{cure}\nIf they are right as they are, transpose them by {axes_text(sorted(axes))}.",
        tuple(names),
    )


def scrambling_reshapes(matching: Matching) -> Iterator[Problem]:
    names = [
        name
        for name, row in matching.assigned.items()
        if name not in matching.target.followers and _scrambles(row, shapes_of(matching, name)[0])
    ]
    if names:
        yield Problem(
            ProblemKind.LAYOUT,
            f"{counted(len(names), 'variable', 'is', 'are')} reshaped to the same sizes in "
            f"another order, which scrambles the values: {first_few(names)}.",
            f"Give their order of axes with --{matching.options.spell.flag_name('transpose')}. "
            "The axes 0,1 say that a matrix is meant to be reshaped as it is stored.",
            tuple(names),
        )


def _scrambles(row: Assignment, shape: Shape) -> bool:
    for step in row.steps:
        if step.kind == StepKind.TRANSPOSE and list(step.axes) == sorted(step.axes):
            return False
        old, new = without_ones(shape), without_ones(step.shape)
        if step.kind == StepKind.RESHAPE and old != new and sorted(old) == sorted(new):
            return True
        shape = step.shape
    return False


def hides(axes: Axes, shape: Shape) -> bool:
    """Whether the transpose would move values, and leave the sizes other than 1 as they are."""
    if len(axes) != len(shape):
        return False
    moved = [axis for axis in axes if shape[axis] > 1]
    return moved != sorted(moved) and tuple(shape[axis] for axis in moved) == without_ones(shape)
