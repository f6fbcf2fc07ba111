"""Finds tensors that fit their variables, and whose values could still be in the wrong places.

A `transpose` rule for a variable settles each of these problems.
"""

from __future__ import annotations

from collections import Counter
from typing import Iterable, Iterator, Sequence

from tf1_restore.core.index import Shape, without_ones
from tf1_restore.core.names import scopes_around
from tf1_restore.core.plan.rows import Problem, ProblemKind, Step, StepKind
from tf1_restore.core.wording import counted, first_few
from tf1_restore.planning.fixes.transposes import likely_transposes, transpose_option
from tf1_restore.planning.layouts.arrangements import other_arrangements
from tf1_restore.planning.layouts.axes import (
    MATRIX_TRANSPOSE,
    Axes,
    Order,
    axes_from_torch,
    axes_text,
    fits_either_way,
    moves_axes,
    order_by_name,
    order_of,
    shape_in_torch,
    unchanged,
    why_no_order,
)
from tf1_restore.planning.layouts.names import looks_like_torch
from tf1_restore.planning.leaves import last_word
from tf1_restore.planning.matching import Matching
from tf1_restore.planning.meaning.derived import AxesBy


def unsettled_axes(matching: Matching) -> Iterator[Problem]:
    """Refuses the variables whose order of axes `layout="torch"` cannot tell."""
    target, names = matching.target, matching.with_axes_by(AxesBy.NOTHING)
    if not names:
        return
    rank = len(matching.stored_shape(names[0]))
    alike = [name for name in names if len(matching.stored_shape(name)) == rank]
    moved = transpose_option(matching, alike, axes_from_torch(Order.KERNEL, rank))
    kept = transpose_option(matching, alike, unchanged(rank))
    with_more_axes = [name for name in alike if len(target.shape(name)) > rank]
    if with_more_axes:
        moved += f"\nand {matching.options.spell('reshape', ','.join(with_more_axes))}"
    yield Problem(
        ProblemKind.LAYOUT,
        f"Nothing settles the order of axes of {counted(len(names), 'variable')}:",
        f"For the kernel of a dense layer or a convolution, add {moved}\n"
        f"To keep PyTorch's order, as for an embedding table, add {kept}",
        tuple(names),
        tuple(f"{name}: {why_no_order(target, target.leader(name))}" for name in names),
    )


def arranged_otherwise(matching: Matching) -> Iterator[Problem]:
    """Refuses the weights for which `layout="torch"` would need more than a transpose."""
    in_torch = {name: matching.found[name] for name in _restored_by_the_layout(matching)}
    if in_torch:
        yield from other_arrangements(matching.target, in_torch, matching.options)


def doubtful_transposes(matching: Matching) -> Iterator[Problem]:
    """Refuses the square matrices that `layout="torch"` would transpose, perhaps wrongly.

    Only an `nn.Linear` is sure to be stored transposed. A bare parameter or GPT-2's Conv1D is not.
    """
    names = [
        name
        for name in _restored_by_the_layout(matching)
        if matching.assigned[name].steps
        if fits_either_way(matching.stored_shape(name), MATRIX_TRANSPOSE)
    ]
    has_others = bool(names) and any(_is_untransposed(matching, name) for name in matching.found)
    if not has_others:
        names = [name for name in names if "weight" not in last_word(matching.found[name])]
    if names:
        kept, moved = (
            transpose_option(matching, names, a) for a in (unchanged(2), MATRIX_TRANSPOSE)
        )
        yield Problem(
            ProblemKind.LAYOUT,
            f"These square matrices would be transposed as nn.Linear's are, but the source has "
            f"{'matrices' if has_others else 'them as parameters'} of another kind: "
            f"{first_few(names)}.",
            f"If PyTorch computes x @ w with them, add {kept}"
            f"\nIf it computes x @ w.T, say so with {moved}",
            tuple(names),
        )


def _restored_by_the_layout(matching: Matching) -> list[str]:
    names = matching.with_axes_by(AxesBy.LAYOUT)
    return [n for n in names if n in matching.assigned and n not in matching.target.followers]


