"""What a tensor is for."""

from __future__ import annotations

from tf1_restore.core.string_enum import StringEnum


class Role(StringEnum):
    """What a tensor is for. Each member equals its string.

    A restore leaves `OPTIMIZER` and `STEP` fresh unless it is told otherwise.

    Example:
        >>> [t.name for t in tr.list_tensors("run/") if t.role is tr.Role.WEIGHT]
        ['body/w', 'head/w']
    """

    WEIGHT = "weight"
    STATISTIC = "statistic"
    MOVING_AVERAGE = "moving_average"
    OPTIMIZER = "optimizer"
    STEP = "step"


TRAINING_STATE = (Role.OPTIMIZER, Role.STEP)
