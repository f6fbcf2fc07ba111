"""`layout="torch"`: puts each tensor's axes in the order in which the model uses them."""

from __future__ import annotations

from tf1_restore.core.index import Shape, without_ones
from tf1_restore.planning.layouts.axes import (
    MATRIX_TRANSPOSE,
    Order,
    order_of,
    reshape_step,
    steps_from_torch,
)
from tf1_restore.planning.layouts.names import words_of
from tf1_restore.planning.meaning.derived import AxesBy
from tf1_restore.planning.meaning.sides import Outcomes, Sides


def transposed_kernels(sides: Sides) -> Outcomes:
    if not sides.is_torch:
        return
    target = sides.target
    values = {n: v for n, v in sides.open_values() if v.axes_by is AxesBy.USER}
    orders = {name: order_of(target, name, value.shape) for name, value in values.items()}
    matrices = [n for n, v in values.items() if orders[n] is Order.KERNEL and len(v.shape) == 2]
    as_stored = _stored_as_in_tensorflow(sides, matrices)
    for name, value in values.items():
        order, shape = orders[name], target.shape(name)
        if name in as_stored:
            steps = [reshape_step(value.shape, shape)] if value.shape != shape else []
            yield name, value.then(*steps).decided_by(AxesBy.RULE)
        elif order:
            steps = steps_from_torch(order, value.shape, shape)
            yield name, value.then(*steps).decided_by(AxesBy.LAYOUT)
        else:
            yield name, value.decided_by(AxesBy.NOTHING)
    if as_stored:
        sides.findings.notes.append(
            f"{len(as_stored):,} of the source's matrices are stored as (in, out), as GPT-2's "
            f"Conv1D is, and are not transposed by {MATRIX_TRANSPOSE}."
        )


def _stored_as_in_tensorflow(sides: Sides, matrices: list[str]) -> set[str]:
    """Finds the matrices that fit only as they are, and the square ones that have only those
    beside them in their block.
    """

    def fits(name: str, shape: Shape) -> bool:
        own = sides.target.shape(name)
        return own[-2:] == shape and without_ones(own[:-2]) == ()

    def block(name: str) -> tuple[str, ...]:
        return words_of(sides.tensors[name])[:-2]

    kept = {name for name in matrices if fits(name, sides.values[name].shape)}
    moved = {name for name in matrices if fits(name, sides.values[name].shape[::-1])}
    blocks = set(map(block, kept - moved)) - set(map(block, moved - kept))
    return (kept - moved) | {name for name in kept & moved if block(name) in blocks}
