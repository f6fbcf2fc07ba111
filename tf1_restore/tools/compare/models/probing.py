"""Runs a model in a session of its own, with a probe on each tensor that is to be watched.

A probe shows a tensor's value to Python, and hands on what Python answers. So one run can give
every layer the source's input, and still see what the layer before it made.
"""

from __future__ import annotations

import re
from typing import Any, Callable, Iterable, Mapping, NamedTuple, Sequence

import numpy as np

from tf1_restore.core.errors import CheckpointError
from tf1_restore.graph.dataflow import Ref
from tf1_restore.session.compat import internals
from tf1_restore.session.compat.tensorflow_v1 import gist, tf, unoptimized
from tf1_restore.session.variables.assigning import feedable
from tf1_restore.storage.graphs import graph_nodes
from tf1_restore.storage.graphs.graph_nodes import VARIABLE_OPS, data_inputs, node_name
from tf1_restore.storage.tensors.dtypes import dtype_number
from tf1_restore.storage.tensors.slices import box_index
from tf1_restore.tools.compare.models.model import PreparedModel, ref_of, tensor_name
from tf1_restore.tools.compare.models.preparing import TABLE_FILLERS
from tf1_restore.tools.editing.graph_editing import add_loader, become, copy_of, prune, redirect

# Given a watched tensor and its value, it gives the value to go on with.
Watcher = Callable[[Ref, np.ndarray], np.ndarray]

_SCOPE = "tf1_restore_compare"
_TIMEOUT_MS = 120_000
_DROPPED = ("_output_shapes", "_class", "debug_name", "_XlaCompile", "_XlaMustCompile")
_NAMED_NODE = re.compile(r"(?:\{\{node|\[\[node|at node|for node|for operation) '?([\w./>-]+)")


class Failure(NamedTuple):
    node: str | None
    op: str
    message: str


