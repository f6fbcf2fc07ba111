"""What a tensor is for."""

from __future__ import annotations

from tf1_restore.core.string_enum import StringEnum


class Role(StringEnum):
    """What a tensor is for. A restore leaves `OPTIMIZER` and `STEP` fresh unless told otherwise."""

    WEIGHT = "weight"
    STATISTIC = "statistic"
    MOVING_AVERAGE = "moving_average"
    OPTIMIZER = "optimizer"
    STEP = "step"


TRAINING_STATE = (Role.OPTIMIZER, Role.STEP)
