"""Reads the structure of a live graph."""

from __future__ import annotations

from typing import Any, Mapping

from tf1_restore.core.argument_types import Graph
from tf1_restore.core.errors import Error
from tf1_restore.graph.layers.structure import Structure
from tf1_restore.graph.protos import GraphDef
from tf1_restore.graph.variables import GraphVariable
from tf1_restore.session.variables.model import ModelVariable, global_and_local, model_variables
from tf1_restore.session.variables.replicas import all_copies
from tf1_restore.storage.graphs.saved_graph import graph_structure


def live_structure(graph: Graph) -> Structure:
    return structure_under(graph, model_variables(graph, global_and_local(graph)))


def structure_under(graph: Graph, model: Mapping[str, ModelVariable]) -> Structure:
    """With the variables under the names that `model` gives them."""
    return graph_structure(
        graph_def_of(graph, add_shapes=True), variables_by_node(model), "The graph"
    )


def variables_by_node(model: Mapping[str, ModelVariable]) -> dict[str, GraphVariable]:
    return {
        copy.op.name: GraphVariable(name, entry.shape)
        for name, (entry, parts) in model.items()
        for copy in all_copies(part for part, _ in parts)
    }


def graph_def_of(graph: Any, add_shapes: bool = False) -> GraphDef:
    try:
        return graph.as_graph_def(add_shapes=add_shapes)
    except ValueError as error:  # its constants are over 2 GiB
        raise Error(f"The graph cannot be read: {error}") from error
