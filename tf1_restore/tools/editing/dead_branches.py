"""Removes the branches that a constant condition rules out, in control flow v1 and v2."""

from __future__ import annotations

from typing import Any, Mapping, Sequence

import numpy as np

from tf1_restore.core.errors import UsageError
from tf1_restore.session.compat.tensorflow_v1 import tf
from tf1_restore.storage.graphs import graph_nodes
from tf1_restore.storage.graphs.graph_nodes import canonical, data_inputs, node_name, output_number
from tf1_restore.tools.editing.graph_editing import (
    become,
    control_inputs,
    prune,
    redirect,
)
from tf1_restore.tools.editing.inlining import copy_body, functions_of

# The position of the condition among the op's inputs.
_CONDITION = {"Switch": 1, "RefSwitch": 1, "If": 0, "StatelessIf": 0}
_FOLDABLE = (
    "Const Identity Squeeze Reshape Cast LogicalNot LogicalAnd LogicalOr Equal NotEqual Less "
    "LessEqual Greater GreaterEqual All Any Add AddV2 Sub Mul"
).split()
_MAX_FOLDED_BYTES = 4096


def remove_dead_branches(graph_def: Any, wanted: Sequence[str]) -> None:
    """An inner condition becomes constant only once the outer one is gone, so this repeats."""
    while True:
        dead = settle_conditions(graph_def)
        if dead is None:
            return
        lost = [name for name in wanted if node_name(name) in dead]
        if lost:
            raise UsageError(f"{lost[0]} lies in a branch that the constants rule out.")
        prune(graph_def, wanted)


def settle_conditions(graph_def: Any) -> set[str] | None:
    """One round. Gives the nodes that it leaves dead, or None if no condition is constant."""
    decided = _decided(graph_def)
    if not decided:
        return None
    nodes = graph_nodes.by_name(graph_def)
    switches = {name: taken for name, taken in decided.items() if "Switch" in nodes[name].op}
    if switches:
        return _settle_switches(graph_def, switches)
    results = {}
    for name, taken in decided.items():
        results.update(_inline_branch(graph_def, nodes[name], taken))
    redirect(graph_def, results)
    return set()


def _decided(graph_def: Any) -> dict[str, bool]:
    nodes = graph_nodes.by_name(graph_def)
    conditions = {n.name: n.input[_CONDITION[n.op]] for n in nodes.values() if n.op in _CONDITION}
    if not conditions:
        return {}
    values_alone = {name: _as_a_value(node) for name, node in nodes.items() if _is_foldable(node)}
    needs = {
        tensor: graph_nodes.ancestors(values_alone, [tensor]) for tensor in set(conditions.values())
    }
    constant = [
        tensor
        for tensor, names in needs.items()
        if names and all(node_name(r) in values_alone for n in names for r in values_alone[n].input)
    ]
    if not constant:
        return {}
    part = tf.GraphDef(
        node=[values_alone[n] for n in set().union(*map(needs.__getitem__, constant))]
    )
    with tf.Graph().as_default(), tf.Session() as session:
        tf.import_graph_def(part, name="")
        values = session.run({tensor: canonical(tensor) for tensor in constant})
    return {name: bool(np.all(values[t])) for name, t in conditions.items() if t in values}


def _is_foldable(node: Any) -> bool:
    is_small = node.op != "Const" or node.attr["value"].ByteSize() < _MAX_FOLDED_BYTES
    return (node.op in _FOLDABLE and is_small) or (
        node.op == "Enter" and node.attr["is_constant"].b
    )


def _as_a_value(node: Any) -> Any:
    """Free of what only says where and when it runs."""
    copy = tf.NodeDef(name=node.name, op=node.op, input=data_inputs(node), attr=node.attr)
    copy.attr.pop("_class", None)
    if node.op == "Enter":
        become(copy, "Identity", copy.input, T=node.attr["T"].type)
    return copy


def _settle_switches(graph_def: Any, switches: Mapping[str, bool]) -> set[str]:
    """Follows TensorFlow's rule: a node with a dead input is dead, unless it is a Merge."""
    nodes, consumers = graph_nodes.by_name(graph_def), graph_nodes.consumers_by_name(graph_def)
    dead: set[str] = set()

    def is_dead(reference: str) -> bool:
        name = node_name(reference)
        untaken = name in switches and output_number(reference) != switches[name]
        return name in dead or (untaken and not reference.startswith("^"))

    stack = [node for name in switches for node in consumers.get(name, ())]
    while stack:
        node = stack.pop()
        entering = [r for r in data_inputs(node) if "NextIteration" not in nodes[node_name(r)].op]
        dies = all(map(is_dead, entering)) if _is_merge(node) else any(map(is_dead, node.input))
        if dies and node.name not in dead:
            dead.add(node.name)
            stack.extend(consumers.get(node.name, ()))
    for node in nodes.values():
        if _is_merge(node) and node.name not in dead and any(map(is_dead, node.input)):
            node.input[:] = [reference for reference in node.input if not is_dead(reference)]
            node.attr["N"].i = len(data_inputs(node))
            users = (r for user in consumers.get(node.name, ()) for r in user.input)
            if node.attr["N"].i == 1 and f"{node.name}:1" not in users:
                become(
                    node, node.op.replace("Merge", "Identity"), node.input, T=node.attr["T"].type
                )
    for node in map(nodes.__getitem__, switches):
        # In a loop, it may be the condition alone that stops the arm after the last round.
        around = (nodes[name] for name in graph_nodes.ancestors(nodes, node.input[1:2]))
        is_bound = any(each.op == "Enter" or control_inputs(each) for each in around)
        waits = set(control_inputs(node))
        if is_bound:
            waits.add(f"^{node_name(node.input[1])}")
        inputs = [node.input[0], *sorted(waits)]
        become(node, node.op.replace("Switch", "Identity"), inputs, T=node.attr["T"].type)
    redirect(graph_def, {f"{name}:1": name for name in switches})
    return dead


def _is_merge(node: Any) -> bool:
    return node.op in ("Merge", "RefMerge")


def _inline_branch(graph_def: Any, node: Any, taken: bool) -> dict[str, str]:
    """Gives each of the node's outputs, with the new node that stands for it."""
    functions, arm = functions_of(graph_def), "then_branch" if taken else "else_branch"
    function, scope = functions[node.attr[arm].func.name], f"{node.name}/{arm}"
    results, effects = copy_body(graph_def, node, function, data_inputs(node)[1:], scope, functions)
    become(node, "NoOp", [*effects, *control_inputs(node)])
    return {f"{node.name}:{number}": result for number, result in enumerate(results)}
