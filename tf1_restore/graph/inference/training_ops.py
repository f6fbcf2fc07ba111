"""Tells the model's own ops from those that only train or judge it: losses, metrics, critics."""

from __future__ import annotations

import functools
import operator
import re
from typing import Container, Iterable, Mapping

from tf1_restore.core.index import is_float
from tf1_restore.graph import op_kinds
from tf1_restore.graph.dataflow import Node, Ref, listed, numbers_in
from tf1_restore.graph.forward_pass import ForwardPass

_IN_AN_UPDATE = op_kinds.SUMS | op_kinds.PRODUCTS | op_kinds.CHOICES
_MEASURES = op_kinds.SIGNLESS | {"Pow"}
# Where these lead only to a loss, they are a part of its formula.
_IN_A_LOSS = _MEASURES | frozenset(
    "Log Log1p Neg Select SelectV2 GreaterEqual LessEqual Softplus Sqrt Rsqrt Mean Sum "
    "StridedSlice".split()
)
# The scope that TensorFlow puts them in. Some of its nodes depend on the forward pass alone.
IN_GRADIENTS = re.compile(r"(^|/)gradients(_\d+)?/")
_OF_A_LOSS = re.compile(r"transitions?(_params|_matrix)?(_\d+)?$")  # a CRF's, which score labels
_BEFORE_A_CRITIC = op_kinds.PADDING | {"ConcatV2", "Sub"}
_MAX_OPTIMIZERS = 16
_BEFORE_A_LOG = op_kinds.SUMS | {"Maximum", "Minimum", "ClipByValue", "Exp"}


def update_formulas(forward: ForwardPass) -> set[str]:
    """In `average -= 0.1 * (average - mean)`, a variable meets the data without being a layer."""
    assigned = {value[0] for _, value in forward.assignments}
    found: set[str] = set()
    for node in reversed(list(forward.nodes.values())):
        users = [user.name for user in forward.users(node)]
        if node.op in _IN_AN_UPDATE and (users or node.name in assigned):
            found.update([node.name] if found.issuperset(users) else [])
    return found


def _helpers_of_gradients(forward: ForwardPass) -> set[str]:
    """They branch off the forward pass, and only gradients read them."""
    dangling: set[str] = set()
    for node in reversed(list(forward.nodes.values())):
        users = [user.name for user in forward.users(node)]
        if (users or node.name in forward.read_backward) and dangling.issuperset(users):
            dangling.add(node.name)
    found: set[str] = set()
    for name, node in forward.nodes.items():
        data = (source for source, _ in node.inputs if source in forward.activations)
        if name in dangling and any(each in found or each not in dangling for each in data):
            is_a_layer = any(source in forward.variables for source, _ in node.inputs)
            found.update([] if is_a_layer or node.op in op_kinds.KERNELS else [name])
    return found


