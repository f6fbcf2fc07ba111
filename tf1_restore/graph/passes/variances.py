"""Reads the variance of `tf.nn.moments` the same way, whichever TensorFlow built it.

Up to 2.21 it is `mean(squared_difference(x, stop_gradient(mean(x))))`. From 2.22 it is
`maximum(mean(square(d)) - square(mean(d)), 0)`, where `d = x - stop_gradient(mean(x))`. The added
ops only correct rounding, so the rest of the package needs to know only the first form.
"""

from __future__ import annotations

from dataclasses import replace

from tf1_restore.graph.graph import Graph
from tf1_restore.graph.nodes import Node, passing_on


def simplify_variances(flat: Graph) -> Graph:
    """Gives a copy. Every node keeps its name and its place, because gradients read them."""
    simple = flat.copy()
    for node in flat:
        if node.op == "Maximum":
            simple.put(*_in_the_first_form(flat, node))
    return simple


def _in_the_first_form(flat: Graph, maximum: Node) -> list[Node]:
    """The nodes to put in, if this is the last op of the later form."""

    def operand(node: Node | None, position: int, op: str) -> Node | None:
        found = flat.operands(node)[position] if node and node.inputs[position:] else None
        return found if found and found.op == op else None

    corrected = operand(maximum, 0, "Sub")
    variance, correction = operand(corrected, 0, "Mean"), operand(corrected, 1, "Square")
    square, error = operand(variance, 0, "Square"), operand(correction, 0, "Mean")
    centred = operand(square, 0, "Sub")
    mean = operand(operand(centred, 1, "StopGradient"), 0, "Mean")
    if not (corrected and variance and correction and square and error and centred and mean):
        return []
    if error.inputs[:1] != square.inputs or mean.inputs[:1] != centred.inputs[:1]:
        return []
    return [
        *map(passing_on, (corrected, variance, correction, error, centred)),
        replace(square, op="SquaredDifference", inputs=centred.inputs),
        replace(variance, name=maximum.name, inputs=(maximum.inputs[0], *variance.inputs[1:])),
    ]
