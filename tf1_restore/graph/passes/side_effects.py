"""Takes out of a graph what would change something by running, and names what cannot go.

An op is *stateful* here if it changes or consumes any state. It *reaches out* if that state lies
beyond its session: it writes a file, prints, takes from a queue or calls Python.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Callable, Iterable

from tf1_restore.graph import op_kinds
from tf1_restore.graph.control_flow import needed_pivots
from tf1_restore.graph.graph import Graph
from tf1_restore.graph.nodes import Node, passing_on
from tf1_restore.graph.op_kinds import OpPattern
from tf1_restore.graph.passes.read_only_variables import no_op_in_place_of, remove_updates
from tf1_restore.graph.walking import walk

# Of the ops that TensorFlow marks as having state, those that only read it or keep it to one run.
_HARMLESS = OpPattern(
    rf"{op_kinds.RANDOM.pattern}|Variable(V2|Shape)?$|VarHandleOp|ReadVariableOp|ResourceGather"
    r"|IsVariableInitialized|VarIsInitializedOp|Ref(Switch|Identity|Enter|Exit|Merge|NextIter)"
    r"|TensorArray|HashTable|LookupTable(Find|Size)|CudnnRNN|(If|While|Case)$"
    r"|StatefulPartitionedCall|NoOp$|ControlTrigger|CheckNumerics|GuaranteeConst|DeepCopy|Empty$"
)
_WITHIN_THE_SESSION = OpPattern(
    r"Assign|(Resource)?((Sparse)?Apply|Scatter|StridedSliceAssign|CountUpTo)|InitializeTable"
    r"|LookupTable|Mutable\w*Table|Restore|Assert|Stack|(Destroy)?TemporaryVariable|\w*Mutex"
    r"|\w+Dataset(V\d)?$"
)
_CALLS_OUT = OpPattern(r"\w*PyFunc|(Try)?Rpc|RemoteCall|(Cache|Snapshot|Save)\w*Dataset")
_PRINTS = OpPattern(r"Print$|Debug\w*Identity")  # and hands its first input on


def remove_side_effects(graph: Graph) -> None:
    """Afterwards a tensor needs nothing but what it is computed from."""
    waiting = [node for node in graph if node.controls]
    graph.put(*(replace(node, controls=needed_pivots(graph, node)) for node in waiting))
    remove_updates(graph, {node.name for node in graph.variable_nodes()})
    graph.put(*(passing_on(node) for node in graph if node.op in _PRINTS))
    # A function runs every node that has state, whether or not a result needs it.
    for name, function in graph.functions.items():
        quiet = (passing_on(node) if node.op in _PRINTS else node for node in function.nodes)
        body = Graph(replace(node, controls=()) for node in quiet)
        body.prune(result.node for result in function.results)
        graph.functions[name] = function.edited(nodes=list(body), side_effects=())


def disarm(graph: Graph, wanted: Iterable[str]) -> None:
    """Makes harmless each op that reaches out and gives no data, such as a write or a print."""
    _disarm_nodes(graph, set(wanted))
    for name, function in graph.functions.items():
        body = graph.with_nodes(function.nodes)
        if _disarm_nodes(body, {result.node for result in function.results}):
            graph.functions[name] = function.edited(nodes=list(body))


def _disarm_nodes(graph: Graph, wanted: set[str]) -> bool:
    """Says whether any node changed."""
    changed = False
    while True:  # a writer's handle is unread once the writing is gone
        idle = [
            node
            for node in graph
            if graph.registry(node.op) and _reaches_out(graph, node.op)
            if node.op in _PRINTS or not (node.name in wanted or graph.users(node))
        ]
        if not idle:
            return changed
        graph.put(
            *(passing_on(n) if n.op in _PRINTS else no_op_in_place_of(graph, n) for n in idle)
        )
        changed = True


def stateful_nodes(graph: Graph) -> dict[str, str]:
    """Each with the op that is to blame, which may lie in a function that it calls."""
    return _nodes_that_run(graph, _is_stateful)


def nodes_that_reach_out(graph: Graph) -> dict[str, str]:
    """Each with the op that is to blame, which may lie in a function that it calls."""
    return _nodes_that_run(graph, _reaches_out)


def _nodes_that_run(graph: Graph, test: Callable[[Graph, str], bool]) -> dict[str, str]:
    def inside(node: Node) -> list[Node]:
        return [
            each for name in graph.called_functions(node) for each in graph.functions[name].nodes
        ]

    ops = {node.op for node in graph.every_node()} - graph.functions.keys()
    meant = {op for op in ops if test(graph, op)}
    found = {}
    for node in graph if meant else ():
        op = next((each.op for each in walk([node], inside) if each.op in meant), None)
        if op:
            found[node.name] = op
    return found


def _reaches_out(graph: Graph, op: str) -> bool:
    return op in _CALLS_OUT or (op not in _WITHIN_THE_SESSION and _is_stateful(graph, op))


def _is_stateful(graph: Graph, op: str) -> bool:
    definition = graph.registry(op)
    if definition is None or op in _CALLS_OUT:
        return True
    if op in _HARMLESS:
        return False
    takes_a_ref = any(argument.is_ref for argument in definition.input_arg)
    return definition.is_stateful or takes_a_ref or not definition.output_arg