class TrainingOps:
    """A set of variables is a number, with a bit for each."""

    def __init__(self, forward: ForwardPass, unsaved: Container[str]) -> None:
        """`unsaved` has the nodes of variables that no checkpoint holds. What needs them is out."""
        self._forward = forward
        self.bits: dict[str, int] = {}  # by a variable's name
        self.behind: dict[str, int] = {}  # for each node, the variables of the layers up to it
        self.layers: dict[str, int] = {}  # the nodes at which variables meet the data
        self._aside = update_formulas(forward) | _helpers_of_gradients(forward)
        self._aside.update(filter(IN_GRADIENTS.search, forward.nodes))
        self.found = set(self._aside)
        self._find_layers(unsaved)
        raw, self._groups = self._raw_inputs(), self._trained_together()
        self.trained = functools.reduce(operator.or_, self._groups, 0)
        self.judged = self._critics(raw) | self._rivals(raw) | self._perceptual_nets()
        self._spread(self.judged)
        self.before_a_layer = self._leading_to(self.layers.keys() - self.found)
        self._spread(name for name, node in forward.nodes.items() if self._starts_a_loss(node))
        self._add_the_starts_of_formulas()

    def is_trained_on(self, users: Iterable[Node]) -> bool:
        return any(user.name in self.found and user.name not in self._aside for user in users)

    def operands(self, node: Node) -> list[Ref]:
        return [*node.inputs, *([self._forward.origin(node.next_value)] if node.next_value else [])]

    def _find_layers(self, unsaved: Container[str]) -> None:
        forward, lacking = self._forward, []
        made_of: dict[str, int] = {}  # for what is made of variables alone, other than a penalty
        for name, node in forward.nodes.items():
            own = behind = 0
            for source, _ in node.inputs:
                own, behind = own | made_of.get(source, 0), behind | self.behind.get(source, 0)
            if name in forward.variables and name in unsaved:
                lacking.append(name)
            elif name in forward.variables and is_float(str(node.attribute("dtype"))):
                key = forward.variables[name].name
                bit = self.bits.setdefault(key, 1 << len(self.bits))
                made_of[name] = 0 if _OF_A_LOSS.search(key) else bit
            elif name not in forward.activations:
                made_of[name] = 0 if node.op in op_kinds.REDUCTIONS else own
            else:
                self.behind[name] = behind | own
                if own and name not in self.found:
                    self.layers[name] = own
        self._spread(lacking)

    def _raw_inputs(self) -> dict[str, frozenset[Ref]]:
        """The inputs that reach each node through no layer."""
        raw: dict[str, frozenset[Ref]] = {}
        for name, node in self._forward.nodes.items():
            direct = {ref for ref in node.inputs if ref[0] in self._forward.inputs}
            earlier = (raw[source] for source, _ in node.inputs if source not in self.layers)
            raw[name] = frozenset(direct.union(*earlier))
        return raw

    def _trained_together(self) -> list[int]:
        """For each optimizer, its variables. Its steps share a rate, or Adam's powers."""
        groups: list[tuple[set[Ref], int]] = []
        for _, inputs in self._forward.optimizer_steps:
            variable = self._forward.variables.get(inputs[0][0])
            refs, bits = set(inputs), self.bits.get(variable.name, 0) if variable else 0
            for group in [each for each in groups if not each[0].isdisjoint(inputs)]:
                groups.remove(group)
                group[0].update(refs)
                refs, bits = group[0], bits | group[1]
            groups.append((refs, bits))
        return [bits for _, bits in groups]

    def _rivals(self, raw: Mapping[str, frozenset[Ref]]) -> set[str]:
        """Where a network with its own optimizer and its own view of the data takes an action."""
        found: set[str] = set()
        for group in self._groups if 1 < len(self._groups) <= _MAX_OPTIMIZERS else ():
            own = [name for name, bits in self.layers.items() if bits & group]
            others = self.trained & ~group
            if any(raw[name] for name in own):
                for name in own:
                    before = self.behind[name] & ~self.layers[name]
                    found.update([name] if before & others and not before & group else [])
        return found

    def _perceptual_nets(self) -> set[str]:
        """Convolutions in a row that nothing trains, behind all that is trained."""
        forward, trained = self._forward, self.trained
        useful = self._leading_to(name for name, bits in self.layers.items() if bits & trained)
        fixed = {
            name
            for name, node in forward.nodes.items()
            if node.op == "Conv2D" and name not in useful and self.behind.get(name, 0) & trained
            if node.inputs[-1][0] not in forward.activations
        }
        earlier = self._leading_to(forward.nodes[name].inputs[0][0] for name in fixed)
        return fixed & earlier

    def _critics(self, raw: Mapping[str, frozenset[Ref]]) -> set[str]:
        """Where a layer that takes real data elsewhere takes what other layers have made."""
        forward = self._forward
        places: dict[int, list[tuple[str, int]]] = {}
        for name, node in forward.nodes.items():
            if name in self.layers and node.op in op_kinds.KERNELS:
                before = 0
                for source, _ in node.inputs:
                    before |= self.behind.get(source, 0)
                if not before & self.layers[name]:  # else it is a later step of a recurrence
                    places.setdefault(self.layers[name], []).append((name, before))
        return {
            name
            for uses in places.values()
            for name, before in uses
            if any(before & ~theirs and raw[other] - raw[name] for other, theirs in uses[:8])
        }

    def _starts_a_loss(self, node: Node) -> bool:
        forward = self._forward
        if not self.behind.get(node.name) or node.name in self.before_a_layer:
            return False
        if "CrossEntropy" in node.op or node.op.startswith(("CTCLoss", "InTopK", "Log1p")):
            return True
        data = [ref for ref in node.inputs if ref[0] in forward.activations]
        measured = node.op == "Sub" and any(u.op in _MEASURES for u in forward.users(node))
        if measured or node.op == "SquaredDifference":
            return True
        if node.op == "Square" and forward.operands(node)[0].op == "Sub":
            return True
        # What is added to a result, such as an upscaled image, is no label.
        others = [] if node.op in ("Add", "AddV2", "ConcatV2") else data
        labels = (ref for ref in others if not self.behind[ref[0]] and self._is_a_label(ref))
        return any(labels) or _reduces_to_a_number(forward, node)

    def _is_a_label(self, ref: Ref) -> bool:
        """Whether it comes from an input that no layer takes."""
        stack, seen = [ref], {ref}
        while stack:
            each = stack.pop()
            node = self._forward.nodes[each[0]]
            if node.name in self._forward.inputs:
                users = (user for user in self._forward.users(node) if each in user.inputs)
                if not any(user.name in self.before_a_layer for user in users):
                    return True
            elif node.name not in self.before_a_layer:
                stack += set(node.inputs) - seen
                seen.update(node.inputs)
        return False

    def _add_the_starts_of_formulas(self) -> None:
        for node in reversed(list(self._forward.nodes.values())):
            users = [user for user in self._forward.users(node) if user.name not in self._aside]
            if node.name in self.before_a_layer or not users:
                continue
            if node.op in _BEFORE_A_CRITIC and self.judged.issuperset(u.name for u in users):
                self.found.add(node.name)
            takes_a_log = node.op in _BEFORE_A_LOG and all(
                user.op.startswith("Log") or user.op in _BEFORE_A_LOG - {"Sub", "Add", "AddV2"}
                for user in users
            )
            if (node.op in _IN_A_LOSS or takes_a_log) and all(u.name in self.found for u in users):
                self.found.add(node.name)

    def _spread(self, starts: Iterable[str]) -> None:
        stack, reached = list(starts), set()
        while stack:
            name = stack.pop()
            if name not in reached:
                reached.add(name)
                stack += (user.name for user in self._forward.consumers.get(name, ()))
        self.found |= reached

    def _leading_to(self, ends: Iterable[str]) -> set[str]:
        nodes, stack, reached = self._forward.nodes, list(ends), set()
        while stack:
            name = stack.pop()
            if name not in reached and name in nodes:
                reached.add(name)
                stack += (source for source, _ in self.operands(nodes[name]))
        return reached


def _reduces_to_a_number(forward: ForwardPass, node: Node) -> bool:
    """A loss or a metric, unless it goes on to scale what it was taken from."""
    if node.op not in op_kinds.REDUCTIONS:
        return False
    shapes, axes = listed(node, "_output_shapes"), forward.operands(node)[1:]
    numbers = numbers_in(axes[0]) if axes else None
    over_all = not axes or axes[0].op == "Range" or (numbers is not None and 0 in numbers)
    is_a_number = shapes[0] == () if shapes and shapes[0] != (-2,) else over_all
    scales = any(set(node.inputs[:1]) & set(user.inputs) for user in forward.users(node))
    return is_a_number and not scales
