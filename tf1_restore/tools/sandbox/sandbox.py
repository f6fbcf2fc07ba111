"""Runs a graph in a session of its own, where no op can reach beyond that session."""

from __future__ import annotations

import re
from typing import Callable, Iterable, Mapping, Sequence

import numpy as np

from tf1_restore.core.argument_types import Graph as LiveGraph
from tf1_restore.core.errors import Error
from tf1_restore.core.index import element_count
from tf1_restore.graph import op_kinds
from tf1_restore.graph.attributes import Constant, TypeName
from tf1_restore.graph.graph import Graph, without_ref
from tf1_restore.graph.graph_def import from_graph_def, to_graph_def
from tf1_restore.graph.nodes import Node, TensorId, const, identity_n, new_node, placeholder
from tf1_restore.graph.passes.channels_last import move_channels_last
from tf1_restore.graph.passes.side_effects import disarm, nodes_that_reach_out
from tf1_restore.graph.protos import GraphDef
from tf1_restore.session.compat import internals
from tf1_restore.session.compat.tensorflow_v1 import gist, tf, unoptimized
from tf1_restore.storage.tensors.arrays import owned_copy

# Is shown a tensor's value during a run, and gives the value that the run goes on with.
Watcher = Callable[[TensorId, np.ndarray], np.ndarray]

_SCOPE = "tf1_restore_sandbox"
_TIMEOUT_MS = 120_000
_WORTH_FEEDING = 1 << 14  # elements
# A watcher may answer with another shape, and no compiler could call it.
_UNFIT_FOR_WATCHING = ("_output_shapes", "_class", "debug_name", "_XlaCompile", "_XlaMustCompile")
_NAMED_NODE = re.compile(r"(?:\{\{node|\[\[node|at node|for node|for operation) '?([\w./>-]+)")


class RunError(Exception):
    """A run failed. Its text is the cause in one line, and `node` is to blame if that is known."""

    def __init__(self, cause: Exception, node: Node | None) -> None:
        super().__init__(_NAMED_NODE.sub("", gist(cause)).replace("}}", "").strip().rstrip("."))
        self.cause, self.node = cause, node


def keep_values(tensor: TensorId, value: np.ndarray) -> np.ndarray:
    return value


