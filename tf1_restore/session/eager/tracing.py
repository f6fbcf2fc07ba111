"""Traces a model's call for inference, into a graph in which its variables are nodes."""

from __future__ import annotations

import inspect
from typing import Any, Callable, Iterable, Mapping, NamedTuple, Sequence, TypeVar

import numpy as np

from tf1_restore.core.argument_types import TensorLike
from tf1_restore.core.errors import Error, UsageError
from tf1_restore.core.names import bare
from tf1_restore.graph.attributes import Constant
from tf1_restore.graph.graph_def import from_graph_def, to_graph_def
from tf1_restore.graph.nodes import TensorId, const, resource_variable
from tf1_restore.graph.passes.read_only_variables import turn_into_constants
from tf1_restore.graph.protos import GraphDef
from tf1_restore.graph.variables import GraphVariable
from tf1_restore.session.compat import internals
from tf1_restore.session.compat.tensorflow_v1 import tf
from tf1_restore.session.eager.naming import KerasLayer, Weight, is_layer, is_model, name_of
from tf1_restore.session.variables.model import dtype_of, static_shape
from tf1_restore.storage.tensors.arrays import as_constant

_Item = TypeVar("_Item")
_SWITCHES = ("training", "is_training")


class Trace(NamedTuple):
    """A model's call as a graph."""

    graph_def: GraphDef
    variables: dict[str, GraphVariable]  # by node


def trace(
    model: KerasLayer, variables: Mapping[str, Weight], sample: Mapping[TensorId, np.ndarray]
) -> Trace:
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

        def inference(*tensors: object, arguments: object = arguments) -> object:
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


def _declared(model: KerasLayer, called: Callable[..., object]) -> list[object]:
    """The specs of the arguments that the model says it takes."""
    signature = getattr(called, "input_signature", None)
    if signature or not (is_layer(model) and internals.declares_inputs(model)):
        return list(signature or ())

    def spec(tensor: TensorLike) -> object:
        return tf.TensorSpec(tensor.shape, tf.as_dtype(tensor.dtype), bare(tensor.name))

    # Keras 3 gives a Sequential model `inputs` alone, and only `input` has the structure.
    inputs = model.inputs[0] if len(model.inputs) == 1 else model.inputs
    return [tf.nest.map_structure(spec, getattr(model, "input", inputs))]


def _sampled(
    sample: Mapping[TensorId, np.ndarray], parameters: Iterable[str]
) -> list[list[object]]:
    """The calls to try. Arrays go by the parameters' names, in order, or as one dict or list."""
    specs = {name: _spec(value, name or "input") for (name, _), value in sample.items()}
    names = [name for name in parameters if name not in _SWITCHES][: len(specs)]
    if set(names) == specs.keys():
        return [[specs[name] for name in names]]
    in_order = list(specs.values())
    as_one_argument: list[list[object]] = [[specs], [in_order]]
    return [in_order, *as_one_argument] if len(names) == len(specs) else as_one_argument


def _spec(value: np.ndarray, name: str) -> object:
    """NumPy's doubles are seldom meant: the model would cast them."""
    dtype = {"O": tf.string, "f": tf.float32}.get(value.dtype.kind) or tf.as_dtype(value.dtype)
    return tf.TensorSpec(value.shape, dtype, name)


def _with_variables(traced: Any, variables: Mapping[str, Weight]) -> Trace:
    """A traced function takes what it captures through placeholders. They become what they hold."""
    graph = from_graph_def(traced.as_graph_def(add_shapes=True), internals.op_definition)
    names = _by_handle(list(variables), list(variables.values()))
    others = _by_handle(traced.variables, traced.variables)
    known, constants = {}, {}
    for outer, inner in traced.captures:
        node, variable = inner.op.name, others.get(id(outer))
        if outer.dtype != tf.resource:
            graph.put(const(node, _constant(outer)))
            continue
        if id(outer) in names:
            variable = variables[names[id(outer)]]
            known[node] = GraphVariable(names[id(outer)], static_shape(variable))
        elif variable is None:
            raise Error("The model uses a lookup table, which a trace cannot hold.")
        else:
            constants[node] = _constant(variable)
        graph.put(resource_variable(node, dtype_of(variable), static_shape(variable)))
    turn_into_constants(graph, constants)
    return Trace(to_graph_def(graph), known)


def _constant(tensor: Weight) -> Constant:
    return as_constant(np.asarray(tensor.numpy()), tensor.dtype.name)


def _by_handle(items: Sequence[_Item], variables: Sequence[Weight]) -> dict[int, _Item]:
    """Each variable's item, by the `id` of each of its handles."""
    pairs = zip(items, map(internals.components, variables))
    return {id(copy.handle): item for item, copies in pairs for copy in copies}
