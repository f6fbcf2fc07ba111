"""Makes batch norm use its stored statistics, which are the variables that its updates write."""

from __future__ import annotations

from dataclasses import replace
from typing import Callable, Mapping

from tf1_restore.core.index import ANY_SHAPE, Shape
from tf1_restore.graph import op_kinds
from tf1_restore.graph.attributes import TypeName, integers
from tf1_restore.graph.control_flow import Contexts
from tf1_restore.graph.graph import Graph
from tf1_restore.graph.nodes import Node, TensorId, const, new_node


def use_stored_statistics(
    graph: Graph, statistics: Mapping[TensorId, Node | None], shape_of: Callable[[TensorId], Shape]
) -> list[str]:
    """Gives the variables that it put in. A statistic in a loop, or without a variable, stays."""
    contexts = Contexts(graph)
    stored = {
        tensor: variable
        for tensor, variable in statistics.items()
        if variable and tensor.node in graph.nodes and not contexts.in_a_loop(tensor.node)
    }
    taken = []
    for tensor, variable in stored.items():
        node = graph.nodes[tensor.node]
        if node.op not in op_kinds.FUSED_NORMS:
            shape, dtype = shape_of(tensor), graph.dtype(tensor)
            value = _read(
                graph, variable, node.name, dtype, variable.shape if shape == ANY_SHAPE else shape
            )
            graph.put(new_node(node.name, "Identity", [value], T=TypeName(dtype)))
            taken.append(variable.name)
        elif tensor.output == 1 and TensorId(node.name, 2) in stored:
            both = [stored[TensorId(node.name, output)] for output in (1, 2)]
            values = [
                _read(graph, v, f"{node.name}/{n}", "float32", (-1,)) for n, v in enumerate(both)
            ]
            graph.put(
                node.with_inputs([*node.inputs[:3], *values]).with_attributes(is_training=False)
            )
            taken += [each.name for each in both]
    return taken


def _read(graph: Graph, variable: Node, scope: str, dtype: str, shape: Shape) -> TensorId:
    """Adds the nodes that give the variable's value in this dtype and shape."""
    scope, stored = f"{scope}/stored", TypeName(variable.dtype)
    read = new_node(scope, "Identity", [variable.tensor], T=stored)
    if variable.op == "VarHandleOp":
        read = replace(read, op="ReadVariableOp", overrides={"dtype": stored})
    nodes = [read]
    if dtype != stored:
        nodes.append(
            new_node(f"{scope}/cast", "Cast", [read.tensor], SrcT=stored, DstT=TypeName(dtype))
        )
    if shape != variable.shape and (shape != (-1,) or len(variable.shape) != 1):
        sizes = const(f"{scope}/shape", integers(shape))
        inputs, types = [nodes[-1].tensor, sizes.tensor], TypeName(dtype)
        nodes += [
            sizes,
            new_node(f"{scope}/shaped", "Reshape", inputs, T=types, Tshape=TypeName("int32")),
        ]
    graph.put(*nodes)
    return nodes[-1].tensor
