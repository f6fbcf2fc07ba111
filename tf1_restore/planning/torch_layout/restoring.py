"""What a restore's matching asks of the layout."""

from __future__ import annotations

from typing import Mapping

from tf1_restore.core.index import Shape
from tf1_restore.core.plan.rows import Step
from tf1_restore.planning.catalog import Catalog
from tf1_restore.planning.torch_layout.axes import Orders, shape_in_torch, steps_from_torch
from tf1_restore.planning.torch_layout.names import TensorFlowNames


class TorchLayout:
    def __init__(self, source: Catalog, target: Catalog, wanted: Mapping[str, str]) -> None:
        """`wanted` has the name that each variable asks for."""
        self._target = target
        self.orders = Orders(target)
        shapes = {wanted[name]: target.entries[name].shape for name in target.leaders}
        self.spell = TensorFlowNames(source.entries, shapes)
        self.decided: set[str] = set()  # the variables whose axes no rule of the user's gave
        self.open: dict[str, str] = {}  # those whose axes nothing settles, with the reason

    def stored_shape(self, name: str) -> Shape:
        return shape_in_torch(self.orders.of(name), self._target.entries[name].shape)

    def steps(self, name: str, stored: Shape) -> list[Step]:
        weight = self._target.followers.get(name, name)
        order = self.orders.of(weight, stored)
        if order is None:
            self.open[name] = self.orders.why_open(weight)
            return []
        self.decided.add(name)
        return steps_from_torch(order, stored, self._target.entries[name].shape)
