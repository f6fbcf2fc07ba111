"""A meta graph's collections: reads them, and mends them so that every entry imports."""

from __future__ import annotations

from typing import Any, Callable, Container, Iterator

from tf1_restore.core.errors import CheckpointError
from tf1_restore.core.wording import counted, first_few
from tf1_restore.graph import op_kinds
from tf1_restore.graph.nodes import node_name
from tf1_restore.graph.protos import GraphDef, MetaGraphDef, NodeDef, VariableDef
from tf1_restore.storage.graphs.messages import COLLECTION_MESSAGES, MESSAGES, VARIABLE_COLLECTIONS


def variables_in_collections(
    meta: MetaGraphDef, label: str
) -> tuple[dict[str, list[str]], dict[str, VariableDef]]:
    """The nodes in each collection of variables, and the definitions of those that have one."""
    members: dict[str, list[str]] = {}
    definitions: dict[str, VariableDef] = {}
    for key in (key for key in VARIABLE_COLLECTIONS if key in meta.collection_def):
        collection = meta.collection_def[key]
        members[key] = [node_name(name) for name in collection.node_list.value]
        for value in collection.bytes_list.value:
            variable = MESSAGES.parse("VariableDef", value, label)
            members[key].append(node_name(variable.variable_name))
            definitions.setdefault(members[key][-1], variable)
    return members, definitions


def map_names(message: Any, change: Callable[[str], str]) -> None:
    """Applies `change` to each reference to a node in one of `COLLECTION_MESSAGES`."""
    for field, value in message.ListFields():
        if field.message_type is not None:
            for inner in [value] if hasattr(value, "ListFields") else value:
                map_names(inner, change)
        elif isinstance(value, str) and field.name != "full_name":
            setattr(message, field.name, change(value))
        elif field.type == field.TYPE_STRING and not isinstance(value, (str, bytes)):
            value[:] = [change(item) for item in value]


def mend_collections(meta: MetaGraphDef, stored: Container[str]) -> Iterator[str]:
    """Gives a line for each repair. `stored` are the variable nodes that the saver restores."""
    nodes = {node.name: node for node in meta.graph_def.node}
    yield from _mend_variables(meta, nodes, stored)
    for key in sorted(meta.collection_def):
        for kind, values in _references(meta, key):
            kept = [value for value in values if _imports(key, kind, value, nodes)]
            if len(kept) < len(values):
                dropped = counted(len(values) - len(kept), "item")
                yield f"Dropped {dropped} of the collection {key!r} that named no node."
                values[:] = kept
        if not meta.collection_def[key].ByteSize():
            del meta.collection_def[key]


def collections_import(meta: MetaGraphDef) -> bool:
    nodes = {node.name for node in meta.graph_def.node}
    return all(
        _imports(key, kind, value, nodes)
        for key in meta.collection_def
        for kind, values in _references(meta, key)
        for value in values
    )


def _references(meta: MetaGraphDef, key: str) -> list[tuple[str, list[Any]]]:
    """The collection's list, with its kind, if its items may name nodes."""
    collection = meta.collection_def[key]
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
        map_names(MESSAGES.parse(COLLECTION_MESSAGES[key], value, key), note)
    except CheckpointError:
        return False
    return all(node_name(name) in nodes for name in names if name)


def _mend_variables(
    meta: MetaGraphDef, nodes: dict[str, NodeDef], stored: Container[str]
) -> Iterator[str]:
    members, described = variables_in_collections(meta, "A collection of variables")
    variables = {name: node for name, node in nodes.items() if node.op in op_kinds.VARIABLES}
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
        collection = meta.collection_def[key]
        collection.Clear()
        for name in kept:
            if name not in described:
                described[name] = MESSAGES.new("VariableDef")
            _complete(described[name], variables[name], meta.graph_def, nodes)
            # Before TensorFlow 1.9 only the collection says what is trainable.
            described[name].trainable |= name in trainable
            collection.bytes_list.value.append(described[name].SerializeToString())


def _complete(
    variable: VariableDef, node: NodeDef, graph_def: GraphDef, nodes: dict[str, NodeDef]
) -> None:
    """Gives the variable an initializer and a read op, where the graph has lost them."""
    resource, dtype = node.op == "VarHandleOp", node.attr["dtype"].type
    variable.variable_name, variable.is_resource = f"{node.name}:0", resource

    def add(name: str, op: str, *inputs: str) -> NodeDef:
        name = f"{node.name}/{name}"
        while name in nodes:
            name += "_"
        nodes[name] = graph_def.node.add(name=name, op=op, input=inputs)
        key = "T" if op in ("Assign", "Identity") else "dtype"
        nodes[name].attr[key].type = dtype
        return nodes[name]

    if node_name(variable.initial_value_name) not in nodes:
        variable.initial_value_name = ""
    if node_name(variable.initializer_name) not in nodes:
        own = nodes.get(f"{node.name}/Assign")
        if own is None or not own.op.startswith("Assign") or own.input[:1] != [node.name]:
            value = add("no_initial_value", "Placeholder")
            own = add("Assign", "AssignVariableOp" if resource else "Assign", node.name, value.name)
        variable.initializer_name = own.name
    snapshot = nodes.get(node_name(variable.snapshot_name))
    if resource and snapshot and snapshot.op == "Identity" and snapshot.input:  # a cached read
        snapshot = nodes.get(node_name(snapshot.input[0]))
    if not snapshot or (resource and snapshot.op != "ReadVariableOp"):
        read = add("read", "ReadVariableOp" if resource else "Identity", node.name)
        variable.snapshot_name = f"{read.name}:0"
