"""Finds the order in which a sequence's steps and features are flattened."""

from __future__ import annotations

from typing import Callable

from tf1_restore.core.index import Shape
from tf1_restore.graph import op_kinds
from tf1_restore.graph.forward_pass import ForwardPass
from tf1_restore.graph.layers.layouts import BATCH, FEATURES, STEPS, Layout, plain
from tf1_restore.graph.layers.operand_order import einsum_terms
from tf1_restore.graph.nodes import Node, TensorId

_STACKS_STEPS = op_kinds.OpPattern("Pack|Tensor(Array|List)(Gather|Stack)|BlockLSTM|CudnnRNN")
_LABELS = {1: (BATCH, FEATURES, STEPS), 2: (BATCH, STEPS, FEATURES)}  # by the features' axis


def sequence_layout(
    forward: ForwardPass, tensor: TensorId, shape_of: Callable[[TensorId], Shape]
) -> Layout | None:
    """For a tensor of three axes. It is followed back to the layer that made its features."""
    shape = shape_of(tensor)
    places = [0, 1, 2]  # where each of its axes lies in the tensor that has been reached
    while len(shape_of(tensor)) == 3:
        node = forward.flat.nodes[tensor.node]
        if node.op in _STACKS_STEPS or _has_its_features_last(forward, node, shape_of):
            is_stacked_last = node.op == "Pack" and node.attribute("axis") in (2, -1)
            labels = _LABELS.get(places.index(1 if is_stacked_last else 2))
            return labels and tuple(map(plain, labels, shape))
        passed = [node.inputs[tensor.output]] if node.op == "IdentityN" else node.inputs
        data = [each for each in passed if forward.is_data(each) and len(shape_of(each)) == 3]
        order = _order_of_axes(forward, node)
        if not (data and order):
            return None
        tensor, places = data[0], [order[place] for place in places]
    return None


def _has_its_features_last(
    forward: ForwardPass, node: Node, shape_of: Callable[[TensorId], Shape]
) -> bool:
    """Whether it is the result of a dense layer or a table, for each step."""
    if node.op == "Reshape":  # `tensordot` multiplies all steps as the rows of one matrix
        rows = forward.origin(node.tensor)
        is_kept = shape_of(rows)[1:] == shape_of(node.tensor)[2:]
        return is_kept and _has_its_features_last(forward, forward.nodes[rows.node], shape_of)
    weights = [forward.origin(each).node in forward.weights for each in node.inputs[:2]]
    if node.op in op_kinds.LOOKUPS:
        return weights[0] and len(shape_of(node.inputs[1])) == 2
    if node.op == "Einsum" and weights == [False, True]:
        terms, result = einsum_terms(node)
        return result[-1] not in terms[0]
    return node.op in (*op_kinds.MATRIX_PRODUCTS, "BiasAdd") and weights == [False, True]


def _order_of_axes(forward: ForwardPass, node: Node) -> list[int] | None:
    """For each axis of the result, the operand's axis. None if the op mixes them."""
    if node.op != "Transpose":
        return None if node.op == "Reshape" or node.op in op_kinds.KERNELS else [0, 1, 2]
    order = forward.flat.operands(node)[-1]
    if order.op == "ConcatV2" and forward.flat.operands(order)[0].numbers == (1, 0):
        return [1, 0, 2]  # as `dynamic_rnn` computes it
    return [int(each) for each in order.numbers or ()]
