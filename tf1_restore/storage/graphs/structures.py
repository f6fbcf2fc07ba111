"""Reads the structure of a saved graph, under the names that its variables or its keys have."""

from __future__ import annotations

from typing import Any

from tf1_restore.core.errors import NoCheckpointError
from tf1_restore.core.names import bare
from tf1_restore.graph.dataflow import GraphVariable
from tf1_restore.graph.inference.serving import Serving
from tf1_restore.graph.layers import Structure
from tf1_restore.storage.graphs.dataflow import controls_of, dataflow_of, graph_structure
from tf1_restore.storage.graphs.graph_files import graph_beside, read_graph
from tf1_restore.storage.graphs.variables import GraphVariables
from tf1_restore.storage.source import Source


def saved_structure(meta: Any, path: str, *, by_key: bool) -> Structure:
    variables = GraphVariables(meta, path)
    keys = variables.keys() if by_key else {}
    known = {
        node: GraphVariable(
            bare(keys.get(node) or variables.full_name(node)), variables.shape(node)
        )
        for node in (*variables.nodes("variables"), *keys)
    }
    return graph_structure(meta.graph_def, known, path)


def serving_of(meta: Any, path: str) -> Serving:
    variables = GraphVariables(meta, path)
    nodes = variables.nodes("variables")
    known = {
        node: GraphVariable(variables.full_name(node), variables.shape(node)) for node in nodes
    }
    unsaved = set(nodes) - variables.keys().keys()
    return Serving(dataflow_of(meta.graph_def, known), controls_of(meta.graph_def), unsaved)


def structure_of(source: Source) -> Structure:
    """Raises `Error` if the source has no graph, or one that cannot be read."""
    own = source.own_structure()
    if own is not None:
        return own
    if not source.saver_path:
        raise NoCheckpointError(f"{source.label} holds tensors alone.")
    file = graph_beside(source.prefix)
    if file is None:
        raise NoCheckpointError(f"There is no {source.label}.meta.")
    return saved_structure(read_graph(file), file.path, by_key=True)
