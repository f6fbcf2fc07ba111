"""Puts the bodies of functions in the places of the nodes that call them."""

from __future__ import annotations

from dataclasses import replace
from typing import Sequence

from tf1_restore.core.errors import Error
from tf1_restore.graph import op_kinds
from tf1_restore.graph.control_flow import Contexts, is_back_edge
from tf1_restore.graph.graph import Function, Graph
from tf1_restore.graph.nodes import Inlined, Node, TensorId, identity, identity_n, new_node

# Functions that each call the next twice would double the graph at every level.
_MAX_NODES = 2_000_000


def inline(graph: Graph, call: Node, function: Function, scope: str) -> list[TensorId]:
    """Adds the function's body under `scope`, and gives its results.

    The call's node becomes a `NoOp` that waits for the body's side effects.
    """
    copied, returned = _body(function, call, _arguments(call), scope)
    body = [replace(node, inlined=None) for node in copied]  # they are the graph's own from now on
    effects = [f"{scope}/{name}" for name in function.side_effects]
    results = [
        identity(f"{scope}_output_{number}", tensor, dtype, effects)
        for number, (tensor, dtype) in enumerate(zip(returned, function.result_types))
    ]
    graph.put(*body, *results, new_node(call.name, "NoOp", (), [*effects, *call.controls]))
    return [node.tensor for node in results]


def inline_calls(graph: Graph) -> bool:
    """Inlines one level of plain calls outside loops, and says whether there were any.

    A call's node stays, and hands the results on.
    """
    calls = [node for node in graph if node.op in op_kinds.CALLS or node.op in graph.functions]
    if calls:
        contexts = Contexts(graph)
        calls = [call for call in calls if not contexts.in_a_loop(call.name)]
    for call in calls:
        function = graph.functions[_callees(graph, call)[0]]
        results = inline(graph, call, function, f"{call.name}/called")
        graph.put(identity_n(call.name, results, function.result_types))
    return bool(calls)


def flatten(graph: Graph) -> Graph:
    """Gives the dataflow as one graph with no calls and no circles, for reading alone.

    Each node comes after its inputs. A call becomes an `IdentityN` of its results, and a branch's
    result is a `Merge` of its alternatives. A loop's body appears once: it starts from a
    `LOOP_STATE` for each value that changes, and the loop's results are the body's.
    """
    flat = graph.copy()
    pending = list(flat) if flat.functions else []
    while pending:
        pending += _flatten_call(flat, pending.pop())
        if len(flat.nodes) > _MAX_NODES:
            raise Error(f"its function calls unfold to over {_MAX_NODES:,} nodes")
    _open_v1_loops(flat)
    return Graph(flat.in_order(lambda node: [name for name, _ in node.inputs]))


def _callees(graph: Graph, node: Node) -> list[str]:
    """The functions of which the node runs one. For a loop that is its body."""
    if node.op in graph.functions:
        return [node.op]
    if node.op in op_kinds.CALLS:
        return [str(node.attribute("f"))]
    if node.op in op_kinds.WHILES:
        return [str(node.attribute("body"))]
    if node.op in op_kinds.IFS:
        return [str(node.attribute("then_branch")), str(node.attribute("else_branch"))]
    return list(map(str, node.listed("branches"))) if node.op in op_kinds.CASES else []


def _arguments(call: Node) -> Sequence[TensorId]:
    chooses = call.op in op_kinds.IFS or call.op in op_kinds.CASES
    return call.inputs[1:] if chooses else call.inputs


def _body(
    function: Function, call: Node, arguments: Sequence[TensorId], scope: str
) -> tuple[list[Node], list[TensorId]]:
    """The function's nodes and results, as they are called outside it."""
    given = dict(zip(function.arguments, arguments))

    def outside(tensor: TensorId) -> TensorId:
        return given.get(tensor.node) or TensorId(f"{scope}/{tensor.node}", tensor.output)

    nodes = [
        Node(
            f"{scope}/{node.name}",
            node.op,
            tuple(map(outside, node.inputs)),
            (*(outside(TensorId(name)).node for name in node.controls), *call.controls),
            node.stored,
            {**node.overrides, "_class": None},
            inlined=Inlined(call, function.name, node.name),
        )
        for node in function.nodes
    ]
    return nodes, list(map(outside, function.results))


def _flatten_call(flat: Graph, call: Node) -> list[Node]:
    """Gives the nodes that it adds. A function that calls itself is inlined once."""
    names = _callees(flat, call)
    callers = {node.inlined.function for node in (*call.calls_around, call) if node.inlined}
    if not names or not all(name in flat.functions and name not in callers for name in names):
        return []
    functions = [flat.functions[name] for name in names]
    scopes = [f"{call.name}//{number}" for number in range(len(names))]
    arguments = _arguments(call)
    added: list[Node] = []
    if call.op in op_kinds.WHILES:
        states = _loop_states(call, functions[0], scopes[0])
        arguments = [states[n].tensor if n in states else each for n, each in enumerate(arguments)]
        added += states.values()
    alternatives = []
    for function, scope in zip(functions, scopes):
        body, returned = _body(function, call, arguments, scope)
        added += body
        alternatives.append(returned)
    results = alternatives[0]
    if len(alternatives) > 1:
        merges = [
            Node(f"{call.name}//out{number}", "Merge", tensors, inlined=Inlined(call, names[0], ""))
            for number, tensors in enumerate(zip(*alternatives))
        ]
        added += merges
        results = [merge.tensor for merge in merges]
    flat.put(Node(call.name, "IdentityN", tuple(results), inlined=call.inlined), *added)
    return added


def _loop_states(loop: Node, body: Function, scope: str) -> dict[int, Node]:
    """By position. A v2 loop also carries round what it never changes, such as its weights."""
    passed_on = {node.name: node.inputs[0].node for node in body.nodes if node.op == "Identity"}
    carried = zip(loop.inputs, body.arguments, body.results, loop.listed("T"))
    return {
        position: Node(
            f"{loop.name}//state{position}",
            op_kinds.LOOP_STATE,
            (start,),
            next_value=TensorId(f"{scope}/{result.node}", result.output),
            inlined=Inlined(loop, body.name, argument),
        )
        for position, (start, argument, result, dtype) in enumerate(carried)
        if dtype != "resource" and argument not in (result.node, passed_on.get(result.node))
    }


def _open_v1_loops(flat: Graph) -> None:
    next_values = {}
    for node in [node for node in flat if node.op in op_kinds.MERGES]:
        back = [each for each in node.inputs if is_back_edge(flat, each.node)]
        if back:
            next_values[node.name] = back[0]
            starts = tuple(each for each in node.inputs if each not in back)
            flat.put(replace(node, op=op_kinds.LOOP_STATE, inputs=starts, next_value=back[0]))
    for node in [node for node in flat if node.op in op_kinds.EXITS] if next_values else ():
        switch = flat.nodes.get(node.inputs[0].node) if node.inputs else None
        if switch and switch.inputs and switch.inputs[0].node in next_values:
            flat.put(replace(node, op="Identity", inputs=(next_values[switch.inputs[0].node],)))
