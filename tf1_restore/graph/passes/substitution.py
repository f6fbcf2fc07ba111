"""Puts constants and placeholders in the places of tensors, also inside a branch or a loop."""

from __future__ import annotations

from dataclasses import replace
from typing import Iterable, Mapping

from tf1_restore.core.errors import UsageError
from tf1_restore.graph import op_kinds
from tf1_restore.graph.control_flow import Context, Contexts
from tf1_restore.graph.graph import Graph
from tf1_restore.graph.nodes import Node, TensorId, identity, identity_n


def substitute(
    graph: Graph, substitutes: Mapping[TensorId, Node], wanted: Iterable[str]
) -> dict[TensorId, str]:
    """Replaces the tensors, prunes to `wanted`, and gives the name of each tensor's new node.

    A new node takes the name of the one that it replaces, if nothing else needs that one.
    """
    contexts = Contexts(graph if substitutes else Graph())
    names, redirected = {}, {}
    for tensor, node in substitutes.items():
        name = names[tensor] = graph.unused_name(f"{tensor.node}_{tensor.output}")
        graph.put(replace(node, name=name))
        redirected[tensor] = _placed_like(graph, graph.nodes[name], tensor, contexts)
    graph.redirect(redirected)
    graph.prune(wanted)
    freed = {each: each.node for each in names if not each.output and each.node not in graph.nodes}
    graph.rename({names[tensor]: name for tensor, name in freed.items()})
    return {**names, **freed}


def feed_under_old_names(graph: Graph, placeholders: Mapping[TensorId, str]) -> set[TensorId]:
    """Lets `op:1` be fed under that name, though a placeholder has one output. Gives such tensors.

    `placeholders` is what `substitute` gave.
    """
    present = {tensor: name for tensor, name in placeholders.items() if name in graph.nodes}
    fed: set[TensorId] = set()
    for op in sorted({tensor.node for tensor in present if tensor.output}):
        if op in graph.nodes and op not in present.values():
            continue  # the op itself is still needed
        own = {tensor: name for tensor, name in present.items() if tensor.node == op}
        new_names = {tensor.output: f"{op}/fed_{tensor.output}" for tensor in own}
        graph.rename({name: new_names[tensor.output] for tensor, name in own.items()})
        graph.redirect({TensorId(name): TensorId(op, output) for output, name in new_names.items()})
        # An output that nothing reads only holds its place.
        last = max(new_names)
        nodes = [graph.nodes[new_names.get(n, new_names[last])] for n in range(last + 1)]
        graph.put(identity_n(op, [node.tensor for node in nodes], [node.dtype for node in nodes]))
        fed.update(own)
    return fed


def _placed_like(graph: Graph, node: Node, tensor: TensorId, contexts: Contexts) -> TensorId:
    """The new node's value, in the arm or loop where the old tensor lay.

    Otherwise it would be computed outside its loop, or make both arms give a result.
    """
    around = contexts.of(tensor)
    if not around:
        return node.tensor
    if any(context.frame for context in around):
        _require_replaceable_in_a_loop(graph, tensor, node, around[-1])
    pivot = contexts.add_pivot(around[-1], node.name)
    if node.op == "Const":
        placed = replace(node, controls=(pivot,))
    else:
        placed = identity(f"{node.name}/in_arm", node.tensor, node.dtype, [pivot])
    graph.put(placed)
    return placed.tensor


def _require_replaceable_in_a_loop(
    graph: Graph, tensor: TensorId, new: Node, innermost: Context
) -> None:
    if new.op != "Const":
        raise UsageError(
            f"{tensor} has a value for each round of a loop, so it cannot be an input. Name a "
            "tensor that comes before the loop."
        )
    old = graph.nodes[tensor.node]
    is_a_state = old.op in op_kinds.MERGES and innermost.frame
    is_a_start = old.op in op_kinds.ENTERS and not old.attribute("is_constant")
    if is_a_state or is_a_start or old.op in op_kinds.NEXT_ITERATIONS or old.op == "LoopCond":
        raise UsageError(
            f"{tensor} is a part of a loop's own workings, so it cannot be a constant. Pin what "
            f"it comes from, which is {old.inputs[0].short_name}."
        )
