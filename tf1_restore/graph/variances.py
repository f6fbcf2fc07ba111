"""Reads the variance of `tf.nn.moments` the same way, whichever TensorFlow built it.

Up to 2.21 it is `mean(squared_difference(x, stop_gradient(mean(x))))`. From 2.22 it is
`maximum(mean(square(d)) - square(mean(d)), 0)`, where `d = x - stop_gradient(mean(x))`. The added
ops only correct rounding, so the rest of the package needs to know only the first form.
"""

from __future__ import annotations

from typing import Mapping, Sequence

from tf1_restore.graph.dataflow import Node


def with_plain_variances(nodes: Sequence[Node]) -> list[Node]:
    """Every node keeps its name and its place, because gradients read the ones in between."""
    by_name = {node.name: node for node in nodes}
    for node in nodes:
        if node.op == "Maximum":
            by_name.update({each.name: each for each in _replacements(node, by_name)})
    return list(by_name.values())


def _replacements(maximum: Node, nodes: Mapping[str, Node]) -> list[Node]:
    """The nodes that turn the later form into the first. Any other `Maximum` has none."""

    def operand(node: Node | None, position: int, op: str) -> Node | None:
        found = nodes[node.inputs[position][0]] if node and node.inputs[position:] else None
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
    spare = (corrected, variance, correction, error, centred)
    return [
        *(Node(node.name, "Identity", node.inputs[:1]) for node in spare),
        square._replace(op="SquaredDifference", inputs=centred.inputs),
        variance._replace(name=maximum.name, inputs=(maximum.inputs[0], *variance.inputs[1:])),
    ]
