"""Renames the variables inside a `.meta`, so that it fits a checkpoint with renamed keys."""

from __future__ import annotations

import re
from typing import Callable, Mapping

from tf1_restore.core.errors import Error
from tf1_restore.core.names import bare, primary_of
from tf1_restore.core.wording import printable
from tf1_restore.graph import op_kinds
from tf1_restore.graph.nodes import Node, node_name
from tf1_restore.graph.protos import MetaGraphDef, NodeDef
from tf1_restore.graph.savers import key_constant
from tf1_restore.storage.graphs.collections import map_names
from tf1_restore.storage.graphs.messages import COLLECTION_MESSAGES, MESSAGES
from tf1_restore.storage.graphs.saved_graph import SavedGraph

_NODE_NAME = re.compile(r"[A-Za-z0-9.][A-Za-z0-9_./-]*")
# The nodes that TensorFlow makes with a variable. Others under its name may be the user's outputs.
_COMPANION = re.compile(
    r"/(Assign|read|Read|Initializer|IsInitialized|initial_value|replica)(_\d+)?(?=/|$)"
)


def rename_in_meta(meta: MetaGraphDef, keys: Mapping[str, str], path: str) -> None:
    """Edits it in place. `keys` maps old keys to new. Raises if no graph could carry those."""
    saved = SavedGraph(meta, path)
    stored = saved.keys()
    absent = next((key for key in stored.values() if key not in keys), None)
    if absent:
        raise Error(f"its graph needs {absent}, which the input lacks")
    _rename_keys(saved, keys)
    full_names = {node: bare(keys[key]) for node, key in stored.items() if keys[key] != key}
    names = _new_node_names(saved, full_names)

    def rename(reference: str) -> str:
        old = node_name(reference)
        return reference.replace(old, names[old], 1) if old in names else reference

    for node in meta.graph_def.node:
        _rename_node(node, rename)
    for key in meta.collection_def:
        _rename_collection(saved, key, rename, full_names)
    map_names(meta.saver_def, rename)
    for signature in meta.signature_def.values():
        for tensor in (*signature.inputs.values(), *signature.outputs.values()):
            map_names(tensor, rename)


def _rename_keys(saved: SavedGraph, keys: Mapping[str, str]) -> None:
    graph = saved.graph
    # `init_from_checkpoint` leaves restore ops that read another checkpoint.
    initializing = graph.ancestors(
        node_name(v.initializer_name) for v in saved.definitions.values()
    )
    holders = set()
    for node in graph:
        if node.op in op_kinds.RESTORES | op_kinds.SAVES and node.name not in initializing:
            holder = key_constant(graph, node)
            if holder is None or node.op == "Restore":
                raise _cannot_read_the_new_checkpoint(node)
            if node.op == "RestoreSlice":
                _upgrade_restore_op(
                    node, [graph.nodes[n] for n, _ in node.inputs[1:3] if n in graph.nodes]
                )
            holders.add(holder)
    for holder in holders:
        strings = holder.stored.attr["value"].tensor.string_val
        old = [key.decode("utf-8", "surrogateescape") for key in strings]
        strings[:] = [keys.get(key, key).encode("utf-8", "surrogateescape") for key in old]


def _upgrade_restore_op(node: Node, key_and_slice: list[Node]) -> None:
    """The op of TensorFlow 0.11 and earlier reads only V1 files."""
    if not node.attribute("dt") or [bool(each.constant) for each in key_and_slice] != [True, True]:
        raise _cannot_read_the_new_checkpoint(node)
    dtype = node.stored.attr["dt"].type
    node.stored.op = "RestoreV2"
    node.stored.ClearField("attr")
    node.stored.attr["dtypes"].list.type.append(dtype)
    for attributes in (each.stored.attr for each in key_and_slice):
        attributes["value"].tensor.tensor_shape.dim.add(size=1)
        for shape in (
            attributes["_output_shapes"].list.shape if "_output_shapes" in attributes else ()
        ):
            shape.dim.add(size=1)


def _cannot_read_the_new_checkpoint(node: Node) -> Error:
    return Error(f"its saver's op {node.name} cannot be made to read the new checkpoint")


def _new_node_names(saved: SavedGraph, full_names: Mapping[str, str]) -> dict[str, str]:
    """For the renamed variables, and for the nodes that TensorFlow made with them."""
    nodes = saved.graph.nodes
    names: dict[str, str] = {}
    for node, new in full_names.items():
        old = saved.full_name(node)
        # A partition's slot is called `e/part_0/Adam` and has the full name `e/Adam`.
        part = re.findall(r"/part_\d+", node)[-1:] or [f"/part_{len(names)}"]
        names[node] = new if node == old else new + part[0]
        if not _NODE_NAME.fullmatch(names[node]):
            raise Error(f"{names[node]!r} is not a valid name for a node")
    companions, listed = {}, set(saved.global_variables)
    for name in nodes.keys() - names.keys():
        owners = [name[: found.start()] for found in _COMPANION.finditer(name)]
        owner = next((owner for owner in reversed(owners) if owner in names), None)
        is_variable = nodes[name].op in op_kinds.VARIABLES
        if owner and (not is_variable or (primary_of(name) and name not in listed)):
            companions[name] = names[owner] + name[len(owner) :]
    staying = nodes.keys() - names.keys() - companions.keys()
    if not staying.isdisjoint(companions.values()):
        staying, companions = staying | companions.keys(), {}
    names.update(companions)
    taken = set(staying)
    for new in names.values():
        if new in taken:
            raise Error(f"its graph has another node called {printable(new)}")
        taken.add(new)
    return names


def _rename_node(node: NodeDef, rename: Callable[[str], str]) -> None:
    old, node.name = node.name, rename(node.name)
    inputs = [rename(reference) for reference in node.input]
    if inputs != list(node.input):
        node.input[:] = inputs
    if "_class" in node.attr:
        places = node.attr["_class"].list.s
        places[:] = [b"loc:@" + rename(p[5:].decode("latin-1")).encode("latin-1") for p in places]
    if old != node.name and "shared_name" in node.attr and node.attr["shared_name"].s:
        node.attr["shared_name"].s = node.name.encode()


def _rename_collection(
    saved: SavedGraph, key: str, rename: Callable[[str], str], full_names: Mapping[str, str]
) -> None:
    collection = saved.meta.collection_def[key]
    if collection.HasField("node_list"):
        map_names(collection.node_list, rename)
    if key not in COLLECTION_MESSAGES:
        return
    kind, values = COLLECTION_MESSAGES[key], collection.bytes_list.value
    for position, value in enumerate(values):
        message = MESSAGES.parse(kind, value, saved.label)
        if kind == "VariableDef" and message.HasField("save_slice_info_def"):
            sliced = message.save_slice_info_def
            sliced.full_name = full_names.get(node_name(message.variable_name), sliced.full_name)
        map_names(message, rename)
        values[position] = message.SerializeToString()
