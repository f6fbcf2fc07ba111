"""Finds the gradients, the optimizer and the saver in a meta graph."""

from __future__ import annotations

from typing import Any, Iterable, Mapping

from tf1_restore.core.names import primary_of
from tf1_restore.core.roles import Role
from tf1_restore.graph.inference.training_ops import IN_GRADIENTS
from tf1_restore.planning.catalog import Catalog
from tf1_restore.storage.graphs import graph_nodes
from tf1_restore.storage.graphs.graph_nodes import VARIABLE_OPS, ancestors, descendants, node_name
from tf1_restore.storage.graphs.saver_ops import RESTORE_OPS, SAVE_OPS, Loader
from tf1_restore.storage.graphs.variables import GraphVariables

_WRITES = ("Apply", "Assign", "Scatter")


def training_nodes(meta: Any, label: str, loaders: Iterable[Loader]) -> dict[str, str]:
    """Each with its op. No other node needs one. What loads a table's contents is not one."""
    nodes = graph_nodes.by_name(meta.graph_def)
    users = graph_nodes.consumers_by_name(meta.graph_def)
    ops = {name: node.op for name, node in nodes.items()}
    variables = GraphVariables(meta, label)
    classified = Catalog(variables.index()).classified if variables.has_collections else {}
    state = {name for name, each in classified.items() if each.role == Role.OPTIMIZER}
    slots = [name for name in variables.nodes("variables") if variables.full_name(name) in state]
    primaries = {name: primary_of(name) for name in ops if ops[name] in VARIABLE_OPS}
    slots += [name for name, primary in primaries.items() if primary in state]
    # On TensorFlow 1, only the saver's ops show that a variable is the sum of its replicas.
    replicated = any(primaries.values())
    saving = [name for name, op in ops.items() if op in SAVE_OPS + RESTORE_OPS and not replicated]
    found = descendants(users, [*slots, *saving, *_training_gradients(nodes)])
    loading = ancestors(nodes, [each.op for each in loaders if each.variable not in found])
    found -= loading
    # What only fed them goes too, if it lies in one of their scopes. The loss is no such node.
    scopes = (*(f"{name}/" for name in slots), *(name.rpartition("/")[0] + "/" for name in saving))
    own_scopes = set(scopes)
    for name in reversed(list(nodes)):
        only_feeds = (
            name in users and name not in loading and all(u.name in found for u in users[name])
        )
        if only_feeds and ops[name] not in VARIABLE_OPS and _lies_in(name, own_scopes):
            found.add(name)
    return {name: ops[name] for name in found}


def _training_gradients(nodes: Mapping[str, Any]) -> list[str]:
    """A call of `tf.gradients` is the model's own if it leads to no write, as for a saliency map.

    So is what the forward pass needs: an inner gradient, or the lists that a v2 loop fills.
    """
    found = {name: IN_GRADIENTS.search(name) for name in nodes}
    scopes = {name: name[: match.end()] for name, match in found.items() if match}
    writes = [name for name, node in nodes.items() if any(word in node.op for word in _WRITES)]
    outside = [name for name in writes if name not in scopes]
    training = {scopes[name] for name in ancestors(nodes, outside) if name in scopes}
    ends = (each for name in scopes for each in nodes[name].input if node_name(each) not in scopes)
    forward = ancestors(nodes, ends)
    return [name for name, scope in scopes.items() if scope in training and name not in forward]


def _lies_in(name: str, scopes: set[str]) -> bool:
    return any(name[: at + 1] in scopes for at, mark in enumerate(name) if mark == "/")
