"""Makes every dropout in a graph the identity, also inside loops, branches and functions."""

from __future__ import annotations

from typing import Container

from tf1_restore.graph import op_kinds
from tf1_restore.graph.forward_pass import ForwardPass
from tf1_restore.graph.graph import Graph
from tf1_restore.graph.inference.randomness import dropout_steps
from tf1_restore.graph.nodes import Node, passing_on


def remove_dropout(
    graph: Graph, forward: ForwardPass | None = None, among: Container[str] | None = None
) -> list[str]:
    """Gives the ops that it changed. The nodes that draw the masks stay, and nothing reads them.

    With `among`, it removes only the dropout whose ops are all among these nodes of `forward`.
    """
    if not any(node.op in op_kinds.RANDOM for node in graph.every_node()):
        return []
    forward = forward or ForwardPass(graph)
    steps: dict[Node, int] = {}
    for own in (dropout_steps(forward, draw) for draw in forward):
        if among is None or all(step.name in among for step, _ in own):
            steps.update(own)
    in_functions: dict[str, dict[str, int]] = {}
    for step, position in steps.items():
        if step.name in graph.nodes:
            graph.put(passing_on(graph.nodes[step.name], position))
        elif step.inlined:
            in_functions.setdefault(step.inlined.function, {})[step.inlined.name] = position
    for name, positions in in_functions.items():
        nodes = [
            passing_on(node, positions[node.name]) if node.name in positions else node
            for node in graph.functions[name].nodes
        ]
        graph.functions[name] = graph.functions[name].edited(nodes=nodes)
    return [step.outer_name for step in steps]
