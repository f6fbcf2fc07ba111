"""The forward pass: no savers, initializers, summaries, gradients, updates or plumbing.

It goes by op types and dataflow alone, because public graphs call their scopes anything.
"""

from __future__ import annotations

from functools import lru_cache
from typing import Callable, Iterable, Iterator

from tf1_restore.core.index import Shape
from tf1_restore.graph import op_kinds
from tf1_restore.graph.dataflow import Dataflow, GraphVariable, Node, Ref, numbers_in
from tf1_restore.graph.flattening import LOOP_STATE, flatten
from tf1_restore.graph.variances import with_plain_variances


class ForwardPass:
    """Each node's inputs lead past the plumbing. A node comes after its inputs."""

    def __init__(self, graph: Dataflow) -> None:
        self.nodes: dict[str, Node] = {}
        self.consumers: dict[str, list[Node]] = {}
        self.variables: dict[str, GraphVariable] = {}  # by node
        self.inputs: list[str] = []
        self.activations: set[str] = set()  # what depends on the data
        self.weights: set[str] = set()  # variables, and what is made from them and constants
        self.assignments: list[tuple[str, Ref]] = []  # a variable's node, and what it is given
        self.optimizer_steps: list[tuple[str, tuple[Ref, ...]]] = []  # each op, and its inputs
        self.read_backward: set[str] = set()  # what the gradients take from the forward pass
        self.reshapes: dict[str, list[Shape]] = {}  # the fixed shapes that a node's value is given
        self._origins: dict[str, Ref] = {}
        self._bundles: dict[str, tuple[Ref, ...]] = {}
        backward: set[str] = set()
        for node in with_plain_variances(flatten(graph)):
            inputs = tuple(map(self.origin, node.inputs))
            if node.op == "IdentityN":  # a call: some of its results may be gradients, and some not
                self._bundles[node.name] = inputs
            elif "Apply" in node.op and op_kinds.OPTIMIZER_STEP.match(node.op) and inputs:
                self.optimizer_steps.append((node.op, inputs))
                backward.add(node.name)
            elif any(name in backward for name, _ in inputs) or self._is_gradient(node, inputs):
                backward.add(node.name)
                self.read_backward.update(name for name, _ in inputs)
            elif node.op in op_kinds.PLUMBING and inputs:
                self._origins[node.name] = inputs[0]
                sizes = node.op == "Reshape" and numbers_in(self.nodes.get(inputs[-1][0]))
                if sizes:
                    self.reshapes.setdefault(inputs[0][0], []).append(tuple(map(int, sizes)))
            else:
                self._add(node, inputs, graph.variables.get(node.name))

    def operands(self, node: Node) -> list[Node]:
        return [self.nodes[name] for name, _ in node.inputs]

    def users(self, node: Node) -> list[Node]:
        return self.consumers.get(node.name, [])

    def rings(
        self,
        starts: Iterable[Node],
        neighbours: Callable[[Node], Iterable[Node]],
        passable: frozenset[str],
        limit: int,
    ) -> Iterator[list[Node]]:
        """The starts, and then the nodes at each further distance through the passable ops."""
        ring = list(starts)
        seen = {node.name for node in ring}
        for _ in range(limit + 1):
            yield ring
            passed = (node for node in ring if node.op in passable)
            reached = {each.name: each for node in passed for each in neighbours(node)}
            ring = [node for name, node in reached.items() if name not in seen]
            seen.update(reached)

    def origin(self, ref: Ref) -> Ref:
        bundle = self._bundles.get(ref[0])
        return bundle[ref[1]] if bundle and ref[1] < len(bundle) else self._origins.get(ref[0], ref)

    def _is_gradient(self, node: Node, inputs: tuple[Ref, ...]) -> bool:
        """`tf.gradients` begins by filling the shape of a scalar loss with 1."""
        if node.op != "Fill":
            return _is_gradient_op(node.op)
        values = (numbers_in(self.nodes.get(name)) for name, _ in inputs)
        return list(values) == [(), (1.0,)]

    def _add(self, node: Node, inputs: tuple[Ref, ...], variable: GraphVariable | None) -> None:
        name, op = node.name, node.op
        if op in op_kinds.BLIND or _has_side_effect(op):
            if op_kinds.ASSIGNMENT.match(op) and len(inputs) == 2:
                self.assignments.append((inputs[0][0], inputs[1]))
            inputs = ()
        elif op in op_kinds.CHOICES and len(set(inputs)) == 1:
            self._origins[name] = inputs[0]
            return
        inputs = tuple(ref for ref in inputs if ref[0] in self.nodes)
        node = self.nodes[name] = node._replace(inputs=inputs)
        has_weights = has_activations = False
        for source, _ in inputs:
            self.consumers.setdefault(source, []).append(node)
            has_weights = has_weights or source in self.weights
            has_activations = has_activations or source in self.activations
        if variable:
            self.variables[name] = variable
            self.weights.add(name)
        elif has_activations or op == LOOP_STATE or (has_weights and self._applies_kernel(node)):
            self.activations.add(name)
        elif has_weights:
            self.weights.add(name)
        elif _is_input(op) and not _is_a_setting(node):
            self.inputs.append(name)
            self.activations.add(name)

    def _applies_kernel(self, node: Node) -> bool:
        """To data that is a constant or random, which nothing else marks as data."""
        if node.op not in op_kinds.KERNELS:
            return False
        operands = node.inputs[1:] if "Backprop" in node.op else node.inputs[:2]
        return any(name not in self.weights for name, _ in operands)


def _is_a_setting(placeholder: Node) -> bool:
    """A switch or a rate, as opposed to data."""
    dtype = placeholder.attribute("dtype")
    return dtype == "bool" or (placeholder.attribute("shape") == () and dtype != "string")


@lru_cache(maxsize=4096)
def _is_gradient_op(op: str) -> bool:
    return bool(op_kinds.GRADIENT.match(op))


@lru_cache(maxsize=4096)
def _has_side_effect(op: str) -> bool:
    return bool(op_kinds.SIDE_EFFECT.match(op))


@lru_cache(maxsize=4096)
def _is_input(op: str) -> bool:
    return bool(op_kinds.INPUT.match(op))
