"""Finds the gradients, the optimizer and the saver in a meta graph, to import it without them."""

from __future__ import annotations

from typing import Iterable

from tf1_restore.core.names import primary_of
from tf1_restore.core.roles import Role
from tf1_restore.graph import op_kinds
from tf1_restore.graph.graph import Graph
from tf1_restore.graph.labels import gradient_scopes
from tf1_restore.graph.savers import Loader
from tf1_restore.planning.catalog import Catalog
from tf1_restore.storage.graphs.saved_graph import SavedGraph


def training_nodes(saved: SavedGraph, loaders: Iterable[Loader]) -> dict[str, str]:
    """Each with its op. No other node needs one. What loads a table's contents is not one."""
    graph = saved.graph
    classified = Catalog(saved.index()).classified if saved.has_collections else {}
    state = {name for name, each in classified.items() if each.role == Role.OPTIMIZER}
    state -= {node.name for node in graph.variable_nodes() if node.dtype == "bool"}  # is_training
    primaries = {node.name: primary_of(node.name) for node in graph.variable_nodes()}
    slots = [name for name in saved.global_variables if saved.full_name(name) in state]
    slots += [name for name, primary in primaries.items() if primary in state]
    saving = [
        node.name for node in graph if node.op in op_kinds.SAVES or node.op in op_kinds.RESTORES
    ]
    # On TensorFlow 1, only the saver's ops show that a variable is the sum of its replicas.
    if any(primaries.values()):
        saving = []
    found = graph.descendants([*slots, *saving, *_training_gradients(graph)])
    loading = graph.ancestors(each.op for each in loaders if each.variable not in found)
    found -= loading
    # What only fed them goes too, if it lies in one of their scopes. The loss is no such node.
    scopes = {*slots, *(name.rpartition("/")[0] for name in saving)}
    dependents = graph.dependents()
    for node in reversed(list(graph)):
        only_feeds = node.name in dependents and found.issuperset(dependents[node.name])
        must_stay = node.name in loading or node.op in op_kinds.VARIABLES
        if only_feeds and not must_stay and _lies_in(node.name, scopes):
            found.add(node.name)
    return {name: graph.nodes[name].op for name in found}


def _training_gradients(graph: Graph) -> list[str]:
    """The gradients that lead to an update. Others are the model's own, as a saliency map is.

    So is what the forward pass needs: an inner gradient, or the lists that a v2 loop fills.
    """
    scopes = gradient_scopes(graph)
    updates = (
        node.name for node in graph if node.op in op_kinds.UPDATES and node.name not in scopes
    )
    training = {scopes[name] for name in graph.ancestors(updates) if name in scopes}
    read = (each for name in scopes for each in graph.nodes[name].needs if each not in scopes)
    forward = graph.ancestors(read)
    return [name for name, scope in scopes.items() if scope in training and name not in forward]


def _lies_in(name: str, scopes: set[str]) -> bool:
    return any(name[:at] in scopes for at, mark in enumerate(name) if mark == "/")
