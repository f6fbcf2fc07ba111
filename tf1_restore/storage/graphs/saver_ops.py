"""Reads from a graph's own saver which key restores what."""

from __future__ import annotations

from typing import Any, Mapping, NamedTuple

from tf1_restore.core.names import primary_of
from tf1_restore.storage.graphs.graph_nodes import (
    VARIABLE_OPS,
    ancestors,
    attribute,
    by_name,
    data_inputs,
    node_name,
    output_number,
)
from tf1_restore.storage.tensors.dtypes import dtype_name

RESTORE_OPS = ("RestoreV2", "RestoreSlice", "Restore")
SAVE_OPS = ("SaveV2", "SaveSlices", "Save")


class Stored(NamedTuple):
    """An output of a restore op."""

    tensor: str
    key: str
    dtype: str


class Loader(NamedTuple):
    """An op that takes stored values and is no plain assignment: a lookup table's import."""

    op: str
    inputs: list[Stored]
    variable: str | None  # the variable that it sets, if any


class SaverKeys(NamedTuple):
    variables: dict[str, str]  # node name -> key
    loaders: list[Loader]


def key_constant(node: Any, nodes: Mapping[str, Any]) -> Any:
    """The TensorProto that holds a save or restore op's keys; None if they are computed."""
    inputs = data_inputs(node)
    holder = nodes.get(node_name(inputs[1])) if len(inputs) > 1 else None
    value = attribute(holder, "value") if holder is not None and holder.op == "Const" else None
    return None if value is None else value.tensor


def saver_keys(meta: Any) -> SaverKeys:
    nodes = by_name(meta.graph_def)
    found = SaverKeys({}, [])
    stack, seen = [node_name(meta.saver_def.restore_op_name)], set()
    assigned: dict[str, str] = {}  # each variable, with the tensor that it is given
    while stack:
        node = nodes.get(stack.pop())
        if node is None or node.name in seen:
            continue
        seen.add(node.name)
        if node.op == "NoOp":
            stack.extend(map(node_name, node.input))
            continue
        _record(node, nodes, found)
        if node.op == "AssignVariableOp" and len(node.input) > 1:
            assigned[node_name(node.input[0])] = _through_identities(node.input[1], nodes)
    return _without_replicas(found, assigned)


def _without_replicas(found: SaverKeys, assigned: Mapping[str, str]) -> SaverKeys:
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


def _record(node: Any, nodes: Mapping[str, Any], found: SaverKeys) -> None:
    inputs = data_inputs(node)
    target = nodes.get(node_name(inputs[0])) if inputs else None
    variable = target.name if target is not None and target.op in VARIABLE_OPS else None
    if variable and node.op in ("Assign", "AssignVariableOp") and len(inputs) == 2:
        direct = _stored(_through_identities(inputs[1], nodes), nodes)
        if direct:
            found.variables[variable] = direct.key
            return
    used = (ref for name in ancestors(nodes, [node.name]) for ref in data_inputs(nodes[name]))
    stored = sorted({each for each in (_stored(ref, nodes) for ref in used) if each})
    if stored:
        found.loaders.append(Loader(node.name, stored, variable))


def _through_identities(reference: str, nodes: Mapping[str, Any]) -> str:
    for _ in range(8):
        node = nodes.get(node_name(reference))
        if node is None or node.op != "Identity" or not data_inputs(node):
            break
        reference = node.input[0]
    return reference


def _stored(reference: str, nodes: Mapping[str, Any]) -> Stored | None:
    node, number = nodes.get(node_name(reference)), output_number(reference)
    keys = key_constant(node, nodes) if node is not None and node.op in RESTORE_OPS else None
    if keys is None or number >= len(keys.string_val):
        return None
    many, one = attribute(node, "dtypes"), attribute(node, "dt")
    types = many.list.type if many is not None else [] if one is None else [one.type]
    if number >= len(types):
        return None
    key = keys.string_val[number].decode("utf-8", "surrogateescape")
    return Stored(f"{node_name(reference)}:{number}", key, dtype_name(types[number]))
