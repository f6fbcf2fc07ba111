"""What a graph's ops say about its variables' roles. It serves saved and live graphs alike."""

from __future__ import annotations

import abc
from typing import Container, Iterable, Iterator, Sequence

from tf1_restore.core.index import Shape
from tf1_restore.core.roles import Role
from tf1_restore.graph import op_kinds
from tf1_restore.graph.labels import gradient_scope
from tf1_restore.graph.op_kinds import ASSIGNMENTS, IFS, OPTIMIZER_STEPS, SWITCHES
from tf1_restore.graph.walking import walk

_CALLS = op_kinds.CALLS | IFS | op_kinds.CASES | op_kinds.WHILES
_TO_THE_GATES = {
    *op_kinds.PASS_THROUGH,
    *op_kinds.MATRIX_PRODUCTS,
    *op_kinds.CONVOLUTIONS,
    *op_kinds.SUMS,
    "Sigmoid",
}
_PAST_A_NORM = op_kinds.PASS_THROUGH | op_kinds.BY_FEATURE
_CUTS_UP = {*op_kinds.SPLITS, "Slice", "StridedSlice", *op_kinds.CELLS, "GRUBlockCell", *_CALLS}
_TO_A_PREDICATE = ("Identity", "ReadVariableOp", "Squeeze", "LogicalNot", "LogicalAnd", "LogicalOr")


