"""The orders in which frameworks store a weight's axes, and the steps from one to another."""

from __future__ import annotations

import enum
import re
from typing import Sequence, Tuple

from tf1_restore.core.index import Shape, element_count, without_ones
from tf1_restore.core.plan.rows import Step, StepKind
from tf1_restore.core.wording import shape_text
from tf1_restore.graph.layers.uses import Use
from tf1_restore.planning.catalog import Catalog
from tf1_restore.planning.leaves import last_word

# The argument of a transpose: for each axis of the result, the axis that it comes from.
Axes = Tuple[int, ...]

MATRIX_TRANSPOSE: Axes = (1, 0)


class Order(enum.Enum):
    """How PyTorch stores a weight that TensorFlow stores as (window, in, out)."""

    SAME = "(window, in, out)"
    KERNEL = "(out, in, window)"
    DEPTHWISE = "(in * out, 1, window)"


_BY_USE = {
    Use.MATRIX: Order.KERNEL,
    Use.CONVOLUTION: Order.KERNEL,
    Use.DECONVOLUTION: Order.KERNEL,
    Use.DEPTHWISE: Order.DEPTHWISE,
}
_TABLE = re.compile(r"(\w+_)?embedding(s|_weights|_table)?")
_BY_LAST_WORD = {
    _TABLE: Order.SAME,
    re.compile(r"bias(es)?|gamma|beta|alpha|moving_(mean|variance)"): Order.SAME,
    re.compile(r"depthwise_(kernel|weights)"): Order.DEPTHWISE,
    re.compile(r"(recurrent_|pointwise_)?(kernel|weights)"): Order.KERNEL,
}


def permuted(shape: Shape, axes: Axes) -> Shape:
    return tuple(shape[axis] for axis in axes)


def unchanged(rank: int) -> Axes:
    """Gives the transpose that moves nothing, by which a user says that a tensor is right as is."""
    return tuple(range(rank))


def moves_axes(axes: Axes) -> bool:
    return axes != unchanged(len(axes))


def fits_either_way(shape: Shape, axes: Axes) -> bool:
    """Tells whether the transpose would move values although the shape does not show it.

    A square matrix is the plain example. Axes of size 1 do not count.
    """
    if len(axes) != len(shape):
        return False
    moved = tuple(axis for axis in axes if shape[axis] > 1)
    return list(moved) != sorted(moved) and permuted(shape, moved) == without_ones(shape)


def axes_text(axes: Sequence[int]) -> str:
    return ",".join(map(str, axes))


def transpose_step(shape: Shape, axes: Axes) -> Step:
    return Step(StepKind.TRANSPOSE, permuted(shape, axes), f"transposed by {axes}", axes)


def reshape_step(old: Shape, new: Shape) -> Step:
    return Step(StepKind.RESHAPE, new, f"reshaped from {shape_text(old)} to {shape_text(new)}")


def axes_from_torch(order: Order, rank: int) -> Axes:
    """Gives the transpose that turns PyTorch's order into TensorFlow's."""
    if order is Order.SAME or rank < 2:
        return unchanged(rank)
    window = range(2, rank)
    return (*window, 1, 0) if order is Order.KERNEL else (*window, 0, 1)


def transposes_into(stored: Shape, wanted: Shape) -> list[Axes]:
    """Finds the transposes from some framework's order of a kernel that give the wanted shape."""
    rank = len(stored)
    if rank < 2 or stored == wanted:
        return []
    known = (
        axes_from_torch(Order.KERNEL, rank),  # from (out, in, window)
        (*range(1, rank), 0),  # from (out, window, in)
        (*range(rank - 2), rank - 1, rank - 2),  # from (window, out, in)
        axes_from_torch(Order.DEPTHWISE, rank),  # from (in, out, window)
    )
    return [axes for axes in dict.fromkeys(known) if permuted(stored, axes) == wanted]


def stored_order_text(axes: Axes) -> str:
    """Describes the order of a kernel that this transpose suits, as in "(out, in, window)"."""
    in_tensorflow = ("window",) * (len(axes) - 2) + ("in", "out")
    stored = (in_tensorflow[axis] for axis in _inverse(axes))
    return f"({', '.join(dict.fromkeys(stored))})"


def _inverse(axes: Axes) -> Axes:
    return tuple(axes.index(axis) for axis in range(len(axes)))


