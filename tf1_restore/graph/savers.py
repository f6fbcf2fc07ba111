"""Reads from a graph's own saver which key restores what."""

from __future__ import annotations

import re
from typing import Iterator, Mapping, NamedTuple

from tf1_restore.core.names import primary_of
from tf1_restore.graph import op_kinds
from tf1_restore.graph.graph import Graph
from tf1_restore.graph.nodes import Node, TensorId
from tf1_restore.graph.walking import walk


class StoredValue(NamedTuple):
    """An output of a restore op."""

    tensor: str
    key: str
    dtype: str


class Loader(NamedTuple):
    """An op that takes stored values and is no plain assignment: a lookup table's import."""

    op: str
    inputs: list[StoredValue]
    variable: str | None  # the variable that it sets, if any


class SaverKeys(NamedTuple):
    """What a saver restores."""

    variables: dict[str, str]  # each node, with its key
    loaders: list[Loader]


def saver_keys(graph: Graph, restore_op: str) -> SaverKeys:
    nodes = graph.nodes

    def grouped(name: str) -> list[str]:
        return nodes[name].needs if name in nodes and nodes[name].op == "NoOp" else []

    restores = (node for node in nodes.values() if node.op in op_kinds.RESTORES)
    values = {tensor: value for node in restores for tensor, value in _stored_values(graph, node)}
    found = SaverKeys({}, [])
    assigned: dict[str, TensorId] = {}  # each resource variable, with the tensor that it is given
    for node in (nodes[name] for name in walk([restore_op], grouped) if name in nodes):
        if node.op != "NoOp":
            _record(graph, node, values, found)
        if node.op == "AssignVariableOp" and len(node.inputs) == 2:
            assigned[node.inputs[0].node] = _before_identities(graph, node.inputs[1])
    return _without_replicas(found, assigned)


def swapped_keys(keys: Mapping[str, str]) -> dict[str, str]:
    """Finds the weights and averages that are stored under each other's names, each with the other.

    `keys` has each variable's key, by its node.
    """
    moved = {re.sub(r"/part_\d+", "", node): key for node, key in keys.items() if node != key}
    return {
        name: key
        for name, key in moved.items()
        if moved.get(key) == name and name != key and (name in key or key in name)
    }


def key_constant(graph: Graph, node: Node) -> Node | None:
    """The constant that holds a save or restore op's keys. It is None if they are computed."""
    holder = graph.nodes.get(node.inputs[1].node) if node.inputs[1:] else None
    return holder if holder and holder.constant else None


def _record(
    graph: Graph, node: Node, values: Mapping[TensorId, StoredValue], found: SaverKeys
) -> None:
    target = graph.nodes.get(node.inputs[0].node) if node.inputs else None
    variable = target.name if target and target.op in op_kinds.VARIABLES else None
    if variable and node.op in op_kinds.PLAIN_ASSIGNMENTS and len(node.inputs) == 2:
        direct = values.get(_before_identities(graph, node.inputs[1]))
        if direct:
            found.variables[variable] = direct.key
            return
    used = (each for name in graph.ancestors([node.name]) for each in graph.nodes[name].inputs)
    stored = sorted({values[each] for each in used if each in values})
    if stored:
        found.loaders.append(Loader(node.name, stored, variable))


def _without_replicas(found: SaverKeys, assigned: Mapping[str, TensorId]) -> SaverKeys:
    """A distributed variable is its primary alone, also where the saver splits a sum."""
    primaries = {
        node: primary
        for node, primary in zip(assigned, map(primary_of, assigned))
        if primary and assigned.get(primary) == assigned[node]
    }
    distributed = {*primaries, *primaries.values()}
    split = {each.variable or "": each.inputs[0].key for each in found.loaders}
    keys = {**found.variables, **{name: key for name, key in split.items() if name in distributed}}
    return SaverKeys(
        {name: key for name, key in keys.items() if name not in primaries},
        [loader for loader in found.loaders if loader.variable not in distributed],
    )


def _before_identities(graph: Graph, tensor: TensorId) -> TensorId:
    def earlier(each: TensorId) -> tuple[TensorId, ...]:
        node = graph.nodes.get(each.node)
        return node.inputs[:1] if node and node.op == "Identity" else ()

    return list(walk([tensor], earlier))[-1]


def _stored_values(graph: Graph, restore: Node) -> Iterator[tuple[TensorId, StoredValue]]:
    holder = key_constant(graph, restore)
    keys = holder.constant.strings if holder and holder.constant else ()
    dtypes = restore.listed("dtypes") or filter(None, [restore.attribute("dt")])
    for output, (key, dtype) in enumerate(zip(keys, dtypes)):
        tensor = TensorId(restore.name, output)
        yield tensor, StoredValue(str(tensor), key.decode("utf-8", "surrogateescape"), str(dtype))
