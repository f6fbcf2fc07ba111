"""Makes variables read-only, and turns them into constants or into resource variables.

A variable travels through a graph as a *reference*: a resource handle, or TensorFlow 1's ref
tensor. These passes follow each reference through branches, loops and functions, to its uses.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Container, Dict, Iterable, Mapping, NamedTuple

from tf1_restore.core.errors import Error
from tf1_restore.core.index import Shape
from tf1_restore.graph import op_kinds
from tf1_restore.graph.attributes import Constant, FunctionName, TypeName
from tf1_restore.graph.control_flow import in_running_order
from tf1_restore.graph.graph import Graph, is_ref
from tf1_restore.graph.graph_def import with_unknown_shapes
from tf1_restore.graph.nodes import (
    Node,
    TensorId,
    const,
    identity,
    identity_n,
    new_node,
    resource_variable,
)

_HANDS_ON = op_kinds.CONTROL_FLOW_V1 | {"Identity", "RefIdentity"}
_WITHOUT_THE_WRITE = {"AssignAdd": "Add", "AssignSub": "Sub"}
# For each op that calls functions: the attributes with the types of its inputs and of its outputs,
# and how many inputs come before the functions' arguments.
_CALL_TYPES = {
    **dict.fromkeys(op_kinds.CALLS, ("Tin", "Tout", 0)),
    **dict.fromkeys(op_kinds.IFS | op_kinds.CASES, ("Tin", "Tout", 1)),
    **dict.fromkeys(op_kinds.WHILES, ("T", "T", 0)),
}


class RemovedUpdates(NamedTuple):
    updated: list[str]  # the variables whose updates were taken out
    probed: list[str]  # those of which the graph asked whether they are initialized


def remove_updates(graph: Graph, variables: Container[str]) -> RemovedUpdates:
    """Takes out the assignments, scatters and optimizer steps of these variables."""
    return _Rewriter(graph, as_values=False).rewrite(variables)


def turn_into_constants(graph: Graph, values: Mapping[str, Constant]) -> None:
    _Rewriter(graph, as_values=True).rewrite(values)
    graph.put(*(const(name, value) for name, value in values.items() if name in graph.nodes))


def turn_into_resources(graph: Graph, shapes: Mapping[str, Shape]) -> dict[TensorId, TensorId]:
    """For variables that are only read. Gives the tensors that now go by another name."""
    variables = graph.variable_nodes()
    reads = {
        node.tensor: new_node(
            f"{node.name}/as_resource", "ReadVariableOp", [node.tensor], dtype=TypeName(node.dtype)
        )
        for node in variables
        if node.op != "VarHandleOp"
    }
    renamed = {tensor: read.tensor for tensor, read in reads.items()}
    graph.redirect(renamed)
    graph.put(*(resource_variable(n.name, n.dtype, shapes[n.name]) for n in variables))
    graph.put(*reads.values())
    return renamed


def no_op_in_place_of(graph: Graph, node: Node) -> Node:
    """A substitute for a node whose outputs nobody reads. Its inputs keep it in its arm or loop."""
    typed = zip(node.inputs, graph.input_types(node))
    values = [(each, dtype) for each, dtype in typed if dtype != "resource" and not is_ref(dtype)]
    tensors, dtypes = [each for each, _ in values], [dtype for _, dtype in values]
    return identity_n(node.name, tensors, dtypes, node.controls)


class _Reference(NamedTuple):
    variable: str
    dtype: TypeName
    is_handle: bool


_ByPosition = Dict[int, _Reference]  # among a node's or a function's inputs or outputs


class _Rewriter:
    """Takes out the writes. With `as_values`, each handle is replaced by the value too."""

    def __init__(self, graph: Graph, as_values: bool) -> None:
        self._graph, self._as_values = graph, as_values
        self._specialized: dict[object, tuple[FunctionName, _ByPosition]] = {}
        self._updated: dict[str, None] = {}
        self._probed: dict[str, None] = {}

    def rewrite(self, variables: Container[str]) -> RemovedUpdates:
        references = {
            node.tensor: _Reference(node.name, TypeName(node.dtype), node.op == "VarHandleOp")
            for node in self._graph.variable_nodes()
            if node.name in variables
        }
        if references:
            self._follow(self._graph, references)
        return RemovedUpdates(list(self._updated), list(self._probed))

    def _follow(self, graph: Graph, references: dict[TensorId, _Reference]) -> None:
        """Rewrites the graph or a function's body, and adds to `references` as it goes."""
        for node in in_running_order(graph):
            inputs = {
                n: references[each] for n, each in enumerate(node.inputs) if each in references
            }
            if inputs:
                outputs = self._rewrite_node(graph, node, inputs)
                references.update({TensorId(node.name, n): each for n, each in outputs.items()})

    def _rewrite_node(self, graph: Graph, node: Node, inputs: _ByPosition) -> _ByPosition:
        """Gives the outputs that are references."""
        first = next(iter(inputs.values()))
        handles = {position: each for position, each in inputs.items() if each.is_handle}
        if node.op in _HANDS_ON and (first.is_handle or node.op.startswith("Ref")):
            plain = replace(node, op=node.op.replace("Ref", "", 1))
            if self._as_values:
                plain = plain.with_attributes(T=first.dtype, _output_shapes=None)
            graph.put(plain)
            return {0: first, 1: first} if node.op in op_kinds.SWITCHES else {0: first}
        if node.op == "IdentityN":
            graph.put(self._retyped(node, "T", handles))
            return handles
        if node.op in _CALL_TYPES or node.op in self._graph.functions:
            return self._rewrite_call(graph, node, handles) if handles else {}
        if node.op in ("IsVariableInitialized", "VarIsInitializedOp"):
            self._answer_yes(graph, node, first)
            return {}
        if handles:
            self._rewrite_use_of_a_handle(graph, node, next(iter(handles.values())))
            return {}
        types = graph.input_types(node)
        written = next((each for position, each in inputs.items() if is_ref(types[position])), None)
        if written is None:
            return {}
        self._updated[written.variable] = None
        graph.put(_without_the_write(node, written.dtype))
        return {0: written}

    def _rewrite_use_of_a_handle(self, graph: Graph, node: Node, handle: _Reference) -> None:
        if not graph.output_types(node):
            self._updated[handle.variable] = None
            graph.put(no_op_in_place_of(graph, node))
        elif self._as_values:
            graph.put(*_reading_the_value(node, handle))

    def _answer_yes(self, graph: Graph, node: Node, reference: _Reference) -> None:
        self._probed[reference.variable] = None
        controls = list(node.controls)
        if graph is self._graph and node.inputs[0].node != reference.variable:  # in an arm or loop
            dtype = "resource" if reference.is_handle and not self._as_values else reference.dtype
            graph.put(identity(f"{node.name}/pivot", node.inputs[0], dtype))
            controls.append(f"{node.name}/pivot")
        graph.put(const(node.name, Constant("bool", (), (True,)), controls))

    def _rewrite_call(self, graph: Graph, node: Node, handles: _ByPosition) -> _ByPosition:
        if node.op in self._graph.functions:
            op, results = self._specialize(node.op, handles)
            graph.put(replace(node, op=str(op)))
            return results
        input_types, output_types, skipped = _CALL_TYPES[node.op]
        arguments, results = {position - skipped: each for position, each in handles.items()}, {}

        def specialize(name: str) -> FunctionName:
            new_name, returned = self._specialize(name, arguments)
            results.update(returned)
            return new_name

        functions = {
            key: specialize(value) if isinstance(value, str) else tuple(map(specialize, value))
            for key, value in node.function_attributes().items()
        }
        node = self._retyped(node.with_attributes(**functions), input_types, arguments)
        node = self._retyped(node, output_types, results)
        if self._as_values and node.listed("output_shapes"):  # it has the handles' shapes
            shapes = with_unknown_shapes(node.listed("output_shapes"), results)
            node = node.with_attributes(output_shapes=shapes)
        graph.put(node)
        return results

    def _specialize(self, name: str, arguments: _ByPosition) -> tuple[FunctionName, _ByPosition]:
        """Gives a rewritten copy of the function, and those of its results that are references.

        Another caller may give the function other variables, so the original stays.
        """
        key = name, tuple(sorted(arguments.items()))
        if key in self._specialized:
            return self._specialized[key]
        self._specialized[key] = FunctionName(name), {}  # for a function that calls itself
        functions, function = self._graph.functions, self._graph.functions[name]
        body, names = self._graph.with_nodes(function.nodes), list(function.arguments)
        references = {TensorId(names[position]): each for position, each in arguments.items()}
        self._follow(body, references)
        results = {n: references[t] for n, t in enumerate(function.results) if t in references}
        while name in functions:
            name = f"{name}_{len(functions)}"
        functions[name] = function.edited(name=name, nodes=list(body))
        if self._as_values:
            functions[name] = functions[name].edited(
                arguments=dict(zip(names, _value_types(function.arguments.values(), arguments))),
                result_types=_value_types(function.result_types, results),
            )
        self._specialized[key] = FunctionName(name), results
        return self._specialized[key]

    def _retyped(self, node: Node, key: str, handles: _ByPosition) -> Node:
        """The node with values in the places of these handles, in one of its lists of types."""
        if not (self._as_values and handles):
            return node
        stale = dict.fromkeys(("_output_shapes", "_read_only_resource_inputs"))
        return node.with_attributes(**stale, **{key: _value_types(node.listed(key), handles)})


