"""Tells weights from statistics, moving averages, optimizer state and the step."""

from __future__ import annotations

import re
from typing import NamedTuple

from tf1_restore.planning.index import Entry, Index, is_float

WEIGHT = "weight"
STATISTIC = "statistic"
MOVING_AVERAGE = "moving_average"
OPTIMIZER = "optimizer"
STEP = "step"
ROLES = (WEIGHT, STATISTIC, MOVING_AVERAGE, OPTIMIZER, STEP)
TRAINING_STATE = (OPTIMIZER, STEP)

# The ops by which an optimizer updates its first input. Its other variable inputs are slots.
UPDATE_OP = re.compile(r"(Resource)?(Sparse)?Apply")
SHADOW_SUFFIX = "/ExponentialMovingAverage"

_OPTIMIZERS = (
    "Adam|AdamW|AdaMax|Adamax|Nadam|Adadelta|Adagrad|AdagradDA|ProximalAdagrad|Adafactor|Ftrl"
    "|Momentum|MomentumW|RMSProp|RMSprop|SGD|LARSOptimizer|LAMB|Lion|AddSign|PowerSign"
)
SHADOW = re.compile(r"/(ExponentialMovingAverage|EMA)(_\d+)?$")
OTHER_SHADOWS = (
    f"Moving averages are known by the endings {SHADOW_SUFFIX} and /EMA. If these have another, "
    "such as /avg, rename them in a rewrite of its own first: --rename=avg=EMA"
)
_SLOT = re.compile(rf"/({_OPTIMIZERS}|adam_m|adam_v|Adafactor_slot_[mv])(_\d+)?$")
# Adafactor keeps row and column sums, so these slots need not have their weight's shape.
_FACTORED_SLOT = re.compile(r"(_slot_(m|v|vr|vc)|/Adafactor(_\d+)?)$")
# These words could name a weight, so they count only under an optimizer's scope.
_OPTIMIZER_SCOPE = re.compile(rf"(^|/)({_OPTIMIZERS})(_\d+)?/", re.IGNORECASE)
_KERAS_SLOT = re.compile(
    r"/(m|v|vhat|momentum|rms|mg|accumulator|accum_grad|accum_var|linear)(_\d+)?$"
)
_KERAS_SLOT_IN_FRONT = re.compile(rf"(^|/)({_OPTIMIZERS})(_\d+)?/\w+/")
_KERAS_3_SLOT = re.compile(
    r"\w+_(momentum|velocity|velocity_hat|accumulator|norm|linear|average_gradient"
    r"|accumulated_grad|accumulated_delta_var)"
)
_KERAS_SCALAR = re.compile(
    r"(iter|iterations?|learning_rate|lr|decay|beta_[12]|momentum|rho|momentum_cache)(_\d+)?"
)
_ADAM_POWER = re.compile(r"beta[12]_power(_\d+)?")
_GLOBAL_STEP = re.compile(r"global_step(_\d+)?")
_STATISTIC = re.compile(
    r"((moving|running|pop|renorm)_(mean|var|variance|stddev)\w*|ExponentialMovingAverage(_\d+)?"
    r"|EMA|biased|local_step)"
)


class Kin(NamedTuple):
    """A tensor's role. A slot or shadow is named `[scope/]` + `owner` + `suffix`."""

    role: str
    owner: str | None = None
    suffix: str = ""


def classify(index: Index) -> dict[str, Kin]:
    kin = {
        name: _follower(name, entry, index) or Kin(_own_role(name, entry))
        for name, entry in index.items()
    }
    # An owner's name is shorter than its follower's, so this meets each owner first.
    for name in sorted((name for name in kin if kin[name].owner), key=len):
        role, owner, suffix = kin[name]
        above = kin[owner or name]
        if above.role in TRAINING_STATE:
            role = OPTIMIZER
        kin[name] = Kin(role, above.owner or owner, above.suffix + suffix)
    return kin


def _follower(name: str, entry: Entry, index: Index) -> Kin | None:
    if entry._hints.trainable or entry._hints.role == STEP:
        return None
    last = max(name.rfind("/"), 0)
    role = entry._hints.role
    if SHADOW.match(name, last):
        role = role or MOVING_AVERAGE
    elif _SLOT.match(name, last) or (
        _KERAS_SLOT.match(name, last) and _OPTIMIZER_SCOPE.search(name)
    ):
        role = role or OPTIMIZER
    if role and last:
        owner = _owner(name[:last], entry, index)
        if owner:
            return Kin(role, owner, name[last:])
    factored = _FACTORED_SLOT.search(name, last)
    if factored and name[: factored.start()] in index:
        return Kin(OPTIMIZER, name[: factored.start()], factored.group())
    in_front = _KERAS_SLOT_IN_FRONT.search(name)
    if in_front:
        owner = name[in_front.end() :]
        if owner in index and index[owner].shape == entry.shape:
            return Kin(OPTIMIZER, owner)
    return None


def _owner(stem: str, follower: Entry, index: Index) -> str | None:
    """The longest tail of `stem` that names a tensor of the follower's shape."""
    while stem:
        if stem in index and index[stem].shape == follower.shape:
            return stem
        stem = stem.partition("/")[2]
    return None


def is_global_step(name: str, entry: Entry) -> bool:
    return bool(_GLOBAL_STEP.fullmatch(name.rpartition("/")[2])) and entry.shape in ((), (1,))


def _own_role(name: str, entry: Entry) -> str:
    hints = entry._hints
    if hints.role in TRAINING_STATE:
        return hints.role or OPTIMIZER
    leaf = name.rpartition("/")[2]
    scalar = entry.shape == ()
    integer = "int" in entry.dtype
    # `tf.Variable(0, name="global_step")` is trainable by oversight, and still the step.
    if is_global_step(name, entry):
        return STEP
    if hints.trainable:
        return WEIGHT
    if scalar and integer and leaf == "step" and hints.trainable is None:
        return STEP
    if scalar and _ADAM_POWER.fullmatch(leaf):
        return OPTIMIZER
    keras_state = _KERAS_SCALAR.fullmatch(leaf) if scalar else _KERAS_3_SLOT.fullmatch(leaf)
    if keras_state and _OPTIMIZER_SCOPE.search(name):
        return OPTIMIZER
    never_trained = hints.trainable is False or not is_float(entry.dtype)
    if _STATISTIC.fullmatch(leaf) or (scalar and never_trained):
        return STATISTIC
    return WEIGHT