def _is_untransposed(matching: Matching, name: str) -> bool:
    """Finds a matrix that the source stores as the model does, where nn.Linear would not."""
    shape = matching.target.shape(name)
    stored = without_ones(matching.stored_shape(name))
    if len(stored) != 2 or stored != without_ones(shape):
        return False
    order = order_of(matching.target, name)
    return order is not None and stored != without_ones(shape_in_torch(order, shape))


def untransposed_squares(matching: Matching) -> Iterator[Problem]:
    """Refuses a tensor that fits either way round and is taken as stored, if that looks wrong.

    It goes by its nearest neighbours that fit only one way. If it has none, a name from PyTorch
    implies PyTorch's axes.
    """
    transposed = {n: axes for axes, names in likely_transposes(matching).items() for n in names}
    as_stored = []
    for name in matching.with_axes_by(AxesBy.USER):
        if name not in matching.assigned or name in matching.target.followers:
            continue
        stored, steps = matching.stored_shape(name), matching.assigned[name].steps
        axes = next((step.axes for step in steps if step.kind == StepKind.TRANSPOSE), None)
        if axes and moves_axes(axes) and not fits_either_way(stored, axes):
            transposed[name] = axes
        elif not axes and len(stored) > 1 and order_by_name(name) is not Order.SAME:
            as_stored.append(name)
    by_name = _axes_by_torch_names(matching, as_stored)
    for axes in dict.fromkeys((*transposed.values(), *by_name.values())):
        shapes = {name: matching.stored_shape(name) for name in as_stored}
        shapes = {name: shape for name, shape in shapes.items() if len(shape) == len(axes)}
        squares = {name: None for name, shape in shapes.items() if fits_either_way(shape, axes)}
        moved = _per_scope(name for name in transposed if transposed[name] == axes)
        kept = _per_scope(
            n for n in shapes if n not in squares and len(without_ones(shapes[n])) > 1
        )
        names = []
        for name in squares:
            scope = next((s for s in scopes_around(name) if s in moved or s in kept), None)
            is_due = by_name.get(name) == axes if scope is None else moved[scope] >= kept[scope]
            if is_due:
                names.append(name)
        if names:
            yield _either_way_round(matching, names, axes, has_neighbours=bool(moved))


def _per_scope(names: Iterable[str]) -> Counter[str]:
    return Counter(scope for name in names for scope in scopes_around(name))


def _axes_by_torch_names(matching: Matching, names: Sequence[str]) -> dict[str, Axes]:
    """Gives the axes that `layout="torch"` would use for the kernels that have PyTorch's names."""
    return {
        name: axes_from_torch(Order.KERNEL, len(matching.stored_shape(name)))
        for name in names
        if looks_like_torch([matching.found[name]])
        if order_of(matching.target, name) is not Order.SAME
    }


def _either_way_round(
    matching: Matching, names: list[str], axes: Axes, has_neighbours: bool
) -> Problem:
    if has_neighbours:
        cause = "others of this source need a transpose"
        cure = f"To transpose them too, add {transpose_option(matching, names, axes)}"
    else:
        cause = "the source has PyTorch's names, and so its axes"
        cure = f"To transpose them, add {matching.options.spell('layout', 'torch')}"
    return Problem(
        ProblemKind.LAYOUT,
        f"{counted(len(names), 'variable', 'fits', 'fit')} either way round, and {cause}: "
        f"{first_few(names)}.",
        f"{cure}\nIf they are right as they are, transpose them by "
        f"{axes_text(unchanged(len(axes)))}.",
        tuple(names),
    )


def scrambling_reshapes(matching: Matching) -> Iterator[Problem]:
    """Refuses a reshape to the same sizes in another order, where a transpose was likely meant."""
    names = [
        name
        for name, row in matching.assigned.items()
        if name not in matching.target.followers and matching.conversions[name].rules
        if _scrambles(matching.stored_shape(name), row.steps)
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


def _scrambles(shape: Shape, steps: Sequence[Step]) -> bool:
    for step in steps:
        if step.kind == StepKind.TRANSPOSE and not moves_axes(step.axes):
            return False
        old, new = without_ones(shape), without_ones(step.shape)
        if step.kind == StepKind.RESHAPE and old != new and sorted(old) == sorted(new):
            return True
        shape = step.shape
    return False
