"""Tells the model's own ops from those that only train or judge it: losses, metrics and critics."""

from __future__ import annotations

import re
from typing import Container, Iterable, Iterator

from tf1_restore.core.index import ANY_SHAPE, is_float
from tf1_restore.graph import op_kinds
from tf1_restore.graph.forward_pass import ForwardPass
from tf1_restore.graph.graph import Graph
from tf1_restore.graph.labels import Label
from tf1_restore.graph.layers.companions import find_companions
from tf1_restore.graph.layers.structure import COPY
from tf1_restore.graph.nodes import Node, TensorId
from tf1_restore.graph.op_kinds import OpPattern
from tf1_restore.graph.walking import walk

_IN_AN_UPDATE = op_kinds.SUMS | op_kinds.PRODUCTS | op_kinds.CHOICES
_LOSS_OPS = OpPattern(r"\w*CrossEntropy|CTCLoss|InTopK|Log1p|SquaredDifference")
_MAGNITUDES = op_kinds.SIGNLESS | {"Pow"}
# Where these lead only to a loss, they are a part of its formula.
_IN_A_LOSS = _MAGNITUDES | frozenset(
    "Log Log1p Neg Select SelectV2 GreaterEqual LessEqual Softplus Sqrt Rsqrt Mean Sum "
    "StridedSlice".split()
)
_BEFORE_A_LOG = op_kinds.SUMS | {"Maximum", "Minimum", "ClipByValue", "Exp"}
_BEFORE_A_CRITIC = op_kinds.PADDING | {"ConcatV2", "Sub"}
_CRF_TRANSITIONS = re.compile(r"transitions?(_params|_matrix)?(_\d+)?$")  # they score labels
_MAX_OPTIMIZERS = 16


def update_formulas(forward: ForwardPass) -> set[str]:
    """The nodes that only compute what a variable is set to.

    In `average -= 0.1 * (average - mean)`, a variable meets the data without being a layer.
    """
    assigned = {value.node for _, value in forward.assignments}
    found: set[str] = set()
    for node in reversed(list(forward)):
        users = [user.name for user in forward.users(node)]
        if (
            node.op in _IN_AN_UPDATE
            and (users or node.name in assigned)
            and found.issuperset(users)
        ):
            found.add(node.name)
    return found


def measures_an_error(graph: Graph, node: Node) -> bool:
    """Whether the op is a loss of TensorFlow's, or takes the size of a difference."""
    of_a_difference = any(each.op == "Sub" for each in graph.operands(node)[:1])
    return node.op in _LOSS_OPS or (node.op in _MAGNITUDES and of_a_difference)


