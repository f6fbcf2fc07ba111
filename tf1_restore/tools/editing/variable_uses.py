"""Edits what is done with variables, following each through branches, loops and functions."""

from __future__ import annotations

from typing import Any, Container, Dict, Mapping, NamedTuple, Sequence

import numpy as np

from tf1_restore.core.errors import Error
from tf1_restore.graph.dataflow import Node, Ref
from tf1_restore.graph.flattening import in_order
from tf1_restore.session.compat import internals
from tf1_restore.session.compat.tensorflow_v1 import tf
from tf1_restore.storage.graphs.dataflow import dataflow_of, function_of
from tf1_restore.storage.graphs.graph_nodes import VARIABLE_OPS, data_inputs, node_name
from tf1_restore.storage.tensors.dtypes import REF_OFFSET, dtype_number
from tf1_restore.tools.editing.graph_editing import (
    add_node,
    become,
    become_constant,
    control_inputs,
    do_nothing,
    input_types,
    redirect,
)
from tf1_restore.tools.editing.inlining import functions_of

_HANDLE = dtype_number("resource")
_PASSING = ("Identity", "Switch", "Enter", "Exit", "Merge", "NextIteration")
_PURE_FORMS = {"AssignAdd": "Add", "AssignSub": "Sub"}
# The attributes with the types of a call's inputs and outputs, and the inputs that they leave out.
_CALLS = {
    **dict.fromkeys(("PartitionedCall", "StatefulPartitionedCall"), ("Tin", "Tout", 0)),
    **dict.fromkeys(("If", "StatelessIf", "Case", "StatelessCase"), ("Tin", "Tout", 1)),
    **dict.fromkeys(("While", "StatelessWhile"), ("T", "T", 0)),
}


class _Held(NamedTuple):
    """What a tensor is that stands for a variable itself: a handle, or else a ref."""

    variable: str
    dtype: int
    is_handle: bool


_ByPosition = Dict[int, _Held]


class RemovedUpdates(NamedTuple):
    updated: list[str]  # the variables whose updates were taken out
    asked: list[str]  # those of which the graph asked whether they are initialized


def remove_updates(graph_def: Any, variables: Container[str]) -> RemovedUpdates:
    """Afterwards these variables are only read."""
    return _Editor(graph_def, as_values=False).edit(variables)


def turn_into_constants(graph_def: Any, values: dict[str, np.ndarray]) -> None:
    """Takes each value out of `values` as it goes."""
    _Editor(graph_def, as_values=True).edit(values)
    for node in graph_def.node:
        if node.name in values and node.op in VARIABLE_OPS:
            become_constant(node, values.pop(node.name), node.attr["dtype"].type)


def turn_into_resources(graph_def: Any, values: Mapping[str, np.ndarray]) -> dict[str, str]:
    """For variables that are only read. Gives the tensors that now go by another name."""
    variables = [node for node in graph_def.node if node.op in VARIABLE_OPS]
    reads = {f"{n.name}:0": f"{n.name}/as_resource:0" for n in variables if n.op != "VarHandleOp"}
    redirect(graph_def, reads)
    for node in variables:
        dtype, read = node.attr["dtype"].type, reads.get(f"{node.name}:0")
        become(node, "VarHandleOp", [], dtype=dtype)
        node.attr["shape"].shape.CopyFrom(tf.TensorShape(np.shape(values[node.name])).as_proto())
        node.attr["shared_name"].s = node.name.encode()
        if read:
            add_node(graph_def, node_name(read), "ReadVariableOp", [node.name], dtype=dtype)
    return reads


