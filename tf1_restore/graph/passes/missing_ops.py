"""Takes the ops that this TensorFlow lacks out of a graph.

Such an op often sits in the input pipeline, and the whole model depends on it. So its outputs
become placeholders, and the model runs when fed at or past them. Only where no placeholder can
stand in is everything after the op removed.
"""

from __future__ import annotations

from typing import Mapping

from tf1_restore.graph.graph import Graph, is_ref
from tf1_restore.graph.nodes import Node, identity_n, placeholder
from tf1_restore.graph.protos import OpDef

_MARK = "/missing_op_"  # in the names of the placeholders


def remove_missing_ops(graph: Graph, recorded: Mapping[str, OpDef]) -> dict[str, str]:
    """Gives each node that was replaced or removed, with the missing op that is to blame.

    `recorded` has the definitions of the ops, as far as the graph's file holds them.
    """
    described = Graph(
        graph, graph.functions.values(), lambda op: graph.registry(op) or recorded.get(op)
    )
    blame = _missing_ops_and_functions(graph)
    lost: dict[str, str] = {}
    removed: set[str] = set()
    for node in described:
        op = _blamed(described, node, blame)
        if op is None or node.name in removed:
            continue
        types = _output_types(described, node)
        if types and not any(map(is_ref, types)):
            lost[node.name] = op
            outputs = [
                placeholder(f"{node.name}{_MARK}{op}_{n}", dtype, node.recorded_shape(n))
                for n, dtype in enumerate(types)
            ]
            graph.put(*outputs, identity_n(node.name, [each.tensor for each in outputs], types))
        else:
            dependents = described.descendants([node.name])
            lost.update(dict.fromkeys(dependents, op))
            removed |= dependents
    graph.keep({name for name in graph.nodes if name.partition(_MARK)[0] not in removed})
    graph.functions = {name: each for name, each in graph.functions.items() if name not in blame}
    return lost


def missing_op_behind(name: str) -> tuple[str, str] | None:
    """For one of the placeholders above: the node that it stands in for, and the missing op."""
    owner, mark, rest = name.partition(_MARK)
    return (owner, rest.rpartition("_")[0]) if mark else None


def _missing_ops_and_functions(graph: Graph) -> dict[str, str]:
    """Each with the op that is to blame. A function is missing if anything that it runs is."""
    blame = {node.op: node.op for node in graph.every_node() if not graph.definition(node.op)}
    count = 0
    while count < len(blame):
        count = len(blame)
        for name, function in graph.functions.items():
            op = next(filter(None, (_blamed(graph, node, blame) for node in function.nodes)), None)
            if op:
                blame.setdefault(name, op)
    return blame


def _blamed(graph: Graph, node: Node, blame: Mapping[str, str]) -> str | None:
    return next((blame[n] for n in (node.op, *graph.called_functions(node)) if n in blame), None)


def _output_types(graph: Graph, node: Node) -> list[str]:
    if graph.definition(node.op):
        return graph.output_types(node)
    # A bare GraphDef does not describe its ops, but the users say what they expect.
    expected = {
        tensor.output: dtype
        for user in graph.users(node)
        for tensor, dtype in zip(user.inputs, graph.input_types(user))
        if tensor.node == node.name
    }
    return [expected.get(output, "float32") for output in range(max(expected, default=0) + 1)]
