"""One of the two models of a comparison, with the questions that a comparison asks of its graph."""

from __future__ import annotations

from typing import Callable, Container, Iterable, Mapping, NamedTuple, Sequence, Tuple

import numpy as np

from tf1_restore.graph import op_kinds
from tf1_restore.graph.attributes import Dimensions
from tf1_restore.graph.control_flow import Contexts
from tf1_restore.graph.nodes import Node, TensorId, identity
from tf1_restore.graph.passes.missing_ops import missing_op_behind
from tf1_restore.graph.passes.side_effects import stateful_nodes
from tf1_restore.graph.walking import walk
from tf1_restore.tools.compare.sides import Side
from tf1_restore.tools.sandbox.inference_model import InferenceModel

# Whatever both models have comes as a tuple in this order.
SOURCE, TARGET = SIDES = (0, 1)

_WATCHABLE = frozenset("float16 bfloat16 float32 float64 int8 uint8 int16 int32 int64 bool".split())


class Region(NamedTuple):
    """What a tensor is computed from, back to some chosen tensors and the inputs."""

    nodes: list[Node]  # in the graph's order
    starts: list[TensorId]  # the chosen tensors that it reaches
    inputs: list[TensorId]


class ComparedModel(InferenceModel):
    """A side of a comparison, set up for inference.

    Attributes:
        where: How a message says that this model is meant, such as "in the source".
        positions: Each node's place in the order of the data.
        blocked: The nodes that must not run, each with the reason as a sentence.
        placeholders: Those of the whole graph, needed or not.
    """

    def __init__(self, side: Side, where: str, sample: Mapping[TensorId, np.ndarray]) -> None:
        super().__init__(side.graph, side.variables, sample)
        self.side, self.where = side, where
        self.positions: dict[str, float] = {name: n for n, name in enumerate(self.flat.nodes)}
        self.placeholders = {n.name for n in side.graph if n.op.startswith("Placeholder")}
        self.blocked = {
            name: f"{name} {where} is a {op}, which is never run"
            for name, op in stateful_nodes(self.graph).items()
            if not self.is_input(TensorId(name))
        }
        for name in self.graph.nodes:
            missing = missing_op_behind(name)
            if missing:
                self.blocked[name] = f"{missing[0]} {where} needs the op {missing[1]}"
        self._contexts = Contexts(self.graph)
        self._aliased: dict[TensorId, TensorId] = {}

    def is_data(self, tensor: TensorId) -> bool:
        return super().is_data(self.unaliased(tensor))

    def node(self, tensor: TensorId) -> Node:
        return self.flat.nodes[tensor.node]

    def position(self, node: Node) -> float:
        return self.positions[node.name]

    def runs_once(self, name: str) -> bool:
        """Whether the node lies in no loop and no function."""
        return name in self.graph.nodes and not self._contexts.in_a_loop(name)

    def can_watch(self, tensor: TensorId) -> bool:
        """Whether a run can show the tensor's value, as an array of numbers."""
        if not self.runs_once(tensor.node) or tensor.node in self.blocked:
            return False
        op = self.graph.nodes[tensor.node].op
        reads = any(word in op for word in ("Read", "Gather", "Concat"))
        is_a_flow = op.startswith("TensorArray") and not reads  # a float that only orders the ops
        return not is_a_flow and op not in op_kinds.SWITCHES and self.dtype(tensor) in _WATCHABLE

    def value_inputs(self, node: Node) -> list[TensorId]:
        """The inputs whose values count, with what a loop's state becomes."""
        if node.op in op_kinds.SHAPE_ONLY:
            return []
        return [*node.inputs, node.next_value] if node.next_value else list(node.inputs)

    def value_users(self, node: Node) -> list[Node]:
        return [user for user in self.flat.users(node) if user.op not in op_kinds.SHAPE_ONLY]

    def computed_from(self, tensor: TensorId) -> Sequence[TensorId]:
        """The tensors whose values go into this one. A call's result has only its own."""
        node = self.node(tensor)
        if node.op == "IdentityN":
            return node.inputs[tensor.output : tensor.output + 1]
        return self.value_inputs(node)

    def outputs(self, node: Node) -> list[TensorId]:
        """Its first output, and any other that is read or handed on."""
        if node.op == "IdentityN":
            return [TensorId(node.name, number) for number in range(len(node.inputs))]
        read = (each for user in self.flat.users(node) for each in user.inputs)
        return sorted({node.tensor, *(each for each in read if each.node == node.name)})

    def downstream(self, starts: Iterable[TensorId]) -> set[TensorId]:
        """The tensors that the values of these go into."""

        def later(tensor: TensorId) -> list[TensorId]:
            outputs = (
                each for user in self.value_users(self.node(tensor)) for each in self.outputs(user)
            )
            return [each for each in outputs if tensor in self.computed_from(each)]

        return set(walk(starts, later))

    def region(self, end: TensorId, starts: Container[TensorId]) -> Region:
        return self._region(end, starts, self.computed_from)

    def needs(self, end: TensorId, starts: Container[TensorId]) -> Region:
        """Like `region`, with all that has to run: also for a shape, or to enter a branch."""

        def earlier(tensor: TensorId) -> Sequence[TensorId]:
            node = self.graph.nodes[tensor.node]
            return (
                () if node.name in self.blocked else [*node.inputs, *map(TensorId, node.controls)]
            )

        return self._region(end, starts, earlier)

    def add_alias(self, tensor: TensorId, readers: Iterable[str]) -> TensorId:
        """Adds a tensor of the same value that only these nodes read, so it can be fed apart."""
        node = identity(f"{tensor.node}/alias_{len(self._aliased)}", tensor, self.dtype(tensor))
        node = node.with_attributes(_output_shapes=(Dimensions(self.declared_shape(tensor)),))
        outside_functions = [name for name in readers if name in self.graph.nodes]
        for graph in (self.graph, self.flat):
            graph.redirect({tensor: node.tensor}, [graph.nodes[name] for name in outside_functions])
            graph.put(node)
        self.positions[node.name] = self.positions[tensor.node] + 0.5
        self._aliased[node.tensor] = tensor
        return node.tensor

    def unaliased(self, tensor: TensorId) -> TensorId:
        return self._aliased.get(tensor, tensor)

    def _region(
        self,
        end: TensorId,
        starts: Container[TensorId],
        earlier: Callable[[TensorId], Sequence[TensorId]],
    ) -> Region:
        def is_a_start(tensor: TensorId) -> bool:
            return tensor != end and tensor in starts

        def is_inside(tensor: TensorId) -> bool:
            return tensor.node in self.flat.nodes and not (
                is_a_start(tensor) or self.is_input(tensor)
            )

        reached = list(walk([end], lambda tensor: earlier(tensor) if is_inside(tensor) else ()))
        return Region(
            sorted({self.node(each) for each in reached if is_inside(each)}, key=self.position),
            list(filter(is_a_start, reached)),
            [each for each in reached if self.is_input(each) and not is_a_start(each)],
        )


Models = Tuple[ComparedModel, ComparedModel]
