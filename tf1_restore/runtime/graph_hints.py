"""What a live graph says about the roles of its variables."""

from __future__ import annotations

from typing import Any

from tf1_restore.planning.index import Hints
from tf1_restore.planning.roles import MOVING_AVERAGE, OPTIMIZER, STEP, UPDATE_OP
from tf1_restore.runtime.tensorflow_v1 import tf


def consumers(variable: Any) -> list[Any]:
    """The ops that take the variable itself, as opposed to its value."""
    op = variable.op
    return list(op.outputs[0].consumers()) if isinstance(op, tf.Operation) else []


class GraphHints:
    def __init__(self, graph: Any) -> None:
        def names(collection: str) -> set[str]:
            items = graph.get_collection(collection)
            return {item.name for item in items if hasattr(item, "name")}

        self._trainable = names(tf.GraphKeys.TRAINABLE_VARIABLES)
        self._steps = names(tf.GraphKeys.GLOBAL_STEP)
        self._averaged = names(tf.GraphKeys.MOVING_AVERAGE_VARIABLES)

    def of(self, variable: Any, alias: str | None, partitioned: bool) -> Hints:
        name = variable.name
        trainable = name in self._trainable or bool(getattr(variable, "trainable", False))
        role = STEP if name in self._steps else None if trainable else self._role_by_use(variable)
        return Hints(alias, trainable, role, partitioned)

    def _role_by_use(self, variable: Any) -> str | None:
        """Finds the slots and shadows of an optimizer or an average that has a custom name."""
        name = variable.op.name
        for op in consumers(variable):
            if UPDATE_OP.match(op.type) and op.inputs[0].op is not variable.op:
                return OPTIMIZER
            # Sparse updates have no op of their own, but lie in the optimizer's "update_" scope.
            if "Scatter" in op.type and "/update_" in op.name and _under(name, self._trainable):
                return OPTIMIZER
            if op.type.startswith("AssignSub") and _under(name, self._averaged):
                return MOVING_AVERAGE
        return None


def _under(name: str, owners: set[str]) -> bool:
    path = name.split("/")[:-1]
    return any("/".join(path[start:]) + ":0" in owners for start in range(len(path)))
