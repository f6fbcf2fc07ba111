"""Which operand a value was, such that a - b and -(b - a) say the same, and |a - b| nothing."""

from __future__ import annotations

from typing import Iterator

from tf1_restore.graph import op_kinds
from tf1_restore.graph.dataflow import Node, numbers_in
from tf1_restore.graph.forward_pass import ForwardPass
from tf1_restore.graph.layers import Path
from tf1_restore.graph.uses import equation, position_among_values, swaps_last_axes


def operand_places(node: Node) -> Iterator[int]:
    """Each input's place at an ordered op. A product's second operand gives its last axis."""
    terms, result = equation(node) if node.op == "Einsum" else ([], "")
    swapped = len(terms) == 2 and result[-1:] in terms[0] and result[-1:] not in terms[1]
    return (1 - n if swapped else position_among_values(node, n) for n in range(len(node.inputs)))


def path_behind(node: Node, position: int, path: Path, forward: ForwardPass) -> Path:
    """The path of a node's operand, once the node has reversed or lost the order of its last op."""
    kind, place = path[-1]
    if kind == "difference" and node.op in op_kinds.SIGNLESS:
        return path[:-1]
    reverses = {"difference": _negates, "product": _transposes}.get(kind)
    return (
        (*path[:-1], (kind, 1 - place)) if reverses and reverses(node, position, forward) else path
    )


def _negates(node: Node, position: int, forward: ForwardPass) -> bool:
    if node.op in op_kinds.PRODUCTS:
        return any(max(numbers_in(each) or [0]) < 0 for each in forward.operands(node))
    return node.op == "Neg" or (node.op == "Sub" and position == 1)


def _transposes(node: Node, position: int, forward: ForwardPass) -> bool:
    if op_kinds.KERNELS.get(node.op) == "matrix":
        return any(map(node.attribute, op_kinds.TRANSPOSING[min(position, 1)]))
    return node.op == "Transpose" and swaps_last_axes(node, forward)
