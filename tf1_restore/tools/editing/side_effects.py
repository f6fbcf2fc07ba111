"""Takes out of a graph what would change something by running, and names what cannot go."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Any, Callable, Mapping, Sequence

from tf1_restore.graph import op_kinds
from tf1_restore.session.compat import internals
from tf1_restore.storage.graphs import graph_nodes
from tf1_restore.storage.graphs.graph_nodes import VARIABLE_OPS, data_inputs, node_name
from tf1_restore.tools.editing.graph_editing import become, do_nothing, prune
from tf1_restore.tools.editing.inlining import functions_of
from tf1_restore.tools.editing.variable_uses import remove_updates

# Of the ops that TensorFlow marks as having state, those that only read it or keep it to one run.
_HARMLESS = re.compile(
    rf"{op_kinds.RANDOM.pattern}|Variable(V2|Shape)?$|VarHandleOp|ReadVariableOp|ResourceGather"
    r"|IsVariableInitialized|VarIsInitializedOp|Ref(Switch|Identity|Enter|Exit|Merge|NextIter)"
    r"|TensorArray|HashTable|LookupTable(Find|Size)|CudnnRNN|(If|While|Case)$"
    r"|StatefulPartitionedCall"
)
# They change only what the session owns, so a session of our own may run them.
_WITHIN_THE_SESSION = re.compile(
    r"Assign|(Resource)?((Sparse)?Apply|Scatter|StridedSliceAssign|CountUpTo)|InitializeTable"
    r"|LookupTable|Mutable\w*Table|Restore|Assert|Stack|(Destroy)?TemporaryVariable|\w*Mutex"
    r"|\w+Dataset(V\d)?$"
)
_CALLS_OUT = re.compile(r"\w*PyFunc|(Try)?Rpc|RemoteCall|(Cache|Snapshot|Save)\w*Dataset")
_PRINTING = re.compile(r"Print$|Debug\w*Identity")
_CONTROL_FLOW = ("Switch", "Merge", "Enter", "Exit")


def remove_side_effects(graph_def: Any) -> None:
    """Afterwards a tensor needs nothing but what it is computed from."""
    nodes = graph_nodes.by_name(graph_def)
    pivots = {node.name: _pivots(node, nodes) for node in graph_def.node if _has_controls(node)}
    for name, kept in pivots.items():
        nodes[name].input[:] = [*data_inputs(nodes[name]), *(f"^{pivot}" for pivot in kept)]
    remove_updates(graph_def, {node.name for node in graph_def.node if node.op in VARIABLE_OPS})
    for node in graph_def.node:
        if _PRINTING.match(node.op):
            become(node, "Identity", node.input[:1], T=node.attr["T"].type)
    for function in graph_def.library.function:
        _keep_only_results(function)


def disarm(graph_def: Any, wanted: Sequence[str]) -> dict[str, str]:
    """Takes out what would reach beyond the session and gives no data. Gives those nodes' ops."""
    found: dict[str, str] = {}
    bodies = [(each.node_def, each.ret.values()) for each in graph_def.library.function]
    for nodes, results in ((graph_def.node, wanted), *bodies):
        outward = [n for n in nodes if internals.op_definition(n.op) and _reaches_out(n.op)]
        while outward:  # a writer's handle is unread once the writing is gone
            read = {node_name(each) for node in nodes for each in data_inputs(node)}
            read.update(map(node_name, results))
            idle = [n for n in outward if n.name not in read or _PRINTING.match(n.op)]
            outward = [node for node in outward if node not in idle] if idle else []
            for node in idle:
                found[node.name] = node.op
                if _PRINTING.match(node.op):
                    become(node, "Identity", node.input[:1], T=node.attr["T"].type)
                else:
                    do_nothing(node)
    if found:
        prune(graph_def, wanted)
    return found


def unsafe_nodes(graph_def: Any) -> dict[str, str]:
    """Those that would change anything by running, each with the op that is to blame."""
    return _nodes_that_run(graph_def, _is_unsafe)


def outward_nodes(graph_def: Any) -> dict[str, str]:
    """Those that would write, enqueue, call Python or otherwise reach beyond their session."""
    return _nodes_that_run(graph_def, _reaches_out)


def _nodes_that_run(graph_def: Any, is_meant: Callable[[str], bool]) -> dict[str, str]:
    functions = functions_of(graph_def)

    def op_in(node: Any, callers: tuple[str, ...]) -> str:
        if node.op not in functions and is_meant(node.op):
            return str(node.op)
        called = (n for n in graph_nodes.called_functions(node) if n in functions)
        inner = ((each, name) for name in called for each in functions[name].node_def)
        ops = (op_in(each, (*callers, name)) for each, name in inner if name not in callers)
        return next(filter(None, ops), "")

    found = ((node.name, op_in(node, ())) for node in graph_def.node)
    return {name: op for name, op in found if op}


def _reaches_out(op: str) -> bool:
    return bool(_CALLS_OUT.match(op)) or (_is_unsafe(op) and not _WITHIN_THE_SESSION.match(op))


@lru_cache(maxsize=4096)
def _is_unsafe(op: str) -> bool:
    definition = internals.op_definition(op)
    if definition is None or _CALLS_OUT.match(op):
        return True
    if _HARMLESS.match(op) or op in ("NoOp", "ControlTrigger"):
        return False
    takes_state = any(argument.is_ref for argument in definition.input_arg)
    return definition.is_stateful or takes_state or not definition.output_arg


def _has_controls(node: Any) -> bool:
    return bool(node.input) and node.input[-1].startswith("^")


def _pivots(node: Any, nodes: Mapping[str, Any]) -> list[str]:
    """Only a control input keeps a node that has no inputs of its own in its branch or loop."""
    sources = [nodes.get(node_name(reference)) for reference in data_inputs(node)]
    if not all(each is not None and each.op.endswith("Enter") for each in sources):
        return []
    stack = [node_name(reference) for reference in node.input if reference.startswith("^")]
    direct = set(stack)
    seen = set()
    while stack:
        each = nodes.get(stack.pop())
        if each is None or each.name in seen:
            continue
        seen.add(each.name)
        first = nodes.get(node_name(each.input[0])) if each.input else None
        if first is not None and each.op.endswith("Identity") and first.op.endswith("Switch"):
            return [each.name]
        if each.op.endswith("Merge") and each.name in direct and _starts_a_loop(each, nodes):
            return [each.name]
        if not each.op.endswith(_CONTROL_FLOW):
            stack += map(node_name, each.input)
    return []


def _starts_a_loop(merge: Any, nodes: Mapping[str, Any]) -> bool:
    return any(nodes[node_name(each)].op.endswith("Enter") for each in data_inputs(merge))


def _keep_only_results(function: Any) -> None:
    """A function runs every node that has state, whether or not a result needs it."""
    function.control_ret.clear()
    del function.signature.control_output[:]
    printing = {node.name for node in function.node_def if _PRINTING.match(node.op)}
    for node in function.node_def:
        node.input[:] = data_inputs(node)
        if node.name in printing:
            become(node, "Identity", node.input[:1], T=node.attr["T"].type)
    nodes = {node.name: node for node in function.node_def}
    needed = graph_nodes.ancestors(nodes, function.ret.values())
    for position in reversed(range(len(function.node_def))):
        if function.node_def[position].name not in needed:
            del function.node_def[position]
