"""Mends a meta graph's collections, so that every entry imports and every variable is listed."""

from __future__ import annotations

from typing import Any, Container, Iterator, Mapping

from tf1_restore.core.errors import CheckpointError
from tf1_restore.core.wording import counted, first_few
from tf1_restore.storage.graphs import graph_nodes
from tf1_restore.storage.graphs.graph_nodes import VARIABLE_OPS, ensure_entry, entries, node_name
from tf1_restore.storage.graphs.messages import COLLECTION_MESSAGES, MESSAGES, VARIABLE_COLLECTIONS


def mend_collections(meta: Any, stored: Container[str]) -> Iterator[str]:
    """Gives a line for each repair. `stored` are the variable nodes that the saver restores."""
    nodes = graph_nodes.by_name(meta.graph_def)
    yield from _mend_variables(meta, nodes, stored)
    for key, collection in sorted(entries(meta.collection_def).items()):
        if not collection.ByteSize():
            graph_nodes.remove_entry(meta.collection_def, key)
        for kind, values in _references(key, collection):
            kept = [value for value in values if _imports(key, kind, value, nodes)]
            if len(kept) < len(values):
                dropped = counted(len(values) - len(kept), "item")
                yield f"Dropped {dropped} of the collection {key!r} that named no node."
                values[:] = kept


def collections_import(meta: Any) -> bool:
    nodes = graph_nodes.by_name(meta.graph_def)
    return all(
        _imports(key, kind, value, nodes)
        for key, collection in entries(meta.collection_def).items()
        for kind, values in _references(key, collection)
        for value in values
    )


def _references(key: str, collection: Any) -> list[tuple[str, Any]]:
    """The collection's list, with its kind, if its items may name nodes."""
    kinds = () if key == "unbound_inputs" else ("node_list", "bytes_list")
    return [(kind, getattr(collection, kind).value) for kind in kinds if collection.HasField(kind)]


def _imports(key: str, kind: str, value: Any, nodes: Container[str]) -> bool:
    if kind == "node_list":
        return node_name(value) in nodes
    if key not in COLLECTION_MESSAGES:
        return True
    names = []

    def note(reference: str) -> str:
        names.append(reference)
        return reference

    try:
        graph_nodes.map_names(MESSAGES.parse(COLLECTION_MESSAGES[key], value, key), note)
    except CheckpointError:
        return False
    return all(node_name(name) in nodes for name in names if name)


def _mend_variables(meta: Any, nodes: dict[str, Any], stored: Container[str]) -> Iterator[str]:
    described: dict[str, Any] = {}
    members: dict[str, list[str]] = {}
    collections = entries(meta.collection_def)
    for key in VARIABLE_COLLECTIONS:
        if key in collections:
            collection = collections[key]
            members[key] = [node_name(name) for name in collection.node_list.value]
            for value in collection.bytes_list.value:
                variable = MESSAGES.parse("VariableDef", value, f"The collection {key!r}")
                members[key].append(node_name(variable.variable_name))
                described.setdefault(members[key][-1], variable)
    variables = {name: node for name, node in nodes.items() if node.op in VARIABLE_OPS}
    listed = {*members.get("variables", ()), *members.get("local_variables", ())}
    adopted = [n for n in variables if n not in listed and (n in stored or not listed)]
    if adopted:
        members.setdefault("variables", []).extend(adopted)
        yield f"Listed {counted(len(adopted), 'variable')} as global: {first_few(adopted, 3)}."
    trainable = set(members.get("trainable_variables", ()))
    for key, names in members.items():
        kept = [name for name in dict.fromkeys(names) if name in variables]
        if set(names) - set(kept):
            yield f"Dropped what named no variable from the collection {key!r}."
        collection = ensure_entry(meta.collection_def, key)
        collection.Clear()
        for name in kept:
            if name not in described:
                described[name] = MESSAGES.new("VariableDef")
            _complete(described[name], variables[name], meta.graph_def, nodes)
            # Before TensorFlow 1.9 only the collection says what is trainable.
            described[name].trainable |= name in trainable
            collection.bytes_list.value.append(described[name].SerializeToString())


def _complete(variable: Any, node: Any, graph_def: Any, nodes: dict[str, Any]) -> None:
    """Gives the variable an initializer and a read op, where the graph has lost them."""
    resource, dtype = node.op == "VarHandleOp", ensure_entry(node.attr, "dtype").type
    variable.variable_name, variable.is_resource = f"{node.name}:0", resource

    def add(name: str, op: str, *inputs: str) -> Any:
        name = _unused_name(f"{node.name}/{name}", nodes)
        nodes[name] = graph_def.node.add(name=name, op=op, input=inputs)
        key = "T" if op in ("Assign", "Identity") else "dtype"
        ensure_entry(nodes[name].attr, key).type = dtype
        return nodes[name]

    if node_name(variable.initial_value_name) not in nodes:
        variable.initial_value_name = ""
    if node_name(variable.initializer_name) not in nodes:
        own = nodes.get(f"{node.name}/Assign")
        if own is None or not own.op.startswith("Assign") or own.input[:1] != [node.name]:
            value = add("no_initial_value", "Placeholder")
            own = add("Assign", "AssignVariableOp" if resource else "Assign", node.name, value.name)
        variable.initializer_name = own.name
    if node_name(variable.snapshot_name) not in nodes:
        read = add("read", "ReadVariableOp" if resource else "Identity", node.name)
        variable.snapshot_name = f"{read.name}:0"


def _unused_name(name: str, nodes: Mapping[str, Any]) -> str:
    while name in nodes:
        name += "_"
    return name
