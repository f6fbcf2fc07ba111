"""What a saved graph says about its variables, read without TensorFlow."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Iterable, Mapping, Sequence

from tf1_restore.core.errors import Error
from tf1_restore.core.index import ANY_SHAPE, Entry, Hints, Index, Shape
from tf1_restore.planning.roles.by_ops import GraphRoles
from tf1_restore.storage.graphs.graph_files import graph_beside, read_graph
from tf1_restore.storage.graphs.graph_nodes import (
    VARIABLE_OPS,
    attribute,
    by_name,
    data_inputs,
    entries,
    node_name,
    shape_of,
)
from tf1_restore.storage.graphs.messages import MESSAGES, VARIABLE_COLLECTIONS
from tf1_restore.storage.graphs.saver_ops import saver_keys
from tf1_restore.storage.source import Source
from tf1_restore.storage.tensors.dtypes import dtype_name
from tf1_restore.storage.tensors.slices import Box


class _SavedRoles(GraphRoles):
    def __init__(self, graph_def: Any, members: Mapping[str, Sequence[str]]) -> None:
        collections = ("trainable_variables", "global_step", "moving_average_variables")
        super().__init__(*(set(members.get(key, ())) for key in collections))
        self._nodes = by_name(graph_def)
        self._consumers: dict[str, list[tuple[str, str]]] = {}
        for name, node in self._nodes.items():
            for reference in node.input:  # a control input keeps its "^", so nothing asks for it
                self._consumers.setdefault(reference.partition(":")[0], []).append((name, node.op))

    def consumers(self, node: str) -> Iterable[tuple[str, str]]:
        return self._consumers.get(node, ())

    def first_input(self, node: str) -> str:
        return node_name(next(iter(data_inputs(self._nodes[node])), ""))

    def has_node(self, node: str) -> bool:
        return node in self._nodes

    def colocation(self, node: str) -> Sequence[bytes]:
        places = attribute(self._nodes[node], "_class")
        return () if places is None else list(places.list.s)


class GraphVariables:
    def __init__(self, meta: Any, path: str) -> None:
        self._meta = meta
        self._nodes = {node.name: node for node in meta.graph_def.node if node.op in VARIABLE_OPS}
        self._slices: dict[str, Any] = {}
        self._members: dict[str, list[str]] = {}
        for key, collection in entries(meta.collection_def).items():
            if key not in VARIABLE_COLLECTIONS:
                continue
            names = [node_name(name) for name in collection.node_list.value]
            for value in collection.bytes_list.value:
                variable = MESSAGES.parse("VariableDef", value, path)
                names.append(node_name(variable.variable_name))
                if variable.save_slice_info_def.full_name:
                    self._slices[names[-1]] = variable.save_slice_info_def
            self._members[key] = [name for name in names if name in self._nodes]
        self.has_collections = "variables" in self._members
        self._members.setdefault("variables", list(self._nodes))

    def full_name(self, node: str) -> str:
        return self._slices[node].full_name if node in self._slices else node

    def shape(self, node: str) -> Shape:
        """Of the whole variable, where the node is a part of one."""
        if node in self._slices:
            return tuple(self._slices[node].full_shape)
        shape = attribute(self._nodes[node], "shape")
        return ANY_SHAPE if shape is None else shape_of(shape.shape)

    def boxes(self) -> dict[str, Box]:
        """Where each part lies in its partitioned variable."""
        return {n: tuple(zip(each.var_offset, each.var_shape)) for n, each in self._slices.items()}

    def nodes(self, collection: str) -> list[str]:
        return self._members.get(collection, [])

    def by_collection(self) -> dict[str, tuple[str, ...]]:
        return {
            key: tuple(dict.fromkeys(map(self.full_name, self._members[key])))
            for key in VARIABLE_COLLECTIONS
            if self._members.get(key)
        }

    def keys(self) -> dict[str, str]:
        """Each variable node, with the key that the graph's saver stores it under."""
        saved = saver_keys(self._meta).variables
        return saved or {node: self.full_name(node) for node in self._members["variables"]}

    def index(self) -> dict[str, Entry]:
        """The global variables, as a restore into this graph would see them."""
        roles = _SavedRoles(self._meta.graph_def, self._members)
        index = {}
        for name in self._members["variables"]:
            shape, stored = self.shape(name), attribute(self._nodes[name], "dtype")
            dtype = dtype_name(0 if stored is None else stored.type)
            trainable = name in roles.trainable
            index[self.full_name(name)] = Entry(
                shape,
                dtype,
                Hints(
                    trainable=trainable if self.has_collections else None,
                    role=roles.role(name, trainable=trainable, scalar=shape == (), dtype=dtype),
                    partitioned=name in self._slices,
                ),
            )
        return index


def with_graph_hints(source: Source) -> Index | None:
    """The index, marked by the graph that was saved with it; None if there is no such graph."""
    file = graph_beside(source.prefix) if source.saver_path else None
    try:
        variables = GraphVariables(read_graph(file), file.path) if file else None
    except Error:
        return None
    if variables is None or not variables.has_collections:
        return None
    in_graph, index = variables.index(), dict(source.index)
    for node, key in variables.keys().items():
        entry = in_graph.get(variables.full_name(node))
        if entry and key in index:
            index[key] = replace(index[key], hints=entry.hints)
    return index