def order_of(model: Catalog, name: str, torch_shape: Shape | None = None) -> Order | None:
    """Tells how PyTorch stores one of the model's weights, by the op that uses it or by its name.

    None means that nothing settles it. `torch_shape` is its shape in PyTorch, if that is known.
    """
    entry, use = model.entries[name], _use_of(model, name)
    torch_shape = entry.shape if torch_shape is None else torch_shape
    if len(torch_shape) < 2:
        return Order.SAME
    if _holds_several_matrices(model, name, torch_shape):
        return None
    if use is not Use.OTHER:
        return None if _is_permuted(model, name) else _BY_USE.get(use, Order.SAME)
    if entry.hints.layer_class.startswith("depthwise"):
        return Order.DEPTHWISE  # Keras 3 calls it a kernel, like any other
    is_a_vector = len(without_ones(entry.shape)) < 2
    return order_by_name(name) or (Order.SAME if is_a_vector else None)


def why_no_order(model: Catalog, name: str) -> str:
    """Says why `order_of` gave None."""
    if _is_permuted(model, name):
        return "the graph transposes it before it uses it"
    if _use_of(model, name) is Use.MATRIX or order_by_name(name):
        return "it holds several matrices, such as one for each head"
    return "no graph shows how it is used, and its name does not say"


def order_by_name(name: str) -> Order | None:
    leaf = last_word(name)
    return next((order for word, order in _BY_LAST_WORD.items() if word.fullmatch(leaf)), None)


def is_table(model: Catalog, name: str) -> bool:
    """Tells whether the weight is an embedding table, by its use or by its name."""
    return _use_of(model, name) is Use.TABLE or bool(_TABLE.fullmatch(last_word(name)))


def _use_of(model: Catalog, name: str) -> Use:
    place = model.place(name)
    return place.member.use if place else Use.OTHER


def _is_permuted(model: Catalog, name: str) -> bool:
    place = model.place(name)
    return place is not None and place.member.route.permuted


def _holds_several_matrices(model: Catalog, name: str, torch_shape: Shape) -> bool:
    """Finds a batch of matrices or an einsum's kernel, whose summed axes PyTorch does not fix."""
    entry, use = model.entries[name], _use_of(model, name)
    if len(entry.shape) < 3:
        return False
    has_heads = len(without_ones(entry.shape)) > 2
    if use is not Use.OTHER:
        return use is Use.MATRIX and (has_heads or any(without_ones(torch_shape[2:])))
    is_flat_there = len(entry.shape) == 3 and has_heads and len(torch_shape) == 2
    return is_flat_there or entry.hints.layer_class.endswith("dense")


def shape_in_torch(order: Order, shape: Shape) -> Shape:
    moved = permuted(shape, _inverse(axes_from_torch(order, len(shape))))
    if order is Order.DEPTHWISE and len(shape) > 1:
        return (moved[0] * moved[1], 1, *moved[2:])
    return moved


def steps_to_torch(order: Order, shape: Shape) -> list[Step]:
    """Gives the steps that turn one of TensorFlow's weights into PyTorch's."""
    if order is Order.SAME or len(shape) < 2:
        return []
    moved = transpose_step(shape, _inverse(axes_from_torch(order, len(shape))))
    expected = shape_in_torch(order, shape)
    return [moved] if moved.shape == expected else [moved, reshape_step(moved.shape, expected)]


def steps_from_torch(order: Order, stored: Shape, variable: Shape) -> list[Step]:
    """Gives the steps that turn one of PyTorch's tensors into TensorFlow's order.

    They end in the variable's shape only if the tensor has the same size along each axis.
    """
    steps = []
    expected = shape_in_torch(order, variable)
    is_known = min(variable, default=0) >= 0
    if stored != expected and is_known and _same_values_in_order(order, stored, expected):
        steps.append(reshape_step(stored, expected))
        stored = expected
    if order is not Order.SAME and len(stored) > 1:
        steps.append(transpose_step(stored, axes_from_torch(order, len(stored))))
        if stored == expected and steps[-1].shape != variable:  # a depth multiplier
            steps.append(reshape_step(steps[-1].shape, variable))
    return steps


def _same_values_in_order(order: Order, stored: Shape, expected: Shape) -> bool:
    """Tells whether two of PyTorch's shapes hold the same values in the same order."""
    if order is Order.SAME:
        is_a_matrix = len(stored) == len(expected) == 2
        return not is_a_matrix and without_ones(stored) == without_ones(expected)
    if len(stored) == len(expected) or stored[:1] != expected[:1]:
        return False
    if len(stored) == 2:  # a dense layer, which the model has as a convolution over all its input
        return element_count(stored) == element_count(expected)
    return stored[1:2] == expected[1:2] and without_ones(stored) == without_ones(expected)
