"""What a live graph says about the roles of its variables."""

from __future__ import annotations

from typing import Any, Iterable, Sequence

from tf1_restore.core.argument_types import Graph, Variable
from tf1_restore.core.index import Hints
from tf1_restore.core.roles import Role
from tf1_restore.graph.nodes import node_name
from tf1_restore.planning.roles.by_ops import GraphRoles
from tf1_restore.session.compat.tensorflow_v1 import tf


def consumers(variable: Variable) -> list[Any]:
    """The ops that take the variable itself, as opposed to its value."""
    op = variable.op
    return list(op.outputs[0].consumers()) if isinstance(op, tf.Operation) else []


class GraphHints(GraphRoles):
    """Reads the roles off a `tf.Graph`'s own ops."""

    def __init__(self, graph: Graph) -> None:
        def names(collection: str) -> set[str]:
            items = graph.get_collection(collection)
            return {node_name(item.name) for item in items if hasattr(item, "name")}

        keys = tf.GraphKeys
        super().__init__(
            names(keys.TRAINABLE_VARIABLES),
            names(keys.GLOBAL_STEP),
            names(keys.MOVING_AVERAGE_VARIABLES),
        )
        self._op = graph.get_operation_by_name

    def of(self, variable: Variable, alias: str | None, partitioned: bool) -> Hints:
        name = node_name(variable.name)
        trainable = name in self.trainable or bool(getattr(variable, "trainable", False))
        scalar, dtype = variable.shape.ndims == 0, variable.dtype.base_dtype.name
        role = self.role(name, trainable=trainable, scalar=scalar, dtype=dtype)
        is_a_weight = (variable.shape.ndims or 0) > 1 and role in (None, Role.WEIGHT)
        shape = tuple(size or 1 for size in variable.shape.as_list()) if is_a_weight else ()
        return Hints(alias, trainable, role, partitioned, gated=self.may_hold_gates(name, shape))

    def consumers(self, node: str) -> Iterable[tuple[str, str]]:
        outputs = self._op(node).outputs if self.has_node(node) else ()
        return ((op.name, op.type) for output in outputs for op in output.consumers())

    def first_input(self, node: str) -> str:
        return str(self._op(node).inputs[0].op.name)

    def has_node(self, node: str) -> bool:
        try:
            self._op(node)
        except KeyError:
            return False
        return True

    def colocation(self, node: str) -> Sequence[bytes]:
        return list(self._op(node).colocation_groups())
