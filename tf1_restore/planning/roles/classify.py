"""Tells weights from statistics, moving averages, optimizer state and the step.

As in TensorFlow, a slot is an optimizer's tensor for one weight, and a shadow is a moving average.
"""

from __future__ import annotations

import re
from typing import Mapping, NamedTuple

from tf1_restore.core.index import OBJECT_VALUE, Entry, Index, is_float
from tf1_restore.core.roles import TRAINING_STATE, Role
from tf1_restore.planning.roles.optimizer_state import OptimizerState, owner_of

SHADOW_SUFFIX = "/ExponentialMovingAverage"
SHADOW = re.compile(r"/(ExponentialMovingAverage|EMA)(_\d+)?$")
OTHER_SHADOWS = (
    f"Moving averages are known by the endings {SHADOW_SUFFIX} and /EMA. If these have another, "
    "such as /avg, rename them in a rewrite of its own first: --rename=avg=EMA"
)
_GLOBAL_STEP = re.compile(r"global_step(_\d+)?")
# Scalars that only steer training.
_STEERING = re.compile(
    r"(?P<prefix>\w+_)??(learning_rate|lr|is_train(ing)?|training|phase_train|train(ing)?_phase"
    r"|keep_prob|dropout_rate|weight_decay|l[12]_reg|(kl|loss)_weight|bn_(momentum|decay))"
    r"(_var(iable)?)?(_\d+)?",
    re.IGNORECASE,
)
_STATISTIC = re.compile(
    r"((moving|running|pop|renorm)_(mean|var|variance|stddev)\w*|ExponentialMovingAverage(_\d+)?"
    r"|EMA|biased|local_step)"
)


class Classification(NamedTuple):
    """A tensor's role. A slot or shadow is named `[scope/]` + `owner` + `suffix`."""

    role: Role
    owner: str | None = None
    suffix: str = ""


_ALONE = {role: Classification(role) for role in Role}


def classify(index: Index) -> dict[str, Classification]:
    """Gives each tensor its role, and each slot or shadow the weight that it belongs to."""
    state = OptimizerState(index)
    classified = {
        name: _follower(name, index, state) or _ALONE[_own_role(name, entry, state)]
        for name, entry in index.items()
    }
    # An owner's name is shorter than its follower's, so this meets each owner first.
    for name in sorted((name for name in classified if classified[name].owner), key=len):
        role, owner, suffix = classified[name]
        above = classified[owner or name]
        if above.role in TRAINING_STATE:
            role = Role.OPTIMIZER
        classified[name] = Classification(role, above.owner or owner, above.suffix + suffix)
    for name, entry in index.items():
        if entry.hints.settled_role:
            classified[name] = classified[name]._replace(role=entry.hints.settled_role)
    return classified


def in_doubt(index: Index, classified: Mapping[str, Classification]) -> bool:
    """Tells whether a graph could change a role, as of a step or slot with an unusual name."""
    stepless = all(each.role != Role.STEP for each in classified.values())
    return any(
        (role == Role.WEIGHT and (index[name].shape == () or owner_of(name, index)))
        or (stepless and role == Role.STATISTIC and "int" in index[name].dtype)
        for name, (role, _, _) in classified.items()
    )


def _follower(name: str, index: Index, state: OptimizerState) -> Classification | None:
    """Classifies a slot or a shadow. None for a tensor that belongs to no other."""
    hints = index[name].hints
    if hints.trainable or hints.role == Role.STEP:
        return None
    role = hints.role or (
        Role.MOVING_AVERAGE if SHADOW.match(name, max(name.rfind("/"), 0)) else None
    )
    found = owner_of(name, index) if role else None
    if role and found:
        return Classification(role, *found)
    found = state.slot_of(name)
    return Classification(Role.OPTIMIZER, *found) if found else None


def is_global_step(name: str, entry: Entry) -> bool:
    return entry.shape in ((), (1,)) and bool(_GLOBAL_STEP.fullmatch(name.rpartition("/")[2]))


def _own_role(name: str, entry: Entry, state: OptimizerState) -> Role:
    """Gives the role of a tensor that belongs to no other. In doubt it is a weight."""
    hints = entry.hints
    leaf = name.rpartition("/")[2]
    scalar = entry.shape == ()
    integer = "int" in entry.dtype
    # `tf.Variable(0, name="global_step")` is trainable by oversight, and still the step.
    if is_global_step(name, entry):
        return Role.STEP
    if scalar and integer and leaf == "save_counter":  # of a `tf.train.Checkpoint`
        return Role.OPTIMIZER
    if hints.role and hints.role in TRAINING_STATE:
        return hints.role
    steering = _STEERING.fullmatch(leaf) if scalar and hints.role != Role.WEIGHT else None
    # A trained `inner_lr` is a weight, and a plain `learning_rate` is trainable by oversight.
    if state.is_unowned_state(name) or (steering and not (hints.trainable and steering["prefix"])):
        return Role.OPTIMIZER
    if hints.trainable:
        return Role.WEIGHT
    if scalar and integer and leaf == "step" and hints.trainable is None:
        return Role.STEP
    never_trained = hints.trainable is False or not is_float(entry.dtype)
    attribute = name.partition(OBJECT_VALUE)[0].rpartition("/")[2].rpartition(".")[2]
    if _STATISTIC.fullmatch(attribute) or (scalar and never_trained):
        return Role.STATISTIC
    return Role.WEIGHT
