"""A Keras model, a module or a list of eager variables, as values to read and to set."""

from __future__ import annotations

from typing import Mapping

import numpy as np

from tf1_restore.core.errors import UsageError
from tf1_restore.core.index import Entry, Hints, Position
from tf1_restore.graph.layers.structure import Structure
from tf1_restore.graph.nodes import TensorId
from tf1_restore.session.compat import internals
from tf1_restore.session.compat.tensorflow_v1 import tf
from tf1_restore.session.eager.naming import (
    KerasLayer,
    Weight,
    is_model,
    layers_of,
    name_of,
    named_variables,
    out_of_order,
)
from tf1_restore.session.eager.tracing import Trace, trace
from tf1_restore.session.variables.assigning import feedable
from tf1_restore.session.variables.model import dtype_of, is_variable, static_shape
from tf1_restore.storage.graphs.saved_graph import graph_structure
from tf1_restore.storage.source import Source
from tf1_restore.storage.tensors.arrays import from_caller, owned_copy


class EagerModel(Source):
    """It is a source to read, and also the target of `restore_into`."""

    in_memory = True

    def __init__(self, model: KerasLayer, sample: Mapping[TensorId, np.ndarray]) -> None:
        """`sample` shows what the model takes, in case it has to be traced and does not say."""
        self._model, self._sample = model, sample
        self._trace: Trace | None = None
        self.prefix = f"the model {name_of(model)}" if is_model(model) else "eager variables"
        given = named_variables(model)
        if not given:
            raise UsageError(
                f"There are no variables in {self.prefix}. A model that makes them on its first "
                "call must be called once."
            )
        self._variables = {name: _eager(name, each) for name, each in given.items()}
        index, moved = {}, out_of_order(model)
        for name, each in self._variables.items():
            positions = (Position(moved.get(id(each), ""), 0),) if moved else ()
            hints = Hints(trainable=given[name].trainable, positions=positions)
            index[name] = Entry(static_shape(each), dtype_of(each), hints)
        self.index = index

    def read(self, name: str) -> np.ndarray:
        with internals.eagerly():
            return owned_copy(*from_caller(self._variables[name].numpy(), name))

    def assign(self, values: dict[str, np.ndarray]) -> None:
        """Empties `values` as it goes."""
        with internals.eagerly():
            for name in list(values):
                dtype = tf.as_dtype(self.index[name].dtype)
                self._variables[name].assign(tf.constant(feedable(values.pop(name), dtype), dtype))
            # A `Normalization` computes with copies of its variables, which a trace holds too.
            for layer in layers_of(self._model, internal_too=True):
                if layer.built and layer.weights and hasattr(layer, "finalize_state"):
                    layer.finalize_state()
        self._trace = None

    def traced(self) -> Trace:
        if self._trace is None:
            with internals.eagerly():
                self._trace = trace(self._model, self._variables, self._sample)
        return self._trace

    def own_structure(self) -> Structure:
        return graph_structure(*self.traced(), self.prefix)


def _eager(name: str, weight: Weight) -> Weight:
    """TensorFlow's own variable, which Keras 3 wraps."""
    variable = weight if is_variable(weight) else weight.value
    if not is_variable(variable):
        raise UsageError(f"{name} is no TensorFlow variable. Set KERAS_BACKEND=tensorflow.")
    if not internals.is_eager(variable):
        raise UsageError(
            f"{name} belongs to a graph, so its value lives in a session. Give that session, to "
            "tf1_restore.restore or tf1_restore.compare."
        )
    return variable
