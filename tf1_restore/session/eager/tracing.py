"""Traces a model's call for inference, into a graph in which its variables are nodes."""

from __future__ import annotations

import inspect
from typing import Any, Callable, Mapping, NamedTuple, Sequence

import numpy as np

from tf1_restore.core.errors import Error, UsageError
from tf1_restore.core.names import bare
from tf1_restore.graph.dataflow import GraphVariable
from tf1_restore.session.compat import internals
from tf1_restore.session.compat.tensorflow_v1 import tf
from tf1_restore.session.eager.naming import is_layer, is_model, name_of
from tf1_restore.storage.graphs.graph_nodes import by_name
from tf1_restore.tools.editing.graph_editing import become, become_constant
from tf1_restore.tools.editing.variable_uses import turn_into_constants

_SWITCHES = ("training", "is_training")


class Trace(NamedTuple):
    graph_def: Any
    variables: dict[str, GraphVariable]  # by node


def trace(model: Any, variables: Mapping[str, Any], sample: Mapping[str, np.ndarray]) -> Trace:
    """`variables` has TensorFlow's own variables, by name. Needs eager mode."""
    if not (is_model(model) and callable(model)):
        raise UsageError("Only a model that can be called has a graph. Give one that can.")
    called = model.call if is_layer(model) else model.__call__
    parameters = inspect.signature(called).parameters
    switches = {name: False for name in _SWITCHES if name in parameters}
    if is_layer(model) and hasattr(model, "layers"):
        switches["training"] = False  # Keras hands it on to the layers, whatever `call` takes
    declared = _declared(model, called)
    if not (declared or sample):
        raise UsageError(
            f"{name_of(model)} does not say what inputs it takes, so it cannot be traced. Give an "
            "example, as sample=array or sample={name: array}."
        )
    failures = []
    for arguments in [declared] if declared else _sampled(sample, parameters):

        def inference(*tensors: Any, arguments: object = arguments) -> Any:
            return model(*tf.nest.pack_sequence_as(arguments, tensors), **switches)

        try:
            function = tf.function(inference).get_concrete_function(*tf.nest.flatten(arguments))
        except Exception as error:  # the model's own code may raise anything
            failures.append(error)
        else:
            return _with_variables(function.graph, variables)
    raise Error(
        f"Cannot trace {name_of(model)}. If it takes several arrays, give a mapping from names to "
        f"them as the sample.\n{failures[0]}"
    ) from failures[0]


def _declared(model: Any, called: Callable[..., object]) -> list[Any]:
    signature = getattr(called, "input_signature", None)
    if signature or not (is_layer(model) and internals.declares_inputs(model)):
        return list(signature or ())

    def spec(tensor: Any) -> Any:
        return tf.TensorSpec(tensor.shape, tf.as_dtype(tensor.dtype), bare(tensor.name))

    # Keras 3 gives a Sequential model `inputs` alone, and only `input` has the structure.
    inputs = model.inputs[0] if len(model.inputs) == 1 else model.inputs
    return [tf.nest.map_structure(spec, getattr(model, "input", inputs))]


def _sampled(sample: Mapping[str, np.ndarray], parameters: Mapping[str, Any]) -> list[list[Any]]:
    """The calls to try. Arrays go by the parameters' names, in order, or as one dict or list."""
    specs = {bare(name): _spec(value, bare(name) or "input") for name, value in sample.items()}
    names = [name for name in parameters if name not in _SWITCHES][: len(specs)]
    if set(names) == specs.keys():
        return [[specs[name] for name in names]]
    in_order = list(specs.values())
    as_one_argument: list[list[Any]] = [[specs], [in_order]]
    return [in_order, *as_one_argument] if len(names) == len(specs) else as_one_argument


def _spec(value: np.ndarray, name: str) -> Any:
    """NumPy's doubles are seldom meant: the model would cast them."""
    dtype = {"O": tf.string, "f": tf.float32}.get(value.dtype.kind) or tf.as_dtype(value.dtype)
    return tf.TensorSpec(value.shape, dtype, name)


def _with_variables(graph: Any, variables: Mapping[str, Any]) -> Trace:
    """A traced function takes what it captures through placeholders."""
    graph_def = graph.as_graph_def(add_shapes=True)
    nodes, names = by_name(graph_def), _by_handle(list(variables), list(variables.values()))
    others = _by_handle(graph.variables, graph.variables)
    known, constants = {}, {}
    for outer, inner in graph.captures:
        node, variable = nodes[inner.op.name], others.get(id(outer))
        if outer.dtype != tf.resource:
            become_constant(node, outer.numpy(), outer.dtype.as_datatype_enum)
            continue
        if id(outer) in names:
            variable = variables[names[id(outer)]]
            known[node.name] = GraphVariable(names[id(outer)], tuple(variable.shape.as_list()))
        elif variable is None:
            raise Error("The model uses a lookup table, which a trace cannot hold.")
        else:
            constants[node.name] = variable.numpy()
        become(node, "VarHandleOp", [], dtype=variable.dtype.as_datatype_enum)
        node.attr["shape"].shape.CopyFrom(variable.shape.as_proto())
        node.attr["shared_name"].s = node.name.encode()
    turn_into_constants(graph_def, constants)
    return Trace(graph_def, known)


def _by_handle(items: Sequence[Any], variables: Sequence[Any]) -> dict[int, Any]:
    pairs = zip(items, map(internals.components, variables))
    return {id(copy.handle): item for item, copies in pairs for copy in copies}
