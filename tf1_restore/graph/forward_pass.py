"""The forward pass of a graph: what computes the model's results, and nothing else."""

from __future__ import annotations

from typing import Mapping

from tf1_restore.core.index import Shape
from tf1_restore.graph import op_kinds
from tf1_restore.graph.graph import Graph
from tf1_restore.graph.labels import Label, label_nodes
from tf1_restore.graph.nodes import Node, TensorId
from tf1_restore.graph.passes.inlining import flatten
from tf1_restore.graph.passes.variances import simplify_variances
from tf1_restore.graph.variables import GraphVariable, weights_of


class ForwardPass(Graph):
    """A graph reduced to its arithmetic, for reading and not for running.

    It is flat, and each node comes after its inputs. Gradients are left out. So are the ops that
    only pass a value on, such as `Identity` and `Reshape`: their users read from the `origin`.
    An op that does not compute from its inputs' values, such as `Shape` or `Assign`, has no inputs.

    Attributes:
        flat: The flattened graph that it was made from.
        labels: What each node of `flat` is for.
        variables: The variables, by node.
        inputs: The nodes at which the data comes in, as an ordered set.
        activations: The nodes that depend on the data.
        weights: The variables, and the nodes that are made from them and constants alone.
        assignments: Each assigned node, with the tensor that it is given.
        optimizer_steps: The type of each op that applies a gradient, with its inputs.
        reshapes: The fixed shapes that each node's value is given.
    """

    def __init__(self, graph: Graph, variables: Mapping[str, GraphVariable] | None = None) -> None:
        super().__init__()
        self.flat = flatten(graph)
        self.labels = label_nodes(self.flat)
        self.variables: dict[str, GraphVariable] = {}
        self.inputs: dict[str, None] = {}
        self.activations: set[str] = set()
        self.weights: set[str] = set()
        self.assignments: list[tuple[str, TensorId]] = []
        self.optimizer_steps: list[tuple[str, tuple[TensorId, ...]]] = []
        self.reshapes: dict[str, list[Shape]] = {}
        self._origins: dict[str, TensorId] = {}  # for each node that passes one value on
        self._results: dict[str, tuple[TensorId, ...]] = {}  # for each call
        by_node = weights_of(graph) if variables is None else variables
        for node in simplify_variances(self.flat):
            if self.labels[node.name] is not Label.GRADIENT:
                self._take(node, by_node.get(node.name))

    def origin(self, tensor: TensorId) -> TensorId:
        """The tensor of the forward pass whose value a tensor of the whole graph holds."""
        results = self._results.get(tensor.node)
        if results and tensor.output < len(results):
            return results[tensor.output]
        return self._origins.get(tensor.node, tensor)

    def is_data(self, tensor: TensorId) -> bool:
        """Whether a tensor of the whole graph depends on the data."""
        return self.origin(tensor).node in self.activations

    def _take(self, node: Node, variable: GraphVariable | None) -> None:
        name, op, label = node.name, node.op, self.labels[node.name]
        inputs = tuple(map(self.origin, node.inputs))
        if op == "IdentityN":
            self._results[name] = inputs
        elif op in op_kinds.PASS_THROUGH and inputs:
            self._origins[name] = inputs[0]
            shape = self.nodes.get(inputs[-1].node) if op == "Reshape" else None
            if shape and shape.numbers:
                self.reshapes.setdefault(inputs[0].node, []).append(tuple(map(int, shape.numbers)))
        elif op in op_kinds.CHOICES and len(set(inputs)) == 1:
            self._origins[name] = inputs[0]
        elif label is not Label.FORWARD or op in op_kinds.SHAPE_ONLY or op in op_kinds.SINKS:
            if op in op_kinds.OPTIMIZER_STEPS and inputs:
                self.optimizer_steps.append((op, inputs))
            elif op in op_kinds.ASSIGNMENTS and len(inputs) == 2 and inputs[1].node in self.nodes:
                self.assignments.append((inputs[0].node, inputs[1]))
            self.put(node.with_inputs(()))
        else:
            self._add(
                node.with_inputs(each for each in inputs if each.node in self.nodes), variable
            )

    def _add(self, node: Node, variable: GraphVariable | None) -> None:
        self.put(node)
        sources = [name for name, _ in node.inputs]
        has_weights = not self.weights.isdisjoint(sources)
        if variable:
            self.variables[node.name] = variable
            self.weights.add(node.name)
        elif (
            not self.activations.isdisjoint(sources)
            or node.op == op_kinds.LOOP_STATE
            or (has_weights and self._applies_a_kernel(node))
        ):
            self.activations.add(node.name)
        elif has_weights:
            self.weights.add(node.name)
        elif node.op in op_kinds.INPUTS and not _is_a_setting(node):
            self.inputs[node.name] = None
            self.activations.add(node.name)

    def _applies_a_kernel(self, node: Node) -> bool:
        """Whether a kernel meets constant or random data, which nothing else marks as data."""
        if node.op not in op_kinds.KERNELS:
            return False
        operands = node.inputs[1:] if "Backprop" in node.op else node.inputs[:2]
        return any(name not in self.weights for name, _ in operands)


def _is_a_setting(placeholder: Node) -> bool:
    """Whether it is a switch or a rate, as opposed to data."""
    return placeholder.dtype == "bool" or (
        placeholder.shape == () and placeholder.dtype != "string"
    )
