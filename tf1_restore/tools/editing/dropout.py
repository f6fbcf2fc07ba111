"""Makes every dropout in a graph the identity, also inside loops, branches and functions."""

from __future__ import annotations

from typing import Any

from tf1_restore.graph import op_kinds
from tf1_restore.graph.flattening import calls_around
from tf1_restore.graph.forward_pass import ForwardPass
from tf1_restore.graph.inference.dropout import dropout_steps
from tf1_restore.storage.graphs import graph_nodes
from tf1_restore.storage.graphs.dataflow import dataflow_of
from tf1_restore.tools.editing.graph_editing import become, control_inputs
from tf1_restore.tools.editing.inlining import functions_of


def remove_dropout(graph_def: Any) -> None:
    """The nodes that draw the masks stay, and nothing reads them."""
    if not any(op_kinds.RANDOM.match(node.op) for node in graph_nodes.every_node(graph_def)):
        return
    flow, functions = dataflow_of(graph_def, {}), functions_of(graph_def)
    nodes = graph_nodes.by_name(graph_def)
    for name, position in dropout_steps(ForwardPass(flow)).items():
        calls, own_name = calls_around(flow, name)
        function = functions[calls[-1][1]] if calls else None
        node = next(n for n in function.node_def if n.name == own_name) if function else nodes[name]
        if node.op == "Identity":  # in a function that is called twice
            continue
        become(
            node, "Identity", [node.input[position], *control_inputs(node)], T=node.attr["T"].type
        )
        if function:
            _rename_output(function, own_name)


def _rename_output(function: Any, name: str) -> None:
    """Inside a function an output goes by its name, which is `z` for a product."""
    old, new = f"{name}:z:0", f"{name}:output:0"
    for node in function.node_def:
        node.input[:] = [new if each == old else each for each in node.input]
    for key in [key for key, each in function.ret.items() if each == old]:
        function.ret[key] = new
