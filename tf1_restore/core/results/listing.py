"""What `list_tensors` gives."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import List

from tf1_restore.core.index import Shape, element_count
from tf1_restore.core.pictures.page import Look, picture, section
from tf1_restore.core.pictures.scope_tree import Leaf, Outcome, scope_tree
from tf1_restore.core.roles import TRAINING_STATE, Role
from tf1_restore.core.wording import counted, shape_text, size_text

_LOOKS = {Role.WEIGHT: Look.GOOD, Role.STATISTIC: Look.NEW, Role.MOVING_AVERAGE: Look.ALTERED}


@dataclass(frozen=True)
class Tensor:
    """One row of `list_tensors`.

    Attributes:
        name: The tensor's name.
        shape: Its shape.
        dtype: TensorFlow's name for its dtype.
        role: Its `Role`.
        size: Its size in bytes.
        variable: In an object-based checkpoint, the name of the variable that the key holds.

    Example:
        >>> tr.list_tensors("run/")[0]
        Tensor(name='body/w', shape=(3, 4), dtype='float32', role='weight', size=48)
    """

    name: str
    shape: Shape
    dtype: str
    role: Role
    size: int
    variable: str | None = field(default=None, repr=False, compare=False)


class Listing(List[Tensor]):
    """What `list_tensors` gives: a list of `Tensor`s that a notebook shows as a tree.

    Example:
        >>> tr.list_tensors("run/")
        <Listing: 2 tensors, 20 values, 80 B>
    """

    def __repr__(self) -> str:
        return f"<Listing: {self._totals()}>"

    def _repr_html_(self) -> str:
        main = (_leaf(each) for each in self if each.role not in TRAINING_STATE)
        state = (_leaf(each) for each in self if each.role in TRAINING_STATE)
        return picture(
            self._totals(),
            section("Parameters", scope_tree(main)),
            section("Training state", scope_tree(state, opened=False)),
        )

    def _totals(self) -> str:
        values = sum(element_count(each.shape) for each in self)
        size = size_text(sum(each.size for each in self))
        return f"{counted(len(self), 'tensor')}, {counted(values, 'value')}, {size}"


def _leaf(tensor: Tensor) -> Leaf:
    remark = " ".join(filter(None, (tensor.variable, tensor.dtype, shape_text(tensor.shape))))
    outcome = Outcome(tensor.role, _LOOKS.get(tensor.role, Look.IDLE))
    return Leaf(tensor.name, element_count(tensor.shape), outcome, remark)
