"""How PyTorch orders the axes of each kind of weight. The op that uses it tells the kind."""

from __future__ import annotations

import enum
import re

from tf1_restore.core.errors import Error
from tf1_restore.core.index import Shape, element_count, without_ones
from tf1_restore.core.plan.rows import Step
from tf1_restore.graph.forward_pass import ForwardPass
from tf1_restore.graph.uses import Use
from tf1_restore.planning.catalog import Catalog
from tf1_restore.planning.leaves import last_word
from tf1_restore.planning.shapes.steps import reshape_step, transpose_step


class Order(enum.Enum):
    """Each value says how PyTorch stores what TensorFlow stores as (..., a, b)."""

    SAME = "(..., a, b)"
    KERNEL = "(b, a, ...)"
    DEPTHWISE = "(a * b, 1, ...)"


_BY_USE = {
    **dict.fromkeys(Use, Order.SAME),
    **dict.fromkeys((Use.MATRIX, Use.CONVOLUTION, Use.DECONVOLUTION), Order.KERNEL),
    Use.DEPTHWISE: Order.DEPTHWISE,
}
_TABLE = re.compile(r"(\w+_)?embedding(s|_weights|_table)?")
_BY_LAST_WORD = {
    _TABLE: Order.SAME,
    re.compile(r"bias(es)?|gamma|beta|alpha|moving_(mean|variance)"): Order.SAME,
    re.compile(r"depthwise_(kernel|weights)"): Order.DEPTHWISE,
    re.compile(r"(recurrent_|pointwise_)?(kernel|weights)"): Order.KERNEL,
}


class Orders:
    """Tells the `Order` of a TensorFlow model's weights."""

    def __init__(self, model: Catalog) -> None:
        self.model = model
        self.forward: ForwardPass | None
        try:
            self.forward, self.why_no_graph = model.structure().forward, ""
        except Error as error:
            self.forward, self.why_no_graph = None, str(error)

    def is_table(self, name: str) -> bool:
        place = self.model.place(name)
        return bool(place and place[1].use is Use.TABLE) or bool(_TABLE.fullmatch(last_word(name)))

    def of(self, name: str, torch_shape: Shape | None = None) -> Order | None:
        """None if nothing settles it."""
        shape, place = self.model.entries[name].shape, self.model.place(name)
        torch_shape = shape if torch_shape is None else torch_shape
        if len(torch_shape) < 2:
            return Order.SAME
        if self._holds_several_matrices(name, torch_shape):
            return None
        if place and place[1].use is not Use.OTHER:
            return None if place[1].route.permuted else _BY_USE[place[1].use]
        if self.model.entries[name].hints.layer_class.startswith("depthwise"):
            return Order.DEPTHWISE  # Keras 3 calls it a kernel, like any other
        return order_by_name(name) or (None if without_ones(shape)[1:] else Order.SAME)

    def _holds_several_matrices(self, name: str, torch_shape: Shape) -> bool:
        """Nothing says which axes of a batch of matrices, or of an einsum, PyTorch sums over."""
        entry, place = self.model.entries[name], self.model.place(name)
        if len(entry.shape) < 3:
            return False
        has_heads = len(without_ones(entry.shape)) > 2
        if place and place[1].use is not Use.OTHER:
            return place[1].use is Use.MATRIX and (has_heads or any(without_ones(torch_shape[2:])))
        is_flat_there = len(entry.shape) == 3 and has_heads and len(torch_shape) == 2
        return is_flat_there or entry.hints.layer_class.endswith("dense")

    def why_open(self, name: str) -> str:
        place = self.model.place(name)
        if place and place[1].route.permuted:
            return "the graph transposes it before it uses it"
        if (place and place[1].use is Use.MATRIX) or order_by_name(name):
            return "it holds several matrices, such as one for each head"
        return "no graph shows how it is used, and its name does not say"


def order_by_name(name: str) -> Order | None:
    leaf = last_word(name)
    return next((order for word, order in _BY_LAST_WORD.items() if word.fullmatch(leaf)), None)


def steps_from_torch(order: Order, stored: Shape, variable: Shape) -> list[Step]:
    """They lead to the variable's shape only if the tensor is of the same size along each axis."""
    steps = []
    expected = shape_in_torch(order, variable)
    if stored != expected and min(variable, default=0) >= 0 and _is_alike(order, stored, expected):
        steps.append(reshape_step(stored, expected))
        stored = expected
    if order is not Order.SAME and len(stored) > 1:
        last = (1, 0) if order is Order.KERNEL else (0, 1)
        steps.append(transpose_step(stored, (*range(2, len(stored)), *last)))
        if stored == expected and steps[-1].shape != variable:  # a depth multiplier
            steps.append(reshape_step(steps[-1].shape, variable))
    return steps


def steps_to_torch(order: Order, shape: Shape) -> list[Step]:
    rank, expected = len(shape), shape_in_torch(order, shape)
    if order is Order.SAME or rank < 2:
        return []
    first = (rank - 1, rank - 2) if order is Order.KERNEL else (rank - 2, rank - 1)
    moved = transpose_step(shape, (*first, *range(rank - 2)))
    return [moved] if moved.shape == expected else [moved, reshape_step(moved.shape, expected)]


def shape_in_torch(order: Order | None, shape: Shape) -> Shape:
    if order in (None, Order.SAME) or len(shape) < 2:
        return shape
    *window, inputs, outputs = shape
    return (outputs, inputs, *window) if order is Order.KERNEL else (inputs * outputs, 1, *window)


def _is_alike(order: Order, stored: Shape, expected: Shape) -> bool:
    """Whether the two shapes lay the same values down in the same order."""
    if order is Order.SAME:
        is_a_matrix = len(stored) == len(expected) == 2
        return not is_a_matrix and without_ones(stored) == without_ones(expected)
    if len(stored) == len(expected) or stored[:1] != expected[:1]:
        return False
    if len(stored) == 2:  # a dense layer, which the model has as a convolution over all its input
        return element_count(stored) == element_count(expected)
    return stored[1:2] == expected[1:2] and without_ones(stored) == without_ones(expected)