class GraphRoles(abc.ABC):
    """Gives a variable the role that its uses show. Variables and ops go by their nodes' names.

    It asks only about the ops near each variable, so a live graph need not be read whole.
    """

    def __init__(
        self, trainable: Container[str], steps: Container[str], averaged: Container[str]
    ) -> None:
        self.trainable, self._steps, self._averaged = trainable, steps, averaged
        self._feeds_the_model: set[str] = set()
        self._never_split: set[tuple[str, str]] = set()

    @abc.abstractmethod
    def consumers(self, node: str) -> Iterable[tuple[str, str]]:
        """The name and the type of each op that takes the node as data."""

    @abc.abstractmethod
    def first_input(self, node: str) -> str: ...

    @abc.abstractmethod
    def has_node(self, node: str) -> bool: ...

    @abc.abstractmethod
    def colocation(self, node: str) -> Sequence[bytes]:
        """The node's `_class` attribute."""

    def role(self, variable: str, *, trainable: bool, scalar: bool, dtype: str) -> Role | None:
        """Finds the step, the shadows and all that steers training, whatever they are called."""
        if variable in self._steps or (scalar and self._counts_updates(variable)):
            return Role.STEP
        uses = [] if trainable else list(self._uses(variable))
        for op, kind, taken in uses:
            if kind in OPTIMIZER_STEPS and self.first_input(op) != taken:
                return Role.OPTIMIZER
            # Sparse updates have no op of their own, but lie in the optimizer's "update_" scope.
            if "Scatter" in kind and "/update_" in op and _above(variable, self.trainable):
                return Role.OPTIMIZER
            if kind.startswith("AssignSub") and _above(variable, self._averaged):
                return Role.MOVING_AVERAGE
            if kind == "If" and self._made_as_slot(variable):
                return Role.OPTIMIZER
        if scalar and dtype == "bool":
            return Role.OPTIMIZER if self._is_a_mode(variable) else None
        if trainable and not scalar:
            return None
        changed = self._changed_by(variable)
        if changed is None:
            return Role.WEIGHT if trainable else None
        weights = [kind for name in changed if name in self.trainable for kind in changed[name]]
        if trainable:  # a weight may be copied onto another, as onto a target network
            counts = any(kind.startswith("AssignAdd") for kind in changed.get(variable, ()))
            is_a_tally = counts and variable.rpartition("/")[2].startswith("Variable")  # unnamed
            steers = is_a_tally or any(kind in OPTIMIZER_STEPS for kind in weights)
        elif scalar:
            steers = bool(weights)
        else:  # it must add to itself, and not just take a weight's place as an average may
            steers = variable in changed and any(
                k not in op_kinds.PLAIN_ASSIGNMENTS for k in weights
            )
        return Role.OPTIMIZER if steers else None

    def may_hold_gates(self, variable: str, shape: Shape) -> bool:
        """Whether a kernel or its product is cut up, or goes where that cannot be seen."""
        if len(shape) < 2 or all(size % gates for size in shape[-2:] for gates in (2, 3)):
            return False

        def later(node: tuple[str, str]) -> Iterable[tuple[str, str]]:
            users = self.consumers(node[0]) if node[1] in _TO_THE_GATES else ()
            return (user for user in users if not gradient_scope(user[0]))

        near = list(walk([(variable, "Identity")], later, 6))
        products = [node for node in near if node[1] in op_kinds.KERNELS][:1]
        return any(kind in _CUTS_UP for _, kind in near) or self._is_split_later(products)

    def _is_split_later(self, products: Sequence[tuple[str, str]]) -> bool:
        """Looks past normalizations. No op is looked at twice, or a deep model would be slow."""

        def later(node: tuple[str, str]) -> Iterable[tuple[str, str]]:
            users = self.consumers(node[0]) if node in products or node[1] in _PAST_A_NORM else ()
            return (u for u in users if u not in self._never_split and not gradient_scope(u[0]))

        reached = set(walk(products, later))
        is_split = any(kind in op_kinds.SPLITS for _, kind in reached)
        self._never_split.update(() if is_split else reached)
        return is_split

    def _changed_by(self, variable: str) -> dict[str, set[str]] | None:
        """The variables whose updates the value goes into, each with the types of those ops.

        None if it also goes into a layer or a gradient, or if an optimizer trains it.
        """
        came_from, waiting = {variable: ""}, [variable]
        changed: dict[str, set[str]] = {}
        while waiting:
            node = waiting.pop()
            for op, kind in self.consumers(node):
                if op in self._feeds_the_model or _is_in_the_model(op, kind):
                    while node:
                        self._feeds_the_model.add(node)
                        node = came_from[node]
                    return None
                is_step = kind in OPTIMIZER_STEPS
                if is_step or kind in ASSIGNMENTS or "Scatter" in kind:
                    target = self._variable_behind(op)
                    if is_step and target == variable:
                        return None
                    is_set = node == target and kind in op_kinds.PLAIN_ASSIGNMENTS  # as by a Saver
                    if op != f"{target}/Assign" and not is_set:
                        changed.setdefault(target, set()).add(kind)
                if op not in came_from and not is_step:
                    came_from[op] = node
                    waiting.append(op)
        return changed

    def _variable_behind(self, update: str) -> str:
        """The variable that an op changes, which may come to it through the switches of a cond."""

        def switched(node: str) -> list[str]:
            is_a_switch = "Switch" in node.rpartition("/")[2] and self.has_node(node)
            return [self.first_input(node)] if is_a_switch else []

        return list(walk([self.first_input(update)], switched))[-1]

    def _is_a_mode(self, variable: str) -> bool:
        """Whether it chooses a branch as `is_training` does, and is no `initialized` flag."""
        if "init" in variable.rpartition("/")[2].lower() or any(
            kind == "If" or (kind.startswith("Assign") and taken != variable)
            for op, kind, taken in self._uses(variable)
            if kind != "If" or self.first_input(op) != taken
        ):
            return False

        def predicates(node: str) -> list[str]:
            return [op for op, kind in self.consumers(node) if kind in _TO_A_PREDICATE]

        return any(
            kind in IFS
            or kind.startswith("Select")
            or (kind in SWITCHES and self.first_input(op) != node)  # the first input is the data
            for node in walk([variable], predicates)
            for op, kind in self.consumers(node)
        )

    def _uses(self, variable: str) -> Iterator[tuple[str, str, str]]:
        """Each op that takes the variable, its type, and the node through which it does."""

        def switches(node: str) -> list[str]:
            users = self.consumers(node)
            return [op for op, kind in users if kind in SWITCHES and self.first_input(op) == node]

        for taken in walk([variable], switches):
            yield from ((op, k, taken) for op, k in self.consumers(taken) if k not in SWITCHES)

    def _counts_updates(self, variable: str) -> bool:
        """`apply_gradients` names the step's increment N, and the group of updates N/update."""
        return any(
            kind.startswith("AssignAdd") and self.has_node(f"{op}/update")
            for op, kind, _ in self._uses(variable)
        )

    def _made_as_slot(self, variable: str) -> bool:
        """Loss scaling hides the update in a function. Slots and shadows sit with their weight."""
        owner = _above(variable, self.trainable)
        if owner is None or owner in self._averaged:
            return False
        return f"loc:@{owner}".encode() in self.colocation(variable)


def _is_in_the_model(op: str, kind: str) -> bool:
    """Whether the op is a layer or a gradient. A call may be, since its body is not seen here."""
    computes = kind in op_kinds.KERNELS or kind in op_kinds.GRADIENTS or kind in _CALLS
    return computes or bool(gradient_scope(op))


def _above(name: str, owners: Container[str]) -> str | None:
    """The owner whose name is the scope of this one, after any outer scopes."""
    path = name.split("/")[:-1]
    scopes = ("/".join(path[start:]) for start in range(len(path)))
    return next((scope for scope in scopes if scope in owners), None)
