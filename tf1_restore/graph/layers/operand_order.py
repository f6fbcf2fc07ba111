"""Which operand a value is of an op whose operands cannot change places.

Equal formulas must give equal answers: `a - b` and `-(b - a)` say the same, and `|a - b|` nothing.
"""

from __future__ import annotations

from tf1_restore.graph import op_kinds
from tf1_restore.graph.graph import Graph
from tf1_restore.graph.nodes import Node


def operand_place(node: Node, position: int) -> int:
    """An input's place among the values. A product's second operand gives its last axis."""
    if node.op == "Concat":  # its axis comes first, and ConcatV2's last
        return position - 1
    terms, result = einsum_terms(node) if node.op == "Einsum" else ([], "")
    swapped = len(terms) == 2 and result[-1:] in terms[0] and result[-1:] not in terms[1]
    return 1 - position if swapped else position


def einsum_terms(node: Node) -> tuple[list[str], str]:
    """The axes of each operand, and those of the result."""
    left, _, result = str(node.attribute("equation")).replace(" ", "").partition("->")
    return left.split(","), result


def negates(graph: Graph, node: Node, position: int) -> bool:
    """Whether the node changes the sign of that operand."""
    if node.op in op_kinds.PRODUCTS:
        return any(max(each.numbers or [0]) < 0 for each in graph.operands(node))
    return is_subtracted(node, position)


def is_subtracted(node: Node, position: int) -> bool:
    return node.op == "Neg" or (node.op == "Sub" and position == 1)


def transposes(graph: Graph, node: Node, position: int) -> bool:
    """Whether the node swaps the last two axes of that operand."""
    if node.op in op_kinds.MATRIX_PRODUCTS:
        keys = ("transpose_b", "adj_y", "adjoint_b") if position else ("transpose_a", "adj_x")
        return any(map(node.attribute, keys))
    if node.op != "Transpose":
        return False
    order = graph.operands(node)[-1].numbers if node.inputs else None
    return order is None or (len(order) > 1 and order[-1] == len(order) - 2)


def order_of_axes(flat: Graph, transpose: Node, rank: int) -> list[int]:
    """For each axis of the result, the operand's axis. It is empty if that is not known."""
    order = flat.operands(transpose)[-1]
    if order.op == "ConcatV2" and flat.operands(order)[0].numbers == (1, 0):
        return [1, 0, *range(2, rank)]  # as `dynamic_rnn` computes it
    numbers = [int(each) for each in order.numbers or ()]
    return numbers if sorted(numbers) == list(range(rank)) else []
