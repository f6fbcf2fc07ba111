"""Walks the nodes of a GraphDef. It works on TensorFlow's classes and on ours."""

from __future__ import annotations

from typing import Any, Callable, Container, Iterable, Mapping

from tf1_restore.core.index import ANY_SHAPE, Shape

VARIABLE_OPS = ("Variable", "VariableV2", "VarHandleOp")


def node_name(reference: str) -> str:
    """The node behind `x`, `x:1` or `^x`."""
    return reference.lstrip("^").partition(":")[0]


def output_number(reference: str) -> int:
    number = reference.partition(":")[2]
    return int(number) if number.isdecimal() else 0


def canonical(reference: str) -> str:
    return f"{node_name(reference)}:{output_number(reference)}"


def data_inputs(node: Any) -> list[str]:
    return [reference for reference in node.input if not reference.startswith("^")]


def by_name(graph_def: Any) -> dict[str, Any]:
    return {node.name: node for node in graph_def.node}


def consumers_by_name(graph_def: Any) -> dict[str, list[Any]]:
    consumers: dict[str, list[Any]] = {}
    for node in graph_def.node:
        for reference in node.input:
            consumers.setdefault(node_name(reference), []).append(node)
    return consumers


def ancestors(nodes: Mapping[str, Any], references: Iterable[str]) -> set[str]:
    """The nodes that the references need, themselves included."""
    needed: set[str] = set()
    stack = [node_name(reference) for reference in references]
    while stack:
        name = stack.pop()
        if name not in needed and name in nodes:
            needed.add(name)
            stack.extend(node_name(reference) for reference in nodes[name].input)
    return needed


def descendants(consumers: Mapping[str, list[Any]], names: Iterable[str]) -> set[str]:
    """The nodes that need the named ones, themselves included."""
    reached: set[str] = set()
    stack = list(names)
    while stack:
        name = stack.pop()
        if name not in reached:
            reached.add(name)
            stack.extend(node.name for node in consumers.get(name, ()))
    return reached


def attribute(node: Any, key: str) -> Any:
    """The AttrValue or None. Indexing a protobuf map would add the key."""
    if isinstance(node.attr, Mapping):
        return node.attr[key] if key in node.attr else None  # noqa: SIM401
    return next((entry.value for entry in node.attr if entry.key == key), None)


def entries(mapping: Any) -> dict[str, Any]:
    """A protobuf map as a dict. In our classes a map is a list of its entries."""
    if isinstance(mapping, Mapping):
        return {key: mapping[key] for key in mapping}
    return {entry.key: entry.value for entry in mapping}


def ensure_entry(mapping: Any, key: str) -> Any:
    if isinstance(mapping, Mapping):
        return mapping[key]
    found = entries(mapping).get(key)
    return mapping.add(key=key).value if found is None else found


def remove_entry(mapping: Any, key: str) -> None:
    keys = None if isinstance(mapping, Mapping) else [entry.key for entry in mapping]
    del mapping[key if keys is None else keys.index(key)]


def shape_of(proto: Any) -> Shape:
    return ANY_SHAPE if proto.unknown_rank else tuple(max(dim.size, -1) for dim in proto.dim)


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


def keep_nodes(graph_def: Any, names: Container[str]) -> None:
    """Removes all other nodes, and the colocation with them, which would stop an import."""
    for position in reversed(range(len(graph_def.node))):
        node = graph_def.node[position]
        if node.name not in names:
            del graph_def.node[position]
            continue
        places = attribute(node, "_class")
        if places is not None:
            places.list.s[:] = [place for place in places.list.s if place[5:].decode() in names]


def called_functions(node: Any) -> list[str]:
    """The node's op, which may be a function, and the functions in its attributes."""
    in_attributes = (f.name for value in node.attr.values() for f in (value.func, *value.list.func))
    return [node.op, *filter(None, in_attributes)]


def every_node(graph_def: Any) -> list[Any]:
    return [*graph_def.node, *(n for f in graph_def.library.function for n in f.node_def)]
