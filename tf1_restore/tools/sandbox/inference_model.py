"""A copy of a graph that is reduced to its forward pass, and set up for inference."""

from __future__ import annotations

from typing import Iterable, Mapping

import numpy as np

from tf1_restore.core.index import ANY_SHAPE, Shape
from tf1_restore.graph import op_kinds
from tf1_restore.graph.attributes import Constant
from tf1_restore.graph.forward_pass import ForwardPass
from tf1_restore.graph.graph import Graph
from tf1_restore.graph.inference.losses import update_formulas
from tf1_restore.graph.inference.switches import find_switches
from tf1_restore.graph.nodes import Node, TensorId
from tf1_restore.graph.passes.dead_branches import remove_dead_branches
from tf1_restore.graph.passes.dropout import remove_dropout
from tf1_restore.graph.passes.inlining import inline_calls
from tf1_restore.graph.passes.missing_ops import missing_op_behind
from tf1_restore.graph.passes.read_only_variables import turn_into_constants
from tf1_restore.graph.passes.side_effects import remove_side_effects
from tf1_restore.graph.variables import GraphVariable, variables_of
from tf1_restore.session.compat.tensorflow_v1 import tf
from tf1_restore.storage.tensors.arrays import as_constant
from tf1_restore.tools.sandbox.sandbox import evaluate_conditions

# What only they read is an output all the same.
_ONLOOKERS = op_kinds.SHAPE_ONLY | {"ArgMax", "ArgMin", "TopKV2", "InTopK", "InTopKV2"}
_MAX_CALL_DEPTH = 100


class InferenceModel:
    """The model without training: switches are pinned, and updates, dead branches and calls go.

    Args:
        graph: It is left as it is.
        weights: The variables by node, or in a frozen graph the constants that stand for them.
        sample: Given inputs. A switch that is not among them gets its value for inference.
        kept: Nodes that must stay, whether or not they belong to the forward pass.
        keeps_dropout: Leave the dropout that no switch turns off.

    Attributes:
        original: The forward pass of the graph as it was given.
        switches: Each with its value for inference.
        ends: The nodes whose results nothing in the given graph computed with.
        graph: What is left, which can run.
        forward: The forward pass of that.
        flat: The same with every op, for following tensors through loops and branches.
    """

    def __init__(
        self,
        graph: Graph,
        weights: Mapping[str, GraphVariable],
        sample: Mapping[TensorId, np.ndarray],
        kept: Iterable[str] = (),
        keeps_dropout: bool = False,
    ) -> None:
        self.original = ForwardPass(graph, variables_of(graph, weights) or weights)
        self.switches = find_switches(self.original)
        self.ends = {
            node.name
            for node in graph
            if self.original.is_data(node.tensor)
            and all(user.op in _ONLOOKERS for user in graph.users(node))
        }
        self.graph = self._for_inference(graph.copy(), sample, kept, keeps_dropout)
        self.forward = ForwardPass(self.graph, variables_of(self.graph, weights) or weights)
        self.flat = self.forward.flat
        self._inputs = {node.name for node in self.graph if self._must_be_fed(node, sample)}

    def is_input(self, tensor: TensorId) -> bool:
        return tensor.node in self._inputs

    def is_data(self, tensor: TensorId) -> bool:
        return self.forward.is_data(tensor)

    def dtype(self, tensor: TensorId) -> str:
        """Of a tensor outside any function."""
        return self.graph.dtype(tensor)

    def declared_shape(self, tensor: TensorId) -> Shape:
        return self.flat.nodes[tensor.node].recorded_shape(tensor.output)

    def origin_node(self, tensor: TensorId) -> Node:
        """The node that computes the tensor, before any ops that only pass it on."""
        return self.flat.nodes[self.forward.origin(tensor).node]

    def _for_inference(
        self,
        graph: Graph,
        sample: Mapping[TensorId, np.ndarray],
        kept: Iterable[str],
        keeps_dropout: bool,
    ) -> Graph:
        computed = self.original.activations - update_formulas(self.original)
        wanted = {*kept, *self.ends, *(self.original.nodes[name].outer_name for name in computed)}
        wanted.update(node.name for node in graph if node.op in op_kinds.TABLE_INITIALIZERS)
        remove_side_effects(graph)
        values = {name: sample.get(TensorId(name), value) for name, value in self.switches.items()}
        turn_into_constants(graph, {n: _filled(graph.nodes[n], v) for n, v in values.items()})
        graph.prune(wanted)
        for _ in range(_MAX_CALL_DEPTH):  # either may bring more of the other to light
            if not (inline_calls(graph) or remove_dead_branches(graph, evaluate_conditions)):
                break
        if not keeps_dropout:
            remove_dropout(graph)
        graph.prune(wanted)
        return graph

    def _must_be_fed(self, node: Node, sample: Mapping[TensorId, np.ndarray]) -> bool:
        if node.op not in op_kinds.INPUTS or missing_op_behind(node.name):
            return False
        if node.op != "PlaceholderWithDefault" or node.tensor in sample:
            return True
        # Its default stands, unless that only holds the place of some data.
        default = self.forward.origin(node.inputs[0]).node
        is_computed = default in self.forward.activations or default in self.forward.weights
        return not is_computed and len(node.shape) > 1


def _filled(switch: Node, value: object) -> Constant:
    shape = () if switch.shape == ANY_SHAPE else switch.shape
    return as_constant(
        np.full(shape, value, tf.as_dtype(switch.dtype).as_numpy_dtype), switch.dtype
    )