class _Editor:
    def __init__(self, graph_def: Any, as_values: bool) -> None:
        """With `as_values`, the variables' values go wherever their handles went."""
        self._graph_def, self._as_values = graph_def, as_values
        self._functions = functions_of(graph_def)
        self._copies: dict[object, tuple[str, _ByPosition]] = {}
        self._edits = RemovedUpdates([], [])

    def edit(self, variables: Container[str]) -> RemovedUpdates:
        held = {
            (node.name, 0): _Held(node.name, node.attr["dtype"].type, node.op == "VarHandleOp")
            for node in self._graph_def.node
            if node.op in VARIABLE_OPS and node.name in variables
        }
        if held:
            self._follow(self._graph_def.node, dataflow_of(self._graph_def, {}).nodes, held)
        return RemovedUpdates(*(list(dict.fromkeys(names)) for names in self._edits))

    def _follow(self, raw: Any, nodes: Sequence[Node], held: dict[Ref, _Held]) -> set[str]:
        """Adds to `held`, and gives the nodes that became other ops."""
        by_name, changed = {node.name: node for node in raw}, set()
        earlier = {node.name for node in nodes if not node.op.endswith("NextIteration")}
        inputs = {node.name: node.inputs for node in nodes}
        opened = {
            n.name: n._replace(inputs=tuple(r for r in n.inputs if r[0] in earlier)) for n in nodes
        }
        for name, op, *_ in in_order(opened):
            taken = {n: held[ref] for n, ref in enumerate(inputs[name]) if ref in held}
            if taken:
                given = self._edit_node(raw, by_name[name], taken)
                held.update({(name, number): each for number, each in given.items()})
                changed.update(
                    [name] if by_name[name].op != op and op not in self._functions else []
                )
        return changed

    def _edit_node(self, raw: Any, node: Any, taken: _ByPosition) -> _ByPosition:
        """Gives the outputs that hand a variable on."""
        first = next(iter(taken.values()))
        handles = {number: each for number, each in taken.items() if each.is_handle}
        if node.op[len("Ref") :] in _PASSING or (node.op in _PASSING and first.is_handle):
            node.op = node.op[len("Ref") :] if node.op.startswith("Ref") else node.op
            if self._as_values:
                node.attr["T"].type = first.dtype
                node.attr.pop("_output_shapes", None)
            return dict.fromkeys(range(1 + (node.op == "Switch")), first)
        if node.op == "IdentityN":
            self._retype(node, "T", handles)
            return handles
        if node.op in _CALLS or node.op in self._functions:
            return self._edit_call(node, handles) if handles else {}
        if node.op in ("IsVariableInitialized", "VarIsInitializedOp"):
            self._answer_yes(raw, node, first)
        elif handles:
            self._edit_use_of_a_handle(raw, node, next(iter(handles.values())))
        else:
            refs = [
                each for number, each in taken.items() if input_types(node)[number] > REF_OFFSET
            ]
            return self._edit_use_of_a_ref(node, refs[0]) if refs else {}
        return {}

    def _edit_use_of_a_ref(self, node: Any, held: _Held) -> _ByPosition:
        self._edits.updated.append(held.variable)
        if node.op in _PURE_FORMS:
            become(node, _PURE_FORMS[node.op], node.input, T=held.dtype)
        else:
            kept = node.input[1 if node.op == "Assign" else 0]
            become(node, "Identity", [kept, *control_inputs(node)], T=held.dtype)
        return {0: held}

    def _edit_use_of_a_handle(self, raw: Any, node: Any, held: _Held) -> None:
        if not internals.op_definition(node.op).output_arg:
            self._edits.updated.append(held.variable)
            do_nothing(node)
        elif not self._as_values:
            return
        elif node.op == "ReadVariableOp":
            become(node, "Identity", node.input, T=held.dtype)
        elif node.op == "VariableShape":
            out_type = node.attr["out_type"].type or dtype_number("int32")
            become(node, "Shape", node.input, T=held.dtype, out_type=out_type)
        elif node.op in ("ResourceGather", "ResourceGatherNd"):
            self._gather_from_the_value(raw, node, held.dtype)
        else:
            raise Error(
                f"{node.name} is a {node.op}, which needs {held.variable} to be a variable. Keep "
                f"it as one, with --keep_variables={held.variable} (Python: keep_variables=)."
            )

    def _gather_from_the_value(self, raw: Any, node: Any, dtype: int) -> None:
        types = {"Tparams": dtype, "Tindices": node.attr["Tindices"].type}
        if node.op == "ResourceGatherNd":
            become(node, "GatherNd", node.input, **types)
            return
        batch_dims, axis = node.attr["batch_dims"].i, raw.add(name=f"{node.name}/frozen_axis")
        become_constant(axis, np.array(batch_dims, np.int32))
        axis.input.append(f"^{node_name(node.input[1])}")  # which keeps it in the loop, if any
        third = axis.name if raw is self._graph_def.node else f"{axis.name}:output:0"
        inputs = [*data_inputs(node), third, *control_inputs(node)]
        become(node, "GatherV2", inputs, Taxis=dtype_number("int32"), **types)
        if batch_dims:
            node.attr["batch_dims"].i = batch_dims

    def _answer_yes(self, raw: Any, node: Any, held: _Held) -> None:
        self._edits.asked.append(held.variable)
        controls = control_inputs(node)
        if raw is self._graph_def.node and node_name(node.input[0]) != held.variable:
            dtype = _HANDLE if held.is_handle and not self._as_values else held.dtype
            pivot = add_node(
                self._graph_def, f"{node.name}/pivot", "Identity", node.input[:1], T=dtype
            )
            controls.append(f"^{pivot}")
        become_constant(node, np.array(True))
        node.input.extend(controls)

    def _edit_call(self, node: Any, taken: _ByPosition) -> _ByPosition:
        if node.op in self._functions:
            node.op, results = self._copy_of(node.op, taken)
            return results
        inputs, outputs, skipped = _CALLS[node.op]
        arguments, results = {number - skipped: each for number, each in taken.items()}, {}
        for value in node.attr.values():
            for called in [value.func] if value.HasField("func") else value.list.func:
                called.name, found = self._copy_of(called.name, arguments)
                results.update(found)
        self._retype(node, inputs, arguments)
        self._retype(node, outputs, results)
        if self._as_values and "output_shapes" in node.attr:
            _forget(node.attr["output_shapes"].list.shape, results)
        return results

    def _copy_of(self, name: str, arguments: _ByPosition) -> tuple[str, _ByPosition]:
        """Another caller may give the function other variables, so the original stays."""
        key = name, tuple(sorted(arguments.items()))
        if key in self._copies:
            return self._copies[key]
        self._copies[key] = name, {}  # for a function that calls itself
        function = type(self._functions[name])()
        function.CopyFrom(self._functions[name])
        body, signature = function_of(function, self._functions), function.signature
        held = {(body.arguments[number], 0): each for number, each in arguments.items()}
        _rename_outputs(function, self._follow(function.node_def, body.nodes, held))
        results = {number: held[ref] for number, ref in enumerate(body.results) if ref in held}
        if self._as_values:
            _take_values(function, arguments, results)
        if function != self._functions[name]:
            while signature.name in self._functions:
                signature.name = f"{signature.name}_{len(self._functions)}"
            self._graph_def.library.function.extend([function])
            self._functions[signature.name] = function
        self._copies[key] = signature.name, results
        return self._copies[key]

    def _retype(self, node: Any, key: str, positions: _ByPosition) -> None:
        for number, held in positions.items() if self._as_values else ():
            node.attr[key].list.type[number] = held.dtype
            for stale in ("_output_shapes", "_read_only_resource_inputs"):
                node.attr.pop(stale, None)


def _rename_outputs(function: Any, changed: Container[str]) -> None:
    """In a function a tensor goes by its op's name for it. Each op that we put in says `output`."""

    def renamed(reference: str) -> str:
        name = reference.partition(":")[0]
        return f"{name}:output:0" if name in changed else reference

    for node in function.node_def:
        node.input[:] = map(renamed, list(node.input))
    for key in function.ret:
        function.ret[key] = renamed(function.ret[key])


def _take_values(function: Any, arguments: _ByPosition, results: _ByPosition) -> None:
    signature = function.signature
    for listed, positions in ((signature.input_arg, arguments), (signature.output_arg, results)):
        for number, held in positions.items():
            listed[number].CopyFrom(type(listed[number])(name=listed[number].name, type=held.dtype))
    for number in arguments:
        for table in ("arg_attr", "resource_arg_unique_id"):
            getattr(function, table, {}).pop(number, None)
    if "_input_shapes" in function.attr:
        _forget(function.attr["_input_shapes"].list.shape, arguments)


def _forget(shapes: Any, positions: _ByPosition) -> None:
    """What was recorded is the shape of the handle."""
    for number, shape in enumerate(shapes):
        if number in positions:
            shape.CopyFrom(tf.TensorShape(None).as_proto())
