"""The one way from a `GraphDef` to a `Graph`, and back."""

from __future__ import annotations

import re
from typing import Callable, Container, Iterable, Sequence

from tf1_restore.core.dtypes import dtype_name, dtype_number
from tf1_restore.core.index import ANY_SHAPE
from tf1_restore.graph.attributes import Dimensions, decode, encode
from tf1_restore.graph.graph import Function, Graph, OpRegistry, argument_types, no_ops_known
from tf1_restore.graph.nodes import Node, TensorId
from tf1_restore.graph.protos import FunctionDef, GraphDef, NodeDef, OpDef

# Before TensorFlow 1.1, a placeholder of any open shape said that it was a scalar.
_FIRST_VERSION_WITH_SCALARS = 22
# Inside a function a tensor is `node:output_name:number`. Without TensorFlow's definitions, these
# are the names of the outputs. Any other op is taken to have one output, or one list of them.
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


def from_graph_def(graph_def: GraphDef, registry: OpRegistry = no_ops_known) -> Graph:
    """The graph reads attributes from `graph_def` as it needs them, and never changes it."""
    nodes = [_read_node(node, TensorId.parse) for node in graph_def.node]
    if 0 < graph_def.versions.producer < _FIRST_VERSION_WITH_SCALARS:
        nodes = list(map(_with_open_shape, nodes))
    signatures = {each.signature.name: each.signature for each in graph_def.library.function}
    functions = [
        _read_function(each, lambda op: signatures.get(op) or registry(op))
        for each in graph_def.library.function
    ]
    return Graph(nodes, functions, registry, graph_def)


def _read_node(node: NodeDef, parse: Callable[[str], TensorId]) -> Node:
    inputs, controls = [], []
    for reference in node.input:
        if reference[:1] == "^":
            controls.append(reference[1:])
        else:
            inputs.append(parse(reference))
    return Node(node.name, node.op, tuple(inputs), tuple(controls), node)


def _with_open_shape(node: Node) -> Node:
    if node.op != "Placeholder" or node.shape != ():
        return node
    recorded = node.listed("_output_shapes")
    return node.with_attributes(shape=recorded[0] if recorded else Dimensions(ANY_SHAPE))


def _read_function(function: FunctionDef, registry: OpRegistry) -> Function:
    stored = {node.name: node for node in function.node_def}

    def parse(reference: str) -> TensorId:
        name, output, number = (*reference.split(":"), "", "")[:3]
        first = 0
        if name in stored:
            node = Node(name, stored[name].op, stored=stored[name])
            names = _output_names(node, registry(node.op))
            first = names.index(output) if output in names else 0
        return TensorId(name, first + (int(number) if number.isdecimal() else 0))

    signature, returned = function.signature, dict(function.ret)
    return Function(
        signature.name,
        {argument.name: dtype_name(argument.type) for argument in signature.input_arg},
        [_read_node(node, parse) for node in function.node_def],
        [parse(returned.get(result.name, "")) for result in signature.output_arg],
        [dtype_name(result.type) for result in signature.output_arg],
        sorted(function.control_ret.values()),
        function,
    )


def _output_names(node: Node, definition: OpDef | None) -> list[str]:
    """The name of each output. Those of a list have the same one."""
    if definition is None:
        return _OUTPUT_NAMES.get(re.sub(r"V[0-9]$", "", node.op), "").split()
    if not hasattr(definition, "attr"):  # a function's signature, read without TensorFlow
        return [argument.name for argument in definition.output_arg]
    arguments = definition.output_arg
    return [each.name for each in arguments for _ in argument_types(node, definition, each)]