class ProbedModel:
    def __init__(self, model: PreparedModel, watched: Sequence[Ref], inputs: Iterable[Ref]) -> None:
        self.model, self._watched = model, watched
        self._watcher: Watcher = lambda ref, value: value
        self._interrupt: BaseException | None = None
        self._probes = {ref: f"{_SCOPE}/probe_{number}" for number, ref in enumerate(watched)}
        self._inputs = {ref: f"{_SCOPE}/input_{number}" for number, ref in enumerate(inputs)}
        with tf.Graph().as_default() as self._keeps_the_callback:
            token = internals.python_call_token(self._call)
        graph_def, self._fillers = self._instrumented(token)
        self.variables = [node.name for node in graph_def.node if node.op in VARIABLE_OPS]
        self._loaders = {name: add_loader(graph_def, model.raw[name]) for name in self.variables}
        with tf.Graph().as_default() as graph:
            try:
                tf.import_graph_def(graph_def, name="")
            except (ValueError, tf.errors.OpError) as error:
                label = model.side.source.label
                raise CheckpointError(f"Cannot import the graph of {label}: {error}") from error
        # A GPU would round differently from one run to the next, and its memory is the user's.
        config = unoptimized(tf.ConfigProto(device_count={"GPU": 0}))
        config.graph_options.place_pruned_graph = True
        self._session = tf.Session(graph=graph, config=config)

    def close(self) -> None:
        self._session.close()

    def load(self, values: Mapping[str, np.ndarray]) -> None:
        """`values` are raw arrays by variable. One without a value gets zeros."""
        feeds = {}
        for name in self.variables:
            variable, box = self.model.forward.variables[name], self.model.side.boxes.get(name)
            dtype = tf.as_dtype(self.model.raw[name].attr["dtype"].type)
            if variable.name in values:
                value = feedable(values[variable.name][box_index(box or ())], dtype)
            else:
                shape = [size.size for size in self.model.raw[name].attr["shape"].shape.dim]
                value = np.zeros(np.maximum(shape, 0).astype(int), dtype.as_numpy_dtype)
            feeds[self._loaders[name][1]] = value
        if feeds:
            self._session.run([load for load, _ in self._loaders.values()], feeds)
        nodes = {op.name for op in self._session.graph.get_operations()} if self._fillers else ()
        assets = {t: path for t, path in self.model.side.assets.items() if node_name(t) in nodes}
        for filler in self._fillers:
            try:
                self._session.run(filler, assets)
            except tf.errors.OpError:
                continue  # the table's look-up then fails, and is reported where it matters

    def run(
        self,
        wanted: Iterable[Ref],
        inputs: Mapping[Ref, np.ndarray],
        given: Mapping[Ref, np.ndarray],
        watcher: Watcher,
    ) -> Failure | None:
        """`given` has watched tensors that are not computed, and the values that they get."""
        feeds = {f"{self._inputs[r]}:0": value for r, value in inputs.items() if r in self._inputs}
        feeds.update({f"{self._probes[ref]}:0": value for ref, value in given.items()})
        self._watcher, options = watcher, tf.RunOptions(timeout_in_ms=_TIMEOUT_MS)
        try:
            self._session.run([self._probes[ref] for ref in wanted], feeds, options)
        except tf.errors.OpError as error:
            if self._interrupt:
                raise self._interrupt from None
            message = _NAMED_NODE.sub("", gist(error)).replace("}}", "").strip()
            node = self._failing_node(error.message)
            return Failure(node, self.model.raw[node].op if node else "", message.rstrip("."))
        return None

    def _call(self, number: int, value: np.ndarray) -> np.ndarray:
        try:
            own = np.array(value)  # TensorFlow may reuse the buffer
            return np.asarray(self._watcher(self._watched[number], own), own.dtype, order="C")
        except BaseException as error:  # TensorFlow would pass it off as the model's failure
            self._interrupt = error
            raise

    def _failing_node(self, message: str) -> str | None:
        for name in _NAMED_NODE.findall(message):
            while name and name not in self.model.raw:  # inside a function, it extends its caller's
                name = name.rpartition("/")[0]
            if name:
                return str(name)
        return None

    def _instrumented(self, token: bytes) -> tuple[Any, list[str]]:
        model, graph_def = self.model, copy_of(self.model.side.graph_def)
        for ref, name in self._inputs.items():
            become(graph_def.node.add(name=name), "Placeholder", [], dtype=self._type(ref))
        # Nothing feeds these, so what must not run cannot.
        barred = {
            ref_of(each): f"{_SCOPE}/barred/{each.replace(':', '_')}"
            for node in graph_def.node
            for each in data_inputs(node)
            if node_name(each) in model.blocked
        }
        for ref, name in barred.items():
            become(graph_def.node.add(name=name), "Placeholder", [], dtype=self._type(ref))
        readers = {**barred, **self._inputs, **self._probes}
        redirect(graph_def, {tensor_name(ref): name for ref, name in readers.items()})
        for number, (ref, name) in enumerate(self._probes.items()):
            label = graph_def.node.add(name=f"{name}_number")
            become(label, "Const", [], dtype=dtype_number("int32"))
            label.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(number))
            inputs = [label.name, self._inputs.get(ref, tensor_name(ref))]
            probe = graph_def.node.add(name=name, op="PyFunc", input=inputs)
            probe.attr["token"].s = token
            probe.attr["Tin"].list.type.extend([dtype_number("int32"), self._type(ref)])
            probe.attr["Tout"].list.type.append(self._type(ref))
        nodes = graph_nodes.by_name(graph_def)
        needed = graph_nodes.ancestors(nodes, self._probes.values())
        fillers = [
            node.name
            for node in graph_def.node
            if node.op.startswith(TABLE_FILLERS) and node_name(node.input[0]) in needed
        ]
        prune(graph_def, [*self._probes.values(), *self._inputs.values(), *fillers])
        for node in graph_nodes.every_node(graph_def):
            node.device = ""
            for key in _DROPPED:
                node.attr.pop(key, None)
        return graph_def, fillers

    def _type(self, ref: Ref) -> int:
        return dtype_number(self.model.dtype(ref))
