"""Takes a quantization-aware graph out of training mode."""

from __future__ import annotations

from typing import Any, Mapping

from tf1_restore.graph import op_kinds
from tf1_restore.storage.graphs import graph_nodes
from tf1_restore.storage.graphs.graph_nodes import data_inputs, node_name
from tf1_restore.tools.editing.graph_editing import become

_PASSING = ("Identity", "Switch", "RefSwitch", "Enter", "RefEnter", "ReadVariableOp")


def use_stored_ranges(graph_def: Any) -> list[str]:
    """In training, a range is what its update from this very batch gives. Gives the ops mended."""
    nodes = graph_nodes.by_name(graph_def)
    quantizers = (node for node in graph_def.node if node.op.startswith("FakeQuantWithMinMaxVars"))
    return [
        node.name
        for node in quantizers
        if sum(_skip_the_update(nodes, bound) for bound in data_inputs(node)[-2:])
    ]


def _skip_the_update(nodes: Mapping[str, Any], reference: str) -> bool:
    node, skipped = nodes[node_name(reference)], False
    while node.op in _PASSING or op_kinds.ASSIGNMENT.match(node.op):
        # The value of a resource variable's update is a read that waits for it.
        kept = [r for r in node.input if not (r[0] == "^" and _assigns(nodes[node_name(r)]))]
        skipped = skipped or _assigns(node) or len(kept) < len(node.input)
        if _assigns(node):
            become(node, "Identity", kept[:1], T=node.attr["T"].type)
        else:
            node.input[:] = kept
        node = nodes[node_name(node.input[0])]
    return skipped


def _assigns(node: Any) -> bool:
    return bool(op_kinds.ASSIGNMENT.match(node.op))
