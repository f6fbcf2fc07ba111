"""Edits a GraphDef for inference: cuts at inputs, pins constants, and drops what is not needed."""

from __future__ import annotations

from typing import Any, Container, Iterable, Mapping

from tf1_restore.storage.graphs import graph_nodes
from tf1_restore.storage.graphs.graph_nodes import node_name, output_number

_REF_PLUMBING = ("RefSwitch", "RefEnter", "RefIdentity", "RefMerge", "RefExit", "RefNextIteration")
_PURE_FORMS = {"AssignAdd": "Add", "AssignSub": "Sub"}
_RESOURCE_UPDATES = ("AssignVariableOp", "AssignAddVariableOp", "AssignSubVariableOp")


def canonical(reference: str) -> str:
    return f"{node_name(reference)}:{output_number(reference)}"


def control_inputs(node: Any) -> list[str]:
    return [reference for reference in node.input if reference.startswith("^")]


def become(node: Any, op: str, inputs: Iterable[str], **types: int) -> None:
    """Turns the node into another op, under the same name."""
    node.input[:] = list(inputs)
    node.op = op
    node.ClearField("attr")
    for key, number in types.items():
        node.attr[key].type = number


def redirect(graph_def: Any, replacements: Mapping[str, str]) -> None:
    """Points every use of a tensor, given as `node:number`, at another."""
    owners = {node_name(reference) for reference in replacements}
    for node in graph_def.node:
        for position, reference in enumerate(node.input):
            if not reference.startswith("^") and node_name(reference) in owners:
                node.input[position] = replacements.get(canonical(reference), reference)


def substitute(
    graph_def: Any, stand_ins: Mapping[str, Any], wanted: Iterable[str]
) -> dict[str, str]:
    """Replaces tensors by new nodes, prunes to `wanted`, and gives each new node's name.

    A new node takes the name of the one that it replaces, if nothing else needs that one.
    """
    nodes = graph_nodes.by_name(graph_def)
    names = {}
    for tensor, stand_in in stand_ins.items():
        name = tensor.replace(":", "_")
        while name in nodes:
            name += "_"
        nodes[name] = graph_def.node.add()
        nodes[name].CopyFrom(stand_in)
        nodes[name].name = names[tensor] = name
    redirect(graph_def, names)
    needed = graph_nodes.ancestors(nodes, wanted)
    freed = {t: node_name(t) for t in names if not output_number(t) and node_name(t) not in needed}
    graph_nodes.keep_nodes(graph_def, needed)
    redirect(graph_def, {f"{names[tensor]}:0": name for tensor, name in freed.items()})
    renamed = {names[tensor]: name for tensor, name in freed.items()}
    for node in graph_def.node:
        node.name = renamed.get(node.name, node.name)
    return {**names, **freed}


def prune(graph_def: Any, wanted: Iterable[str]) -> None:
    graph_nodes.keep_nodes(graph_def, graph_nodes.ancestors(graph_nodes.by_name(graph_def), wanted))
    library = graph_def.library
    functions = {function.signature.name: function for function in library.function}
    used: set[str] = set()
    stack = list(graph_def.node)
    while stack:
        for name in graph_nodes.called_functions(stack.pop()):
            if name in functions and name not in used:
                used.add(name)
                stack.extend(functions[name].node_def)
    del library.gradient[:]
    for position in reversed(range(len(library.function))):
        if library.function[position].signature.name not in used:
            del library.function[position]


def variable_behind(node: Any, nodes: Mapping[str, Any]) -> str:
    """The node that the first input comes from, through any control flow and assignments."""
    for _ in nodes:
        node = nodes[node_name(node.input[0])]
        if not node.op.startswith(("Ref", "Assign", "Identity", "Switch", "Enter")):
            break
    return str(node.name)


def remove_updates(graph_def: Any, converted: Container[str]) -> list[str]:
    """A constant cannot be assigned to. Gives the variables whose updates were taken out."""
    nodes = graph_nodes.by_name(graph_def)

    editable = (*_REF_PLUMBING, *_PURE_FORMS, *_RESOURCE_UPDATES, "Assign")
    targets = [
        (node, variable_behind(node, nodes)) for node in graph_def.node if node.op in editable
    ]
    updated: dict[str, None] = {}
    for node, variable in targets:
        if variable not in converted:
            continue
        if node.op in _REF_PLUMBING:
            node.op = node.op[len("Ref") :]
            continue
        updated[variable] = None
        if node.op in _PURE_FORMS:
            become(node, _PURE_FORMS[node.op], node.input, T=node.attr["T"].type)
        elif node.op == "Assign":
            become(node, "Identity", node.input[1:], T=node.attr["T"].type)
        else:
            # An Identity, unlike a NoOp, stays in the branch or loop of the value that it takes.
            become(node, "Identity", node.input[1:], T=node.attr["dtype"].type)
    return list(updated)
