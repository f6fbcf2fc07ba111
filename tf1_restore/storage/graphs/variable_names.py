"""Renames the variables inside a `.meta`, so that it fits a checkpoint with renamed keys."""

from __future__ import annotations

import re
from typing import Any, Callable, Mapping

from tf1_restore.core.errors import Error
from tf1_restore.core.names import bare, primary_of
from tf1_restore.storage.graphs import graph_nodes
from tf1_restore.storage.graphs.graph_nodes import attribute, node_name
from tf1_restore.storage.graphs.messages import COLLECTION_MESSAGES, MESSAGES
from tf1_restore.storage.graphs.saver_ops import RESTORE_OPS, SAVE_OPS, key_constant
from tf1_restore.storage.graphs.variables import GraphVariables

_NODE_NAME = re.compile(r"[A-Za-z0-9.][A-Za-z0-9_./-]*")
# The nodes that TensorFlow makes with a variable. Others under its name may be the user's outputs.
_COMPANION = re.compile(
    r"/(Assign|read|Read|Initializer|IsInitialized|initial_value|replica)(_\d+)?(?=/|$)"
)


def rename_in_meta(meta: Any, keys: Mapping[str, str], path: str) -> None:
    """`keys` maps old keys to new. Raises `Error` if no graph could carry the new names."""
    variables = GraphVariables(meta, path)
    nodes = graph_nodes.by_name(meta.graph_def)
    stored = variables.keys()
    absent = next((key for key in stored.values() if key not in keys), None)
    if absent:
        raise Error(f"its graph needs {absent}, which the input lacks")
    _rename_keys(meta, nodes, keys)
    full_names = {node: bare(keys[key]) for node, key in stored.items() if keys[key] != key}
    names = _new_node_names(nodes, variables, full_names)

    def rename(reference: str) -> str:
        old = node_name(reference)
        return reference.replace(old, names[old], 1) if old in names else reference

    for node in meta.graph_def.node:
        _rename_node(node, rename)
    for collection in meta.collection_def:
        _rename_collection(collection, rename, full_names, path)
    graph_nodes.map_names(meta.saver_def, rename)
    for signature in meta.signature_def:
        for tensor in (*signature.value.inputs, *signature.value.outputs):
            graph_nodes.map_names(tensor.value, rename)


def _rename_keys(meta: Any, nodes: Mapping[str, Any], keys: Mapping[str, str]) -> None:
    # `init_from_checkpoint` leaves restore ops that read another checkpoint.
    initializers = [
        MESSAGES.parse("VariableDef", value, "").initializer_name
        for collection in meta.collection_def
        if collection.key == "variables"
        for value in collection.value.bytes_list.value
    ]
    foreign = graph_nodes.ancestors(nodes, initializers)
    done = set()
    for node in nodes.values():
        if node.op not in RESTORE_OPS + SAVE_OPS or node.name in foreign:
            continue
        constant = key_constant(node, nodes)
        if constant is None or node.op == "Restore":
            raise Error(f"its saver's op {node.name} cannot be made to read the new checkpoint")
        if node.op == "RestoreSlice":
            _upgrade_restore_op(node, nodes)
        if node.input[1] not in done:
            done.add(node.input[1])
            old = [key.decode("utf-8", "surrogateescape") for key in constant.string_val]
            constant.string_val[:] = [
                keys.get(k, k).encode("utf-8", "surrogateescape") for k in old
            ]


def _upgrade_restore_op(node: Any, nodes: Mapping[str, Any]) -> None:
    """The op of TensorFlow 0.11 and earlier reads only V1 files."""
    dtype, holders = attribute(node, "dt"), [nodes.get(node_name(r)) for r in node.input[1:3]]
    values = [None if holder is None else attribute(holder, "value") for holder in holders]
    if dtype is None or len(values) != 2 or any(value is None for value in values):
        raise Error(f"its saver's op {node.name} cannot be made to read the new checkpoint")
    number = dtype.type
    node.op = "RestoreV2"
    node.ClearField("attr")
    node.attr.add(key="dtypes").value.list.type.append(number)
    for holder in holders:
        attribute(holder, "value").tensor.tensor_shape.dim.add(size=1)
        shapes = attribute(holder, "_output_shapes")
        for shape in () if shapes is None else shapes.list.shape:
            shape.dim.add(size=1)


def _new_node_names(
    nodes: Mapping[str, Any], variables: GraphVariables, full_names: Mapping[str, str]
) -> dict[str, str]:
    names: dict[str, str] = {}
    for node, new in full_names.items():
        old = variables.full_name(node)
        # A partition's slot is called `e/part_0/Adam` and has the full name `e/Adam`.
        part = re.findall(r"/part_\d+", node)[-1:] or [f"/part_{len(names)}"]
        names[node] = new if node == old else new + part[0]
        if not _NODE_NAME.fullmatch(names[node]):
            raise Error(f"{names[node]!r} is not a valid name for a node")
    companions, listed = {}, set(variables.nodes("variables"))
    for name in nodes.keys() - names.keys():
        owners = [name[: found.start()] for found in _COMPANION.finditer(name)]
        owner = next((owner for owner in reversed(owners) if owner in names), None)
        is_variable = nodes[name].op in graph_nodes.VARIABLE_OPS
        if owner and (not is_variable or (primary_of(name) and name not in listed)):
            companions[name] = names[owner] + name[len(owner) :]
    staying = nodes.keys() - names.keys() - companions.keys()
    if not staying.isdisjoint(companions.values()):
        staying, companions = staying | companions.keys(), {}
    names.update(companions)
    taken = set(staying)
    for new in names.values():
        if new in taken:
            raise Error(f"its graph has another node called {new}")
        taken.add(new)
    return names


def _rename_node(node: Any, rename: Callable[[str], str]) -> None:
    old, node.name = node.name, rename(node.name)
    inputs = [rename(reference) for reference in node.input]
    if inputs != list(node.input):
        node.input[:] = inputs
    for entry in node.attr:
        if entry.key == "_class":
            places = entry.value.list.s
            places[:] = [
                b"loc:@" + rename(p[5:].decode("latin-1")).encode("latin-1") for p in places
            ]
        elif entry.key == "shared_name" and entry.value.s and old != node.name:
            entry.value.s = node.name.encode()


def _rename_collection(
    collection: Any, rename: Callable[[str], str], full_names: Mapping[str, str], path: str
) -> None:
    if collection.value.HasField("node_list"):
        graph_nodes.map_names(collection.value.node_list, rename)
    kind = COLLECTION_MESSAGES.get(collection.key)
    values = collection.value.bytes_list.value
    for position, value in enumerate(values if kind else ()):
        message = MESSAGES.parse(kind or "", value, path)
        if kind == "VariableDef" and message.HasField("save_slice_info_def"):
            sliced = message.save_slice_info_def
            sliced.full_name = full_names.get(node_name(message.variable_name), sliced.full_name)
        graph_nodes.map_names(message, rename)
        values[position] = message.SerializeToString()
