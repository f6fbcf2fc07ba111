"""What a graph's ops say about its variables' roles. It serves saved and live graphs alike."""

from __future__ import annotations

import abc
from typing import Container, Iterable, Iterator, Sequence

from tf1_restore.core.roles import Role
from tf1_restore.structure.op_kinds import OPTIMIZER_STEP


class GraphRoles(abc.ABC):
    """Variables and ops go by their nodes' names."""

    def __init__(
        self, trainable: Container[str], steps: Container[str], averaged: Container[str]
    ) -> None:
        self.trainable, self._steps, self._averaged = trainable, steps, averaged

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

    def role(self, variable: str, *, trainable: bool, scalar: bool) -> Role | None:
        """Finds the step, the slots and the shadows, whatever they are called."""
        if variable in self._steps or (scalar and self._counts_updates(variable)):
            return Role.STEP
        if trainable:
            return None
        for op, kind, taken in self._uses(variable):
            if OPTIMIZER_STEP.match(kind) and self.first_input(op) != taken:
                return Role.OPTIMIZER
            # Sparse updates have no op of their own, but lie in the optimizer's "update_" scope.
            if "Scatter" in kind and "/update_" in op and _above(variable, self.trainable):
                return Role.OPTIMIZER
            if kind.startswith("AssignSub") and _above(variable, self._averaged):
                return Role.MOVING_AVERAGE
            if kind == "If" and self._made_as_slot(variable):
                return Role.OPTIMIZER
        return None

    def _uses(self, variable: str) -> Iterator[tuple[str, str, str]]:
        """Each op that takes the variable, its type, and the node through which it does."""
        pending, seen = [variable], {variable}
        while pending:
            taken = pending.pop()
            for op, kind in self.consumers(taken):
                if kind not in ("Switch", "RefSwitch"):
                    yield op, kind, taken
                elif op not in seen and self.first_input(op) == taken:
                    seen.add(op)
                    pending.append(op)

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


def _above(name: str, owners: Container[str]) -> str | None:
    path = name.split("/")[:-1]
    tails = ("/".join(path[start:]) for start in range(len(path)))
    return next((tail for tail in tails if tail in owners), None)
