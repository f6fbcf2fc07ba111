"""Removes the branches that a constant condition rules out, in control flow v1 and v2."""

from __future__ import annotations

from dataclasses import replace
from typing import Callable, Iterable, Mapping

from tf1_restore.core.index import element_count
from tf1_restore.graph import op_kinds
from tf1_restore.graph.control_flow import is_back_edge
from tf1_restore.graph.graph import Graph
from tf1_restore.graph.nodes import Node, TensorId, passing_on
from tf1_restore.graph.passes.inlining import inline

# Runs a graph that needs no input, and says of each tensor whether it is true.
Evaluator = Callable[[Graph, Iterable[TensorId]], Mapping[TensorId, bool]]

_FOLDABLE = frozenset(
    "Identity Squeeze Reshape Cast LogicalNot LogicalAnd LogicalOr Equal NotEqual Less "
    "LessEqual Greater GreaterEqual All Any Add AddV2 Sub Mul".split()
)
_MAX_FOLDED_ELEMENTS = 1024


def remove_dead_branches(graph: Graph, evaluate: Evaluator) -> bool:
    """Says whether there were any. What fed only a dead branch stays, until the graph is pruned."""
    found = False
    # An inner condition becomes constant only once the outer one is gone.
    while True:
        decided = _constant_conditions(graph, evaluate)
        if not decided:
            return found
        found = True
        switches = {n: arm for n, arm in decided.items() if graph.nodes[n].op in op_kinds.SWITCHES}
        if switches:
            _take_v1_arms(graph, switches)
        else:
            _take_v2_arms(graph, decided)


def _constant_conditions(graph: Graph, evaluate: Evaluator) -> dict[str, bool]:
    """For each `Switch` and `If` whose condition is constant, the value of that."""
    conditions = {node.name: node.inputs[1] for node in graph if node.op in op_kinds.SWITCHES}
    conditions.update({node.name: node.inputs[0] for node in graph if node.op in op_kinds.IFS})
    if not conditions:
        return {}
    foldable = graph.with_nodes(_anywhere(node) for node in graph if _is_foldable(node))
    # A node that needs anything else never gets its turn.
    constants = graph.with_nodes(foldable.in_order(lambda node: node.needs))
    tensors = {tensor for tensor in conditions.values() if tensor.node in constants.nodes}
    if not tensors:
        return {}
    constants.prune(tensor.node for tensor in tensors)
    values = evaluate(constants, tensors)
    return {name: values[tensor] for name, tensor in conditions.items() if tensor in values}


def _is_foldable(node: Node) -> bool:
    if node.constant:
        return element_count(node.constant.shape) <= _MAX_FOLDED_ELEMENTS
    return node.op in _FOLDABLE or (node.op == "Enter" and bool(node.attribute("is_constant")))


def _anywhere(node: Node) -> Node:
    """The node without what only says where and when it runs."""
    return replace(passing_on(node) if node.op == "Enter" else node, controls=())


def _take_v1_arms(graph: Graph, switches: Mapping[str, bool]) -> None:
    untaken = {TensorId(name, int(not arm)) for name, arm in switches.items()}
    dead = _dead_nodes(graph, untaken)
    for name in switches:
        graph.put(_as_identity(graph, graph.nodes[name]))
    for node in graph:
        if node.op in op_kinds.MERGES and node.name not in dead:
            graph.put(_with_live_inputs(graph, node, dead, untaken))
    graph.redirect({TensorId(name, 1): TensorId(name, 0) for name in switches})
    graph.keep(graph.nodes.keys() - dead)


def _dead_nodes(graph: Graph, untaken: set[TensorId]) -> set[str]:
    """Follows TensorFlow's rule: a node with a dead input is dead, unless it is a `Merge`."""
    dependents = graph.dependents()
    dead: set[str] = set()
    waiting = [name for tensor in untaken for name in dependents.get(tensor.node, ())]
    while waiting:
        node = graph.nodes[waiting.pop()]
        entering = [each for each in node.inputs if not is_back_edge(graph, each.node)]
        inputs_dead = [each in untaken or each.node in dead for each in entering]
        if node.op in op_kinds.MERGES:
            dies = all(inputs_dead)
        else:
            dies = any(inputs_dead) or not dead.isdisjoint(node.controls)
        if dies and node.name not in dead:
            dead.add(node.name)
            waiting += dependents.get(node.name, ())
    return dead


def _with_live_inputs(graph: Graph, merge: Node, dead: set[str], untaken: set[TensorId]) -> Node:
    inputs = tuple(each for each in merge.inputs if each not in untaken and each.node not in dead)
    controls = tuple(name for name in merge.controls if name not in dead)
    live = replace(merge, inputs=inputs, controls=controls).with_attributes(N=len(inputs))
    says_which = graph.readers(TensorId(merge.name, 1))
    if len(inputs) == 1 < len(merge.inputs) and not says_which:
        return replace(passing_on(live), op=merge.op.replace("Merge", "Identity"))
    return live


def _as_identity(graph: Graph, switch: Node) -> Node:
    """In a loop, it may be the condition alone that stops the arm after the last round."""
    condition, controls = switch.inputs[1].node, set(switch.controls)
    behind = (graph.nodes[name] for name in graph.ancestors([condition]))
    if any(node.op == "Enter" or node.controls for node in behind):
        controls.add(condition)
    op = switch.op.replace("Switch", "Identity")
    return replace(passing_on(switch), op=op, controls=tuple(sorted(controls)))


def _take_v2_arms(graph: Graph, branches: Mapping[str, bool]) -> None:
    outputs = {}
    for name, is_true in branches.items():
        node, arm = graph.nodes[name], "then_branch" if is_true else "else_branch"
        results = inline(graph, node, graph.functions[str(node.attribute(arm))], f"{name}/{arm}")
        outputs.update({TensorId(name, number): each for number, each in enumerate(results)})
    graph.redirect(outputs)