def to_graph_def(
    graph: Graph, keep_devices: bool = True, dropped_attributes: Sequence[str] = ()
) -> GraphDef:
    """A new message of the class that it was read from. An edited function needs the registry."""
    assert graph.stored is not None
    graph_def = type(graph.stored)()
    if graph.stored.HasField("versions"):
        graph_def.versions.CopyFrom(graph.stored.versions)
    for node in graph:
        _write_node(node, (each.short_name for each in node.inputs), graph_def.node.add())
    for function in graph.functions.values():
        _write_function(function, graph, graph_def.library.function.add())
    graph_def.library.gradient.extend(
        pair
        for pair in graph.stored.library.gradient
        if pair.function_name in graph.functions and pair.gradient_func in graph.functions
    )
    devices = {node.name: node.device for node in graph.stored.node} if keep_devices else {}
    for written in graph_def.node:
        written.device = written.device or devices.get(written.name, "")  # of the one it replaced
        _drop_colocation(written, graph.nodes)
    for written in every_node_def(graph_def) if dropped_attributes or not keep_devices else ():
        if not keep_devices:
            written.device = ""
        for key in dropped_attributes:
            written.attr.pop(key, None)
    return graph_def


def every_node_def(graph_def: GraphDef) -> list[NodeDef]:
    """With those inside functions."""
    return [*graph_def.node, *(n for each in graph_def.library.function for n in each.node_def)]


def _write_node(node: Node, inputs: Iterable[str], into: NodeDef) -> None:
    if node.stored is not None:
        into.CopyFrom(node.stored)
    into.name, into.op = node.name, node.op
    into.input[:] = [*inputs, *(f"^{name}" for name in node.controls)]
    for key, value in node.overrides.items():
        if value is None:
            into.attr.pop(key, None)
        else:
            encode(value, into.attr[key])


def _drop_colocation(node: NodeDef, present: Container[str]) -> None:
    """Colocation with a node that is gone would stop an import."""
    if "_class" in node.attr:
        places = node.attr["_class"].list.s
        places[:] = [place for place in places if place[len("loc:@") :].decode() in present]


def _write_function(function: Function, graph: Graph, into: FunctionDef) -> None:
    into.CopyFrom(function.stored)
    if not function.is_edited:
        return
    nodes = {node.name: node for node in function.nodes}

    def reference(tensor: TensorId) -> str:
        if tensor.node not in nodes:  # an argument
            return tensor.node
        names = _output_names(nodes[tensor.node], graph.definition(nodes[tensor.node].op))
        name = names[tensor.output]
        return f"{tensor.node}:{name}:{tensor.output - names.index(name)}"

    signature = into.signature
    signature.name = function.name
    del into.node_def[:]
    for node in function.nodes:
        _write_node(node, map(reference, node.inputs), into.node_def.add())
    for argument, result in zip(signature.output_arg, function.results):
        into.ret[argument.name] = reference(result)
    if not function.side_effects:
        into.control_ret.clear()
        del signature.control_output[:]
    _set_types(signature.output_arg, function.result_types)
    _forget_handles(into, _set_types(signature.input_arg, function.arguments.values()))


def _set_types(arguments: Sequence[OpDef], dtypes: Iterable[str]) -> list[int]:
    """Gives the positions that had another dtype."""
    changed = []
    for position, (argument, number) in enumerate(zip(arguments, map(dtype_number, dtypes))):
        if argument.type != number:
            argument.CopyFrom(type(argument)(name=argument.name, type=number))
            changed.append(position)
    return changed


def _forget_handles(function: FunctionDef, positions: Sequence[int]) -> None:
    """These arguments were variables' handles and are now values, so their records are stale."""
    for table in ("arg_attr", "resource_arg_unique_id"):  # older TensorFlows lack them
        for position in positions:
            getattr(function, table, {}).pop(position, None)
    if positions and "_input_shapes" in function.attr:
        shapes = function.attr["_input_shapes"]
        encode(with_unknown_shapes(decode(shapes), positions), shapes)


def with_unknown_shapes(shapes: object, positions: Container[int]) -> object:
    """An attribute that lists shapes, without what it said at these positions."""
    if not isinstance(shapes, tuple):
        return shapes
    unknown = Dimensions(ANY_SHAPE)
    return tuple(unknown if n in positions else shape for n, shape in enumerate(shapes))
