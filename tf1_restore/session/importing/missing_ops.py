"""Takes the ops that this TensorFlow lacks out of a graph.

Such an op often sits in the input pipeline, and the whole model depends on it. So its outputs
become placeholders, and the model runs when fed at or past them. Only where no placeholder can
stand in is everything after the op cut away.
"""

from __future__ import annotations

from typing import Any, Iterable, Mapping, Sequence

from tf1_restore.session.compat import internals
from tf1_restore.session.compat.tensorflow_v1 import tf
from tf1_restore.storage.graphs import graph_nodes
from tf1_restore.storage.graphs.graph_nodes import attribute, data_inputs, node_name, output_number
from tf1_restore.storage.tensors.dtypes import REF_OFFSET


def remove_missing_ops(meta: Any) -> dict[str, str]:
    """Gives each node that was replaced or cut, with the missing op that is to blame."""
    graph_def = meta.graph_def
    signatures = {f.signature.name: f.signature for f in graph_def.library.function}
    types = {node.op for node in graph_nodes.every_node(graph_def)}
    known = {op: signatures.get(op) or internals.op_definition(op) for op in types}
    blame = {op: op for op, definition in known.items() if definition is None}
    if not blame:
        return {}
    known.update({op.name: op for op in meta.meta_info_def.stripped_op_list.op if op.name in blame})
    _remove_functions(graph_def.library, blame)
    consumers = graph_nodes.consumers_by_name(graph_def)
    affected = [(node, _blamed(node, blame)) for node in graph_def.node]
    stand_ins = [
        (node, op, _output_types(node, known, consumers.get(node.name, ())))
        for node, op in affected
        if op
    ]
    lost: dict[str, str] = {}
    cut: set[str] = set()
    for node, op, outputs in stand_ins:
        if not outputs or max(outputs) > REF_OFFSET:
            dependents = graph_nodes.descendants(consumers, [node.name])
            lost.update(dict.fromkeys(dependents, op))
            cut |= dependents
    for node, op, outputs in stand_ins:
        if node.name not in cut:
            lost[node.name] = op
            _stand_in(graph_def, node, op, outputs)
    graph_nodes.keep_nodes(graph_def, {node.name for node in graph_def.node} - cut)
    return lost


def _blamed(node: Any, blame: Mapping[str, str]) -> str | None:
    return next((blame[name] for name in graph_nodes.called_functions(node) if name in blame), None)


def _remove_functions(library: Any, blame: dict[str, str]) -> None:
    """Also adds them to `blame`, so that their callers count as missing."""
    size = None
    while size != len(library.function):
        size = len(library.function)
        for position in reversed(range(size)):
            function = library.function[position]
            op = next(filter(None, (_blamed(node, blame) for node in function.node_def)), None)
            if op:
                blame[function.signature.name] = op
                del library.function[position]
    for position in reversed(range(len(library.gradient))):
        pair = library.gradient[position]
        if pair.function_name in blame or pair.gradient_func in blame:
            del library.gradient[position]


def argument_types(node: Any, definition: Any, arguments: Iterable[Any]) -> list[list[int]]:
    """The dtype numbers of each of an op's input or output arguments."""
    defaults = {attr.name: attr.default_value for attr in definition.attr}

    def value(key: str) -> Any:
        return node.attr[key] if key in node.attr else defaults[key]

    groups = []
    for argument in arguments:
        if argument.type_list_attr:
            types = list(value(argument.type_list_attr).list.type)
        else:
            count = value(argument.number_attr).i if argument.number_attr else 1
            types = [argument.type or value(argument.type_attr).type] * count
        groups.append([number + REF_OFFSET if argument.is_ref else number for number in types])
    return groups


def _output_types(node: Any, known: Mapping[str, Any], consumers: Sequence[Any]) -> list[int]:
    definition = known[node.op]
    if definition is not None:
        return sum(argument_types(node, definition, definition.output_arg), [])  # noqa: RUF017
    # A bare GraphDef does not describe its ops, but the consumers say what they expect.
    expected: dict[int, int] = {}
    for consumer in consumers:
        definition = known[consumer.op]
        if definition is None:
            continue
        groups = argument_types(consumer, definition, definition.input_arg)
        for reference, number in zip(data_inputs(consumer), (n for g in groups for n in g)):
            if node_name(reference) == node.name:
                expected[output_number(reference)] = number
    filler = tf.float32.as_datatype_enum
    return [expected.get(output, filler) for output in range(max(expected, default=0) + 1)]


def _stand_in(graph_def: Any, node: Any, op: str, outputs: Sequence[int]) -> None:
    recorded = attribute(node, "_output_shapes")
    shapes = [] if recorded is None else list(recorded.list.shape)
    names = [f"{node.name}/missing_op_{op}_{number}" for number in range(len(outputs))]
    for number, (name, dtype) in enumerate(zip(names, outputs)):
        placeholder = graph_def.node.add(name=name, op="Placeholder")
        placeholder.attr["dtype"].type = dtype
        shape = shapes[number] if number < len(shapes) else tf.TensorShape(None).as_proto()
        placeholder.attr["shape"].shape.CopyFrom(shape)
    node.op = "IdentityN"
    node.input[:] = names
    node.ClearField("attr")
    node.attr["T"].list.type.extend(outputs)
