"""Turns a GraphDef, of TensorFlow's classes or of ours, into the plain data of `structure`."""

from __future__ import annotations

import contextlib
import re
import struct
from functools import partial
from typing import Any, Iterator, Mapping

from tf1_restore.core.errors import CheckpointError, Error
from tf1_restore.core.index import ANY_SHAPE, element_count, is_float
from tf1_restore.core.names import primary_of
from tf1_restore.graph.dataflow import Constant, Dataflow, Function, GraphVariable, Node, Ref
from tf1_restore.graph.layers import Structure
from tf1_restore.graph.tracing import read_structure
from tf1_restore.storage.collector import collector_paused
from tf1_restore.storage.graphs.graph_nodes import VARIABLE_OPS, attribute, entries, shape_of
from tf1_restore.storage.tensors.dtypes import dtype_name

_MAX_VALUES = 8
_NUMBERS = {
    "float32": ("float_val", "f"),
    "float64": ("double_val", "d"),
    "int32": ("int_val", "i"),
    "int64": ("int64_val", "q"),
}
# Inside a function an output goes by its name. Any other op has one output, or one list of them.
_OUTPUT_NAMES = {
    "FusedBatchNorm": "y batch_mean batch_variance reserve_space_1 reserve_space_2 reserve_space_3",
    "SoftmaxCrossEntropyWithLogits": "loss backprop",
    "SparseSoftmaxCrossEntropyWithLogits": "loss backprop",
    "TopK": "values indices",
    "Unique": "y idx",
    "UniqueWithCounts": "y idx count",
    "MaxPoolWithArgmax": "output argmax",
    "Switch": "output_false output_true",
    "SparseFillEmptyRows": "output_indices output_values empty_row_indicator reverse_index_map",
    "LSTMBlockCell": "i cs f o ci co h",
    "BlockLSTM": "i cs f o ci co h",
    "GRUBlockCell": "r u c h",
    "CudnnRNN": "output output_h output_c reserve_space",
}
# Before TensorFlow 1.1, a placeholder of any open shape said that it was a scalar.
_FIRST_VERSION_WITH_SCALARS = 22


def graph_structure(graph_def: Any, known: Mapping[str, GraphVariable], label: str) -> Structure:
    """`known` has the nodes whose variables go by another name or shape than their own."""
    with reading_a_model(label):
        return read_structure(dataflow_of(graph_def, known))


@contextlib.contextmanager
def reading_a_model(label: str) -> Iterator[None]:
    try:
        with collector_paused():
            yield
    except (Error, LookupError, TypeError, ValueError) as error:  # nothing has validated its nodes
        raise CheckpointError(f"{label} cannot be read as a model: {error}.") from error


def controls_of(graph_def: Any) -> dict[str, list[str]]:
    """The control inputs of each node that has any."""
    return {
        node.name: [each[1:] for each in node.input if each[:1] == "^"]
        for node in graph_def.node
        if node.input and node.input[-1][:1] == "^"
    }


def dataflow_of(graph_def: Any, known: Mapping[str, GraphVariable]) -> Dataflow:
    functions = {each.signature.name: each for each in graph_def.library.function}
    old = 0 < graph_def.versions.producer < _FIRST_VERSION_WITH_SCALARS
    read = _old_attribute if old else _attribute
    nodes = [
        Node(node.name, node.op, _refs(node.input), partial(read, node)) for node in graph_def.node
    ]
    inner = {name: function_of(each, functions) for name, each in functions.items()}
    return Dataflow(nodes, inner, _variables(nodes, known) or _constants(nodes))


def _refs(references: Any) -> tuple[Ref, ...]:
    refs = []
    for reference in references:
        if reference[:1] != "^":
            name, _, number = reference.partition(":")
            refs.append((name, int(number) if number.isdecimal() else 0))
    return tuple(refs)


def function_of(function: Any, functions: Mapping[str, Any]) -> Function:
    ops = {node.name: node.op for node in function.node_def}

    def ref(reference: str) -> Ref:
        name, output, number = (*reference.split(":"), "", "")[:3]
        op = ops.get(name, "")
        if op in functions:
            names = [each.name for each in functions[op].signature.output_arg]
        else:
            names = _OUTPUT_NAMES.get(re.sub(r"V[0-9]$", "", op), "").split()
        first = names.index(output) if output in names else 0
        return name, first + (int(number) if number.isdecimal() else 0)

    results = entries(function.ret)
    return Function(
        [argument.name for argument in function.signature.input_arg],
        [
            Node(
                node.name,
                node.op,
                tuple(ref(each) for each in node.input if each[:1] != "^"),
                partial(_attribute, node),
            )
            for node in function.node_def
        ],
        [ref(results.get(result.name, "")) for result in function.signature.output_arg],
    )


def _variables(nodes: list[Node], known: Mapping[str, GraphVariable]) -> dict[str, GraphVariable]:
    own = {}
    for node in nodes:
        if node.op in VARIABLE_OPS:
            shape = node.attribute("shape")
            sizes = tuple(map(int, shape)) if isinstance(shape, tuple) else ANY_SHAPE
            own[node.name] = GraphVariable(node.name, sizes)
    primaries = {name: primary_of(name) or name for name in own if name not in known}
    return {
        name: known.get(name) or known.get(primaries[name]) or variable
        for name, variable in own.items()
    }


def _constants(nodes: list[Node]) -> dict[str, GraphVariable]:
    """A frozen graph's weights. A lone number is one only if it is read as a variable is."""
    read = {node.inputs[0][0] for node in nodes if node.op == "Identity" and node.inputs}
    values = ((node.name, node.attribute("value")) for node in nodes if node.op == "Const")
    return {
        name: GraphVariable(name, value.shape)
        for name, value in values
        if isinstance(value, Constant) and is_float(value.dtype)
        if name in read or (value.shape and element_count(value.shape))
    }


def _old_attribute(node: Any, key: str) -> object:
    value = _attribute(node, key)
    if node.op != "Placeholder" or key != "shape" or value != ():
        return value
    recorded = _attribute(node, "_output_shapes")
    return recorded[0] if recorded and isinstance(recorded, tuple) else ANY_SHAPE


def _attribute(node: Any, key: str) -> object:
    value = attribute(node, key)
    for field, content in () if value is None else value.ListFields():
        if field.name != "list":
            return _plain(field.name, content)
        return tuple(_plain(f.name, item) for f, items in content.ListFields() for item in items)
    return None


def _plain(field: str, value: Any) -> object:
    if field == "s":
        return value.decode("utf-8", "replace")
    if field == "type":
        return dtype_name(value)
    if field == "shape":
        return shape_of(value)
    if field == "func":
        return value.name
    return _constant(value) if field == "tensor" else value


def _constant(tensor: Any) -> Constant:
    dtype, shape = dtype_name(tensor.dtype), shape_of(tensor.tensor_shape)
    count = element_count(shape)
    if count > _MAX_VALUES or dtype not in _NUMBERS:
        return Constant(dtype, shape, None)
    field, code = _NUMBERS[dtype]
    if len(tensor.tensor_content) == count * struct.calcsize(code):
        return Constant(dtype, shape, struct.unpack(f"<{count}{code}", tensor.tensor_content))
    given = list(getattr(tensor, field)) or [0]
    return Constant(dtype, shape, tuple(given + given[-1:] * count)[:count])
