"""Small edits of a GraphDef, from which the larger ones are made."""

from __future__ import annotations

from typing import Any, Iterable, Mapping

import numpy as np

from tf1_restore.session.compat import internals
from tf1_restore.session.compat.tensorflow_v1 import tf
from tf1_restore.session.importing.missing_ops import argument_types
from tf1_restore.storage.graphs import graph_nodes
from tf1_restore.storage.graphs.graph_nodes import canonical, data_inputs, node_name
from tf1_restore.storage.tensors.dtypes import REF_OFFSET, dtype_number


def copy_of(graph_def: Any) -> Any:
    copy = tf.GraphDef()
    copy.CopyFrom(graph_def)
    return copy


def without_nodes(graph_def: Any) -> Any:
    fields = {field.name: value for field, value in graph_def.ListFields()}
    return tf.GraphDef(**{**fields, "node": []})


def control_inputs(node: Any) -> list[str]:
    return [reference for reference in node.input if reference.startswith("^")]


def become(node: Any, op: str, inputs: Iterable[str], **types: int) -> None:
    """Turns the node into another op, under the same name."""
    node.input[:] = list(inputs)
    node.op = op
    node.ClearField("attr")
    for key, number in types.items():
        node.attr[key].type = number


def add_node(graph_def: Any, name: str, op: str, inputs: Iterable[str], **types: int) -> str:
    become(graph_def.node.add(name=name), op, inputs, **types)
    return name


def become_constant(node: Any, value: np.ndarray, dtype: int | None = None) -> None:
    if np.size(value) > 1 and value.dtype == np.float32:  # without two copies on the way
        become(node, "Const", [], dtype=dtype_number("float32"))
        tensor = node.attr["value"].tensor
        tensor.dtype, tensor.tensor_content = dtype_number("float32"), value.tobytes()
        tensor.tensor_shape.CopyFrom(tf.TensorShape(value.shape).as_proto())
        return
    tensor = tf.make_tensor_proto(value, dtype and tf.as_dtype(dtype))
    become(node, "Const", [], dtype=tensor.dtype)
    node.attr["value"].tensor.CopyFrom(tensor)


def do_nothing(node: Any) -> None:
    """For a node whose outputs nobody reads. Its inputs keep it in its branch or loop."""
    typed = zip(data_inputs(node), input_types(node))
    values = [(r, n) for r, n in typed if n < REF_OFFSET and n != dtype_number("resource")]
    inputs = [*(reference for reference, _ in values), *control_inputs(node)]
    become(node, "IdentityN" if values else "NoOp", inputs)
    if values:
        node.attr["T"].list.type.extend(number for _, number in values)


def input_types(node: Any) -> list[int]:
    definition = internals.op_definition(node.op)
    return [n for group in argument_types(node, definition, definition.input_arg) for n in group]


def redirect(graph_def: Any, replacements: Mapping[str, str]) -> None:
    """Points every use of a tensor, given as `node:number`, at another."""
    owners = {node_name(reference) for reference in replacements}
    for node in graph_def.node:
        for position, reference in enumerate(node.input):
            if not reference.startswith("^") and node_name(reference) in owners:
                node.input[position] = replacements.get(canonical(reference), reference)


def prune(graph_def: Any, wanted: Iterable[str]) -> None:
    graph_nodes.keep_nodes(graph_def, graph_nodes.ancestors(graph_nodes.by_name(graph_def), wanted))
    library = graph_def.library
    functions = {function.signature.name: function for function in library.function}
    used: set[str] = set()
    stack = list(graph_def.node) if functions else []
    while stack:
        for name in graph_nodes.called_functions(stack.pop()):
            if name in functions and name not in used:
                used.add(name)
                stack.extend(functions[name].node_def)
    del library.gradient[:]
    for position in reversed(range(len(library.function))):
        if library.function[position].signature.name not in used:
            del library.function[position]


def add_loader(graph_def: Any, variable: Any) -> tuple[str, str]:
    """Gives a new op that sets the variable, and the tensor to feed for it."""
    dtype, prefix = variable.attr["dtype"].type, f"{variable.name}/tf1_restore"
    inputs = [variable.name, add_node(graph_def, f"{prefix}_value", "Placeholder", [], dtype=dtype)]
    load = graph_def.node.add(name=f"{prefix}_load")
    if variable.op == "VarHandleOp":
        become(load, "AssignVariableOp", inputs, dtype=dtype)
    else:
        become(load, "Assign", inputs, T=dtype)
        load.attr["validate_shape"].b = False
    return load.name, f"{inputs[1]}:0"
