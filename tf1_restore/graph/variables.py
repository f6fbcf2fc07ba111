"""Which nodes of a graph are variables, and what each is called."""

from __future__ import annotations

from typing import Mapping, NamedTuple

from tf1_restore.core.index import Shape, element_count, is_float
from tf1_restore.core.names import primary_of
from tf1_restore.graph.graph import Graph


class GraphVariable(NamedTuple):
    """The parts of a partitioned variable, and the replicas of a distributed one, are one."""

    name: str
    shape: Shape


def variables_of(graph: Graph, known: Mapping[str, GraphVariable] = {}) -> dict[str, GraphVariable]:
    """By node. `known` has those that go by another name or shape than their node's."""
    return {
        node.name: known.get(node.name)
        or known.get(primary_of(node.name) or "")
        or GraphVariable(node.name, node.shape)
        for node in graph.variable_nodes()
    }


def weights_of(graph: Graph, known: Mapping[str, GraphVariable] = {}) -> dict[str, GraphVariable]:
    """The variables, or in a frozen graph the constants that may have been variables."""
    return variables_of(graph, known) or {
        node.name: GraphVariable(node.name, value.shape)
        for node, value in ((node, node.constant) for node in graph)
        if value and is_float(value.dtype)
        if (value.shape and element_count(value.shape)) or is_read_as_a_variable(graph, node.name)
    }


def is_read_as_a_variable(graph: Graph, constant: str) -> bool:
    """Freezing mostly leaves the `Identity` that read a variable in place."""
    return any(user.op == "Identity" for user in graph.users(graph.nodes[constant]))