class TrainingSetup:
    """Which nodes of a forward pass are the model, and which exist to train it.

    A set of variables is a number with a bit for each, because every node has one.

    Attributes:
        labels: The final label of each node.
        trained: The variables that an optimizer updates.
        copies: Those that are only set from others, as a target network's are.
        behind: For each activation, the variables of the layers that lead to it.
        layers: The nodes at which variables meet the data, each with those variables.
        critics: The layers at which a network that judges the model takes the model's results.
        before_a_layer: The nodes that lead to a layer of the model, and those layers.
    """

    def __init__(self, forward: ForwardPass, unsaved: Container[str] = ()) -> None:
        """`unsaved` has the nodes of variables that no checkpoint holds. They are no model's."""
        self._forward, self.labels = forward, dict(forward.labels)
        self.labels.update(dict.fromkeys(update_formulas(forward), Label.UPDATE))
        self._bits: dict[str, int] = {}  # by a variable's name
        self.behind: dict[str, int] = {}
        self.layers: dict[str, int] = {}
        self._find_layers(unsaved)
        self._mark_as_loss(forward.nodes[name] for name in forward.variables if name in unsaved)
        self._mark_as_loss(node for node in forward if node.op.endswith("CandidateSampler"))
        self._optimizers = self._variables_by_optimizer()
        self.trained = _union(self._optimizers)
        copies = (name for name, each in find_companions(forward).items() if each.kind == COPY)
        self.copies = _union(self._bits.get(name, 0) for name in copies) & ~self.trained
        self.critics = {*self._adversaries(), *self._fixed_nets()}
        self._mark_as_loss(self.critics)
        self.before_a_layer = self._leading_to(n for n in self._layer_nodes() if self.is_model(n))
        self._mark_as_loss([node for node in forward if self._starts_a_loss(node)])
        self._mark_the_starts_of_formulas()

    def is_model(self, node: Node) -> bool:
        return self.labels[node.name] is Label.FORWARD

    def is_loss(self, node: Node) -> bool:
        return self.labels[node.name] is Label.LOSS

    def _layer_nodes(self) -> list[Node]:
        return [self._forward.nodes[name] for name in self.layers]

    def _find_layers(self, unsaved: Container[str]) -> None:
        forward = self._forward
        made_of: dict[str, int] = {}  # for what is made of variables alone, other than a penalty
        totals: set[str] = set()  # a variable that only weights such a loss makes no layer
        for name, node in forward.nodes.items():
            own = _union(made_of.get(source, 0) for source, _ in node.inputs)
            is_a_weight = name in forward.variables and name not in unsaved and is_float(node.dtype)
            if is_a_weight and not _CRF_TRANSITIONS.search(forward.variables[name].name):
                made_of[name] = self._bits.setdefault(
                    forward.variables[name].name, 1 << len(self._bits)
                )
            elif name not in forward.activations:
                made_of[name] = 0 if node.op in op_kinds.REDUCTIONS else own
            else:
                self.behind[name] = own | self._behind_inputs(node)
                data = [source for source, _ in node.inputs if source in forward.activations]
                is_a_number = node.op in op_kinds.REDUCTIONS and node.recorded_shape(0) == ()
                if is_a_number or "CrossEntropy" in node.op or (data and totals.issuperset(data)):
                    totals.add(name)
                elif own and self.is_model(node):
                    self.layers[name] = own

    def _behind_inputs(self, node: Node) -> int:
        return _union(self.behind.get(source, 0) for source, _ in node.inputs)

    def _variables_by_optimizer(self) -> list[int]:
        """The steps of one optimizer share an input, such as a rate or Adam's powers."""
        groups: list[tuple[set[TensorId], int]] = []
        for _, inputs in self._forward.optimizer_steps:
            variable = self._forward.variables.get(inputs[0].node)
            shared, bits = set(inputs), self._bits.get(variable.name, 0) if variable else 0
            for group in [each for each in groups if not each[0].isdisjoint(inputs)]:
                groups.remove(group)
                group[0].update(shared)
                shared, bits = group[0], bits | group[1]
            groups.append((shared, bits))
        return [bits for _, bits in groups]

    # Networks that judge the model

    def _adversaries(self) -> Iterator[Node]:
        """Where a network with its own optimizer and its own view of the data takes a result.

        That is a discriminator, or the critic of an actor.
        """
        forward = self._forward
        inputs = (forward.nodes[name] for name in forward.inputs)
        direct = set(walk(inputs, lambda n: [] if n.name in self.layers else forward.users(n)))
        for group in self._optimizers if 1 < len(self._optimizers) <= _MAX_OPTIMIZERS else ():
            own = [node for node in self._layer_nodes() if self.layers[node.name] & group]
            for node in own if direct.intersection(own) else ():
                before = self.behind[node.name] & ~self.layers[node.name]
                if before & self.trained & ~group and not before & group:
                    yield node

    def _fixed_nets(self) -> list[Node]:
        """A perceptual loss: untrained convolutions in a row, after all that is trained."""
        forward, trained = self._forward, self.trained
        useful = self._leading_to(n for n in self._layer_nodes() if self.layers[n.name] & trained)
        fixed = [
            node
            for node in forward
            if node.op == "Conv2D" and node not in useful and not forward.is_data(node.inputs[-1])
            if self.behind.get(node.name, 0) & trained
        ]
        before_another = self._leading_to(forward.operands(node)[0] for node in fixed)
        return [node for node in fixed if node in before_another]

    # Losses and metrics

    def _starts_a_loss(self, node: Node) -> bool:
        forward = self._forward
        if not self.behind.get(node.name) or node in self.before_a_layer:
            return False
        if measures_an_error(forward, node):
            return True
        if node.op == "Sub" and any(user.op in _MAGNITUDES for user in forward.users(node)):
            return True
        # What is added to a result, such as an upscaled image, is no label.
        others = () if node.op in ("Add", "AddV2", "ConcatV2") else node.inputs
        unweighted = (each for each in others if self.behind.get(each.node) == 0)
        return any(map(self._is_a_label, unweighted)) or _reduces_to_a_number(forward, node)

    def _is_a_label(self, tensor: TensorId) -> bool:
        """Whether it comes from an input that no layer takes."""
        forward = self._forward

        def earlier(each: TensorId) -> Iterable[TensorId]:
            node = forward.nodes[each.node]
            return () if node in self.before_a_layer or node.name in forward.inputs else node.inputs

        inputs = (each for each in walk([tensor], earlier) if each.node in forward.inputs)
        return any(self.before_a_layer.isdisjoint(forward.readers(each)) for each in inputs)

    def _mark_the_starts_of_formulas(self) -> None:
        """Adds what only prepares a loss, as the logarithm in `-labels * log(y)` does."""
        for node in reversed(list(self._forward)):
            users = [u for u in self._forward.users(node) if self.is_model(u) or self.is_loss(u)]
            if node in self.before_a_layer or not users or not all(map(self.is_loss, users)):
                continue
            takes_a_log = node.op in _BEFORE_A_LOG and all(
                user.op.startswith("Log") or user.op in _BEFORE_A_LOG - {"Sub", "Add", "AddV2"}
                for user in users
            )
            feeds_a_critic = node.op in _BEFORE_A_CRITIC and self.critics.issuperset(users)
            if self.is_model(node) and (node.op in _IN_A_LOSS or takes_a_log or feeds_a_critic):
                self.labels[node.name] = Label.LOSS

    def _mark_as_loss(self, starts: Iterable[Node]) -> None:
        """With all that follows them."""
        for node in walk(starts, self._forward.users):
            if self.is_model(node):
                self.labels[node.name] = Label.LOSS

    def _leading_to(self, ends: Iterable[Node]) -> set[Node]:
        forward = self._forward

        def earlier(node: Node) -> list[Node]:
            last_round = (
                forward.nodes.get(forward.origin(node.next_value).node) if node.next_value else None
            )
            return [*forward.operands(node), *([last_round] if last_round else [])]

        return set(walk(ends, earlier))


def _union(sets: Iterable[int]) -> int:
    bits = 0
    for each in sets:
        bits |= each
    return bits


def _reduces_to_a_number(forward: ForwardPass, node: Node) -> bool:
    """Whether it is a loss or a metric, and does not go on to scale what it was taken from."""
    if node.op not in op_kinds.REDUCTIONS:
        return False
    shape, axes = node.recorded_shape(0), forward.operands(node)[1:]
    over_the_batch = not axes or axes[0].op == "Range" or 0 in (axes[0].numbers or ())
    is_a_number = over_the_batch if shape == ANY_SHAPE else shape == ()
    scales = any(node.inputs[0] in user.inputs for user in forward.users(node) if node.inputs)
    return is_a_number and not scales