class Sandbox:
    """A context in which one graph runs on the CPU, without side effects.

    An op that would write, print, dequeue or call Python is taken out. If it gives data, what reads
    that data cannot run, and `barred` lists the op.

    Args:
        graph: It is left as it is.
        wanted: The nodes that will be run.
        noun: What an error calls the graph.
        inputs: Tensors that will be fed with values of any shape.
        watched: Tensors whose values a run shows to its `Watcher`.
        with_gpu: Use a GPU if there is one. It rounds differently from one run to the next, and
            its memory is the user's, so this is only for a graph that a CPU cannot run.
    """

    def __init__(
        self,
        graph: Graph,
        wanted: Iterable[str],
        noun: str,
        inputs: Iterable[TensorId] = (),
        watched: Sequence[TensorId] = (),
        with_gpu: bool = False,
    ) -> None:
        self._graph = graph.copy()
        self._watched = watched
        self._watcher: Watcher = keep_values
        self._interrupt: BaseException | None = None
        self._inputs = self._add_inputs(inputs)
        wanted = [*wanted, *(self._inputs.get(tensor, tensor).node for tensor in watched)]
        disarm(self._graph, wanted)
        self._graph.prune(wanted)
        self.barred = nodes_that_reach_out(self._graph)
        self._bar(self.barred)
        move_channels_last(self._graph)
        self._probes = self._add_probes()
        self.variables = self._graph.variable_nodes()
        self._loaders = {node.name: self._add_loader(node) for node in self.variables}
        self._weights = self._feed_large_constants()
        dropped = _UNFIT_FOR_WATCHING if watched else ()
        live = imported(
            to_graph_def(self._graph, keep_devices=False, dropped_attributes=dropped), noun
        )
        self._session = tf.Session(graph=live, config=_config(with_gpu))

    def __enter__(self) -> Sandbox:
        return self

    def __exit__(self, *_: object) -> None:
        self._session.close()
        self._weights.clear()
        # TensorFlow holds the arrays that a closed session's variables adopted until any next run.
        with tf.Graph().as_default(), tf.Session(config=_config(with_gpu=False)) as session:
            session.run(tf.no_op())

    def load(self, values: Mapping[str, np.ndarray]) -> None:
        """Sets all of `variables`. `values` goes by their nodes."""
        feeds = {load.inputs[1]: values[name] for name, load in self._loaders.items()}
        self.run([load.name for load in self._loaders.values()], feeds)

    def run(
        self,
        fetches: Sequence[TensorId | str],
        feeds: Mapping[TensorId, object],
        watcher: Watcher = keep_values,
        given: Mapping[TensorId, np.ndarray] = {},
    ) -> list[np.ndarray]:
        """Gives the values of tensors, or runs the named ops. Raises `RunError`.

        The value of a watched tensor goes only to the watcher. `given` has watched tensors that are
        not computed, with the values that they get. A feed that the graph does not need is ignored.
        """
        fed = {self._inputs.get(tensor, tensor): value for tensor, value in feeds.items()}
        fed.update({self._probes[tensor]: value for tensor, value in given.items()})
        fed.update(self._weights)
        # A probe is run and not fetched, since in an arm that is not taken it has no value.
        probes = {tensor: probe.node for tensor, probe in self._probes.items()}
        names = [probes.get(each, str(each)) for each in fetches]  # type: ignore[arg-type]
        self._watcher = watcher
        try:
            return self._session.run(
                names,
                {
                    str(tensor): value
                    for tensor, value in fed.items()
                    if tensor.node in self._graph.nodes
                },
                tf.RunOptions(timeout_in_ms=_TIMEOUT_MS),
            )
        except (tf.errors.OpError, ValueError) as error:
            if self._interrupt:
                raise self._interrupt from None
            raise RunError(error, self._failing_node(error)) from error

    def _add_inputs(self, tensors: Iterable[TensorId]) -> dict[TensorId, TensorId]:
        nodes = {
            tensor: placeholder(f"{_SCOPE}/input_{number}", self._graph.dtype(tensor))
            for number, tensor in enumerate(tensors)
        }
        inputs = {tensor: node.tensor for tensor, node in nodes.items()}
        self._graph.put(*nodes.values())
        self._graph.redirect(inputs)
        return inputs

    def _bar(self, names: Iterable[str]) -> None:
        """Puts placeholders in the places of these nodes' outputs. Nothing ever feeds them."""
        for name in names:
            types = list(map(without_ref, self._graph.output_types(self._graph.nodes[name])))
            unfed = [placeholder(f"{_SCOPE}/barred/{name}_{n}", t) for n, t in enumerate(types)]
            self._graph.put(*unfed, identity_n(name, [each.tensor for each in unfed], types))

    def _add_probes(self) -> dict[TensorId, TensorId]:
        """A probe is a `PyFunc` that hands a tensor to the watcher, and hands on its answer."""
        with tf.Graph().as_default() as self._keeps_the_callback_alive:
            token = internals.python_call_token(self._show).decode()
        probes, added = {}, []
        for number, tensor in enumerate(self._watched):
            source = self._inputs.get(tensor, tensor)
            name, dtype = f"{_SCOPE}/probe_{number}", TypeName(self._graph.dtype(source))
            label = const(f"{name}_number", Constant("int32", (), (number,)))
            types = {"Tin": (TypeName("int32"), dtype), "Tout": (dtype,)}
            added += [label, new_node(name, "PyFunc", [label.tensor, source], token=token, **types)]
            probes[tensor] = TensorId(name)
        self._graph.redirect({self._inputs.get(each, each): probes[each] for each in probes})
        self._graph.put(*added)
        return probes

    def _show(self, number: int, value: np.ndarray) -> np.ndarray:
        try:
            own = np.array(value)  # TensorFlow may reuse the buffer
            return np.asarray(self._watcher(self._watched[number], own), own.dtype, order="C")
        except BaseException as error:  # TensorFlow would pass it off as the model's failure
            self._interrupt = error
            raise

    def _add_loader(self, variable: Node) -> Node:
        name, dtype = f"{_SCOPE}/load/{variable.name}", TypeName(variable.dtype)
        value = placeholder(f"{name}/value", dtype)
        inputs = [variable.tensor, value.tensor]
        if variable.op == "VarHandleOp":
            load = new_node(name, "AssignVariableOp", inputs, dtype=dtype)
        else:
            load = new_node(name, "Assign", inputs, T=dtype, validate_shape=False)
        self._graph.put(value, load)
        return load

    def _feed_large_constants(self) -> dict[TensorId, np.ndarray]:
        """On their way through an import and into a session, they would be copied five times."""
        weights = {}
        for node in self._graph:
            value = node.constant if node.dtype == "float32" and not node.controls else None
            if value and element_count(value.shape) >= _WORTH_FEEDING:
                array = np.frombuffer(value.content(), np.float32)
                if array.size == element_count(value.shape):  # else one number fills it
                    weights[node.tensor] = owned_copy(array.reshape(value.shape), "float32")
                    self._graph.put(placeholder(node.name, "float32", value.shape))
        return weights

    def _failing_node(self, error: Exception) -> Node | None:
        for name in _NAMED_NODE.findall(str(getattr(error, "message", error))):
            while name and name not in self._graph.nodes:  # in a function, it extends its caller's
                name = name.rpartition("/")[0]
            if name and not name.startswith(_SCOPE):
                return self._graph.nodes[name]
        return None


def runnable_graph(graph_def: GraphDef) -> Graph:
    """A graph that knows TensorFlow's ops, as passes and sandboxes need it."""
    return from_graph_def(graph_def, internals.op_definition)


def imported(graph_def: GraphDef, noun: str) -> LiveGraph:
    with tf.Graph().as_default() as graph:
        try:
            tf.import_graph_def(graph_def, name="")
        except (ValueError, tf.errors.OpError) as error:
            raise Error(f"TensorFlow cannot load {noun}: {error}") from error
    return graph


def evaluate_conditions(graph: Graph, tensors: Iterable[TensorId]) -> dict[TensorId, bool]:
    """The `Evaluator` that `remove_dead_branches` needs."""
    tensors = list(tensors)
    with Sandbox(graph, (each.node for each in tensors), "the graph's conditions") as sandbox:
        return {t: bool(np.all(value)) for t, value in zip(tensors, sandbox.run(tensors, {}))}


def table_initializers(graph: Graph, wanted: Iterable[str]) -> list[str]:
    """The ops that fill the lookup tables which these nodes need. A saver's are not among them."""
    needed = graph.ancestors(wanted)
    return [
        node.name
        for node in graph
        if node.op in op_kinds.TABLE_INITIALIZERS and node.inputs[0].node in needed
        if all(
            graph.nodes[name].op not in op_kinds.RESTORES for name in graph.ancestors([node.name])
        )
    ]


def _config(with_gpu: bool) -> object:
    config = tf.ConfigProto(allow_soft_placement=True, device_count={} if with_gpu else {"GPU": 0})
    config.graph_options.place_pruned_graph = True  # an op without a kernel stops only its own runs
    return unoptimized(config)
