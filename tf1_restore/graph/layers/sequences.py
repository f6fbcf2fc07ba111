"""Finds the order in which a sequence's steps and features are flattened."""

from __future__ import annotations

from typing import Callable

from tf1_restore.core.index import Shape, without_ones
from tf1_restore.graph import op_kinds
from tf1_restore.graph.forward_pass import ForwardPass
from tf1_restore.graph.layers.layouts import BATCH, FEATURES, STEPS, Layout, plain, regrouped
from tf1_restore.graph.layers.operand_order import einsum_terms, order_of_axes
from tf1_restore.graph.nodes import Node, TensorId

_STACKS_STEPS = op_kinds.OpPattern(
    "Tensor(Array|List)(Gather|Stack)|BlockLSTM|LSTMBlock|GRUBlock|CudnnRNN"
)
_UNSTACKED = -1  # an axis that is gone from the tensor


class Sequences:
    """Tells the axes of a forward pass's sequences apart, by the layers that made them."""

    def __init__(self, forward: ForwardPass, shape_of: Callable[[TensorId], Shape]) -> None:
        self._forward, self._shape = forward, shape_of
        self._places = {name: place for place, name in enumerate(forward.flat.nodes)}

    def flattened_by(self, node: Node) -> Layout | None:
        """The layout of a matrix that a reshape or a concatenation makes of a sequence."""
        if node.op not in ("Reshape", "ConcatV2") or len(self._shape(node.tensor)) != 2:
            return None
        if node.op == "Reshape":
            shape, axis = self._shape(node.inputs[0]), self._features_axis(node.inputs[0])
        else:  # it is the same as stacking the parts, and flattening that
            *parts, along = node.inputs
            kinds = {(self._shape(each), self._features_axis(each)) for each in parts}
            (size, found), *others = kinds
            if others or self._forward.flat.nodes[along.node].numbers not in ((1,), (-1,)):
                return None
            shape, axis = (-1, len(parts), size[-1]), {1: 2, _UNSTACKED: 1}.get(found or 0)
        if not axis or axis < 0 or len(without_ones(shape[1:])) != 2:
            return None
        axes = (plain(FEATURES if n == axis else STEPS, size) for n, size in enumerate(shape) if n)
        layout = regrouped((plain(BATCH, -1), *axes), self._shape(node.tensor))
        return layout if layout and len(layout[1][0]) == 2 else None

    def _features_axis(self, tensor: TensorId) -> int | None:
        """Follows the tensor back to the layer that made its features."""
        axes = list(
            range(len(self._shape(tensor)))
        )  # which of its axes each of the reached tensor's is
        while len(self._shape(tensor)) == len(axes) > 1:
            node = self._forward.flat.nodes[tensor.node]
            if node.op in _STACKS_STEPS or self._has_its_features_last(node):
                return axes[-1]
            if node.op == "Pack":
                stacked = axes.pop(int(str(node.attribute("axis") or 0)))
                found = self._features_axis(node.inputs[0])
                return found and (stacked if found == _UNSTACKED else axes[found])
            passed = [node.inputs[tensor.output]] if node.op == "IdentityN" else node.inputs
            data = [each for each in passed if self._forward.is_data(each)]
            if not data or node.op in op_kinds.KERNELS:
                return None
            after = self._shape(tensor)
            whole = [each for each in data if self._shape(each) == after] or data
            # The latest operand is the nearest to a layer. An earlier one may be a cell's state.
            tensor = max(whole, key=lambda each: self._places[each.node])
            before = self._shape(tensor)
            if node.op == "Transpose":
                order = order_of_axes(self._forward.flat, node, len(axes))
                axes = [axes[order.index(n)] for n in range(len(order))]
            elif node.op == "Unpack":
                axes.insert(int(str(node.attribute("axis") or 0)) % len(before), _UNSTACKED)
            elif node.op == "Reshape" or len(before) != len(after):
                kept = (axis for axis, size in zip(axes, after) if size != 1)
                is_in_order = without_ones(before) == without_ones(after)
                axes = [_UNSTACKED if n == 1 else next(kept) for n in before] if is_in_order else []
        return None

    def _has_its_features_last(self, node: Node) -> bool:
        """Whether it is the result of a dense layer or a table, for each step."""
        if node.op == "Reshape":  # `tensordot` multiplies all steps as the rows of one matrix
            rows = self._forward.origin(node.tensor)
            is_kept = self._shape(rows)[1:] == self._shape(node.tensor)[-1:]
            return is_kept and self._has_its_features_last(self._forward.nodes[rows.node])
        weights = [
            self._forward.origin(each).node in self._forward.weights for each in node.inputs[:2]
        ]
        if node.op in op_kinds.LOOKUPS:
            return (
                weights[0] and len(self._shape(node.inputs[1])) == len(self._shape(node.tensor)) - 1
            )
        if node.op == "Einsum" and weights == [False, True]:
            terms, result = einsum_terms(node)
            return result[-1] not in terms[0]
        return node.op in (*op_kinds.MATRIX_PRODUCTS, "BiasAdd") and weights == [False, True]
