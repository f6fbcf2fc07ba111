"""Takes a quantization-aware graph out of training mode."""

from __future__ import annotations

from dataclasses import replace

from tf1_restore.graph import op_kinds
from tf1_restore.graph.graph import Graph
from tf1_restore.graph.nodes import Node, passing_on

_READS = op_kinds.SWITCHES | op_kinds.ENTERS | {"Identity", "ReadVariableOp"}


def use_stored_ranges(graph: Graph) -> list[str]:
    """Makes each quantizer read its stored range, and gives those that did not.

    In training, a range is the result of its own update from the current batch.
    """
    changed = []
    for node in graph:
        if node.op.startswith("FakeQuantWithMinMaxVars"):
            skipped = [_skip_the_update(graph, bound) for bound in graph.operands(node)[-2:]]
            if any(skipped):
                changed.append(node.name)
    return changed


def _skip_the_update(graph: Graph, node: Node) -> bool:
    """Follows a bound back to its variable, and says whether an update lay on the way."""
    skipped = False
    while node.op in _READS or node.op in op_kinds.ASSIGNMENTS:
        # The value of a resource variable's update is a read that waits for it.
        controls = tuple(n for n in node.controls if graph.nodes[n].op not in op_kinds.ASSIGNMENTS)
        if node.op in op_kinds.ASSIGNMENTS:
            graph.put(replace(passing_on(node), controls=()))
            skipped = True
        elif controls != node.controls:
            graph.put(replace(node, controls=controls))
            skipped = True
        node = graph.operands(node)[0]
    return skipped
