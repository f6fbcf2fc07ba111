"""A meta graph, read without TensorFlow: its nodes, its variables and its model's structure."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from typing import Iterable, Iterator, Mapping, Sequence

from tf1_restore.core.errors import CheckpointError, Error, NoCheckpointError
from tf1_restore.core.index import Entry, Hints, Index, Shape
from tf1_restore.core.names import bare
from tf1_restore.graph import op_kinds
from tf1_restore.graph.forward_pass import ForwardPass
from tf1_restore.graph.graph import Graph
from tf1_restore.graph.graph_def import from_graph_def
from tf1_restore.graph.layers.structure import Structure
from tf1_restore.graph.layers.tracing import read_structure
from tf1_restore.graph.nodes import Node, node_name
from tf1_restore.graph.protos import GraphDef, MetaGraphDef, VariableDef
from tf1_restore.graph.savers import SaverKeys, saver_keys, swapped_keys
from tf1_restore.graph.variables import GraphVariable, weights_of
from tf1_restore.planning.roles.by_ops import GraphRoles
from tf1_restore.storage.collector import collector_paused
from tf1_restore.storage.graphs.collections import variables_in_collections
from tf1_restore.storage.graphs.graph_files import graph_beside, read_graph
from tf1_restore.storage.source import Source
from tf1_restore.storage.tensors.slices import Box


class SavedGraph:
    """What a meta graph says. Variables go by their nodes, unless a method says otherwise."""

    def __init__(self, meta: MetaGraphDef, label: str) -> None:
        self.meta, self.label = meta, label
        self._graph: Graph | None = None
        stored = (node for node in meta.graph_def.node if node.op in op_kinds.VARIABLES)
        self._nodes = {node.name: Node(node.name, node.op, stored=node) for node in stored}
        listed, self.definitions = variables_in_collections(meta, label)
        self._members = {
            key: [n for n in names if n in self._nodes] for key, names in listed.items()
        }
        self.has_collections = "variables" in self._members
        self.global_variables = self._members.setdefault("variables", list(self._nodes))
        self._slices: dict[str, VariableDef] = {
            name: each.save_slice_info_def
            for name, each in self.definitions.items()
            if each.save_slice_info_def.full_name
        }

    @property
    def graph(self) -> Graph:
        """Read on first use, since the collections often answer a question alone."""
        if self._graph is None:
            with collector_paused():
                self._graph = from_graph_def(self.meta.graph_def)
        return self._graph

    def full_name(self, node: str) -> str:
        """The name of the whole variable, where the node is a part of one."""
        return self._slices[node].full_name if node in self._slices else node

    def shape(self, node: str) -> Shape:
        """The shape of the whole variable, where the node is a part of one."""
        return (
            tuple(self._slices[node].full_shape)
            if node in self._slices
            else self._nodes[node].shape
        )

    def boxes(self) -> dict[str, Box]:
        """Where each part lies in its partitioned variable."""
        return {n: tuple(zip(each.var_offset, each.var_shape)) for n, each in self._slices.items()}

    def by_collection(self) -> dict[str, tuple[str, ...]]:
        """The full names in each collection of variables."""
        return {
            key: tuple(dict.fromkeys(map(self.full_name, nodes)))
            for key, nodes in self._members.items()
            if nodes
        }

    def saver_keys(self) -> SaverKeys:
        return saver_keys(self.graph, node_name(self.meta.saver_def.restore_op_name))

    def keys(self) -> dict[str, str]:
        """The key that each variable is stored under."""
        saved = self.saver_keys().variables
        return saved or {node: self.full_name(node) for node in self.global_variables}

    def variables(self, *, by_key: bool = False) -> dict[str, GraphVariable]:
        """Each under its full name, or under the key that it is stored under."""
        keys = self.keys() if by_key else {}
        return {
            node: GraphVariable(bare(keys.get(node) or self.full_name(node)), self.shape(node))
            for node in (*self.global_variables, *keys)
        }

    def structure(self, *, by_key: bool = False) -> Structure:
        with reading_a_model(self.label):
            variables = weights_of(self.graph, self.variables(by_key=by_key))
            return read_structure(ForwardPass(self.graph, variables))

    def index(self) -> dict[str, Entry]:
        """The global variables by their full names, as a restore into this graph would see them."""
        roles, index = _SavedRoles(self.graph, self._members), {}
        for name in self.global_variables:
            shape, dtype, trainable = (
                self.shape(name),
                self._nodes[name].dtype,
                name in roles.trainable,
            )
            hints = Hints(
                trainable=trainable if self.has_collections else None,
                role=roles.role(name, trainable=trainable, scalar=shape == (), dtype=dtype),
                partitioned=name in self._slices,
                gated=roles.may_hold_gates(name, shape),
            )
            index[self.full_name(name)] = Entry(shape, dtype or "unknown_0", hints)
        return index


class _SavedRoles(GraphRoles):
    def __init__(self, graph: Graph, members: Mapping[str, Sequence[str]]) -> None:
        collections = ("trainable_variables", "global_step", "moving_average_variables")
        super().__init__(*(set(members.get(key, ())) for key in collections))
        self._graph = graph

    def consumers(self, node: str) -> Iterable[tuple[str, str]]:
        return ((user.name, user.op) for user in self._graph.users(self._graph.nodes[node]))

    def first_input(self, node: str) -> str:
        return next((name for name, _ in self._graph.nodes[node].inputs), "")

    def has_node(self, node: str) -> bool:
        return node in self._graph.nodes

    def colocation(self, node: str) -> Sequence[bytes]:
        return [str(place).encode() for place in self._graph.nodes[node].listed("_class")]


@contextlib.contextmanager
def reading_a_model(label: str) -> Iterator[None]:
    """For an analysis of nodes that nothing has validated, which may fail in any way."""
    try:
        with collector_paused():
            yield
    except (Error, LookupError, TypeError, ValueError) as error:
        raise CheckpointError(f"{label} cannot be read as a model: {error}.") from error


def graph_structure(
    graph_def: GraphDef, known: Mapping[str, GraphVariable], label: str
) -> Structure:
    """`known` has the nodes whose variables go by another name or shape than their own."""
    with reading_a_model(label):
        graph = from_graph_def(graph_def)
        return read_structure(ForwardPass(graph, weights_of(graph, known)))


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
    return SavedGraph(read_graph(file), file.path).structure(by_key=True)


def with_graph_hints(source: Source) -> Index | None:
    """The index, marked by the graph that was saved with it; None if there is no such graph."""
    file = graph_beside(source.prefix) if source.saver_path else None
    try:
        saved = SavedGraph(read_graph(file), file.path) if file else None
    except Error:
        return None
    if saved is None or not saved.has_collections:
        return None
    in_graph, index = saved.index(), dict(source.index)
    keys = saved.keys()
    swapped = swapped_keys(keys)  # their roles go by their names, as a restore has them
    for node, key in keys.items():
        entry = in_graph.get(swapped.get(saved.full_name(node)) or saved.full_name(node))
        if entry and key in index:
            index[key] = replace(index[key], hints=entry.hints)
    return index