def _value_types(dtypes: Iterable[object], handles: _ByPosition) -> tuple[TypeName, ...]:
    return tuple(handles[n].dtype if n in handles else TypeName(t) for n, t in enumerate(dtypes))


def _without_the_write(node: Node, dtype: TypeName) -> Node:
    """The op without its write. An assignment gives the new value, and any other the old one."""
    if node.op in _WITHOUT_THE_WRITE:
        return new_node(node.name, _WITHOUT_THE_WRITE[node.op], node.inputs, node.controls, T=dtype)
    return identity(node.name, node.inputs[1 if node.op == "Assign" else 0], dtype, node.controls)


def _reading_the_value(node: Node, handle: _Reference) -> list[Node]:
    """The nodes that do with a value what this one does with a handle."""
    name, inputs, controls, dtype = node.name, node.inputs, node.controls, handle.dtype
    if node.op == "ReadVariableOp":
        return [identity(name, inputs[0], dtype, controls)]
    if node.op == "VariableShape":
        out_type = node.attribute("out_type") or TypeName("int32")
        return [new_node(name, "Shape", inputs, controls, T=dtype, out_type=out_type)]
    types = {"Tparams": dtype, "Tindices": node.attribute("Tindices")}
    if node.op == "ResourceGatherNd":
        return [new_node(name, "GatherNd", inputs, controls, **types)]
    if node.op == "ResourceGather":
        batch_dims = int(str(node.attribute("batch_dims") or 0))
        # The control input keeps it in the loop, if there is one.
        axis = const(f"{name}/frozen_axis", Constant("int32", (), (batch_dims,)), [inputs[1].node])
        types.update(Taxis=TypeName("int32"), batch_dims=batch_dims or None)
        return [axis, new_node(name, "GatherV2", [*inputs, axis.tensor], controls, **types)]
    raise Error(
        f"{name} is a {node.op}, which needs {handle.variable} to be a variable. Keep "
        f"it as one, with --keep_variables={handle.variable} (Python: keep_variables=)."
    )
