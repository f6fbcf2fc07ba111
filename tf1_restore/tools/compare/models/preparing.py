"""Reduces a side's graph to its forward pass for inference: flat, and without side effects."""

from __future__ import annotations

import re
from typing import Any, Iterable, Mapping, NamedTuple

import numpy as np

from tf1_restore.graph import op_kinds
from tf1_restore.graph.dataflow import Dataflow
from tf1_restore.graph.forward_pass import ForwardPass
from tf1_restore.graph.inference.switches import inference_settings
from tf1_restore.graph.inference.training_ops import update_formulas
from tf1_restore.session.compat.tensorflow_v1 import tf
from tf1_restore.storage.graphs import graph_nodes
from tf1_restore.storage.graphs.dataflow import dataflow_of
from tf1_restore.storage.graphs.graph_nodes import data_inputs, node_name
from tf1_restore.tools.compare.models.sides import Side
from tf1_restore.tools.editing.dead_branches import settle_conditions
from tf1_restore.tools.editing.dropout import remove_dropout
from tf1_restore.tools.editing.graph_editing import become, become_constant, prune
from tf1_restore.tools.editing.inlining import copy_body, functions_of
from tf1_restore.tools.editing.side_effects import remove_side_effects

TABLE_FILLERS = ("InitializeTable", "LookupTableImport")
_CALLS = ("PartitionedCall", "StatefulPartitionedCall")
# What only they read is an output all the same.
_LOOKING_ON = op_kinds.BLIND | {"ArgMax", "ArgMin", "TopKV2", "InTopK", "InTopKV2"}
_PREPROCESSING = re.compile(r"Map\w*Dataset|QueueEnqueue")
_MAX_DEPTH = 100


def dataflow(side: Side) -> Dataflow:
    flow = dataflow_of(side.graph_def, side.variables)
    if any(node.op in graph_nodes.VARIABLE_OPS for node in flow.nodes):
        return flow
    return flow._replace(variables=side.variables)


class Before(NamedTuple):
    """What only the whole graph shows."""

    ends: set[str]  # the nodes that nothing consumed
    switches: dict[str, bool | float]  # with their values for inference
    placeholders: set[str]
    preprocesses: bool  # in a pipeline, which is cut off
    on_weights: dict[str, set[str]]  # for each variable, the activations that it goes through alone


def prepare(
    side: Side, sample: Mapping[str, np.ndarray], kept: Iterable[str], keeps_dropout: bool
) -> Before:
    """Edits the side's graph."""
    graph_def = side.graph_def
    placeholders = {node.name for node in graph_def.node if node.op.startswith("Placeholder")}
    preprocesses = any(_PREPROCESSING.search(node.op) for node in graph_def.node)
    consumers = (node for node in graph_def.node if node.op not in _LOOKING_ON)
    used = {node_name(each) for node in consumers for each in data_inputs(node)}
    forward = ForwardPass(dataflow(side))
    ends = {
        node.name
        for node in graph_def.node
        if node.name not in used
        and forward.origin((node.name, 0))[0] in forward.activations
        and not node.op.endswith("Switch")  # the gradient of a cond leaves these, for their shapes
    }
    computed = forward.activations - update_formulas(forward)
    wanted = {*kept, *ends, *(name.partition("//")[0] for name in computed)}
    wanted |= {node.name for node in graph_def.node if node.op.startswith(TABLE_FILLERS)}
    remove_side_effects(graph_def)
    settings, nodes = inference_settings(forward), graph_nodes.by_name(graph_def)
    switches = {name: value for name, value in settings.items() if name in nodes}
    on_weights = _activations_on_weights(forward)
    for name in switches:
        _pin(graph_def, nodes[name], sample.get(f"{name}:0", settings[name]))
    prune(graph_def, wanted)
    for _ in range(_MAX_DEPTH):
        dead = None if _inline_calls(graph_def) else settle_conditions(graph_def)
        if dead:
            graph_nodes.keep_nodes(graph_def, graph_nodes.by_name(graph_def).keys() - dead)
        elif dead is None and not _calls(graph_def):
            break
    if not keeps_dropout:
        remove_dropout(graph_def)
    prune(graph_def, wanted)
    return Before(ends, switches, placeholders, preprocesses, on_weights)


def _activations_on_weights(forward: ForwardPass) -> dict[str, set[str]]:
    found: dict[str, set[str]] = {}
    for name, variable in forward.variables.items():
        for user in forward.consumers.get(name, ()):
            if user.name in forward.weights and user.op in op_kinds.ACTIVATIONS:
                found.setdefault(variable.name, set()).add(user.op)
    return found


def in_v1_loops(graph_def: Any) -> set[str]:
    """The nodes that run once for each round of a loop."""
    entering = [node for node in graph_def.node if node.op.endswith("Enter")]
    consumers = graph_nodes.consumers_by_name(graph_def) if entering else {}
    depths: dict[str, int] = {}
    stack = [(node, 0) for node in entering]
    while stack:
        node, outer = stack.pop()
        depth = outer + node.op.endswith("Enter") - node.op.endswith("Exit")
        if depths.get(node.name, 0) < depth <= _MAX_DEPTH:
            depths[node.name] = depth
            stack += [(user, depth) for user in consumers.get(node.name, ())]
    return set(depths)


def _pin(graph_def: Any, node: Any, value: object) -> None:
    """The node becomes a constant, and what read it as a variable reads that."""
    dtype = tf.as_dtype(node.attr["dtype"].type)
    shape = [size.size for size in node.attr["shape"].shape.dim]
    array = np.full(shape, value, dtype.as_numpy_dtype)
    if node.op == "VarHandleOp":
        for user in graph_def.node:
            if user.op == "ReadVariableOp" and node_name(user.input[0]) == node.name:
                become_constant(user, array)
    else:
        become_constant(node, array)


def _calls(graph_def: Any) -> list[Any]:
    functions = functions_of(graph_def)
    calls = [node for node in graph_def.node if node.op in _CALLS or node.op in functions]
    looped = in_v1_loops(graph_def) if calls else set()
    return [node for node in calls if node.name not in looped]


def _inline_calls(graph_def: Any) -> bool:
    """One level. A call's node stays, and hands the results on."""
    functions, calls = functions_of(graph_def), _calls(graph_def)
    for call in calls:
        function = functions[call.attr["f"].func.name if call.op in _CALLS else call.op]
        scope = f"{call.name}/called"
        results, _ = copy_body(graph_def, call, function, data_inputs(call), scope, functions)
        become(call, "IdentityN" if results else "NoOp", results)
        if results:
            call.attr["T"].list.type.extend(arg.type for arg in function.signature.output_arg)
    return bool(calls)
