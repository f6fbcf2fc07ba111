"""Puts constants and placeholders in the place of tensors, also inside a branch or a loop."""

from __future__ import annotations

from typing import Any, Iterable, Mapping

from tf1_restore.core.errors import UsageError
from tf1_restore.graph.inference.guards import Guard, Guards
from tf1_restore.storage.graphs import graph_nodes
from tf1_restore.storage.graphs.dataflow import controls_of, dataflow_of
from tf1_restore.storage.graphs.graph_nodes import canonical, node_name, output_number
from tf1_restore.storage.tensors.dtypes import dtype_number
from tf1_restore.tools.editing.graph_editing import add_node, redirect


def substitute(
    graph_def: Any, stand_ins: Mapping[str, Any], wanted: Iterable[str]
) -> dict[str, str]:
    """Replaces tensors by new nodes, prunes to `wanted`, and gives each new node's name.

    A new node takes the name of the one that it replaces, if nothing else needs that one.
    """
    nodes, names, readers = graph_nodes.by_name(graph_def), {}, {}
    has_arms = bool(stand_ins) and any(node.op.endswith("Switch") for node in graph_def.node)
    guards = Guards(dataflow_of(graph_def, {}).nodes if has_arms else (), controls_of(graph_def))
    for tensor, stand_in in stand_ins.items():
        name = tensor.replace(":", "_")
        while name in nodes:
            name += "_"
        node = nodes[name] = graph_def.node.add()
        node.CopyFrom(stand_in)
        node.name = names[tensor] = readers[tensor] = name
        around = guards.of((node_name(tensor), output_number(tensor)))
        if not around:
            continue
        if any(guard.frame for guard in around):
            _require_replaceable(tensor, node, nodes[node_name(tensor)], around[-1])
        # Without this it would be computed outside its loop, or make both arms give a result.
        pivot = f"^{_pivot(graph_def, name, around[-1], guards)}"
        if node.op == "Const":
            node.input.append(pivot)
        else:
            dtype = node.attr["dtype"].type
            readers[tensor] = add_node(
                graph_def, f"{name}/in_arm", "Identity", [name, pivot], T=dtype
            )
    redirect(graph_def, readers)
    needed = graph_nodes.ancestors(graph_nodes.by_name(graph_def), wanted)
    freed = {t: node_name(t) for t in names if not output_number(t) and node_name(t) not in needed}
    graph_nodes.keep_nodes(graph_def, needed)
    redirect(graph_def, {f"{names[tensor]}:0": name for tensor, name in freed.items()})
    renamed = {names[tensor]: name for tensor, name in freed.items()}
    for node in graph_def.node:
        node.name = renamed.get(node.name, node.name)
    return {**names, **freed}


def restore_names(graph_def: Any, placeholders: Mapping[str, str]) -> set[str]:
    """Lets `op:1` be fed under that name, though a placeholder has one output. Gives such tensors.

    `placeholders` has the tensors that were replaced, each with its stand-in.
    """
    nodes = graph_nodes.by_name(graph_def)
    restored: set[str] = set()
    present = {t: node_name(p) for t, p in placeholders.items() if node_name(p) in nodes}
    for op in sorted({node_name(tensor) for tensor in present if output_number(tensor)}):
        if op in nodes and op not in present.values():
            continue  # the op itself is still needed
        own = {output_number(t): nodes[p] for t, p in present.items() if node_name(t) == op}
        redirect(graph_def, {f"{node.name}:0": f"{op}:{number}" for number, node in own.items()})
        for number, node in own.items():
            node.name = f"{op}/fed_{number}"
        # An output that nothing reads only holds its place.
        listed = [own.get(number, own[max(own)]) for number in range(max(own) + 1)]
        bundle = graph_def.node.add(name=op, op="IdentityN", input=[node.name for node in listed])
        bundle.attr["T"].list.type.extend(node.attr["dtype"].type for node in listed)
        restored.update(f"{op}:{number}" for number in own)
    return restored


def _require_replaceable(tensor: str, stand_in: Any, old: Any, innermost: Guard) -> None:
    if stand_in.op != "Const":
        raise UsageError(
            f"{tensor} has a value for each round of a loop, so it cannot be an input. Name a "
            "tensor that comes before the loop."
        )
    is_a_state = old.op.endswith("Merge") and innermost.frame
    is_a_start = old.op.endswith("Enter") and not old.attr["is_constant"].b
    if is_a_state or is_a_start or old.op.endswith(("NextIteration", "LoopCond")):
        raise UsageError(
            f"{tensor} is a part of a loop's own workings, so it cannot be a constant. Pin what "
            f"it comes from, which is {old.input[0]}."
        )


def _pivot(graph_def: Any, owner: str, guard: Guard, guards: Guards) -> str:
    """A node that runs exactly when the guard's arm or loop does."""
    if guard.condition is None:
        return guards.first_merges[guard.frame]
    condition = "{}:{}".format(*guard.condition)
    if graph_nodes.by_name(graph_def)[guard.condition[0]].op == "LoopCond":
        switches = (node for node in graph_def.node if node.op.endswith("Switch"))
        first = next(node for node in switches if canonical(node.input[1]) == condition)
        switch, dtype = first.name, first.attr["T"].type
    else:
        dtype = dtype_number("bool")
        switch = add_node(graph_def, f"{owner}/switch", "Switch", [condition] * 2, T=dtype)
    return add_node(graph_def, f"{owner}/pivot", "Identity", [f"{switch}:{guard.arm}"], T=dtype)
