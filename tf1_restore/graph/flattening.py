"""Turns function calls and both kinds of control flow into one graph without circles.

A branch's result is a `Merge` of its alternatives. A loop's body appears once: it starts from a
`LOOP_STATE` for each value that changes, and the loop's results are the body's.
"""

from __future__ import annotations

from typing import Iterable, Mapping, Sequence

from tf1_restore.core.errors import Error
from tf1_restore.graph.dataflow import Dataflow, Function, Node, Ref, listed

LOOP_STATE = "LoopState"

_CALLS = ("PartitionedCall", "StatefulPartitionedCall", "TPUPartitionedCall")
# Functions that each call the next twice would double the graph at every level.
_MAX_NODES = 2_000_000


def flatten(graph: Dataflow) -> list[Node]:
    """The nodes, each after its inputs. What lies in a circle that is no loop is left out."""
    nodes = {node.name: node for node in graph.nodes}
    if graph.functions:
        _inline_calls(nodes, graph.functions)
    _open_v1_loops(nodes)
    return in_order(nodes)


def _inline_calls(nodes: dict[str, Node], functions: Mapping[str, Function]) -> None:
    pending: list[tuple[Node, tuple[str, ...]]] = [(node, ()) for node in nodes.values()]
    while pending:
        call, callers = pending.pop()
        names, arguments = _callees(call, functions)
        if not names or not all(name in functions and name not in callers for name in names):
            continue
        added: list[Node] = []
        if call.op.endswith("While"):
            arguments = _loop_states(call, functions[names[0]], added)
        results = [
            _copy_body(functions[name], _inside(call, number, ""), arguments, added)
            for number, name in enumerate(names)
        ]
        merges = [
            Node(f"{call.name}//out{n}", "Merge", refs) for n, refs in enumerate(zip(*results))
        ]
        outputs = results[0] if len(results) == 1 else [(merge.name, 0) for merge in merges]
        nodes[call.name] = Node(call.name, "IdentityN", tuple(outputs))
        nodes.update((node.name, node) for node in (*added, *(merges if results[1:] else ())))
        pending += [(node, (*callers, *names)) for node in added]
        if len(nodes) > _MAX_NODES:
            raise Error(f"its function calls unfold to over {_MAX_NODES:,} nodes")


def _inside(call: Node, function: int, name: str) -> str:
    return f"{call.name}//{function}/{name}"


def calls_around(graph: Dataflow, name: str) -> tuple[list[tuple[Node, str]], str]:
    """The calls that a flattened node lies in, outermost first, and its name in the last one.

    Each call comes with the name of the function that it runs.
    """
    nodes, calls = graph.nodes, []
    while "//" in name:
        # A scope that ends in a slash puts two into a name too.
        around = (node for node in nodes if name.startswith(f"{node.name}//"))
        call = next((node for node in around if _callees(node, graph.functions)[0]), None)
        if call is None:
            break
        number, _, name = name[len(call.name) + 2 :].partition("/")
        function = _callees(call, graph.functions)[0][int(number)]
        calls.append((call, function))
        nodes = graph.functions[function].nodes
    return calls, name


def _callees(node: Node, functions: Mapping[str, Function]) -> tuple[list[str], Sequence[Ref]]:
    """The functions of which one runs, and what it is given."""
    if node.op in functions:
        return [node.op], node.inputs
    if node.op in _CALLS:
        return [str(node.attribute("f"))], node.inputs
    if node.op in ("While", "StatelessWhile"):
        return [str(node.attribute("body"))], node.inputs
    if node.op in ("If", "StatelessIf"):
        return [str(node.attribute(f"{arm}_branch")) for arm in ("then", "else")], node.inputs[1:]
    if node.op in ("Case", "StatelessCase"):
        return list(map(str, listed(node, "branches"))), node.inputs[1:]
    return [], ()


def _copy_body(
    function: Function, scope: str, arguments: Sequence[Ref], added: list[Node]
) -> list[Ref]:
    given = dict(zip(function.arguments, arguments))

    def outside(refs: Iterable[Ref]) -> list[Ref]:
        return [given.get(name) or (scope + name, output) for name, output in refs]

    added += [
        Node(scope + node.name, node.op, tuple(outside(node.inputs)), node.attribute)
        for node in function.nodes
    ]
    return outside(function.results)


def _loop_states(loop: Node, body: Function, added: list[Node]) -> list[Ref]:
    """A v2 loop carries everything round, also the weights that it never changes."""
    passed_on = {node.name: node.inputs[0] for node in body.nodes if node.op == "Identity"}
    arguments = []
    for start, argument, result, dtype in zip(
        loop.inputs, body.arguments, body.results, listed(loop, "T")
    ):
        if dtype == "resource" or argument in (result[0], passed_on.get(result[0], ("",))[0]):
            arguments.append(start)
        else:
            name, next_value = f"{loop.name}//state{len(arguments)}", _inside(loop, 0, result[0])
            added.append(Node(name, LOOP_STATE, (start,), next_value=(next_value, result[1])))
            arguments.append((added[-1].name, 0))
    return arguments


def _open_v1_loops(nodes: dict[str, Node]) -> None:
    returning = {name for name, node in nodes.items() if node.op.endswith("NextIteration")}
    last_values = {}
    for node in [node for node in nodes.values() if returning and node.op.endswith("Merge")]:
        back = [ref for ref in node.inputs if ref[0] in returning]
        if back:
            last_values[node.name] = back[0]
            starts = tuple(ref for ref in node.inputs if ref[0] not in returning)
            nodes[node.name] = Node(node.name, LOOP_STATE, starts, next_value=back[0])
    for node in [node for node in nodes.values() if last_values and node.op.endswith("Exit")]:
        switch = nodes.get(node.inputs[0][0]) if node.inputs else None
        if switch and switch.inputs and switch.inputs[0][0] in last_values:
            nodes[node.name] = Node(node.name, "Identity", (last_values[switch.inputs[0][0]],))


def in_order(nodes: Mapping[str, Node]) -> list[Node]:
    """It keeps the graph's own order where that already works."""
    done: dict[str, Node] = {}
    waiting: dict[str, list[Node]] = {}
    for start in nodes.values():
        stack = [start]
        while stack:
            node = stack.pop()
            for name, _ in node.inputs:
                if name not in done:
                    waiting.setdefault(name, []).append(node)
                    break
            else:
                done[node.name] = node
                stack += waiting.pop(node.name, ())
    return list(done.values())
